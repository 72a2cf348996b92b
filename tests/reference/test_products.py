import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from eigenspace import reference


@pytest.fixture(params=["real", "complex"])
def X(request):
    real, imaginary = np.random.default_rng(0).normal(2, size=(2, 12, 5))
    return real if request.param == "real" else real + 1j * imaginary


@pytest.mark.parametrize("ddof", [0, 1, 2])
@pytest.mark.parametrize("weights", [None, np.arange(12) % 4])
def test_covariance_is_numpys(X, weights, ddof):
    mean, covariance = reference.covariance(X, weights, ddof=ddof)
    assert_allclose(mean, np.average(X, axis=0, weights=weights))
    assert_allclose(covariance, np.cov(X.T, fweights=weights, ddof=ddof))


def test_uncentred_covariance_is_the_mean_outer_product(X):
    mean, covariance = reference.covariance(X, ddof=0, center=False)
    assert_array_equal(mean, 0)
    assert_allclose(covariance, np.mean([np.outer(x, x.conj()) for x in X], axis=0))


def test_gram_shares_the_eigenvalues_of_the_covariance(X):
    weights = np.arange(12) % 4
    values = np.linalg.eigvalsh(reference.gram(X, weights)) / (weights.sum() - 1)
    assert_allclose(values[-5:], np.linalg.eigvalsh(np.cov(X.T, fweights=weights)))
    assert_allclose(reference.gram(X, center=False)[1, 2], np.vdot(X[2], X[1]))


def test_projection_is_the_least_squares_fit(X):
    components = np.linalg.qr(X[:3].T)[0].T
    mean = X.mean(axis=0)
    scores, residuals, *_ = np.linalg.lstsq(components.T, (X - mean).T, rcond=None)
    assert_allclose(reference.project(X, components, mean), scores.T)
    assert_allclose(reference.residual_norms(X, components, mean), residuals)


def test_a_full_basis_is_inverted(X):
    components = np.linalg.qr(X[:5].T)[0]
    scores = reference.project(X, components, X[0])
    assert_allclose(reference.back_project(scores, components, X[0]), X)


def test_bytes_do_not_wrap():
    X = np.array([[0], [255]], np.uint8)
    assert reference.covariance(X)[1] == 255**2 / 2
    assert reference.project(X, [[1]], X[1]).tolist() == [[-255], [0]]
