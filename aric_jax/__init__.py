"""Simulation and learning."""
