"""The probabilistic model, against SciPy's densities."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

import eigenspace as es
from eigenspace import reference


@pytest.mark.parametrize("k", [2, 6])
@pytest.mark.parametrize("options", [{}, {"whiten": True}, {"standardize": True}])
def test_the_score_is_the_density_of_the_covariance(correlated, k, options):
    X = correlated(50, 6) * np.arange(1, 7)
    pca = es.PCA(k, **options).fit(X)
    cov = pca.get_covariance()
    assert_allclose(pca.score_samples(X), multivariate_normal(pca.mean_, cov).logpdf(X))
    assert_allclose(pca.get_precision() @ cov, np.eye(6), atol=1e-10)
    if k == 6:
        assert_allclose(cov, np.cov(X.T))


def test_complex_rows_have_a_circular_density(correlated):
    X = correlated(50, 4, "c16")
    assert_allclose(es.PCA().fit(X).get_covariance(), np.cov(X.T))
    pca = es.PCA(2).fit(X)
    C, Z = pca.get_covariance(), X - pca.mean_
    real = multivariate_normal(cov=np.block([[C.real, -C.imag], [C.imag, C.real]]) / 2)
    assert_allclose(pca.score_samples(X), real.logpdf(np.hstack([Z.real, Z.imag])))


@pytest.mark.parametrize("k", [2, 3, 5])
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_a_singular_model_lives_on_its_subspace(rng, k, dtype):
    exact = rng.standard_normal((40, 2)) @ rng.standard_normal((2, 5)) + 3
    X, cov = exact.astype(dtype), np.cov(exact.T)
    pca = es.PCA(k).fit(X)
    want = multivariate_normal(exact.mean(0), cov, allow_singular=True).logpdf(exact)
    assert_allclose(pca.score_samples(X), want, rtol=1e-5)
    assert_allclose(pca.get_precision(), np.linalg.pinv(cov, 1e-10), atol=1e-5)
    assert pca.score(X + rng.standard_normal(5)) == -np.inf


def test_the_score_takes_weights(correlated):
    X = correlated(6, 3)
    pca, weights = es.PCA(1).fit(X), [0, 1, 2, 3, 0, 1]
    assert_allclose(pca.score(X, sample_weight=weights), pca.score(X.repeat(weights, axis=0)))


@pytest.mark.parametrize(("dtype", "noise"), [("f4", 1e-4), ("f8", 1e-4), ("f8", 1e-9)])
@pytest.mark.parametrize("standardize", [False, True])
def test_faint_noise_is_not_lost_in_the_total(make_pca, rng, dtype, noise, standardize):
    X = rng.standard_normal((200, 2)) @ rng.standard_normal((2, 7)) + rng.normal(0, noise, (200, 7))
    X, weights = X.astype(dtype), rng.uniform(0, 2, 200)
    rest = reference.pca(X, weights=weights, standardize=standardize).variances[2:]
    pca = make_pca(2, standardize=standardize).fit(X, sample_weight=weights)
    assert_allclose([pca.noise_variance_, pca.expected_error()], [rest.mean(), rest.sum()], 1e-4)
