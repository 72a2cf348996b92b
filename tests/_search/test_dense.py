"""The dense engine: segments, ids, types, and what the planner builds."""

import threading

import numpy as np
import pytest
from hard_rows import HARD, METRICS, assert_exact, decaying, drawn
from numpy.testing import assert_array_equal
from strategies import answered_by, recorded, strategy_of

from eigenspace._base import memory
from eigenspace._base.types import BFLOAT16
from eigenspace._search import dense, merging, metrics
from eigenspace._search.dense import DenseEngine
from eigenspace._search.query import Nearest, Within
from eigenspace._search.strategies.codes import build
from eigenspace._search.strategies.codes.duplicates import distinct_rows
from eigenspace._search.strategies.scan import FullScan


def strategy_after(points, queries, calls=1, algorithm="auto"):
    engine = DenseEngine(points, algorithm=algorithm)
    for _ in range(calls):
        engine.search(queries, Nearest(5))
    return strategy_of(engine)


def test_only_what_the_queries_pay_for_is_built():
    rng = np.random.default_rng(0)
    points = decaying(rng, 30000, 40)
    assert strategy_after(points, points[:1]) == "scan"
    assert strategy_after(points, points[:200]) == "flat"
    assert strategy_after(points, points[:12000]) == "cells"
    assert strategy_after(points, points[:1], calls=2500) == "cells"
    assert strategy_after(points, points[:4000], algorithm="brute") == "flat"
    assert strategy_after(points, points[:1], algorithm="tree") == "cells"
    assert strategy_after(points[:, :3], points[:1, :3]) == "scan"
    assert strategy_after(points[:, :3], points[:300, :3]) == "k-d tree"
    noise = rng.normal(size=(20000, 100))
    assert strategy_after(noise, noise[:2000] + 1e-3) == "flat"


@pytest.mark.parametrize("metric", ["sqeuclidean", "cosine", "inner_product"])
@pytest.mark.parametrize(("k", "has_rows"), [(1, False), (40, True)])
def test_flat_codes_get_int8_rows_if_many_results_are_asked_for(metric, k, has_rows):
    rows = np.random.default_rng(0).normal(size=(2400, 300)).astype(np.float32)
    engine = DenseEngine(rows[400:], metric, "brute")
    engine.search(rows[:400], Nearest(k))
    assert engine.segments[0].planner.strategy.layout.whole_rows == has_rows
    with answered_by("flat"):
        assert_exact(engine, rows[400:], rows[:30], k)


@pytest.mark.parametrize("metric", ["manhattan", "sqeuclidean"])
@pytest.mark.parametrize("d", [17, 90])
def test_a_k_d_tree_serves_any_width_if_few_columns_hold_the_spread(metric, d):
    rows = np.random.default_rng(0).normal(size=(4020, d))
    assert strategy_of(DenseEngine(rows[20:], metric, "tree")) != "k-d tree"
    rows[:, 3] *= 1e5
    with answered_by("k-d tree"):
        assert_exact(DenseEngine(rows[20:], metric, "tree"), rows[20:], rows[:20], 5)


@pytest.mark.parametrize("kind", HARD)
@pytest.mark.parametrize("metric", METRICS)
def test_whatever_is_planned_is_exact(kind, metric):
    for d in 2, 12, 150:
        points, queries = drawn(kind, 600, d)
        engine = DenseEngine(points, metric, "tree")
        with answered_by(strategy_of(engine)):
            assert_exact(engine, points, queries, 4)
        if d == 2 and metric != "inner_product":
            assert strategy_of(engine) == "k-d tree"
        if d < 100:
            assert_exact(engine, points, None, 4)


@pytest.mark.parametrize("algorithm", ["auto", "eager"])
@pytest.mark.parametrize("metric", METRICS)
def test_added_points_of_any_type_are_found_in_few_segments(algorithm, metric, monkeypatch):
    monkeypatch.setattr(merging, "_TINY_BYTES", 0)
    rng = np.random.default_rng(0)
    sizes, types = [300, 1, 1, 70, 2, *[5] * 40, 9], ["u1", "f4", "f2", "f8"] * 12
    parts = [rng.integers(4, size=(n, 5)).astype(t) for n, t in zip(sizes, types, strict=False)]
    first = engine = DenseEngine(parts[0], metric, algorithm)
    for part in parts[1:]:
        engine = engine.extended(part)
        assert len(engine.segments) <= 12
    points = np.concatenate(parts)
    assert len(first) == 300
    assert_array_equal(engine.points(), points)
    assert_exact(engine, points, points[::9], 30)
    assert_exact(engine, points, None, 3)


@pytest.mark.parametrize("d", [3, 30])
@pytest.mark.parametrize("metric", METRICS)
def test_ids_in_any_order_removals_and_filters(d, metric, monkeypatch):
    monkeypatch.setattr(merging, "_TINY_BYTES", 0)
    rng = np.random.default_rng(d)
    rows, ids = rng.integers(3, size=(900, d)).astype("f4"), rng.permutation(900) * 3 - 500
    engine = DenseEngine(rows[:700], metric, "eager", ids[:700])
    engine = engine.extended(rows[700:880], ids[700:880]).extended(rows[880:], ids[880:])
    live = np.ones(900, bool)
    for share in 0, 0.05, 0.5:
        gone = live & (rng.random(900) < share)
        engine, live = engine.without(ids[gone]), live & ~gone
        order = np.flatnonzero(live)[np.argsort(ids[live])]
        assert_array_equal(engine.holds(ids), live)
        for among in None, ids[::2], np.r_[ids[order[:3]], 10**15]:
            assert_exact(engine, rows[order], rows[:9], 5, among, ids[order])


@pytest.mark.parametrize("metric", ["sqeuclidean", "cosine"])
def test_a_query_starts_in_the_segment_that_is_nearest(metric):
    rows = decaying(np.random.default_rng(0), 15040, 64).astype(np.float32) + np.eye(1, 64) * 3
    rows[12020:] += 1
    points, queries = rows[20:-20], np.r_[rows[:20], rows[-20:]]
    engine = DenseEngine(points[:12000], metric, "eager").extended(points[12000:])
    largest, bounds = engine.segments[0], []
    nearest = largest.nearest
    largest.nearest = lambda *args: bounds.extend(args[1]) or nearest(*args)
    engine.search(queries, Nearest(5))
    assert np.isfinite(bounds).sum() == np.isinf(bounds).sum() == 20
    for k, among in (5, None), (3500, None), (5, np.arange(11000, 15000)):
        assert_exact(engine, points, queries, k, among)


@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", "u2", "f2", "f4", BFLOAT16], ids=str)
def test_points_keep_their_width_whatever_is_added(dtype):
    engine = DenseEngine(np.ones((50, 3), dtype)).extended(np.array([[0.1, 2, 3]]))
    assert [s.points.values.dtype for s in engine.segments] == [dtype, np.float64]


def test_queries_that_are_not_aligned():
    points = np.random.default_rng(0).random((900, 3), np.float32)
    queries = np.frombuffer(b" " + points[:9].tobytes(), np.float32, offset=1).reshape(9, 3)
    with answered_by("k-d tree"):
        assert_exact(DenseEngine(points, "sqeuclidean", "tree"), points, queries, 3)


def test_queries_that_need_converting_go_in_batches(monkeypatch):
    monkeypatch.setattr(dense, "_CONVERTED_AT_ONCE", 10)
    rows = np.random.default_rng(0).integers(9, size=(700, 4))
    assert_exact(DenseEngine(rows[:50], "sqeuclidean"), rows[:50], rows, 3)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, BFLOAT16])
def test_zeros_of_either_sign_make_equal_rows(dtype):
    rows = np.random.default_rng(0).normal(size=(900, 21)).astype(np.float32)
    rows[300:] *= 0
    halves = (rows.view(np.uint32) >> 16).astype(np.uint16)
    rows = halves.view(BFLOAT16) if dtype is BFLOAT16 else rows.astype(dtype)
    assert_array_equal(distinct_rows(rows)[0], np.arange(301))
    with answered_by("flat"):
        assert_exact(DenseEngine(rows, "inner_product", "tree"), rows, rows[290:310], 400)


@pytest.mark.parametrize("d", [3, 32])
def test_zero_queries_under_cosine_leave_the_others_their_strategy(d, monkeypatch):
    points, queries = np.random.default_rng(0).normal(size=(2, 3000, d))
    queries[::2] = 0
    engine = DenseEngine(points, "cosine")
    assert_exact(engine, points, queries[:20], 3, among=np.arange(5, 3000, 7))
    monkeypatch.setattr(FullScan, "_offer", None)
    distances, ids = engine.search(queries, Nearest(3)).table()
    assert (distances[::2] == 1).all()
    assert (ids[::2] == [0, 1, 2]).all()
    assert not np.diff(engine.search(queries[:20], Within(0.5)).indptr)[::2].any()


@pytest.mark.parametrize("directed", [2, 400, 899])
def test_zero_points_under_cosine_leave_the_others_their_k_d_tree(directed):
    rng = np.random.default_rng(0)
    points, queries = rng.random((900, 3)), rng.normal(size=(60, 3))  # some face away from all
    points[rng.permutation(900)[directed:]] = 0
    engine = DenseEngine(points, "cosine", "tree")
    assert strategy_of(engine) == "k-d tree"
    for among in None, np.arange(0, 900, 3):
        assert_exact(engine, points, queries, 4, among)
        assert_exact(engine, points, np.abs(queries), 4, among)
    assert_exact(engine, points, None, 4)


def test_ties_are_no_reason_to_give_up_codes():
    rng = np.random.default_rng(0)
    rows = np.hstack(np.eye(100, dtype=np.uint8)[rng.integers(100, size=(3, 3000))]) * 0.5
    engine = DenseEngine(rows, algorithm="brute")
    engine.search(rows[:400], Nearest(50))
    assert strategy_of(engine) == "flat"


def test_a_zero_query_has_no_product_but_a_tiny_one_has():
    points, queries = np.random.default_rng(0).normal(size=(2, 900, 20))
    queries = queries[:30] * np.resize([0, 1, 1e-200], (30, 1))
    engine = DenseEngine(points, "inner_product", "tree")
    with answered_by("flat"):
        assert_exact(engine, points, queries, 3)
    assert not np.signbit(engine.search(queries[:1], Nearest(3)).distances).any()
    assert not engine.search(queries[:1], Within(1e-300)).ids.size


@pytest.mark.parametrize("d", [3, 40])
def test_a_build_that_does_not_fit_is_skipped(d, monkeypatch):
    points = decaying(np.random.default_rng(0), 5000, d)
    engine = DenseEngine(points, "sqeuclidean")
    monkeypatch.setattr(memory, "_ALWAYS_TRIED", 0)
    monkeypatch.setattr(memory, "memory_limit", lambda: 1.05 * points.nbytes)
    for _ in range(2):
        assert_exact(engine, points, points[:300], 2)
    assert strategy_of(engine) == "scan"


def test_a_build_does_not_hold_up_other_readers(monkeypatch):
    points = decaying(np.random.default_rng(0), 20000, 40)
    engine, started, answered = DenseEngine(points), threading.Event(), threading.Event()
    encode, waits = build.encode, []

    def slowly(*args):
        started.set()
        waits.append(answered.wait(30))
        return encode(*args)

    monkeypatch.setattr(build, "encode", slowly)
    builder = threading.Thread(target=engine.search, args=(points[:200], Nearest(1)))
    builder.start()
    assert started.wait(30)
    assert_array_equal(engine.search(points[:200], Nearest(1)).ids, np.arange(200))
    answered.set()
    builder.join()
    assert all(waits)


def test_a_radius_covers_exactly_the_sums_whose_roots_are_within_it():
    radii = np.r_[0, 1e-170, 1e-160, 1e200, np.inf, np.random.default_rng(0).random(999)]
    bounds = metrics.METRICS["euclidean"].bounds(radii)
    assert (np.sqrt(bounds) <= radii).all()
    with np.errstate(over="ignore"):
        assert (np.sqrt(np.nextafter(bounds, np.inf)) > radii)[np.isfinite(radii)].all()


@pytest.mark.parametrize("d", [2, 20])
def test_matches_that_cannot_fit_are_refused(d, monkeypatch):
    points = np.random.default_rng(0).random((3000, d))
    monkeypatch.setattr(memory, "_ALWAYS_TRIED", 0)
    for module in memory, "eigenspace._search.jobs":
        target = f"{getattr(module, '__name__', module)}.memory_limit"
        monkeypatch.setattr(target, lambda: 5e6)
    for queries in points[:60].repeat(9, axis=0), None:
        with pytest.raises(MemoryError, match="smaller radius"):
            DenseEngine(points).search(queries, Within(9.0))


@pytest.mark.parametrize("metric", ["sqeuclidean", "cosine"])
@pytest.mark.parametrize("value", [-9999, 9.97e36])
def test_far_clusters_get_indexes_of_their_own(metric, value):
    rng = np.random.default_rng(0)
    rows = decaying(rng, 9030, 20)
    rows[rng.random(len(rows)) < 0.3, 3] = value
    rows[rng.random(len(rows)) < 0.002, 4] = value
    points, queries = rows[30:], np.r_[rows[:30], rows[:5] / 2]
    engine = DenseEngine(points, metric, "tree")
    with recorded() as names:
        assert_exact(engine, points, queries, 5)
        assert_exact(engine, points, queries[:9], 4000)  # more than a cluster holds
    assert names in ({"flat"}, {"cells"})
    assert_exact(engine, points, queries, 5, np.flatnonzero(points[:, 3] == value))
    if value == -9999:
        assert len(engine.segments[0].planner.strategy.parts) >= 2
