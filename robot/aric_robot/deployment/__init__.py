"""Runs push policies in a cell."""
