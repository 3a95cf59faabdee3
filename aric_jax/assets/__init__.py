"""Turns meshes into simulation-ready assets."""
