"""Demonstrations in simulation: reading, refining, replaying and re-targeting them."""
