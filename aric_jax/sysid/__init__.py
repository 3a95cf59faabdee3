"""Fits the simulator to real pushes."""
