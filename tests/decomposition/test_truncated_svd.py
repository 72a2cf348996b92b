"""`TruncatedSVD` is exact, and its attributes mean what scikit-learn's do."""

import numpy as np
import pytest
import scipy.sparse
import sklearn.decomposition
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import check_estimator

import eigenspace as es

ATTRIBUTES = ["components_", "singular_values_", "explained_variance_", "explained_variance_ratio_"]


def counts(n, d):
    rng = np.random.default_rng(0)
    return rng.poisson(3 / np.arange(1, d + 1), (n, d)).astype(float)


@pytest.mark.parametrize("shape", [(200, 30), (30, 200), (900, 700)])
@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array, scipy.sparse.coo_matrix])
@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-8), ("i4", 1e-8), ("f4", 1e-3)])
def test_equals_arpack(shape, container, dtype, tolerance):
    X = counts(*shape)
    theirs = sklearn.decomposition.TruncatedSVD(4, algorithm="arpack", random_state=0).fit(X)
    ours = es.TruncatedSVD(4)
    scores = ours.fit_transform(given := container(X.astype(dtype)))
    assert scores.dtype == ours.explained_variance_.dtype == ("f4" if dtype == "f4" else "f8")
    for name in ATTRIBUTES:
        assert_allclose(getattr(ours, name), getattr(theirs, name), tolerance, tolerance / 10)
    assert_allclose(scores, theirs.transform(X), atol=10 * tolerance)
    assert_array_equal(scores, ours.transform(given))
    assert_allclose(ours.inverse_transform(scores), scores @ ours.components_, atol=tolerance)


def test_variances_far_from_the_origin():
    X = (1e6 + np.random.default_rng(0).normal(size=(300, 3)) * [3, 2, 1]).astype(np.float32)
    svd, exact = es.TruncatedSVD(3).fit(X), X.astype(float)
    _, singular, vectors = np.linalg.svd(exact, full_matrices=False)
    assert_allclose(svd.singular_values_, singular, rtol=1e-5)
    assert_allclose(svd.explained_variance_, (exact @ vectors.T).var(axis=0), rtol=1e-5)


def test_no_more_components_than_rows_or_columns():
    assert es.TruncatedSVD(5).fit(counts(3, 8)).components_.shape == (3, 8)
    with pytest.raises(ValueError, match="n_features=8"):
        es.TruncatedSVD(9).fit(counts(20, 8))


def test_constant_rows_explain_nothing():
    svd = es.TruncatedSVD().fit(np.ones((4, 4)))
    assert_allclose(svd.singular_values_, [4, 0])
    assert svd.explained_variance_.tolist() == svd.explained_variance_ratio_.tolist() == [0, 0]


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks():
    check_estimator(es.TruncatedSVD())
