"""Learning a skill task from a scene: re-targeting, cloning, BC-SAC, and its bundles."""
