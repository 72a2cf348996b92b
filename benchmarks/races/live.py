"""Races of an `Index` in service, by inner product, against faiss's flat index with ids."""

import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ..data import describe
from ..oracles import search as oracle
from ..peers.live import Faiss, Ours
from ..race import OURS, Entry, Race, resident, unjudged
from ..results import Role

METRIC = "inner_product"
# Single queries in one timing.
CALLS = 50
# Changes that we are timed over, so that merges are amortised, and that faiss is, which has none.
CHANGES, PEER_CHANGES = 1000, 40
# Changes whose query is checked.
CHECKED_CHANGES = 20
# Rows in each of the replacements that age an index.
FEW = 8
# Memory of its own that a process may take to serve a mapped file.
SERVING_BYTES, SERVING_BYTES_A_POINT = 32e6, 16


def _race(about, points, queries, k, use, **options):
    """`use(library)` makes the timed function."""
    return Race(
        f"{about}, {describe(points)}, k {k}",
        queries,
        options.pop("judge", None) or oracle.judge_neighbours(points, queries, k, METRIC),
        Entry(partial(use, Ours)),
        {"faiss": Entry(partial(use, Faiss))},
        counts_build=False,
        **options,
    )


def _searching(points, k):
    return lambda library: partial(library.holding(points).search, k=k)


def scaled_rows(name, points, queries, k):
    points = points * np.random.default_rng(0).lognormal(0, 0.3, (len(points), 1)).astype("f4")
    about = f"{len(queries):,} queries of {name} with log-normal norms"
    return _race(about, points, queries, k, _searching(points, k))


def among(name, points, queries, k, share):
    n, queries = len(points), queries[:CALLS]
    allowed = np.random.default_rng(0).choice(n, max(k, round(share * n)), replace=False)
    place = np.full(n, -1)
    place[allowed] = np.arange(len(allowed))
    judge_places = oracle.judge_neighbours(points[allowed], queries, k, METRIC)

    def use(library, **options):
        index = library.holding(points, **options)
        return lambda rows: np.concatenate([index.search(row[None], k, allowed) for row in rows])

    race = _race(
        f"One query among {share:.0%} of the ids of {name}",
        *(points, queries, k, use),
        judge=lambda ids: judge_places(np.where(ids < 0, -1, place[ids])),
        calls=len(queries),
    )
    race.peers["faiss, bitmap"] = Entry(partial(use, Faiss, bitmap=True))
    return race


def judge_changes(points, rows, ids, asked, k, change):
    """Judges the query that follows each change, on the rows that were live at that step."""
    n, versions = len(points), np.concatenate([points, rows])

    def judge(found):
        steps = np.arange(len(found))[:: -(-len(found) // CHECKED_CHANGES)]
        rough = oracle.rough_costs(versions, METRIC)(asked[steps])
        given, best = [], []
        for step, ranks in zip(steps, rough, strict=True):
            version = np.append(np.arange(n), np.full(len(rows), -1))  # of each id
            version[ids[: step + 1]] = -1 if change == "remove" else n + np.arange(step + 1)
            live = version[version >= 0]
            given.append(np.where(found[step] < 0, -1, version[found[step]]))
            best.append(live[np.argsort(ranks[live])[:k]])
        costs = partial(oracle.costs, versions, asked[steps], metric=METRIC)
        given = np.array(given)
        return oracle.compare(given, costs(given), np.sort(costs(np.array(best))))

    return judge


def changes(name, points, queries, k, change):
    """`change` is "add", "replace" or "remove". Each query is near the rows just touched."""
    n, rows = len(points), queries[: min(CHANGES, len(points) // 2)]
    old = np.random.default_rng(0).choice(n, len(rows), replace=False)
    ids = n + np.arange(len(rows)) if change == "add" else old
    asked = rows + 0.9 * points[old]  # equal weights would make unit rows tie

    def use(library, change=change, ids=ids, ask=True):
        index = library.holding(points)
        index.search(queries[:1], k)

        def step(at):
            getattr(index, change)(ids[at], *([] if change == "remove" else [rows[at]]))
            return index.search(asked[at], k) if ask else ids[at]

        return lambda steps: np.concatenate([step(slice(at, at + 1)) for at in steps])

    race = _race(
        f"{change.capitalize()} one row of {name}, then one query",
        *(points, range(len(rows)), k, use),
        judge=judge_changes(points, rows, ids, asked, k, change),
        calls=len(rows),
        repeatable=False,
    )
    fewer = {"work": range(PEER_CHANGES), "scale": len(rows) / PEER_CHANGES}
    race.peers = {
        "faiss": replace(race.peers["faiss"], **fewer),
        "faiss's remove alone": Entry(
            partial(use, Faiss, "remove", old, ask=False),
            judge=unjudged,
            role=Role.YARDSTICK,
            **fewer,
        ),
    }
    return race


def aged(name, points, queries, k):
    """A fifth of the ids start with each other's rows, and get their own a few at a time."""
    moved = np.random.default_rng(0).choice(len(points), len(points) // 5, replace=False)

    def enter():
        start = points.copy()
        start[moved] = points[np.roll(moved, len(moved) // 2)]
        index = Ours.holding(start)
        for ids in np.array_split(moved, len(moved) // FEW):
            index.replace(ids, points[ids])
        return partial(index.search, k=k)

    about = f"{len(queries):,} queries after replacing a fifth of {name}"
    race = _race(about, points, queries, k, _searching(points, k))
    race.ours, race.peers = Entry(enter), {f"{OURS}, a new index": race.ours}
    return race


class _Saved:
    """An index, and its file in a folder that lasts as long as this does."""

    def __init__(self, library, points):
        self._folder = tempfile.TemporaryDirectory()
        self.path = Path(self._folder.name) / "index.npz"
        self.index = library.holding(points)
        self.index.save(self.path)


def restart(name, points, queries, k, *, mmap=False):
    def use(library, mmap=mmap):
        saved = _Saved(library, points)
        return lambda rows: library.load(saved.path, mmap).search(rows, k)

    about = f"{'Map' if mmap else 'Load'} {name}, then one query"
    race = _race(about, points, queries[:1], k, use)
    race.peers = {"faiss": Entry(partial(use, Faiss, mmap=False))}
    if mmap:
        race.peers["faiss, mapped"] = Entry(partial(use, Faiss))
    return race


def _serve(path, queries, k):
    from eigenspace import Index, load  # noqa: F401 (what the import takes is not counted)

    before = resident("RssAnon")
    index = Ours.load(path, mmap=True)
    for query in queries[:CALLS]:
        index.search(query[None], k)
    return index.search(queries, k), max(0, resident("RssAnon") - before)


def serving_memory(name, points, queries, k):
    def enter():
        saved = _Saved(Ours, points)

        def serve(rows):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                return process.submit(_serve, saved.path, rows, k).result()

        return serve

    judge = oracle.judge_neighbours(points, queries, k, METRIC)
    return Race(
        f"A new process serves mapped {name}, {describe(points)}, k {k}",
        queries,
        lambda answer: judge(answer[0]),
        Entry(enter),
        {},
        repeatable=False,
        memory_limit=SERVING_BYTES + SERVING_BYTES_A_POINT * len(points),
        in_process=False,
        memory_of=lambda answer: answer[1],
    )


def tenfold(name, points, queries, k, action):
    """`action` is "add", "save", "load" or "search". Each is judged by a search after it."""
    judge = oracle.judge_neighbours(points, queries, k, METRIC)

    def enter(points):
        if action == "add":
            return lambda _: partial(Ours.holding(points).search, k=k)
        if action == "search":
            return _searching(points, k)(Ours)
        saved = _Saved(Ours, points)
        if action == "load":
            return lambda _: partial(Ours.load(saved.path).search, k=k)

        def save(_):
            saved.index.save(saved.path)
            return lambda rows: Ours.load(saved.path).search(rows, k)

        return save

    tenth = Entry(partial(enter, points[: len(points) // 10]), judge=unjudged, scale=10)
    return Race(
        f"{action.capitalize()} {name}, {describe(points)}",
        queries,
        judge if action == "search" else lambda search: judge(search(queries)),
        Entry(partial(enter, points)),
        {f"{OURS}, ten times a tenth": tenth},
    )
