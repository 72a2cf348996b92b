"""Filling gaps from a fitted model."""

import numpy as np

from ..._base.execution import unreported
from ..._base.memory import require_memory
from ..._matrix.base import Matrix
from ..._matrix.dense import DenseMatrix
from .._model.model import Model


def fill(X: Matrix, model: Model) -> Matrix:
    """`X` itself if it has no NaN, else a copy with each NaN replaced by its expected value.

    The expectation is given the row's other cells, for a Gaussian that has the model's
    components and spreads the discarded variance evenly over the other directions.
    """
    gappy = X.rows_with_gaps()
    if not gappy.size:
        return X
    from . import em  # on use, to keep `import eigenspace` quick

    X.check_finite(allow_nan=True)
    k, d = model.components.shape
    require_memory(16 * d * k * k, f"Filling gaps from {k} components", "Keep fewer components.")
    dtype = model.components.dtype
    narrowest = "complex64" if dtype.kind == "c" else "float32"
    filled = np.array(X.dense(), np.promote_types(X.dtype, narrowest))

    total = model.total_variance or 1.0
    axes = model.components.astype(np.promote_types(dtype, np.float64))
    level = model.tail_variance / total / (d - k) if k < d else 0.0
    residual = level * (1 - em.squared(axes).sum(axis=0))
    gaussian = em.Gaussian(axes, model.explained_variance.astype(np.float64) / total, residual)
    for span in gaussian.blocks(len(gappy)):
        rows = filled[gappy[span]]
        gaps = np.isnan(rows)
        with unreported():
            completed, _ = gaussian.complete(model.deviations(rows), gaps)
        if model.scale is not None:
            completed *= model.scale
        filled[gappy[span]] = np.where(gaps, completed + model.mean, rows)
    return DenseMatrix(filled)
