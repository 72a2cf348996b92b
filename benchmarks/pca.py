"""Races that fit or apply a PCA."""

import contextlib
import importlib
import os
from functools import partial
from types import SimpleNamespace
from unittest import mock

import numpy as np
import scipy.linalg

from . import oracle
from .data import describe
from .race import OURS, Race, repeated

# Work space that a fit or transform may take besides its result and its square matrices.
SPARE_BYTES = 64e6
SQUARE_MATRICES = 4
# Past this order a whole eigendecomposition takes many seconds: such peers are left out.
LARGEST_ORDER = 3000
# Rows that a model is fitted on when only its transform is timed.
TRAINING_ROWS = 2000
# Calls in one timing of something that takes microseconds.
CALLS = 500

# A library is a function that imports it and returns `fit(X, k) -> model`.


def _estimator(module, weights=None, **options):
    PCA = importlib.import_module(module).PCA
    extra = {} if weights is None else {"sample_weight": weights}
    return lambda X, k: PCA(k, **options).fit(X, **extra)


ours = partial(_estimator, "eigenspace")
scikit_learn = partial(_estimator, "sklearn.decomposition")
arpack = partial(scikit_learn, svd_solver="arpack")


def intelex(dtype):
    fit = _estimator("sklearnex.decomposition", svd_solver="covariance_eigh")
    return lambda X, k: fit(X.astype(dtype, copy=False), k)


def faiss():
    import faiss

    def fit(X, k):
        n, d = X.shape
        matrix = faiss.PCAMatrix(d, k)
        matrix.max_points_per_d = n  # no subsampling
        matrix.train(X.astype(np.float32, copy=False))
        # Its eigenvalues are of the plain scatter, whether or not it went by the Gram matrix.
        return SimpleNamespace(
            explained_variance_=faiss.vector_to_array(matrix.eigenvalues)[:k] / (n - 1),
            components_=faiss.vector_to_array(matrix.A).reshape(k, d),
            mean_=faiss.vector_to_array(matrix.mean),
            transform=lambda X: matrix.apply(X.astype(np.float32, copy=False)),
        )

    return fit


def recipe(dtype):
    """Centre, multiply and ask LAPACK for the top `k`; transform by `X @ W - b`."""

    def fit(X, k):
        mean = X.mean(axis=0, dtype=dtype)
        centred = X - mean
        wide = len(X) < X.shape[1]
        product = centred @ centred.T if wide else centred.T @ centred
        top = (len(product) - k, len(product) - 1)
        values, W = scipy.linalg.eigh(product, subset_by_index=top, check_finite=False)
        if wide:
            W = centred.T @ (W / np.sqrt(values))
        W = np.ascontiguousarray(W[:, ::-1])
        b = mean @ W
        return SimpleNamespace(
            explained_variance_=values[::-1] / (len(X) - 1),
            components_=W.T,
            mean_=mean,
            transform=lambda X: X @ W - b,
        )

    return fit


def _libraries(X):
    """The peers that suit `X`. Those that can choose a precision for bytes get both."""
    libraries = {}
    for dtype in ["float32", "float64"] if X.dtype == np.uint8 else [X.dtype]:
        suffix = f" in {dtype}" if X.dtype == np.uint8 else ""
        libraries["recipe" + suffix] = partial(recipe, dtype)
        if X.shape[1] <= LARGEST_ORDER:
            libraries["intelex" + suffix] = partial(intelex, dtype)
    if min(X.shape) <= LARGEST_ORDER:
        libraries["faiss"] = faiss
    if X.shape[1] > LARGEST_ORDER:
        libraries["ARPACK"] = arpack
    return libraries | {"scikit-learn": scikit_learn}


def _fitting(library, k, calls=1):
    def enter():
        fit = library()
        return repeated(lambda X: fit(X, k).explained_variance_, calls)

    return enter


def _on(X, entrant):
    """The entrant on other rows than the race's."""

    def enter():
        function = entrant()
        return lambda _: function(X)

    return enter


def _memory_limit(X, result_bytes):
    return result_bytes + SQUARE_MATRICES * 8 * min(X.shape) ** 2 + SPARE_BYTES


def fit(name, X, k, libraries=None, *, calls=1):
    libraries = _libraries(X) if libraries is None else libraries
    return Race(
        f"{name}, {describe(X)}, k {k}",
        X,
        oracle.judge_eigenvalues(X, k),
        _fitting(ours, k, calls),
        {peer: _fitting(library, k, calls) for peer, library in libraries.items()},
        calls=calls,
        memory_limit=_memory_limit(X, 8 * k * X.shape[1]),
    )


def fit_small(X):
    return fit("Gaussian", X.astype(np.float64), 2, {"scikit-learn": scikit_learn}, calls=CALLS)


def fit_sparse(name, X, k):
    race = fit(name, X, k, {"ARPACK": arpack})
    race.memory_limit = None
    return race


def fit_half(name, X, k):
    half = X.astype(np.float16)
    race = fit(name, half, k, {})
    race.peers[f"{OURS}, float32"] = _on(half.astype(np.float32), race.ours)
    return race


def _against_plain(race, baseline, entrant):
    """Adds a baseline that answers another question, so it is timed but not judged."""
    judge = race.judge
    race.judge = lambda answer: oracle.UNJUDGED if answer is None else judge(answer)

    def enter():
        function = entrant()

        def run(X):
            function(X)

        return run

    race.peers[f"{OURS}, {baseline}"] = enter
    return race


def fit_option(name, X, k, *, weighted=False, standardize=False):
    weights = np.random.default_rng(0).uniform(0.5, 2, len(X)) if weighted else None
    race = fit(name, X, k, {})
    plain = race.ours
    race.ours = _fitting(partial(ours, weights, standardize=standardize), k)
    race.judge = oracle.judge_eigenvalues(X, k, weights, standardize)
    return _against_plain(race, "plain", plain)


def fit_tenfold(name, X, k):
    race = fit(name, X, k, {})

    def by_tenths():
        function = race.ours()
        return lambda X: [function(part) for part in np.array_split(X, 10)]

    return _against_plain(race, "ten fits of a tenth", by_tenths)


def fit_solvers(name, X, k):
    n, d = X.shape
    solvers = ["krylov"] + ["covariance_eigh"] * (d <= LARGEST_ORDER)
    solvers += ["gram"] * (n <= LARGEST_ORDER)
    return fit(name, X, k, {f"{OURS}, {s}": partial(ours, svd_solver=s) for s in solvers})


def fit_stream(name, X, k, batch):
    def streaming(module, dtype=None):
        IncrementalPCA = importlib.import_module(module).IncrementalPCA

        def run(X):
            model = IncrementalPCA(k)
            for at in range(0, len(X), batch):
                model.partial_fit(np.asarray(X[at : at + batch], dtype))
            return model.explained_variance_

        return run

    race = fit(f"{name} in batches of {batch:,}", X, k, {})
    race.ours = partial(streaming, "eigenspace")
    race.peers = {
        "intelex in float32": partial(streaming, "sklearnex.preview.decomposition", np.float32),
        "intelex in float64": partial(streaming, "sklearnex.preview.decomposition"),
        "scikit-learn": partial(streaming, "sklearn.decomposition"),
    }
    return race


@contextlib.contextmanager
def _on_cluster(X, blocks):
    """`X` as a Dask array held by two worker processes."""
    import dask.array as da
    from distributed import Client, LocalCluster

    from eigenspace._base.threads import allowed_cores

    threads = max(1, allowed_cores() // 2)
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": "ERROR"}
    with (
        mock.patch.dict(os.environ),  # the cluster limits threads there, for peers loaded later too
        LocalCluster(n_workers=2, threads_per_worker=threads, **options) as cluster,
        Client(cluster) as client,
    ):
        parts = np.array_split(X, blocks)
        held = zip(client.scatter(parts), parts, strict=True)
        yield da.concatenate([da.from_delayed(f, part.shape, part.dtype) for f, part in held])


def fit_dask(name, X, k, blocks):
    dask_ml = partial(_estimator, "dask_ml.decomposition")
    libraries = {"dask-ml, full": partial(dask_ml, svd_solver="full"), "dask-ml": dask_ml}
    race = fit(f"{name} in {blocks} blocks on two workers", X, k, libraries)
    race.venue = partial(_on_cluster, blocks=blocks)
    race.in_process, race.memory_limit = False, None
    return race


def _transforming(library, training, k, calls=1):
    def enter():
        model = library()(training[:TRAINING_ROWS], k)
        return repeated(lambda X: (model.transform(X), model), calls)

    return enter


def transform(name, X, k, libraries=None, *, rows=None, calls=1):
    if libraries is None:
        # A transform has a type to return: float32 would be another, easier job for bytes.
        dtype = np.float64 if X.dtype == np.uint8 else X.dtype
        libraries = {
            "X @ W − b": partial(recipe, dtype),
            "intelex": partial(intelex, dtype),
            "scikit-learn": scikit_learn,
        } | ({"faiss": faiss} if dtype == np.float32 else {})
    work = X[:rows]
    return Race(
        f"{name}, {describe(work)}, k {k}",
        work,
        oracle.judge_scores(work),
        _transforming(ours, X, k, calls),
        {peer: _transforming(library, X, k, calls) for peer, library in libraries.items()},
        calls=calls,
        memory_limit=_memory_limit(work, 8 * k * len(work)),
    )


def transform_row(name, X, k):
    return transform(name, X, k, {"scikit-learn": scikit_learn}, rows=1, calls=CALLS)


def transform_half(name, X, k):
    half = X.astype(np.float16)
    single = half.astype(np.float32)
    race = transform(name, half, k, {})
    race.peers[f"{OURS}, float32"] = _on(single, _transforming(ours, single, k))
    return race
