"""Races that find nearest neighbours."""

import importlib
from functools import partial

import numpy as np
import scipy.sparse
import scipy.spatial

from ..data import describe
from ..oracles.search import judge_neighbours, judge_radius, spacing
from ..peers import search as peers
from ..race import OURS, SPARE_BYTES, Entry, Race, repeated
from ..results import Role

# A trial takes one query in this many.
TRIAL_SHARE = 10
# Queries in the batch that warms an index for single queries.
WARM_UP = 1000
# Below this many elements a fit and search take about a millisecond, so several are timed.
SMALL_POINTS, SMALL_CALLS = 10**5, 20
# On a graph, a brute-force peer gets this many times the queries that are checked.
BRUTE_SHARE = 4
# Rows that pynndescent is compiled on: enough for it to take the same path as on all.
COMPILED_ON = 5000


def _named(names):
    return {name: peers.LIBRARIES[name] for name in names}


def _entry(library, use, **options):
    """`use(build)` makes the timed function from a library's `build`."""
    return Entry(lambda: use(library()), **options)


def _race(name, points, queries, k, use, libraries, metric):
    about = f"{name}, {describe(points)}, {queries.shape[0]:,} queries, k {k:,}"
    return Race(
        about if metric == "euclidean" else f"{about}, {metric}",
        queries,
        judge_neighbours(points, queries, k, metric),
        _entry(partial(peers.ours, metric=metric), use),
        {peer: _entry(library, use) for peer, library in libraries.items()},
        trial=queries.shape[0] // TRIAL_SHARE,
        counts_build=False,
    )


def _add_hnsw(race, points, use):
    race.peers["faiss HNSW"] = _entry(
        peers.hnsw,
        use,
        judge=partial(race.judge, approximate=True),
        role=Role.APPROXIMATE,
        build=lambda: peers.hnsw_index(points)[1],
    )


def batch(name, points, queries, k, against=tuple(peers.WIDE), *, metric="euclidean", hnsw=False):
    """For cosine the rows must have unit length, as peers then rank them the quickest way."""

    def use(build):
        return partial(build(points), k=k)

    libraries = _named(against)
    if "faiss" in libraries:
        libraries["faiss"] = partial(peers.faiss_flat, metric)
    race = _race(name, points, queries, k, use, libraries, metric)
    if hnsw:
        _add_hnsw(race, points, use)
    return race


def single(name, points, queries, k, count, *, hnsw=False):
    def use(build, warm_up=WARM_UP):
        search = build(points)
        search(queries[-warm_up:], k)
        return lambda rows: np.concatenate([search(row[None], k) for row in rows])

    race = _race(name, points, queries[:count], k, use, {}, "euclidean")
    use_peer = partial(use, warm_up=1)  # only our index builds lazily
    libraries = _named(["Panorama", "faiss", "intelex", "scikit-learn"])
    race.peers = {peer: _entry(library, use_peer) for peer, library in libraries.items()}
    race.about = f"{name}, {describe(points)}, one query a call, k {k}"
    race.trial, race.calls = len(race.work) // 25, len(race.work)
    if hnsw:
        _add_hnsw(race, points, use_peer)
    return race


def _index_limit(points, count, k):
    if not scipy.sparse.issparse(points):
        return points.nbytes + 4 * points.size + SPARE_BYTES + 16 * k * count


def _with_build(name, points, queries, k, libraries, metric="euclidean"):
    calls = SMALL_CALLS if points.size < SMALL_POINTS else 1

    def use(build):
        return repeated(lambda rows: build(points)(rows, k), calls)

    race = _race(name, points, queries, k, use, libraries, metric)
    race.calls, race.counts_build = calls, True
    race.memory_limit = _index_limit(points, queries.shape[0], k)
    return race


def with_build(name, points, queries, k, against):
    return _with_build(name, points, queries, k, _named(against))


def manhattan(name, points, queries, k):
    libraries = {
        "faiss": partial(peers.faiss_flat, "manhattan"),
        "intelex": partial(peers.intelex, metric="manhattan"),
        "scikit-learn": partial(peers.scikit_learn, metric="manhattan"),
    }
    race = _with_build(name, points, queries, k, libraries, "manhattan")
    race.trial //= 2  # these peers are slow even on a trial
    return race


def sparse_cosine(name, points, queries, k):
    libraries = {
        "sparse_dot_topn": peers.sparse_dot_topn,
        "scikit-learn": partial(peers.scikit_learn, metric="cosine"),
    }
    race = _with_build(name, points, queries, k, libraries, "cosine")
    race.trial //= 2
    return race


def against_forced(name, points, queries, k):
    forced = {f"{OURS}, {a}": partial(peers.ours, algorithm=a) for a in ("brute", "kd_tree")}
    race = _with_build(name, points, queries, k, forced)
    race.trial = 0  # a few queries would take another path than many
    return race


def against_clean(name, points, queries, k, clean_points, clean_queries):
    race = batch(name, points, queries, k, against=())
    clean = batch(name, clean_points, clean_queries, k, against=())
    race.peers[f"{OURS}, clean"] = Entry(clean.ours.enter, clean.work, clean.judge)
    return race


def graph(name, points, k, against=(), *, brute=(), pynndescent=False):
    """Each point's `k` neighbours besides itself. Peers find `k + 1`, with the point itself.

    The `brute` peers would take minutes. They get evenly spaced queries and their time is scaled
    up, so their build, which is next to nothing, is left out.
    """
    n = len(points)
    step = -(-spacing(points, n, k + 1) // BRUTE_SHARE)
    judge = judge_neighbours(points, points, k + 1, every=step * BRUTE_SHARE)

    def ours():
        from eigenspace import NearestNeighbors

        return lambda X: NearestNeighbors(n_neighbors=k).fit(X).kneighbors()[1]

    race = Race(
        f"{name}, {describe(points)}, graph, k {k}",
        points,
        judge,
        Entry(ours, judge=lambda others: judge(np.column_stack([np.arange(n), others]))),
        {
            peer: _entry(library, lambda build: lambda rows: build(points)(rows, k + 1))
            for peer, library in _named(against).items()
        },
        trial=n // TRIAL_SHARE,
        counts_build=True,
        memory_limit=_index_limit(points, n, k + 1),
    )
    share = np.ascontiguousarray(points[::step])
    for peer, library in _named(brute).items():
        race.peers[peer] = _entry(
            library,
            lambda build: partial(build(points), k=k + 1),
            work=share,
            judge=judge_neighbours(points, share, k + 1, every=BRUTE_SHARE),
            scale=n / len(share),
        )
    if pynndescent:
        race.peers["pynndescent"] = Entry(
            partial(peers.pynndescent, points[:COMPILED_ON], k + 1),
            judge=partial(judge, approximate=True),
            role=Role.APPROXIMATE,
        )
    return race


def within(name, points, queries, radius):
    """Indices without distances. `radius` is a number, or one for each query."""
    each = np.ndim(radius) > 0

    def estimator(module, **options):
        model = importlib.import_module(module).NearestNeighbors(**options).fit(points)
        return partial(model.radius_neighbors, radius=radius, return_distance=False)

    def ckdtree():
        tree = scipy.spatial.cKDTree(points)
        return partial(tree.query_ball_point, r=radius, workers=-1, return_sorted=False)

    # scikit-learn's threads split the queries but not their radii.
    scikit_learn = partial(estimator, "sklearn.neighbors", n_jobs=None if each else -1)
    return Race(
        f"{name}, {describe(points)}, {len(queries):,} queries, "
        + ("a radius for each" if each else f"radius {radius}"),
        queries,
        judge_radius(points, queries, radius),
        Entry(partial(estimator, "eigenspace")),
        {"scikit-learn": Entry(scikit_learn), "cKDTree": Entry(ckdtree)},
        counts_build=False,
    )
