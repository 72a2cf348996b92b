"""Queries with one value that outweighs their others."""

import numpy as np
import pytest
from hard_rows import WrongNeighbourError, assert_exact

from eigenspace._search.dense import DenseEngine
from eigenspace._search.query import Nearest
from eigenspace._search.strategies import sentinels


@pytest.fixture
def kept(monkeypatch):
    """The share of the points that each narrowed job was left with."""
    shares, narrowed = [], sentinels.narrowed

    def watched(job, *arguments):
        other = narrowed(job, *arguments)
        if other is not job:
            shares.append(other.allowed.mean())
        return other

    monkeypatch.setattr(sentinels, "narrowed", watched)
    monkeypatch.setattr(sentinels, "_most_columns", lambda *_: 4)
    return shares


def scanning(points, metric):
    engine = DenseEngine(points, metric)
    engine.segments[0].planner.settled = True
    return engine


def rows_of(kind, dtype):
    rng = np.random.default_rng(0)
    rows = rng.random((3012, 30)) * 100
    if kind == "pixels":
        rows = np.rint(rows) * (rng.random(rows.shape) < 0.9)
    return rows[12:].astype(dtype), rows[:12]


@pytest.mark.parametrize("metric", ["sqeuclidean", "manhattan"])
@pytest.mark.parametrize("dtype", ["f8", "f4", "u1"])
@pytest.mark.parametrize("kind", ["smooth", "pixels"])
@pytest.mark.parametrize("value", [-1e5, 1e9, -1e18, 1e30])
def test_no_neighbour_is_lost(kept, metric, dtype, kind, value):
    points, queries = rows_of(kind, dtype)
    queries[:8, 7] = value * np.arange(1, 9)
    queries[8:, 20] = -value
    engine = scanning(points, metric)
    for k in (1, 9, 2990):
        assert_exact(engine, points, queries, k)
    assert_exact(engine, points, queries, 5, np.arange(0, 3000, 7))
    assert kept


def test_few_points_are_left(kept):
    points, queries = rows_of("smooth", "f4")
    queries[:, 7] = -1e6
    scanning(points, "sqeuclidean").search(queries, Nearest(5))
    assert 0 < kept[0] < 0.01


@pytest.mark.parametrize("odd", ["one usual query", "many columns"])
def test_other_jobs_are_left_as_they_are(kept, odd):
    points, queries = rows_of("smooth", "f4")
    columns = np.arange(12) if odd == "many columns" else np.zeros(11, int)
    queries[np.arange(len(columns)), columns] = -1e6
    engine = scanning(points, "sqeuclidean")
    engine.search(queries, Nearest(5))
    assert not kept
    assert_exact(engine, points, queries, 5)


def test_a_segment_that_is_out_of_reach_is_passed_over(kept):
    points, queries = rows_of("smooth", "f4")
    points[2500:, 7] += 1000
    queries[:, 7] = -1e6
    engine = scanning(points[:2500], "sqeuclidean").extended(points[2500:])
    for segment in engine.segments:
        segment.planner.settled = True
    assert_exact(engine, points, queries, 5)
    assert 0 in kept


def test_without_the_margin_a_neighbour_is_lost(kept, monkeypatch):
    """Beside 1e18 every point is at the same distance, so the first rows are the nearest."""
    points, queries = rows_of("smooth", "f8")
    queries[:, 7] = -1e18
    monkeypatch.setattr(sentinels, "_ROUNDING", 0)
    with pytest.raises(WrongNeighbourError):
        assert_exact(scanning(points, "sqeuclidean"), points, queries, 5)
