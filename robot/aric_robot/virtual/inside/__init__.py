"""The truth of the virtual cell. Only its own process imports this."""
