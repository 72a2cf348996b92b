"""From any solver's eigenpairs to the model: null directions, how many to keep, and signs."""

from collections.abc import Callable

import numpy as np

from ..._base.memory import require_memory
from ..._base.types import Array
from ..._kernels.projection import orient
from ..._matrix.operand import EPSILON32, EPSILON64
from ..orthogonal import deflated, independent, mix, overlaps, straightened
from .problem import Eigenpairs, Setting, Spectrum, count_for_share, most_components

# An axis this close to the span of the earlier components leaves only rounding noise.
_SPANNED = 1e-6
# Axes that are orthogonalised together, so that most of the work is matrix products.
_AXES = 48
# The overlap with an earlier component that one more projection can safely take out of a new one.
_MOST_LEAK = 1e-4


def arithmetic_floor(largest: float, d: int) -> float:
    """The variance that float64 arithmetic alone can leave in a null direction."""
    return (10 * d * EPSILON64) ** 2 * largest


def find_nulls(setting: Setting, values: Array, vectors: Array) -> Array | None:
    """Which directions have no more variance than rounding explains; None if there are none."""
    if not len(values):
        return None
    floor: float | Array = arithmetic_floor(float(values[0]), vectors.shape[1])
    epsilon, weight = setting.input_epsilon, setting.columns.weight
    offsets = setting.offsets()
    # Values are sums of squares, so a mean square counts once for each degree of freedom.
    factor, largest = epsilon**2 * setting.divisor, float(np.maximum.reduce(offsets))
    if values[-1] > floor + factor * (setting.total / weight + largest * largest):
        return None
    offsets[setting.squares == 0] = 0
    noise = factor * (setting.squares / weight + offsets**2)
    nulls: Array = values <= floor + np.einsum("kj,kj,j->k", vectors, vectors.conj(), noise).real
    return nulls if nulls.any() else None


def _completed(vectors: Array, k: int, n_jobs: int | None) -> Array:
    """Orthonormal rows extended to `k` by the coordinate axes, in order."""
    count, d = vectors.shape
    require_memory(k * d * vectors.itemsize, f"Keeping {k:,} components", "Lower n_components.")
    rows = np.empty((k, d), vectors.dtype)
    rows[:count] = vectors
    first, size = 0, _AXES
    while count < k:
        axes = np.eye(min(size, k - count, d - first), d, first, rows.dtype)
        new = independent(deflated(axes, rows[:count], n_jobs), _SPANNED, k - count)
        # A short remainder has magnified what rounding left of the earlier rows. A run of them can
        # magnify it until a spanned axis passes for a new one, so then fewer are taken at a time.
        along = overlaps(new, rows[:count], n_jobs)
        if len(axes) > 1 and np.abs(along).max(initial=0) > _MOST_LEAK:
            size = len(axes) // 2
            continue
        new = straightened(new - mix(along, rows[:count], n_jobs), n_jobs)
        rows[count : count + len(new)] = new
        first, count, size = first + len(axes), count + len(new), _AXES
    return rows


def _oriented(vectors: Array, input_epsilon: float) -> Array:
    """Each row with its largest entry real and positive; of equals to rounding, the first."""
    tie = min(max(input_epsilon, EPSILON64), EPSILON32) ** 0.5
    if vectors.dtype.kind == "f":
        # A few rows of a larger matrix are copied, so that the model does not keep it alive.
        rows = vectors if vectors.base is None and vectors.flags.c_contiguous else vectors.copy()
        orient(rows, tie)
        return rows
    sizes = np.abs(vectors)
    first = (sizes >= (1 - tie) * sizes.max(axis=1, keepdims=True)).argmax(axis=1)
    chosen = np.arange(len(vectors)), first
    size = sizes[chosen]
    result: Array = np.multiply(vectors, (size / vectors[chosen])[:, None], order="C")
    result[chosen] = size
    return result


def _filled(variances: Array, count: int) -> Array:
    """That many of them, with zeros for the null directions."""
    if count <= len(variances):
        return variances[:count]
    return np.pad(variances, (0, count - len(variances)))


def finish(
    setting: Setting,
    pairs: Eigenpairs,
    solver: str,
    keep: int | float | Callable[[Array], int] | None,
) -> Spectrum | None:
    """The model; or None if a null direction took the place of one that was not looked for."""
    columns, request, total = setting.columns, setting.request, setting.total
    values, vectors = pairs.values, pairs.vectors
    if (nulls := find_nulls(setting, values, vectors)) is not None:
        if not pairs.complete:
            return None
        values, vectors = values[~nulls], vectors[~nulls]
    if pairs.complete:
        total = float(values.sum())

    most = most_components(columns.count, columns.weight, len(setting.mean))
    variances = values / setting.divisor
    if isinstance(keep, int):
        k = keep
    elif isinstance(keep, float):
        k = max(1, min(count_for_share(values, total, keep), len(values)))
    else:
        k = most if keep is None else keep(_filled(variances, most))
    if k != len(vectors):
        vectors = vectors[:k] if k < len(vectors) else _completed(vectors, k, request.n_jobs)
    outline = pairs.outline
    outline[:2] /= setting.divisor
    return Spectrum(
        setting.mean if request.center else np.zeros_like(setting.mean),
        setting.scale,
        _oriented(vectors, setting.input_epsilon),
        _filled(variances, k),
        total / setting.divisor,
        columns.count,
        columns.weight,
        solver,
        outline,
    )
