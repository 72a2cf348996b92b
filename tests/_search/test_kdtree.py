"""The k-d tree gives the reference's results to the bit, whatever the data."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from eigenspace import reference
from eigenspace._base.execution import Execution
from eigenspace._search import kdtree
from eigenspace._search.kdtree import KDTree


def with_cells(X, rng, share, value):
    X[rng.random(X.shape) < share] = value
    return X


KINDS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "lattice": lambda rng, shape: rng.integers(-3, 4, shape) / 10,
    "equal": lambda rng, shape: np.full(shape, 0.1),
    "zero rows": lambda rng, shape: rng.normal(size=shape) * (rng.random((shape[0], 1)) < 0.6),
    "repeats": lambda rng, shape: rng.normal(size=(9, shape[1]))[rng.integers(9, size=shape[0])],
    "sentinels": lambda rng, shape: with_cells(rng.random(shape), rng, 0.02, -9999),
    "fill values": lambda rng, shape: with_cells(rng.random(shape), rng, 0.003, 9.97e36),
    "last bits": lambda rng, shape: 1 + rng.integers(4, size=shape) * 2.0**-52,
    "huge": lambda rng, shape: rng.normal(size=shape) * 1e140,
    "tiny": lambda rng, shape: rng.normal(size=shape) * 1e-140,
    "underflowing": lambda rng, shape: rng.normal(size=shape) * 1e-162,
    "all scales": lambda rng, shape: 10.0 ** rng.uniform(-140, 140, shape),
}


def table(points, queries, manhattan):
    if not manhattan:
        return reference.distances(points, queries)
    gaps = abs(queries[:, None].astype(float) - points)
    return sum(sum(gaps[..., j] for j in range(i, gaps.shape[2], 8)) for i in range(8))


def check(tree, points, queries, rng, *, manhattan=False, allowed=None, ks=(1, 7, 90), some=60):
    """Search with all the queries, and compare some of them with a full sort."""
    asking = points if queries is None else queries
    picks = rng.permutation(len(asking))[:some]
    rows = np.arange(len(points)) if allowed is None else np.flatnonzero(allowed)
    distances = table(points[rows], asking[picks], manhattan)
    order = np.argsort(distances, axis=1, kind="stable")
    distances, rows = np.take_along_axis(distances, order, axis=1), rows[order]
    for k in np.minimum(ks, rows.shape[1]).tolist():
        found = tree.nearest(queries, k, allowed)
        assert_array_equal(found[1][picks], rows[:, :k])
        assert_array_equal(found[0][picks], distances[:, :k])

    bounds = np.full(len(asking), -1.0)
    ranks = (rng.random(len(picks)) ** 4 * rows.shape[1]).astype(int)
    bounds[picks] = distances[np.arange(len(picks)), ranks]  # each exactly on a point
    bounds[picks[:2]] = [np.inf, 0][: len(picks)]
    matches = tree.within(queries, bounds, allowed)
    back = np.argsort(picks)
    inside = (distances <= bounds[picks, None])[back]
    assert_array_equal(np.diff(matches.indptr)[picks[back]], inside.sum(axis=1))
    assert_array_equal(matches.ids, rows[back][inside])
    assert_array_equal(matches.distances, distances[back][inside])


@pytest.fixture
def small_tasks(monkeypatch):
    """Take the paths of large inputs on small ones."""
    monkeypatch.setattr(kdtree, "_SUBTREE", 300)
    monkeypatch.setattr(kdtree, "_ORDERED", 50)
    monkeypatch.setattr("eigenspace._base.threads.WORK_PER_THREAD", 1000)


@pytest.mark.parametrize("kind", KINDS)
def test_hard_data(kind, isa, small_tasks):
    rng = np.random.default_rng(list(KINDS).index(kind))
    for d in (1, 2, 3, int(rng.integers(4, 9)), int(rng.integers(9, 20))):
        n, m, manhattan = int(rng.integers(300, 900)), rng.choice([30, 200]), rng.random() < 0.3
        points, queries = np.split(KINDS[kind](rng, (n + m, d)), [n])
        if abs(points).max() < 1e38 and rng.random() < 0.4:
            points = points.astype(np.float32)
        queries[:6] += np.array([1e6, -1e6, 1e12, 1e18, -1e30, 9.97e36])[:, None]
        allowed = rng.random(n) < rng.choice([0.05, 0.7])
        with Execution(int(rng.integers(1, 4))):
            tree = KDTree(points, manhattan)
            check(tree, points, None, rng, manhattan=manhattan, ks=(6,), some=30)
            check(tree, points, queries, rng, manhattan=manhattan, some=30)
            check(tree, points, queries, rng, manhattan=manhattan, allowed=allowed, some=30)
        KDTree.from_state(points, manhattan, tree.state())


def test_every_small_size(isa):
    rng = np.random.default_rng(0)
    for n in range(1, 70):
        points = rng.normal(size=(n, 1 + n % 5))
        queries = rng.normal(size=(3, points.shape[1])).astype(np.float32)
        check(KDTree(points), points, queries, rng, ks=(1, n))
