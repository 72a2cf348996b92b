"""Exact, very fast PCA and nearest-neighbour search."""

# First, because a class looks for its name here as it is defined.
__all__ = [
    "PCA",
    "Basis",
    "Covariance",
    "FaceRecognizer",
    "IncrementalPCA",
    "Index",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "LocalOutlierFactor",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "TruncatedSVD",
    "accelerate",
    "kneighbors_graph",
    "load",
    "load_images",
    "plot",
    "radius_neighbors_graph",
    "reference",
    "show_config",
]

import importlib
from typing import TYPE_CHECKING

from ._config import show_config
from ._load import load
from .decomposition import PCA, Covariance, IncrementalPCA, TruncatedSVD

# These are imported on first use, to keep `import eigenspace` quick.
if TYPE_CHECKING:
    from . import plot, reference
    from ._accelerate import accelerate
    from .basis import Basis
    from .faces import FaceRecognizer, load_images
    from .neighbors import (
        Index,
        KNeighborsClassifier,
        KNeighborsRegressor,
        KNeighborsTransformer,
        LocalOutlierFactor,
        NearestNeighbors,
        RadiusNeighborsClassifier,
        RadiusNeighborsRegressor,
        RadiusNeighborsTransformer,
        kneighbors_graph,
        radius_neighbors_graph,
    )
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
    "Index": ".neighbors",
    "KNeighborsClassifier": ".neighbors",
    "KNeighborsRegressor": ".neighbors",
    "KNeighborsTransformer": ".neighbors",
    "LocalOutlierFactor": ".neighbors",
    "NearestNeighbors": ".neighbors",
    "RadiusNeighborsClassifier": ".neighbors",
    "RadiusNeighborsRegressor": ".neighbors",
    "RadiusNeighborsTransformer": ".neighbors",
    "kneighbors_graph": ".neighbors",
    "radius_neighbors_graph": ".neighbors",
    "accelerate": "._accelerate",
}

__version__ = "0.1.0"
