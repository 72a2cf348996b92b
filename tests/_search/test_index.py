"""Every tier and layout of the index gives the reference's result, bit for bit."""

import hashlib
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from eigenspace import reference
from eigenspace._base import threads
from eigenspace._search._index import Index, _filter, _margins, _plan, _shares
from eigenspace._search._index._filter import Filter
from eigenspace._search._index._layout import Layout


def decaying(rng, n, d):
    return rng.normal(size=(n, d)) / np.arange(1, d + 1) @ np.linalg.qr(rng.normal(size=(d, d)))[0]


# Each makes n rows of d columns, from which both points and queries are drawn.
HARD = {
    "decaying": decaying,
    "duplicates": lambda rng, n, d: rng.normal(size=(9, d))[rng.integers(9, size=n)],
    "all equal": lambda rng, n, d: np.full((n, d), 0.1),
    "all zero": lambda rng, n, d: np.zeros((n, d)),
    "lattice": lambda rng, n, d: rng.integers(3, size=(n, d)) * 0.1,
    "bytes": lambda rng, n, d: (rng.integers(4, size=(n, d)) * 85).astype(np.uint8),
    "halves": lambda rng, n, d: decaying(rng, n, d).astype(np.float16),
    "large offset": lambda rng, n, d: (rng.normal(size=(n, d)) + 3000).astype(np.float32),
    "far clusters": lambda rng, n, d: rng.normal(size=(n, d)) + 1e8 * rng.integers(2, size=(n, 1)),
    "near clusters": lambda rng, n, d: rng.normal(size=(n, d)) + 300 * rng.integers(5, size=(n, 1)),
    "huge column": lambda rng, n, d: rng.normal(size=(n, d)) * np.r_[1e7, np.ones(d - 1)],
    "every scale": lambda rng, n, d: (
        rng.normal(size=(n, d)) * 10.0 ** rng.integers(-60, 60, (n, 1))
    ),
    "sphere": lambda rng, n, d: (x := rng.normal(size=(n, d))) / np.linalg.norm(x, axis=1)[:, None],
    "zero rows": lambda rng, n, d: decaying(rng, n, d) * (rng.random((n, 1)) < 0.8),
    "tiny": lambda rng, n, d: decaying(rng, n, d) * 1e-130,
}

LAYOUTS = [
    Layout.flat(1),
    Layout.flat(37),
    Layout(1, 2, 0, True),
    Layout(3, 4, 0, True),
    Layout(21, 22, 0, True),
    Layout(70, 16, 1, True),
    Layout(70, 32, 0, True),
    Layout(150, 16, 2, True),
]


def layout_name(layout):
    return "-".join(map(str, layout))


def indexed(points, layout, cosine=False):
    """An index that searches in just that layout; with None, by exact distances alone."""
    index = Index(points, cosine=cosine)
    (segment,) = index._segments
    segment.settled = True
    if layout is not None:
        axes = _plan._principal_axes(segment.stored, 300, None) if layout.pruned else None
        segment.filter = Filter(segment.stored, layout, axes, None)
    return index


def drawn(kind, n, d, seed=0):
    """Points, and queries: fresh rows, stored rows, the origin, and outliers near and very far."""
    rows = HARD[kind](np.random.default_rng(seed), n + 12, d)
    points, fresh = rows[:n], rows[n:]
    queries = np.concatenate([fresh, points[:6], np.zeros((1, d), rows.dtype)])
    if rows.dtype == np.float64:
        queries = np.concatenate([queries, fresh[:2] * 1000, fresh[:2] + 1e40])
    return points, queries


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert_array_equal(ours, theirs)


def reference_results(points, queries, k, cosine):
    """The nearest, a radius that some point lies exactly on, and the points within it."""
    nearest = reference.nearest(points, queries, k, cosine=cosine)
    bound = nearest[0][0, -1]
    return nearest, bound, reference.within(points, queries, bound, cosine=cosine)


# The reference takes most of the time, and many layouts and instruction sets share one input.
_RESULTS = {}


def assert_exact(index, points, queries, k):
    problem = points, queries, k, index.cosine
    key = hashlib.sha256(pickle.dumps(problem)).digest()
    if key not in _RESULTS:
        _RESULTS[key] = reference_results(*problem)
    nearest, bound, within = _RESULTS[key]
    assert_same(index.nearest(queries, k), nearest)
    assert_same(index.nearest(queries[:1], k), [part[:1] for part in nearest])
    assert_same(index.within(queries, bound), within)


@pytest.mark.parametrize("kind", HARD)
@pytest.mark.parametrize("layout", LAYOUTS, ids=layout_name)
def test_filters_lose_no_neighbour_on_data_made_to_break_bounds(kind, layout, isa):
    points, queries = drawn(kind, 1100, layout.d)
    assert_exact(indexed(points, layout), points, queries, 7)


@pytest.mark.parametrize("kind", HARD)
@pytest.mark.parametrize("layout", LAYOUTS[1::2], ids=layout_name)
def test_cosine_is_exact(kind, layout):
    points, queries = drawn(kind, 1100, layout.d)
    index = indexed(points, layout, cosine=True)
    assert_exact(index, points, queries, 7)
    assert_exact(index, points, queries[:12], 7)  # with no zero query, upper bounds are used


@pytest.mark.parametrize("layout", LAYOUTS, ids=layout_name)
def test_without_margins_the_same_test_fails(layout, monkeypatch):
    def loses_a_neighbour(kind):
        points, queries = drawn(kind, 1100, layout.d)
        found = indexed(points, layout).nearest(queries, 7)[1]
        return (found != reference.nearest(points, queries, 7)[1]).any()

    monkeypatch.setattr(_margins, "margins", lambda *_: _margins.Margins(0, 0, 0, 0, 0, 0))
    assert any(map(loses_a_neighbour, HARD))


@pytest.mark.parametrize("n", [1, 2, 15, 16, 17, 63, 64, 65, 1023, 1024, 1025])
@pytest.mark.parametrize("layout", LAYOUTS[1::2], ids=layout_name)
def test_sizes_around_leaves_and_nodes(n, layout):
    points, queries = drawn("decaying", n, layout.d, seed=n)
    index = indexed(points, layout)
    for k in {1, min(n, 5), n}:
        assert_exact(index, points, queries, k)


@pytest.mark.parametrize("k", [1, 10, 200, 3000])
@pytest.mark.parametrize("layout", [Layout(3, 4, 0, True), Layout(20, 16, 1, True)])
def test_a_deep_tree_with_many_queries_on_several_threads(k, layout):
    rows = decaying(np.random.default_rng(k), 17150, layout.d).astype(np.float32)
    points, queries = rows[:17000], rows[17000:]
    expected = reference.nearest(points, queries, k)
    assert_same(indexed(points, layout).nearest(queries, k, n_jobs=3), expected)


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "u1", "i4", ">f4"])
@pytest.mark.parametrize("query_type", ["f8", "f2", "u1", "i8"])
def test_exact_distances_for_every_type_width_and_order(dtype, query_type, isa):
    rng = np.random.default_rng(0)
    for d in [*range(1, 20), 31, 32, 33, 70]:
        points = (rng.random((20, d)) * 255).astype(dtype)
        queries = (rng.random((4, d)) * 255).astype(query_type, order="CF"[d % 2])
        assert_exact(indexed(points, None, cosine=d % 3 == 0), points, queries, 20)


@pytest.mark.parametrize("layout", [None, Layout.flat(5)])
@pytest.mark.parametrize("k", [1, 7, 500])
def test_threads_share_the_points_for_a_few_queries(layout, k, monkeypatch):
    monkeypatch.setattr(threads, "WORK_PER_THREAD", 1)
    monkeypatch.setattr(_shares, "WORK_PER_STEP", 5000)
    points, queries = drawn("lattice", 900, 5)
    index = indexed(points, layout)
    for count in (1, 3):
        expected = reference.nearest(points, queries[:count], k)
        assert_same(index.nearest(queries[:count], k, n_jobs=4), expected)
        expected = reference.within(points, queries[:count], 0.03)
        assert_same(index.within(queries[:count], 0.03, n_jobs=4), expected)


def layout_after(points, queries, calls=1, algorithm="auto"):
    index = Index(points, algorithm=algorithm)
    for _ in range(calls):
        index.nearest(queries, 5)
    built = index._segments[0].filter
    return built and built.layout


def test_only_what_the_queries_pay_for_is_built():
    rng = np.random.default_rng(0)
    points = decaying(rng, 30000, 40)
    assert layout_after(points, points[:1]) is None
    assert layout_after(points, points[:40]) == Layout.flat(40)
    assert layout_after(points, points[:8000]).pruned
    assert layout_after(points, points[:1], calls=2000).pruned
    assert layout_after(points, points[:8000], algorithm="brute") == Layout.flat(40)
    assert layout_after(points, points[:1], algorithm="tree").pruned
    noise = rng.normal(size=(30000, 100))
    assert layout_after(noise, noise[:4000] + 1e-3) == Layout.flat(100)


@pytest.mark.parametrize("kind", HARD)
@pytest.mark.parametrize("d", [1, 40, 300])
def test_the_planned_tree_is_exact(kind, d):
    points, queries = drawn(kind, 300, d)
    assert_exact(Index(points, algorithm="tree"), points, queries, 4)


@pytest.mark.parametrize("algorithm", ["auto", "tree"])
@pytest.mark.parametrize("cosine", [False, True])
def test_added_points_of_any_type_are_found_in_few_segments(algorithm, cosine):
    rng = np.random.default_rng(0)
    sizes, types = [300, 1, 1, 70, 2, *[5] * 40, 9], ["u1", "f4", "f2", "f8"] * 12
    parts = [rng.integers(4, size=(n, 5)).astype(t) for n, t in zip(sizes, types, strict=False)]
    first = index = Index(parts[0], algorithm=algorithm, cosine=cosine)
    for part in parts[1:]:
        index = index.extended(part)
        assert len(index._segments) <= 1 + np.log2(len(index))
    points = np.concatenate(parts)
    assert len(first) == 300
    assert_exact(index, points, points, 30)
    assert_exact(pickle.loads(pickle.dumps(index)), points, points[:9], 30)


@pytest.mark.parametrize("layout", [Layout.flat(70), Layout(70, 16, 1, True)], ids=layout_name)
def test_a_search_among_ties_can_be_stopped_inside_the_kernel(layout, monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    points = np.ones((20_000, 70), np.float32)
    index = indexed(points, layout)
    monkeypatch.setattr(_filter, "checkpoint", interrupt)
    with pytest.raises(KeyboardInterrupt):
        index.nearest(points[:64], 1, n_jobs=1)
