"""Great-circle search, as Euclidean search among points on the unit sphere."""

import copy
from typing import Self

import numpy as np

from .._base.prefix import Prefix
from .._base.types import Array
from .._input.arrays import raise_not_finite
from .dense import DenseEngine
from .query import Matches, Nearest, Query

# Covers the rounding of the sine and arcsine between an angle and its squared chord.
_CHORD_MARGIN = 1 + 1e-12


class SphereEngine:
    """Rows are latitude and longitude, and distances are angles, all in radians.

    Points are ranked by the squared chord between their float64 unit vectors.
    """

    n_features = 2

    def __init__(self, points: Array, algorithm: str = "auto") -> None:
        if points.shape[1] != 2:
            raise ValueError(
                "metric='haversine' needs 2 columns, latitude and longitude in radians, "
                f"but X has {points.shape[1]} feature(s)."
            )
        self._vectors = DenseEngine(_unit_vectors(points), "sqeuclidean", algorithm)
        self._points = Prefix.of(points.copy())

    def __len__(self) -> int:
        return len(self._vectors)

    def points(self) -> Array:
        return self._points.values

    def extended(self, points: Array) -> Self:
        other = copy.copy(self)
        other._vectors = self._vectors.extended(_unit_vectors(points))
        other._points = self._points.extended(points)
        return other

    def search(self, queries: Array | None, query: Query) -> Matches:
        vectors = None if queries is None else _unit_vectors(queries)
        if isinstance(query, Nearest):
            return _in_angles(self._vectors.search(vectors, query))
        # Take a little more, and let the angles as reported decide.
        radius = np.asarray(query.radius, np.float64)
        bound = (2 * np.sin(np.minimum(radius, np.pi) / 2)) ** 2 * _CHORD_MARGIN
        wider = query._replace(radius=bound if bound.ndim else float(bound), needs_distances=True)
        found = _in_angles(self._vectors.search(vectors, wider))
        limits = radius.repeat(np.diff(found.indptr)) if radius.ndim else radius
        return found.without(found.distances > limits)


def _unit_vectors(places: Array) -> Array:
    raise_not_finite(places)
    latitude, longitude = places.T.astype(np.float64, "C")
    cosine = np.cos(latitude)
    return np.stack([cosine * np.cos(longitude), cosine * np.sin(longitude), np.sin(latitude)], 1)


def _in_angles(found: Matches) -> Matches:
    """`found`, with its squared chords turned into angles in place."""
    values = np.sqrt(found.distances, found.distances)
    values /= 2
    np.arcsin(np.minimum(values, 1, out=values), values)
    values *= 2
    return found
