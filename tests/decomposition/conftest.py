"""The table of solvers that drives the PCA tests, and data to fit."""

import functools

import numpy as np
import pytest

import eigenspace as es
from eigenspace import reference
from eigenspace._linalg.solvers import SOLVERS
from tests.decomposition.named_solvers import named_solver_runs  # noqa: F401


@pytest.fixture(autouse=True)
def _small_tables_as_large(float32_when_small):
    """Float32 products are the path with more to go wrong."""


@pytest.fixture(params=["auto", *SOLVERS])
def solver(request):
    return request.param


@pytest.fixture
def make_pca(solver):
    """`PCA` with each solver in turn. Each fit must be that solver's own."""
    return functools.partial(es.PCA, svd_solver=solver)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def correlated(rng):
    """Makes `n × d` rows off the origin, with distinct variances in a random basis."""

    def make(n, d, dtype=np.float64):
        def normal(*shape):
            real = rng.standard_normal(shape)
            return real + 1j * rng.standard_normal(shape) if np.dtype(dtype).kind == "c" else real

        basis = np.linalg.qr(normal(d, d))[0]
        X = normal(n, d) / np.sqrt(np.arange(1, d + 1)) @ basis + normal(d)
        if np.dtype(dtype).kind in "iu":
            X = np.clip(X * 15 + 60, 0, 127)
        return X.astype(dtype)

    return make


@pytest.fixture
def assert_matches():
    """Checks a fitted model against `reference.pca` of the rows, with the model's own options."""

    def check(pca, X, weights=None, tolerance=1e-9):
        options = {name: getattr(pca, name) for name in ("center", "standardize", "ddof")}
        want = reference.pca(X, pca.n_components_, weights=weights, **options)
        close = functools.partial(np.testing.assert_allclose, rtol=tolerance)
        close(pca.explained_variance_, want.variances)
        close(pca.explained_variance_ratio_, want.variances / want.total_variance)
        close(pca.mean_, want.mean, atol=tolerance)
        close(pca.scale_ if pca.standardize else 1, want.scale)
        # An eigenvector is less certain than its eigenvalue, by the gap to the next one.
        close(pca.components_, want.components, atol=100 * tolerance)

    return check
