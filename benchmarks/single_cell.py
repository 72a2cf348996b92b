"""Simulated single-cell data: sparse normalised counts, and their leading scores."""

import numpy as np
import scipy.sparse

from .cache import on_disk

# Elements in one dense temporary.
BLOCK = 2**22


@on_disk
def counts(cells, genes, depth):
    """Poisson counts of 25 uneven cell types and 12 gene programmes, normalised, then `log1p`."""
    rng = np.random.default_rng(0)

    def effects(count, spread, share):
        values = rng.normal(0, spread, (count, genes)) * (rng.random((count, genes)) < share)
        return values.astype(np.float32)

    types = effects(1, 1.6, 1) + effects(25, 1.3, 0.06)
    programmes = effects(12, 0.35, 0.15)
    labels = rng.choice(len(types), cells, p=rng.dirichlet(np.full(len(types), 2)))
    blocks = []
    for part in np.array_split(labels, -(-cells * genes // BLOCK)):
        activity = rng.standard_normal((len(part), len(programmes)), np.float32)
        rates = np.exp(types[part] + activity @ programmes)
        rates *= (depth * rng.lognormal(0, 0.4, len(part)) / rates.sum(axis=1))[:, None]
        blocks.append(scipy.sparse.csr_matrix(rng.poisson(rates), dtype=np.float32))
    X = scipy.sparse.vstack(blocks, format="csr")
    totals = np.asarray(X.sum(axis=1)).ravel()
    X.data = np.log1p(X.data * depth / totals.repeat(np.diff(X.indptr)))
    return X


@on_disk
def scores(cells):
    """The 50 leading scores of counts of 1,000 genes. As in real cells, most columns are noise."""
    X = counts(cells, 1000, 300).toarray()
    X -= X.mean(axis=0, dtype=np.float64).astype(np.float32)
    axes = np.linalg.eigh((X.T @ X).astype(np.float64))[1][:, :-51:-1]
    return X @ axes.astype(np.float32)
