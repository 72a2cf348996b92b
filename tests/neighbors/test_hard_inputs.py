"""Inputs on which searches elsewhere have gone wrong, and known answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from eigenspace import reference
from eigenspace.neighbors import NearestNeighbors


@pytest.fixture(params=["auto", "brute", "kd_tree"])
def model(request):
    return NearestNeighbors(algorithm=request.param)


def far_from_the_origin(dtype):
    X = np.random.default_rng(0).normal(size=(100, 128))
    if dtype == np.float32:
        return (X + 3000).astype(dtype)
    X[50:] += 1e8
    return X


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_queries", [1, 1000])
def test_each_row_finds_itself_far_from_the_origin(model, dtype, n_queries):
    X, own = far_from_the_origin(dtype), (np.arange(n_queries) + 77) % 100
    distances, indices = model.fit(X).kneighbors(X[own], 3)
    assert_array_equal(distances[:, 0], 0)
    assert_array_equal(indices[:, 0], own)
    assert_array_equal(indices, reference.nearest(X, X, 3)[1][own])


@pytest.mark.parametrize("scale", [1e160, 1e-170, 1e100, 1e-100, 1e25, 1e-25])
def test_extreme_scales_give_the_right_order_or_an_error(model, scale):
    try:
        distances, indices = model.fit(np.array([[9], [1], [4]]) * scale).kneighbors(
            [[3 * scale]], 3
        )
    except ValueError:
        if 1e-150 < scale < 1e150:  # float64 holds these squares
            raise
    else:
        assert indices.tolist() == [[2, 1, 0]]
        assert_allclose(distances / scale, [[1, 2, 6]])


def test_more_neighbours_than_points(model):
    model.fit(np.eye(3))
    with pytest.raises(ValueError, match=r"5 neighbours.*n_samples_fit = 3"):
        model.kneighbors(np.eye(3))
    with pytest.raises(ValueError, match="counting each point itself"):
        model.kneighbors(n_neighbors=3)


def test_no_points(model):
    with pytest.raises(ValueError, match="0 sample"):
        model.fit(np.empty((0, 3)))


@pytest.mark.parametrize("k", range(1, 9))
def test_ties_go_to_the_lowest_index(model, k):
    model.fit(np.vstack([np.eye(4), -np.eye(4)]))
    assert_array_equal(model.kneighbors(np.zeros((1, 4)), k)[1], [np.arange(k)])


@pytest.mark.parametrize("k", [1, 2, 3])
def test_a_duplicate_is_never_its_own_neighbour(model, k):
    others = [[j for j in range(4) if j != i] for i in range(4)]
    distances, indices = model.fit(np.ones((4, 2))).kneighbors(n_neighbors=k)
    assert indices.tolist() == [row[:k] for row in others]
    assert_array_equal(distances, 0)
    assert [row.tolist() for row in model.radius_neighbors(radius=0)[1]] == others
    assert model.radius_neighbors_graph(mode="distance").nnz == 12


def test_a_mass_of_duplicates(model):
    X = np.ones((100_000, 4), np.float32)
    distances, indices = model.fit(X).kneighbors(X[:20])
    assert_array_equal(indices, np.tile(np.arange(5), (20, 1)))
    assert_array_equal(distances, 0)
    assert_array_equal(model.radius_neighbors(X[:1], 0)[1][0], np.arange(100_000))


def test_a_radius_result_beyond_memory_is_refused(model, monkeypatch):
    monkeypatch.setattr("eigenspace._base.memory.memory_limit", lambda: 100e6)
    with pytest.raises(MemoryError):
        model.fit(np.ones((100_000, 4), np.float32)).radius_neighbors()
    assert model.kneighbors([[1, 1, 1, 1]], 2)[1].tolist() == [[0, 1]]
