"""Exact, very fast PCA and nearest-neighbour search."""

# First, because a class looks for its name here as it is defined.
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

import importlib
from typing import TYPE_CHECKING

from ._config import show_config
from ._load import load
from .decomposition import PCA, Covariance, IncrementalPCA

# These are imported on first use, to keep `import eigenspace` quick.
if TYPE_CHECKING:
    from . import plot, reference
    from .basis import Basis
    from .faces import FaceRecognizer, load_images
    from .neighbors import KNeighborsClassifier, KNeighborsTransformer, NearestNeighbors
else:

    def __getattr__(name: str) -> object:
        if name in _HOMES:
            globals()[name] = getattr(importlib.import_module(_HOMES[name], __name__), name)
            return globals()[name]
        if name in ("basis", "faces", "neighbors", "plot", "reference"):
            return importlib.import_module(f".{name}", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


_HOMES = {
    "Basis": ".basis",
    "FaceRecognizer": ".faces",
    "load_images": ".faces",
    "KNeighborsClassifier": ".neighbors",
    "KNeighborsTransformer": ".neighbors",
    "NearestNeighbors": ".neighbors",
}

__version__ = "0.1.0"
