"""The `krylov` solver on sparse float32 rows, whose products and basis are float32."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from eigenspace import PCA
from eigenspace._linalg.solvers import Request, solve
from eigenspace._matrix import csr
from eigenspace._matrix.local import as_matrix

K = 12


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def counts(rng, n, d):
    """Logs of counts in a few groups; the columns run from nearly full to nearly empty."""
    rates = np.exp(rng.normal(-2, 1.6, d) + rng.normal(size=(20, d))[rng.integers(0, 20, n)])
    return np.log1p(rng.poisson(rates)).astype(np.float32)


def assert_converged(X, center=True):
    solution = solve(as_matrix(sparse.csr_array(X)), Request(K, center, solver="krylov"))
    assert solution.solver == "krylov"
    values, vectors = solution.pairs.values, solution.pairs.vectors
    A = X.astype(float) - center * X.mean(axis=0, dtype=float)
    assert_allclose(values, np.linalg.svd(A, compute_uv=False)[:K] ** 2, 1e-5)
    assert_allclose(vectors @ vectors.T, np.eye(K), atol=1e-7)
    return np.linalg.norm(vectors @ A.T @ A - values[:, None] * vectors, axis=1) / values


@pytest.mark.parametrize("shape", [(900, 400), (400, 900)])
@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("unit", [1e-12, 1, 1e10])
def test_true_residuals_are_within_the_tolerance(rng, shape, center, unit):
    assert assert_converged(counts(rng, *shape) * np.float32(unit), center).max() < 1e-4


@pytest.mark.parametrize("shape", [(900, 400), (400, 900)])
@pytest.mark.parametrize("factor", [30, 1e3, 1e6])
def test_a_few_columns_on_a_larger_scale(rng, shape, factor):
    X = counts(rng, *shape)
    X[:, :3] *= factor
    X[:, 3] += 12  # full, and as far off as implicit centring goes
    assert_converged(X)


def test_rounding_that_the_iteration_cannot_see_is_caught(rng, monkeypatch):
    normal = csr.normal

    def biased(*arguments):
        back, sums = normal(*arguments)
        return back * (1 + 2e-5 * arguments[-1]), sums * (1 + 2e-5 * arguments[-1])

    monkeypatch.setattr(csr, "normal", biased)
    assert_converged(counts(rng, 900, 400))


def test_threads_add_little_memory_when_columns_are_many(rng, monkeypatch):
    monkeypatch.setattr(csr, "_STEP_ENTRIES", 2**15)  # as many steps as a larger matrix has
    n, d, stored = 200, 2**19, 2**20
    indices = np.sort(rng.integers(0, d, (n, stored // n)), axis=1).ravel()
    X = sparse.csr_array((rng.random(len(indices)), indices, np.arange(n + 1) * (stored // n)))
    X.sum_duplicates()
    X, peaks = sparse.diags_array(0.5 ** np.arange(n) + 0.01) @ X, []
    for n_jobs in (1, 16):
        tracemalloc.start()
        try:
            PCA(2, n_jobs=n_jobs).fit(X)
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    assert peaks[1] < 2 * peaks[0]
