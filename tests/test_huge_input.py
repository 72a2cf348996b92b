"""More than 2³¹ bytes: no size, offset or integer sum may be held in 32 bits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import eigenspace as es

pytestmark = pytest.mark.slow

WIDTH = 64
PATTERN = 1024
REPEATS = 2**31 // (WIDTH * PATTERN) + 1
TAIL = 16


@pytest.fixture(scope="module")
def huge():
    """A pattern repeated, then unique rows past 2³¹; and the same as distinct rows with counts.

    The pattern is near 255, which makes the integer sums as large as they can be.
    """
    rng = np.random.default_rng(0)
    pattern = 255 - rng.integers(0, np.arange(WIDTH) + 2, (PATTERN, WIDTH)).astype(np.uint8)
    tail = rng.integers(0, 128, (TAIL, WIDTH), dtype=np.uint8)
    X = np.empty((REPEATS * PATTERN + TAIL, WIDTH), np.uint8)
    X[:-TAIL].reshape(REPEATS, PATTERN, WIDTH)[:] = pattern
    X[-TAIL:] = tail
    assert X[:-TAIL].size > 2**31
    return X, np.vstack([pattern, tail]), np.repeat([REPEATS, 1], [PATTERN, TAIL])


def test_covariance(huge):
    X, distinct, counts = huge
    model = es.Covariance().fit(X)
    assert_allclose(model.mean_, np.average(distinct, axis=0, weights=counts), rtol=1e-12)
    assert_allclose(model.covariance_, np.cov(distinct.T, fweights=counts), rtol=0, atol=1e-8)


def test_fit_and_transform(huge):
    X, distinct, counts = huge
    pca = es.PCA(2).fit(X)
    truth = np.linalg.eigvalsh(np.cov(distinct.T, fweights=counts))[:-3:-1]
    assert_allclose(pca.explained_variance_, truth, rtol=1e-10)

    scores = pca.transform(X)
    expected = (distinct - pca.mean_) @ pca.components_.T
    assert np.abs(scores[:-TAIL].reshape(REPEATS, PATTERN, 2) - expected[:PATTERN]).max() < 1e-9
    assert_allclose(scores[-TAIL:], expected[PATTERN:], rtol=0, atol=1e-9)


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
def test_search(huge, algorithm):
    X, distinct, _ = huge
    queries = distinct[[0, PATTERN, -1]]
    distances, indices = es.NearestNeighbors(algorithm=algorithm).fit(X).kneighbors(queries, 2)

    assert_array_equal(indices[0], [0, PATTERN])  # of many equal rows, the first two
    assert_array_equal(distances[0], 0)
    gaps = np.linalg.norm(queries[1:, None].astype(float) - X[-TAIL:], axis=2)
    assert_array_equal(indices[1:], len(X) - TAIL + np.argsort(gaps, kind="stable")[:, :2])
    assert_allclose(distances[1:], np.sort(gaps)[:, :2], rtol=1e-14)
