"""Libraries that fit a PCA. Each returns `fit(X, k) -> model`."""

import importlib
from functools import partial
from types import SimpleNamespace

import numpy as np
import scipy.linalg
import scipy.sparse

# Sparse rows that the recipe makes dense at a time.
DENSE_ROWS = 4096


def estimator(module, weights=None, *, name="PCA", **options):
    Model = getattr(importlib.import_module(module), name)
    extra = {} if weights is None else {"sample_weight": weights}
    return lambda X, k: Model(k, **options).fit(X, **extra)


ours = partial(estimator, "eigenspace")
scikit_learn = partial(estimator, "sklearn.decomposition")
arpack = partial(scikit_learn, svd_solver="arpack")
dask_ml = partial(estimator, "dask_ml.decomposition")


def incremental(module, dtype=None):
    """Its `X` is a list of batches."""
    IncrementalPCA = importlib.import_module(module).IncrementalPCA

    def fit(batches, k):
        model = IncrementalPCA(k)
        for batch in batches:
            model.partial_fit(np.asarray(batch, dtype))
        return model

    return fit


def intelex(dtype):
    fit = estimator("sklearnex.decomposition", svd_solver="covariance_eigh")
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


def _moments(block, dtype):
    block = block.toarray() if scipy.sparse.issparse(block) else block.astype(dtype)
    mean = np.ones(len(block), dtype) @ block / len(block)
    block -= mean
    return len(block), mean, block.T @ block


def _merged(moments, k):
    counts, means, scatter = [], [], 0
    for count, mean, product in moments:
        counts.append(count)
        means.append(mean)
        scatter += product
    gaps = (means - np.average(means, axis=0, weights=counts)) * np.sqrt(counts)[:, None]
    scatter += gaps.T @ gaps
    top = (len(scatter) - k, len(scatter) - 1)
    values, _ = scipy.linalg.eigh(scatter, subset_by_index=top, check_finite=False)
    return SimpleNamespace(explained_variance_=values[::-1] / (sum(counts) - 1))


def recipe_by_batches(dtype):
    """The recipe on each of a list of batches, whose scatters are merged."""
    return lambda batches, k: _merged((_moments(batch, dtype) for batch in batches), k)


def recipe_on_dense_blocks():
    def fit(X, k):
        blocks = (X[at : at + DENSE_ROWS] for at in range(0, X.shape[0], DENSE_ROWS))
        return recipe_by_batches(X.dtype)(blocks, k)

    return fit


def recipe_on_workers():
    import dask

    def fit(X, k):
        tasks = [dask.delayed(_moments)(block, X.dtype) for block in X.to_delayed().ravel()]
        return _merged(dask.compute(*tasks), k)

    return fit
