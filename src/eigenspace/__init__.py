"""Exact, very fast PCA and nearest-neighbour search."""

from ._load import load
from .basis import Basis
from .faces import load_images

__version__ = "0.1.0"

__all__ = [
    "Basis",
    "load",
    "load_images",
]
