"""Races that find nearest neighbours."""

import importlib
from functools import partial

import numpy as np
import scipy.spatial

from . import oracle
from .data import describe
from .pca import SPARE_BYTES
from .race import OURS, Race, repeated

# Past this width a k-d tree prunes nothing and takes minutes.
WIDEST_TREE = 50
# Columns in one level of Panorama's progressive distance, and its fewest levels.
PANORAMA_LEVEL = 98
PANORAMA_FEWEST = 2
# Queries in the batch that warms an index for single queries.
WARM_UP = 1000
# Below this many elements a fit and search take about a millisecond, so several are timed.
SMALL_POINTS, SMALL_CALLS = 10**5, 20
# Elements that the judge may gather; past it, it checks evenly spaced queries.
MOST_CHECKED = 10**8

# A library is a function that imports it and returns `build(points) -> search(queries, k)`.


def _estimator(module, **options):
    NearestNeighbors = importlib.import_module(module).NearestNeighbors

    def build(points):
        model = NearestNeighbors(**options).fit(points)
        return lambda queries, k: model.kneighbors(queries, k)[1]

    return build


ours = partial(_estimator, "eigenspace")


def kd_tree():
    def build(points):
        tree = scipy.spatial.cKDTree(points)
        return lambda queries, k: tree.query(queries, k, workers=-1)[1].reshape(-1, k)

    return build


def faiss_flat():
    import faiss

    def build(points):
        index = faiss.IndexFlatL2(points.shape[1])
        index.add(points)
        return lambda queries, k: index.search(queries, k)[1]

    return build


def faiss_panorama():
    import faiss

    def build(points):
        d = points.shape[1]
        rotation = faiss.PCAMatrix(d, d)
        rotation.max_points_per_d = 10  # any orthonormal axes are correct: a sample builds sooner
        rotation.train(points)
        index = faiss.IndexFlatL2Panorama(d, max(PANORAMA_FEWEST, d // PANORAMA_LEVEL))
        index.add(rotation.apply(points))
        return lambda queries, k: index.search(rotation.apply(queries), k)[1]

    return build


# Likely winners come first, so that the others can be ruled out by their trial.
LIBRARIES = {
    "intelex": partial(_estimator, "sklearnex.neighbors", n_jobs=-1),
    "faiss": faiss_flat,
    "Panorama": faiss_panorama,
    "cKDTree": kd_tree,
    "scikit-learn": partial(_estimator, "sklearn.neighbors", n_jobs=-1),
}


def _race(name, points, queries, k, entrant, libraries=None):
    """`entrant(build)` makes the timed function from a library's `build`."""
    if libraries is None:
        libraries = dict(LIBRARIES)
        if points.shape[1] > WIDEST_TREE:
            del libraries["cKDTree"]
    every = -(-queries.size * k // MOST_CHECKED)
    return Race(
        f"{name}, {describe(points)}, {len(queries):,} queries, k {k:,}",
        queries,
        oracle.judge_neighbours(points, queries, k, every=every),
        lambda: entrant(ours()),
        {peer: lambda load=load: entrant(load()) for peer, load in libraries.items()},
    )


def batch(name, points, queries, k, only=None):
    libraries = only and {peer: LIBRARIES[peer] for peer in only}
    race = _race(name, points, queries, k, lambda build: partial(build(points), k=k), libraries)
    race.trial = queries[: len(queries) // 10]
    return race


def single(name, points, queries, k, count):
    def entrant(build):
        search = build(points)
        search(queries[-WARM_UP:], k)
        return lambda rows: np.concatenate([search(row[None], k) for row in rows])

    libraries = {peer: LIBRARIES[peer] for peer in ["Panorama", "faiss", "intelex", "scikit-learn"]}
    race = _race(f"{name}, one query a call", points, queries[:count], k, entrant, libraries)
    race.trial, race.calls = race.work[: count // 25], len(race.work)
    return race


def with_build(name, points, queries, k, libraries=None):
    calls = SMALL_CALLS if points.size < SMALL_POINTS else 1

    def entrant(build):
        return repeated(lambda rows: build(points)(rows, k), calls)

    race = _race(f"{name}, fit counted", points, queries, k, entrant, libraries)
    race.calls = calls
    race.memory_limit = points.nbytes + 4 * points.size + SPARE_BYTES + 16 * k * len(queries)
    return race


def fastest_with_build(name, points, queries, k):
    # A trial cannot tell build from search, so the peers that `batch` rules out stay out.
    return with_build(name, points, queries, k, {p: LIBRARIES[p] for p in ["intelex", "faiss"]})


def against_brute(name, points, queries, k):
    brute = {f"{OURS}, brute": partial(ours, algorithm="brute")}
    return with_build(name, points, queries, k, brute)


def graph(name, points, k):
    """Each point's `k` neighbours besides itself, as for UMAP or scanpy."""

    def exact():
        from eigenspace import KNeighborsTransformer

        return lambda X: (
            KNeighborsTransformer(n_neighbors=k).fit_transform(X).indices.reshape(-1, k + 1)
        )

    def approximate():
        from pynndescent import NNDescent

        def run(X):
            return NNDescent(X, n_neighbors=k + 1, n_jobs=-1).neighbor_graph[0]

        run(points[:5000])  # compiles it
        return run

    every = max(1, len(points) // 2000)
    return Race(
        f"{name}, {describe(points)}, graph of {k}",
        points,
        oracle.judge_neighbours(points, points, k + 1, every=every, approximate=True),
        exact,
        {"pynndescent (approximate)": approximate},
    )
