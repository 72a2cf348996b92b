"""Races that fit or apply a PCA."""

import contextlib
import os
from dataclasses import replace
from functools import partial
from unittest import mock

import numpy as np
import scipy.sparse

from ..data import describe
from ..oracles import pca as oracle
from ..peers import pca as peers
from ..race import OURS, SPARE_BYTES, Entry, Race, repeated, unjudged

# Float64 matrices of order `min(n, d)` that a fit may take.
SQUARE_MATRICES = 4
# Past this order a whole eigendecomposition takes many seconds: such peers are left out.
LARGEST_ORDER = 3000
# From this width ARPACK may beat the covariance of dense rows.
ARPACK_FROM = 2000
# Rows that a model is fitted on when only its transform is timed.
TRAINING_ROWS = 2000
# Calls in one timing of something that takes microseconds.
CALLS = 500


def _libraries(X):
    """The peers that suit `X`. Those that can choose a precision for bytes get both."""
    narrow = X.shape[1] <= LARGEST_ORDER
    if scipy.sparse.issparse(X):
        blocks = {"recipe on dense blocks": peers.recipe_on_dense_blocks} if narrow else {}
        return blocks | {"ARPACK": peers.arpack}
    libraries = {"ARPACK": peers.arpack} if X.shape[1] >= ARPACK_FROM else {}
    for dtype in ["float32", "float64"] if X.dtype == np.uint8 else [X.dtype]:
        suffix = f" in {dtype}" if X.dtype == np.uint8 else ""
        libraries["recipe" + suffix] = partial(peers.recipe, dtype)
        if narrow:
            libraries["intelex" + suffix] = partial(peers.intelex, dtype)
    if min(X.shape) <= LARGEST_ORDER:
        libraries["faiss"] = peers.faiss
    return libraries | {"scikit-learn": peers.scikit_learn}


def _fitting(library, k, calls=1, read=lambda model: model.explained_variance_):
    def enter():
        fit = library()
        return repeated(lambda X: read(fit(X, k)), calls)

    return Entry(enter)


def _memory_limit(X, result_bytes):
    if not scipy.sparse.issparse(X):
        return result_bytes + SQUARE_MATRICES * 8 * min(X.shape) ** 2 + SPARE_BYTES


def fit(name, X, k, libraries=None, *, judge=None, **timing):
    libraries = _libraries(X) if libraries is None else libraries
    return Race(
        f"{name}, {describe(X)}, k {k}",
        X,
        judge or oracle.judge_eigenvalues(X, k),
        _fitting(peers.ours, k, **timing),
        {peer: _fitting(library, k, **timing) for peer, library in libraries.items()},
        calls=timing.get("calls", 1),
        memory_limit=_memory_limit(X, 8 * k * X.shape[1]),
    )


def fit_small(X):
    libraries = {"scikit-learn": peers.scikit_learn}
    return fit("Gaussian", X.astype(np.float64), 2, libraries, calls=CALLS)


def fit_uncentred(name, X, k):
    def read(model):
        return model.singular_values_.astype(np.float64) ** 2

    truncated = partial(peers.scikit_learn, name="TruncatedSVD")
    libraries = {"ARPACK": partial(truncated, algorithm="arpack"), "scikit-learn": truncated}
    race = fit(f"{name}, uncentred", X, k, libraries, judge=oracle.judge_uncentred(X, k), read=read)
    race.ours = _fitting(partial(peers.ours, center=False), k, read=read)
    return race


def fit_half(name, X, k):
    half = X.astype(np.float16)
    race = fit(name, half, k, {})
    race.peers[f"{OURS}, float32"] = replace(race.ours, work=half.astype(np.float32))
    return race


def fit_option(name, X, k, *, weighted=False, standardize=False):
    weights = np.random.default_rng(0).uniform(0.5, 2, len(X)) if weighted else None
    race = fit(name, X, k, {}, judge=oracle.judge_eigenvalues(X, k, weights, standardize))
    race.peers[f"{OURS}, plain"] = replace(race.ours, judge=unjudged)
    race.ours = _fitting(partial(peers.ours, weights, standardize=standardize), k)
    return race


def fit_dominant_column(name, X, k, column):
    if scipy.sparse.issparse(X):
        table = scipy.sparse.hstack([X, scipy.sparse.csr_matrix(column[:, None])], format="csr")
    else:
        table = np.column_stack([X, column])
    race = fit(name, table, k, {}, judge=oracle.judge_beside_column(X, column, k))
    race.peers[f"{OURS}, without it"] = replace(race.ours, work=X, judge=unjudged)
    return race


def fit_dead_column(name, X, k):
    dead = X.copy()
    dead[:, X.shape[1] // 2] *= 1e-32
    race = fit(f"{name} with a column times 1e-32", dead, k, {})
    race.peers[f"{OURS}, plain"] = replace(race.ours, work=X, judge=unjudged)
    return race


def fit_tenfold(name, X, k):
    race = fit(name, X, k, {})

    def by_tenths():
        function = race.ours.enter()
        return lambda X: [function(part) for part in np.array_split(X, 10)]

    race.peers[f"{OURS}, ten fits of a tenth"] = Entry(by_tenths, judge=unjudged)
    return race


def fit_solvers(name, X, k):
    n, d = X.shape
    solvers = ["krylov"] + ["covariance_eigh"] * (d <= LARGEST_ORDER)
    solvers += ["gram"] * (n <= LARGEST_ORDER)
    return fit(name, X, k, {f"{OURS}, {s}": partial(peers.ours, svd_solver=s) for s in solvers})


def fit_stream(name, X, k, batch):
    intelex = partial(peers.incremental, "sklearnex.preview.decomposition")
    libraries = {
        "recipe in float32": partial(peers.recipe_by_batches, np.float32),
        "recipe in float64": partial(peers.recipe_by_batches, np.float64),
        "intelex in float32": partial(intelex, np.float32),
        "scikit-learn": partial(peers.incremental, "sklearn.decomposition"),
    }
    race = fit(f"{name} in batches of {batch:,}", X, k, libraries)
    race.ours = _fitting(partial(peers.incremental, "eigenspace"), k)
    race.work = [X[at : at + batch] for at in range(0, len(X), batch)]
    race.trial = len(race.work) // 10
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
    libraries = {
        "recipe": peers.recipe_on_workers,
        "dask-ml, full": partial(peers.dask_ml, svd_solver="full"),
    }
    race = fit(f"{name} in {blocks} blocks on two workers", X, k, libraries)
    race.venue = partial(_on_cluster, blocks=blocks)
    race.in_process, race.memory_limit = False, None
    return race


def _transforming(library, training, k, calls=1):
    def enter():
        model = library()(training[:TRAINING_ROWS], k)
        return repeated(lambda X: (model.transform(X), model), calls)

    return Entry(enter)


def transform(name, X, k, libraries=None, *, rows=None, calls=1):
    if libraries is None:
        # A transform has a type to return: float32 would be another, easier job for bytes.
        dtype = np.float64 if X.dtype == np.uint8 else X.dtype
        libraries = {
            "X @ W − b": partial(peers.recipe, dtype),
            "intelex": partial(peers.intelex, dtype),
            "scikit-learn": peers.scikit_learn,
        } | ({"faiss": peers.faiss} if dtype == np.float32 else {})
    work = X[:rows]
    return Race(
        f"{name}, {describe(work)}, k {k}",
        work,
        oracle.judge_scores(work),
        _transforming(peers.ours, X, k, calls),
        {peer: _transforming(library, X, k, calls) for peer, library in libraries.items()},
        calls=calls,
        memory_limit=_memory_limit(work, 8 * k * len(work)),
    )


def transform_row(name, X, k):
    return transform(name, X, k, {"scikit-learn": peers.scikit_learn}, rows=1, calls=CALLS)


def transform_half(name, X, k):
    half = X.astype(np.float16)
    single = half.astype(np.float32)
    race = transform(name, half, k, {})
    race.peers[f"{OURS}, float32"] = replace(_transforming(peers.ours, single, k), work=single)
    return race
