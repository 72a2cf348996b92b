"""The `full` solver: LAPACK's singular value decomposition of a centred copy of the data."""

import numpy as np
from scipy.linalg import qr, svd

from ..._base.memory import require_memory
from ..._base.types import Array, Rows
from ..._input.frames import is_sparse
from .gram import measured
from .problem import Eigenpairs, Request, Setting, listed

NAME = "full"


def solve(X: Rows, request: Request, weights: Array | None) -> tuple[Setting, Eigenpairs]:
    """Nothing is squared, so no eigenvalue is in doubt."""
    if is_sparse(X):
        raise TypeError(
            "svd_solver='full' would make the sparse X dense. Use 'auto', or pass X.toarray()."
        )
    n, d = X.shape
    require_memory(
        (16 if X.dtype.kind == "c" else 8) * (3 * n * d + 5 * min(n, d) ** 2),
        f"svd_solver='full' on {n:,} × {d:,} values",
        "The other solvers do not copy X.",
    )
    setting = measured(X, request, weights)
    data = setting.operator(X, weights, single=False)
    rows = data.operand.dense(data.dtype)
    rows -= np.outer(data.left, data.right)
    live = setting.squares > 0
    vectors = np.zeros((setting.rank, d), rows.dtype)
    values = np.zeros(setting.rank)
    if setting.rank:
        rows = rows if live.all() else rows[:, live]
        if n > d:  # the triangle has the same right singular vectors, and no tall left ones
            rows = qr(rows, mode="raw", overwrite_a=True, check_finite=False)[1]
        _, singular, right = svd(rows, full_matrices=False, overwrite_a=True, check_finite=False)
        values, vectors[:, live] = singular[: setting.rank] ** 2, right[: setting.rank]
    if request.tick:
        request.tick(n)
    return setting, Eigenpairs(values, vectors, listed(values), True)
