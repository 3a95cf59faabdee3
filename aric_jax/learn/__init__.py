"""The actor-critic, its training loop, and trained policies."""
