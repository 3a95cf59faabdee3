"""The files that users keep. Nothing here imports JAX."""
