"""Exact distances, and the scan that filters them with nothing built."""

import numpy as np
import pytest
from hard_rows import HARD, METRICS, WrongNeighbourError, assert_exact, drawn
from strategies import answered_by

from eigenspace._base import threads
from eigenspace._base.execution import Execution
from eigenspace._base.types import BFLOAT16
from eigenspace._search import frame
from eigenspace._search.dense import DenseEngine
from eigenspace._search.query import Nearest
from eigenspace._search.strategies import scan

TYPES = ["f8", "f4", "f2", "u1", "i1", "i2", "u2", "bfloat16", "i4", ">f4"]


def scanning(points, metric, filtered=True, products=True):
    engine = DenseEngine(points, metric)
    planner = engine.segments[0].planner
    planner.settled = True
    planner.strategy._costs = lambda *_: (2e9, 1e9) if filtered else (1e9, 2e9)
    if not products:
        planner.strategy._by_products = planner.strategy._by_bytes = lambda *_: 0
    return engine


def assert_exact_through_the_filter(engine, points, queries, k):
    with answered_by("scan"):
        assert_exact(engine, points, queries, k)
    assert engine.segments[0].planner.strategy._frame is not None  # only the filter has one


def typed(rng, shape, dtype):
    if dtype == "bfloat16":
        return (rng.normal(size=shape).astype("f4").view("u4") >> 16).astype("u2").view(BFLOAT16)
    if np.dtype(dtype).kind == "f":
        return rng.normal(size=shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("metric", METRICS)
def test_every_type_and_width(dtype, metric, isa):
    rng = np.random.default_rng(0)
    for d in [1, 7, 8, 9, 16, 17, 33, 70]:
        points = typed(rng, (20, d), dtype)
        queries = np.array(typed(rng, (3, d), TYPES[d % 7] if d % 3 else dtype), order="CF"[d % 2])
        assert_exact(scanning(points, metric, filtered=d % 4 == 1), points, queries, 3)


@pytest.mark.parametrize("kind", HARD)
@pytest.mark.parametrize("metric", METRICS)
def test_the_filter_loses_no_neighbour(kind, metric):
    for n, d in (1100, 3), (1100, 37), (70, 2100):
        points, queries = drawn(kind, n, d)
        for products in False, True:
            engine = scanning(points, metric, products=products)
            assert_exact_through_the_filter(engine, points, queries, 7)


@pytest.mark.parametrize("metric", METRICS)
def test_the_filter_on_every_instruction_set(metric, isa):
    points, queries = drawn("noise", 600, 2100)
    for products in False, True:
        engine = scanning(points, metric, products=products)
        assert_exact_through_the_filter(engine, points, queries[:5], 7)


@pytest.mark.parametrize(
    ("margin", "metric"),
    [
        ("rotation", "sqeuclidean"),
        ("rounding", "sqeuclidean"),
        ("rotation", "manhattan"),
        ("bytes", "manhattan"),
    ],
)
def test_without_a_margin_a_match_is_lost(margin, metric, monkeypatch):
    def check():
        points, queries = drawn("far clusters" if margin == "rotation" else "noise", 1100, 37)
        if margin == "rounding":  # a sum of equal terms rounds the same way again and again
            points, queries = np.outer(np.arange(1.0, 90) / 7, np.ones(2100)), np.zeros((40, 2100))
        engine = scanning(points, metric, products=margin == "bytes")
        if margin == "rounding":
            engine.segments[0].planner.strategy._frame = frame.Frame(queries[0], 1, 1, False)
        for k in range(1, 20, 3):
            assert_exact(engine, points, queries, k)

    monkeypatch.setattr(scan, "_WASTED_SHARE", 1e9)
    check()
    margins = frame.margins
    if margin == "bytes":
        monkeypatch.setattr(scan, "BYTE_MARGIN", 0)
    else:
        monkeypatch.setattr(frame, "margins", lambda *args: margins(*args)._replace(**{margin: 0}))
    with pytest.raises(WrongNeighbourError):
        check()


@pytest.mark.parametrize("kind", ["noise", "near clusters", "far clusters"])
def test_without_the_margin_of_the_product_a_match_is_lost(kind, isa, monkeypatch):
    points, queries = drawn(kind, 500, 37)
    assert_exact(scanning(points, "sqeuclidean"), points, queries, 7)
    monkeypatch.setattr(scan, "PRODUCT_MARGIN", 0)
    with pytest.raises(WrongNeighbourError):
        assert_exact(scanning(points, "sqeuclidean"), points, queries, 7)


def test_the_margin_covers_products_that_all_round_one_way(isa):
    for d in 511, 2100:
        points = np.outer(np.arange(1.0, 90) / 7, np.ones(d))
        engine = scanning(points, "sqeuclidean")
        engine.segments[0].planner.strategy._frame = frame.Frame(np.zeros(d), 1, 1, False)
        assert_exact(engine, points, points[::3] + 1 / 3, 5)


@pytest.mark.parametrize(("offset", "cancels"), [(0, False), (1e6, True)])
def test_differences_take_over_where_products_cancel(offset, cancels):
    rows = np.random.default_rng(0).normal(size=(3020, 40))
    rows[::2] += offset
    engine = scanning(rows[20:], "sqeuclidean")
    strategy, rest = engine.segments[0].planner.strategy, []
    differences = strategy._by_differences
    strategy._by_differences = lambda *args: rest.append(len(args[2])) or differences(*args)
    assert_exact(engine, rows[20:], rows[:20], 5)
    assert bool(rest) == cancels
    assert all(0 < count < 3000 for count in rest)


@pytest.mark.parametrize(("scale", "is_coarse"), [(1, False), (1000, True)])
def test_differences_take_over_where_bytes_are_coarse(scale, is_coarse):
    rows = np.random.default_rng(0).normal(size=(9020, 200))
    rows[:, 3] *= scale
    engine = scanning(rows[20:], "manhattan")
    strategy, rest = engine.segments[0].planner.strategy, []
    differences = strategy._by_differences
    strategy._by_differences = lambda *args: rest.append(len(args[2])) or differences(*args)
    engine.search(rows[:20], Nearest(5))
    assert bool(rest) == is_coarse
    assert_exact(engine, rows[20:], rows[:20], 5)


@pytest.mark.parametrize("dtype", ["f4", "f2", "bfloat16"])
@pytest.mark.parametrize("bad", [np.nan, -np.nan, np.inf, -np.inf])
def test_a_value_that_is_not_finite_is_found_anywhere(dtype, bad, isa):
    for place in range(0, 147, 2):
        rows = np.ones((7, 21), "f4")
        rows.flat[place] = bad
        if dtype == "bfloat16":
            rows = (rows.view("u4") >> 16).astype("u2").view(BFLOAT16)
        with pytest.raises(ValueError, match=f"row {place // 21}"):
            DenseEngine(rows if dtype == "bfloat16" else rows.astype(dtype), "euclidean")


def test_a_sentinel_in_a_query_does_not_blunt_the_filter():
    rng = np.random.default_rng(0)
    rows = rng.random((4020, 100)) * (rng.random((4020, 100)) < 0.5)
    rows[:20, 7] = -9999
    engine = scanning(rows[20:], "sqeuclidean")
    strategy, rerankers = engine.segments[0].planner.strategy, []
    products = strategy._by_products
    strategy._by_products = lambda *args: rerankers.append(args[0]) or products(*args)
    engine.search(rows[:20], Nearest(5))
    assert 0 < sum(reranker.measured for reranker in set(rerankers)) < 20 * 100


@pytest.mark.parametrize("filtered", [False, True])
@pytest.mark.parametrize("k", [1, 7, 500])
def test_threads_share_the_points_for_a_few_queries(filtered, k, monkeypatch):
    monkeypatch.setattr(threads, "WORK_PER_THREAD", 1)
    points, queries = drawn("lattice", 2900, 5)
    with Execution(4):
        assert_exact(scanning(points, "sqeuclidean", filtered), points, queries, k)
        assert_exact(
            scanning(points, "manhattan", filtered), points, queries, k, np.arange(0, 2900, 3)
        )


@pytest.mark.parametrize("kind", HARD)
@pytest.mark.parametrize("pool", [2, 8])
def test_pooled_columns_lose_no_neighbour(kind, pool, monkeypatch):
    monkeypatch.setattr(scan, "_WASTED_SHARE", 1e9)
    for n, d in (1100, 3), (1100, 37), (70, 2100):
        points, queries = drawn(kind, n, d)
        engine = scanning(points, "manhattan")
        engine.segments[0].planner.strategy._pool = pool
        assert_exact_through_the_filter(engine, points, queries, 7)


@pytest.mark.parametrize(("smooth", "pooled"), [(True, True), (False, False)])
def test_columns_are_pooled_only_if_neighbouring_ones_are_alike(smooth, pooled):
    rows = np.random.default_rng(0).standard_normal((16500, 256), np.float32)
    rows = rows.cumsum(axis=1) if smooth else rows
    engine = DenseEngine(rows[100:], "manhattan")
    engine.search(rows[:100], Nearest(5))
    assert (engine.segments[0].planner.strategy._pool > 1) == pooled
    assert_exact(engine, rows[100:], rows[:8], 5)
