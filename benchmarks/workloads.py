"""Every workload, with its required ratio and its aim."""

from functools import partial

import numpy as np

from . import applications, pca, search
from .race import Workload


def _fashion(dtype):
    return lambda data: ("Fashion", data.fashion(dtype), 50)


def _power(n, d, k):
    return lambda data: ("Power", data.power(n, d), k)


def _faces(data):
    return "Faces", data.faces()[:, :9].reshape(360, -1), 50


def _small(data):
    return (data.gaussian(150, 4),)


def _sparse(decaying):
    name = "Sparse 5%, " + ("1/j spectrum" if decaying else "flat spectrum")
    return lambda data: (name, data.sparse(50_000, 5000, 0.05, decaying=decaying), 50)


def _flat(data):
    return "Gaussian", data.gaussian(6000, 1500), 20


def _pictures(count=None, dtype=np.float32):
    return lambda data: ("Fashion", data.fashion(dtype), data.fashion(dtype, "t10k")[:count], 10)


def _scores(d, count=None, k=10, points=None):
    return lambda data: (
        "Fashion scores",
        data.scores(d)[:points],
        data.scores(d, "t10k")[:count],
        data.size(k),
    )


def _isotropic(count):
    return lambda data: ("Gaussian", data.gaussian(100_000, 128), data.gaussian(count, 128, 1), 10)


def _duplicates(count):
    def make(data):
        points = np.ones((data.size(20_000), 32), np.float32)
        return "Equal rows", points, data.gaussian(count, 32), 10

    return make


def _row(race, inputs, *targets, **options):
    return Workload(lambda data: race(*inputs(data), **options), *targets)


_TALL = _power(2_000_000, 32, 8)
_EMBEDDINGS = _power(200_000, 384, 64)
_GALLERIES = {
    "784": _pictures,
    "50": partial(_scores, 50),
    "isotropic": _isotropic,
    "duplicates": _duplicates,
    "gallery": partial(_scores, 50, points=400),
}
_SHAPES = [
    (20_000, 500, 10),
    (20_000, 2000, 10),
    (10_000, 2000, 200),
    (2000, 2000, 20),
    (2000, 2000, 300),
    (500, 20_000, 10),
    (2000, 10_000, 100),
]

WORKLOADS = {
    "fit-faces": _row(pca.fit, _faces, 1.5, 3),
    "fit-fashion-u8": _row(pca.fit, _fashion(np.uint8), 2.5, 4),
    "fit-fashion-f32": _row(pca.fit, _fashion(np.float32), 1.3, 2),
    "fit-fashion-f64": _row(pca.fit, _fashion(np.float64), 1.1, 1.5),
    "fit-tall": _row(pca.fit, _TALL, 3, 6),
    "fit-embeddings": _row(pca.fit, _EMBEDDINGS, 1.4, 2),
    "fit-square": _row(pca.fit, _power(6000, 4000, 50), 4, 8),
    "fit-stream": _row(pca.fit_stream, _fashion(np.uint8), 10, 20, batch=2000),
    "fit-small": _row(pca.fit_small, _small, 4),
    "fit-sparse": _row(pca.fit_sparse, _sparse(decaying=False), 2),
    "fit-sparse-power": _row(pca.fit_sparse, _sparse(decaying=True), 2),
    "fit-dask": _row(pca.fit_dask, _power(800_000, 100, 10), 3, blocks=8),
    "transform-f32": _row(pca.transform, _fashion(np.float32), 1.5, 2),
    "transform-u8": _row(pca.transform, _fashion(np.uint8), 2.5, 6),
    "transform-row": _row(pca.transform_row, _fashion(np.float32), 10),
    "knn-784": _row(search.batch, _pictures(), 10, 30),
    "knn-784-build": _row(search.fastest_with_build, _pictures(), 5),
    "knn-784-single": _row(search.single, _pictures(), 4, 15, count=500),
    "knn-50": _row(search.batch, _scores(50), 5, 12),
    "knn-8": _row(search.batch, _scores(8), 2, 5),
    "knn-isotropic": _row(search.batch, _isotropic(2000), 1.1, 2.5),
    **{
        f"knn-k{k}": _row(search.batch, _scores(50, 2000, k), only=["intelex", "faiss"])
        for k in (1, 100, 1000, 4000)
    },
    "knn-graph": _row(search.graph, lambda data: ("Clustered", data.clustered(300_000), 15)),
    "train-faces": _row(applications.train_faces, lambda data: (data.faces(), 50), 20),
    "import": Workload(lambda data: applications.importing(), 1, allowance=0.05),
    # From here on the peer is eigenspace itself.
    "half-fit": _row(pca.fit_half, _EMBEDDINGS, 1),
    "half-transform": _row(pca.transform_half, _EMBEDDINGS, 1),
    "tenfold-rows": _row(pca.fit_tenfold, _TALL, 1 / 1.1),
    "weighted-tall": _row(pca.fit_option, _TALL, 1 / 1.2, weighted=True),
    "weighted-embeddings": _row(pca.fit_option, _EMBEDDINGS, 1 / 1.2, weighted=True),
    "standardized-tall": _row(pca.fit_option, _TALL, 1 / 1.2, standardize=True),
    "standardized-embeddings": _row(pca.fit_option, _EMBEDDINGS, 1 / 1.2, standardize=True),
    **{
        f"solver-{n}x{d}-k{k}": _row(pca.fit_solvers, _power(n, d, k), 1 / 1.3)
        for n, d, k in _SHAPES
    },
    "solver-flat": _row(pca.fit_solvers, _flat, 1 / 1.3),
    **{
        f"auto-{kind}-q{count}": _row(search.against_brute, inputs(count), 1 / 1.1)
        for kind, inputs in _GALLERIES.items()
        for count in (10, 300, 2000)
    },
}
