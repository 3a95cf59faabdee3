"""Perception in PyTorch and Open3D. It returns plain clouds, meshes and poses."""
