"""Lenses, hand-eye transforms and the table plane."""
