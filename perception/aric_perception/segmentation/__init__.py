"""Finds the objects in a capture, and their masks in every view."""
