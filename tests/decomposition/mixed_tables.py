"""Tables whose columns differ in scale by many orders, and their PCA in 130-digit arithmetic."""

import decimal
from decimal import Decimal
from typing import NamedTuple

import numpy as np

YEAR, NOW = 365 * 86400, 1.7e9
_DIGITS = decimal.Context(prec=130)
_exact = np.frompyfunc(Decimal, 1, 1)


def clock(rng, n, unit=1.0):
    """A year of Unix times, with `unit` ticks to the second."""
    return (NOW + YEAR * rng.random(n)) * unit


def sensors(rng, n, d=8):
    return rng.standard_normal((n, 2)) @ rng.standard_normal((2, d)) + rng.normal(0, 0.3, (n, d))


def mixed_table(seed, n, dtype=np.float64, ordinary=5):
    """Sensors, and three to five odd columns among them."""
    rng = np.random.default_rng(seed)
    columns = list(sensors(rng, n, ordinary).T)

    def repeated(error):
        column = columns[rng.integers(-2, 0)]
        return column + error * column.std() * rng.standard_normal(n)

    kinds = [
        lambda: clock(rng, n),
        lambda: clock(rng, n, 1e3),
        lambda: clock(rng, n, 1e9),
        lambda: rng.lognormal(10, 1, n).round(2),  # prices
        lambda: 1e6 + rng.permutation(n),  # ids
        lambda: 1e-20 * rng.standard_normal(n),  # dead
        lambda: np.full(n, 0.1),
        lambda: repeated(1e-4),
        lambda: repeated(1e-8 if dtype == np.float64 else 1e-3),
        lambda: repeated(0),
    ]
    for kind in rng.integers(len(kinds), size=rng.integers(3, 6)):
        columns.append(kinds[kind]())
    return np.column_stack(columns)[:, rng.permutation(len(columns))].astype(dtype)


class Truth(NamedTuple):
    """Every direction, by falling variance, rounded to float64 at the end."""

    mean: np.ndarray
    variances: np.ndarray
    components: np.ndarray
    scores: np.ndarray
    floors: np.ndarray  # the variance that rounding could explain, generously


def _jacobi(C):
    """The eigenvalues, and the eigenvectors as rows, of a symmetric matrix of decimals."""
    d = len(C)
    V, tiny = _exact(np.eye(d)), C.trace() * Decimal("1e-120")
    while pairs := [(p, q) for p in range(d) for q in range(p) if abs(C[p, q]) > tiny]:
        for p, q in pairs:
            if abs(C[p, q]) > tiny:
                theta = (C[q, q] - C[p, p]) / (2 * C[p, q])
                t = (1 / (abs(theta) + (theta * theta + 1).sqrt())).copy_sign(theta)
                c = 1 / (t * t + 1).sqrt()
                for M in (C, C.T, V):
                    M[p], M[q] = c * (M[p] - t * M[q]), c * (t * M[p] + M[q])
    return C.diagonal(), V


def oracle(X):
    """PCA with `ddof=1` of the values as they are stored."""
    n, d = X.shape
    with decimal.localcontext(_DIGITS):
        rows = _exact(X.astype(object))
        mean = rows.sum(axis=0) / n
        rows = rows - mean
        values, vectors = _jacobi(rows.T @ rows if n >= d else rows @ rows.T)
        order = [i for i in np.argsort(-values) if values[i] > max(values) * Decimal("1e-110")]
        values, vectors = values[order], vectors[order]
        if n < d:
            vectors = vectors @ rows / np.sqrt(values)[:, None]
        mean, variances, components, scores = (
            part.astype(float) for part in (mean, values / (n - 1), vectors, rows @ vectors.T)
        )
    steps = np.spacing(X).astype(float) * np.ptp(X, axis=0).astype(bool)
    return Truth(mean, variances, components, scores, 4 * components**2 @ (steps**2).mean(axis=0))
