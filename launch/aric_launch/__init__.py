"""The `aric` command line."""
