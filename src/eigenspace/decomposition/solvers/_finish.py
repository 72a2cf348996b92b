"""From any solver's eigenpairs to the model: null directions, how many to keep, and signs."""

from collections.abc import Callable

import numpy as np

from ..._base.memory import require_memory
from ..._base.types import Array
from ..._kernels.projection import orient
from ..._ops.operand import EPSILON32, EPSILON64
from ._problem import Eigenpairs, Request, Setting, Spectrum, count_for_share, most_components
from ._rows import deflated, independent, straightened

# An axis this close to the span of the earlier components leaves only rounding noise.
_SPANNED = 1e-6
# Axes that are orthogonalised together, so that most of the work is matrix products.
_AXES = 48


def check_count(request: Request, count: int, weight: float, d: int) -> None:
    """Refuse more components than the shape allows."""
    most = most_components(count, weight, d)
    if isinstance(request.keep, int) and request.keep > most:
        raise ValueError(
            f"n_components={request.keep} must be between 0 and min(n_samples, n_features)={most}."
        )


def arithmetic_floor(largest: float, d: int) -> float:
    """The variance that float64 arithmetic alone can leave in a null direction."""
    return (10 * d * EPSILON64) ** 2 * largest


def is_live(setting: Setting, values: Array, vectors: Array) -> Array:
    """Whether each direction has more variance than rounding, of input or arithmetic, explains."""
    floor: float | Array = arithmetic_floor(values[0], vectors.shape[1])
    if epsilon := setting.input_epsilon:
        # Sizes are sums and values are too, but a variance has the smaller divisor.
        factor = epsilon**2 * setting.divisor / setting.columns.weight
        if floor + factor * setting.sizes.max() >= values[-1]:
            sizes = np.where(setting.squares > 0, setting.sizes, 0)
            floor += factor * np.einsum("kj,kj,j->k", vectors, vectors.conj(), sizes).real
    return np.asarray(values > floor)


def _completed(vectors: Array, k: int, n_jobs: int | None) -> Array:
    """Orthonormal rows extended to `k` by the coordinate axes, in order."""
    count, d = vectors.shape
    require_memory(k * d * vectors.itemsize, f"Keeping {k:,} components", "Lower n_components.")
    rows = np.empty((k, d), vectors.dtype)
    rows[:count] = vectors
    first = 0
    while count < k:
        axes = np.eye(min(_AXES, k - count, d - first), d, first, rows.dtype)
        first += len(axes)
        new = independent(deflated(axes, rows[:count], n_jobs), _SPANNED, k - count)
        # A short remainder has magnified what rounding left of the earlier rows.
        rows[count : count + len(new)] = straightened(deflated(new, rows[:count], n_jobs), n_jobs)
        count += len(new)
    return rows


def _oriented(vectors: Array, input_epsilon: float) -> Array:
    """Each row with its largest entry real and positive; of equals to rounding, the first."""
    tie = min(max(input_epsilon, EPSILON64), EPSILON32) ** 0.5
    if vectors.dtype.kind == "f":
        # A few rows of a larger matrix are copied, so that the model does not keep it alive.
        rows = np.require(vectors, requirements=["C", "O"])
        orient(rows, tie)
        return rows
    sizes = np.abs(vectors)
    first = (sizes >= (1 - tie) * sizes.max(axis=1, keepdims=True)).argmax(axis=1)
    chosen = np.arange(len(vectors)), first
    size = sizes[chosen]
    result: Array = np.multiply(vectors, (size / vectors[chosen])[:, None], order="C")
    result[chosen] = size
    return result


def finish(
    setting: Setting,
    pairs: Eigenpairs,
    solver: str,
    keep: int | float | Callable[[Array], int] | None,
) -> Spectrum | None:
    """The model; or None if a null direction took the place of one that was not looked for."""
    columns, request, total = setting.columns, setting.request, setting.total
    values, vectors = pairs.values, pairs.vectors
    if len(values) and not (live := is_live(setting, values, vectors)).all():
        if not pairs.complete:
            return None
        values, vectors = values[live], vectors[live]
    if pairs.complete:
        total = float(values.sum())

    most = most_components(columns.count, columns.weight, len(setting.mean))
    variances = np.zeros(most)
    variances[: len(values)] = values / setting.divisor
    if isinstance(keep, float):
        k = max(1, min(count_for_share(values, total, keep), len(values)))
    else:
        k = most if keep is None else keep if isinstance(keep, int) else keep(variances)
    if k != len(vectors):
        vectors = vectors[:k] if k < len(vectors) else _completed(vectors, k, request.n_jobs)
    outline = pairs.outline
    outline[0] /= setting.divisor
    return Spectrum(
        setting.mean if request.center else np.zeros_like(setting.mean),
        setting.scale,
        _oriented(vectors, setting.input_epsilon),
        variances[:k].copy(),
        total / setting.divisor,
        columns.count,
        columns.weight,
        solver,
        outline,
    )
