"""From a solver's solution to the fitted model."""

import math
from typing import Any

import numpy as np

from ..._base.types import Array
from ..._linalg.components import components
from ..._linalg.solvers import Solution
from ..._matrix.operand import result_type
from .._rank.choice import Choice, count_kept
from .model import Model

_LEAST_SINGLE = float(np.finfo(np.float32).tiny)
_MOST_SINGLE = float(np.finfo(np.float32).max)


def build_model(solution: Solution, choice: Choice, input_type: np.dtype[Any]) -> Model:
    """The tail is a sum of positive terms, so it is as accurate as the solver's own."""
    problem = solution.problem
    pairs = solution.pairs
    columns = problem.columns
    scale = problem.scale
    divisor = problem.divisor
    found = pairs.values.tolist()
    total = math.fsum(found) + pairs.tail
    k = count_kept(choice, solution, total)
    values = pairs.values[:k]
    if len(values) < k:  # the null directions
        values = np.pad(values, (0, k - len(values)))
    variances = values / divisor
    feature_weight = problem.request.feature_weight
    dtype = result_type(input_type)
    if feature_weight is None:
        vectors = components(solution, k, dtype)
    else:
        vectors = _components_among(np.flatnonzero(feature_weight), solution, k, dtype)
        scale = _unweighted(scale, feature_weight) if problem.request.standardize else None
    tail = (math.fsum(found[k:]) + pairs.tail) / divisor
    pairs.jacobi[:2] /= divisor
    if scale is not None:
        scale = np.where(scale < np.inf, scale, 1)  # a constant column is left as it is

    single = dtype.char in "fF" and _fit_in_single(found[:k], divisor, scale)
    real = np.float32 if single else np.float64
    return Model(
        components=vectors,
        mean=problem.mean.astype(dtype),
        scale=None if scale is None else scale.astype(real),
        explained_variance=variances.astype(real, copy=False),
        explained_variance_ratio=(values / (total or 1)).astype(real, copy=False),
        singular_values=np.sqrt(values).astype(real, copy=False) if columns else None,
        tail_variance=tail,
        jacobi=pairs.jacobi,
        observed=1.0,
        count=int(columns.count) if columns else 0,
        weight=float(columns.weight) if columns else 0.0,
        ddof=problem.request.ddof,
        center=problem.request.center,
        solver=solution.solver,
        feature_weight=feature_weight,
    )


def _components_among(columns: Array, solution: Solution, k: int, dtype: np.dtype[Any]) -> Array:
    """Components that are 0 outside those columns, as even the null ones must be."""
    pairs = solution.pairs
    narrow = pairs._replace(vectors=pairs.vectors[:k].take(columns, axis=1))
    vectors = np.zeros((k, len(solution.problem.mean)), dtype)
    vectors[:, columns] = components(solution._replace(pairs=narrow), k, dtype)
    return vectors


def _unweighted(scale: Array | None, feature_weight: Array) -> Array:
    """The part of a problem's scale that standardises."""
    assert scale is not None
    return np.asarray(scale * np.sqrt(np.where(feature_weight > 0, feature_weight, 1)))


def _fit_in_single(values: list[float], divisor: float, scale: Array | None) -> bool:
    """Whether float32 holds variances and singular values; it need not, though it held the data."""
    ends = [value for value in values if value > 0]
    ends = ends[:1] + ends[-1:]
    sizes = [size for value in ends for size in (value / divisor, value**0.5)]
    if scale is not None:
        sizes += [float(scale.min()) ** 2, float(scale.max()) ** 2]
    return all(_LEAST_SINGLE <= size <= _MOST_SINGLE for size in sizes)
