"""Benchmarks against peers, behind `aric bench`."""
