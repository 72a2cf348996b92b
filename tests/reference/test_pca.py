import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.decomposition import PCA

from eigenspace import reference


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


@pytest.mark.parametrize("shape", [(40, 6), (7, 30)])
def test_agrees_with_scikit_learns_svd(shape):
    X = normal(*shape) + 3
    ours, theirs = reference.pca(X, 5), PCA(5, svd_solver="full").fit(X)
    assert_allclose(ours.mean, theirs.mean_)
    assert_allclose(ours.components, theirs.components_)
    assert_allclose(ours.variances, theirs.explained_variance_)
    assert_allclose(ours.variances / ours.total_variance, theirs.explained_variance_ratio_)


def test_known_spectra():
    wine = reference.pca(load_wine().data, 3, standardize=True)
    assert_allclose(wine.variances, [4.70585025, 2.49697373, 1.44607197], rtol=1e-8)
    cancer = reference.pca(load_breast_cancer().data)
    assert_allclose(cancer.variances[[0, -1]], [443782.6051, 7.0199726e-07], rtol=1e-7)


def test_complex_components_are_eigenvectors_with_a_real_peak():
    X = normal(30, 4) + 1j * normal(30, 4, seed=1)
    result = reference.pca(X)
    vectors = result.components.T
    assert_allclose(np.cov(X.T) @ vectors, vectors * result.variances)
    assert_allclose(vectors.real.max(axis=0), np.abs(vectors).max(axis=0))


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("center", [False, True])
def test_whole_weights_repeat_rows(center, standardize):
    X, weights = normal(4, 9), [0, 3, 1, 2]
    options = {"center": center, "standardize": standardize}
    weighted = reference.pca(X, weights=weights, **options)
    repeated = reference.pca(np.repeat(X, weights, axis=0), **options)
    for ours, expected in zip(weighted, repeated, strict=True):
        assert_allclose(ours, expected, atol=1e-12)


@pytest.mark.parametrize("factor", [1, 1e-9, 1e9])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rank_does_not_depend_on_scale(dtype, factor):
    result = reference.pca((normal(200, 3) @ normal(3, 8) * factor).astype(dtype))
    assert np.count_nonzero(result.variances) == 3
    assert_allclose(result.components @ result.components.T, np.eye(8), atol=1e-14)


@pytest.mark.parametrize("standardize", [False, True])
def test_constant_data_gives_the_axes(standardize):
    result = reference.pca(np.full((6, 3), 0.1), standardize=standardize)
    assert_array_equal(result.components, np.eye(3))
    assert_array_equal(result.variances, 0)
    assert_array_equal(result.scale, 1)


def test_an_axis_in_the_span_is_passed_over():
    result = reference.pca(np.outer([0, 2, 3, 7], [1, 0, 0]))
    assert_allclose(result.components, np.eye(3), atol=1e-15)


def test_the_first_of_tied_entries_is_positive():
    a, noise = normal(2, 50)
    X = np.column_stack([a, -a, 0.1 * noise])
    for seed in range(10):
        assert reference.pca(np.random.default_rng(seed).permutation(X)).components[0, 0] > 0
