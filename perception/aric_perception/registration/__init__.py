"""Aligns two partial clouds of one object, or says that it cannot."""
