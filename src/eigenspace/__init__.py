"""Exact, very fast PCA and nearest-neighbour search."""

from . import plot, reference
from ._config import show_config
from ._load import load
from .basis import Basis
from .decomposition import PCA, Covariance, IncrementalPCA
from .faces import FaceRecognizer, load_images
from .neighbors import KNeighborsClassifier, KNeighborsTransformer, NearestNeighbors

__version__ = "0.1.0"

__all__ = [
    "PCA",
    "Basis",
    "Covariance",
    "FaceRecognizer",
    "IncrementalPCA",
    "KNeighborsClassifier",
    "KNeighborsTransformer",
    "NearestNeighbors",
    "load",
    "load_images",
    "plot",
    "reference",
    "show_config",
]
