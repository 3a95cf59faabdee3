"""Tasks, and the environment that runs them."""
