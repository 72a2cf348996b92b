"""Exact nearest-neighbour search, with scikit-learn's estimators."""

from ._classifier import KNeighborsClassifier
from ._nearest import NearestNeighbors
from ._transformer import KNeighborsTransformer

__all__ = ["KNeighborsClassifier", "KNeighborsTransformer", "NearestNeighbors"]
