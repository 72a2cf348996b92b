"""The ways to fit rows that are read once. Each is a function `(X, k, weights, **options)`."""

import io
import itertools
import pickle

import dask.array as da
import numpy as np
import scipy.sparse as sp

import eigenspace as es


def reloaded(model):
    model.save(file := io.BytesIO())
    return es.load(io.BytesIO(file.getvalue()))


def batches(X, weights, size):
    for start in range(0, X.shape[0], size):
        span = slice(start, start + size)
        yield {"X": X[span], "sample_weight": None if weights is None else weights[span]}


def streamed(size, after=lambda model: model, container=np.asarray):
    def fit(X, k, weights=None, **options):
        model = es.IncrementalPCA(k, **options)
        for batch in batches(container(X), weights, size):
            model = after(model.partial_fit(**batch))
        return model

    return fit


def merged(size):
    def fit(X, k, weights=None, **options):
        parts = [es.IncrementalPCA(k, **options) for _ in range(3)]
        for part, batch in zip(itertools.cycle(parts), batches(X, weights, size)):
            part.partial_fit(**batch)
        return parts[1].merge(parts[2]).merge(reloaded(parts[0]))

    return fit


def on_dask(size):
    def fit(X, k, weights=None, **options):
        return es.PCA(k, **options).fit(da.from_array(X, (size, -1)), sample_weight=weights)

    return fit


def ways(size):
    """For batches of about that size."""
    return {
        "one batch": streamed(10**6),
        "batches": streamed(size // 6),
        "sparse batches": streamed(size, reloaded, sp.csr_array),
        "saved each time": streamed(size // 2, reloaded),
        "pickled each time": streamed(size // 2, lambda model: pickle.loads(pickle.dumps(model))),
        "merged": merged(size),
        "dask": on_dask(size),
        "dask, thin blocks": on_dask(size // 6),
    }
