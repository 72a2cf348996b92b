import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from eigenspace import reference


def sample(d):
    rng = np.random.default_rng(d)
    return rng.normal(size=(30, d)), rng.normal(size=(6, d))


@pytest.mark.parametrize("d", [2, 7, 8, 9, 37])
def test_distances_are_scipys(d):
    X, Q = sample(d)
    assert_allclose(reference.distances(X, Q), cdist(Q, X, "sqeuclidean"), rtol=1e-14)
    assert_allclose(reference.distances(X, Q, cosine=True), cdist(Q, X, "cosine"), atol=1e-15)


@pytest.mark.parametrize("d", [1, 8, 19, 70])
def test_the_order_of_additions_is_fixed(d):
    X, Q = sample(d)
    for point, distance in zip(X, reference.distances(X, Q)[0], strict=True):
        sums = [0.0] * 8
        for j, difference in enumerate((Q[0] - point).tolist()):
            sums[j % 8] += difference * difference
        a, b, c, e, f, g, h, i = sums
        assert distance == a + b + c + e + f + g + h + i


def test_a_zero_row_is_at_cosine_distance_one():
    rows = [[0, 0], [3, 0], [-1, 0]]
    assert reference.distances(rows, rows, cosine=True).tolist() == [
        [1, 1, 1],
        [1, 0, 2],
        [1, 2, 0],
    ]


def test_nearest_is_a_kd_trees():
    X, Q = sample(5)
    expected_distances, expected_indices = KDTree(X).query(Q, 4)
    distances, indices = reference.nearest(X, Q, 4)
    assert_array_equal(indices, expected_indices)
    assert_allclose(np.sqrt(distances), expected_distances)


def test_within_is_a_kd_trees():
    X, Q = sample(3)
    distances, indices, indptr = reference.within(X, Q, 1.5**2)
    for i, expected in enumerate(KDTree(X).query_ball_point(Q, 1.5)):
        row = slice(indptr[i], indptr[i + 1])
        assert sorted(indices[row]) == sorted(expected)
        assert_allclose(distances[row], np.sort(cdist(Q, X, "sqeuclidean")[i, expected]))


def test_ties_go_to_the_lowest_index_and_the_bound_is_inside():
    X, origin = np.vstack([np.eye(20), -np.eye(20)]), np.zeros((1, 20))
    assert_array_equal(reference.nearest(X, origin, 33)[1], [np.arange(33)])
    assert_array_equal(reference.within(X, origin, 1)[1], np.arange(40))
