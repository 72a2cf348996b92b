"""Exact, very fast PCA and nearest-neighbour search."""

__version__ = "0.1.0"
