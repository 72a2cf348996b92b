"""True answers, from NumPy and LAPACK in float64, and judges that hold results to them."""

import numpy as np
import scipy.linalg
import scipy.sparse

from .cache import on_disk
from .race import Verdict

# Relative errors allowed on an eigenvalue or a score.
OUR_ERROR = 1e-5
PEER_ERROR = 1e-4
# Squared distances closer than this are a tie that the order of a float64 sum decides.
TIE = 1e-12
# Elements in one float64 temporary.
BLOCK = 2**22

UNJUDGED = Verdict("not judged", True, True)


@on_disk
def eigenvalues(X, weights, standardize):
    """The covariance's eigenvalues, largest first, with `ddof=1`."""
    X = X.toarray() if scipy.sparse.issparse(X) else X.astype(np.float64)
    weights = np.ones(len(X)) if weights is None else weights
    X -= weights @ X / weights.sum()
    X *= np.sqrt(weights / (weights.sum() - 1))[:, None]
    if standardize:
        X /= np.linalg.norm(X, axis=0)
    return scipy.linalg.eigvalsh(X.T @ X if len(X) > X.shape[1] else X @ X.T)[::-1]


def _squared_distances(points, queries, indices):
    rows = max(1, BLOCK // (indices.shape[1] * points.shape[1]))
    result = np.empty(indices.shape)
    for at in range(0, len(queries), rows):
        part = slice(at, at + rows)
        gaps = np.subtract(points[indices[part]], queries[part, None], dtype=np.float64)
        result[part] = np.einsum("qkd,qkd->qk", gaps, gaps)
    return result


@on_disk
def nearest_distances(points, queries, k):
    """The `k` least squared distances from each query, in order."""
    mean = points.mean(axis=0, dtype=np.float64)
    centred = points - mean
    half_norms = np.einsum("nd,nd->n", centred, centred) / 2
    # The product only shortlists; the spare places absorb its rounding.
    shortlist = min(k + 16, len(points))
    found = []
    for part in np.array_split(queries - mean, -(-len(queries) // 200)):
        order = np.argpartition(half_norms - part @ centred.T, shortlist - 1)
        found.append(order[:, :shortlist].copy())
    return np.sort(_squared_distances(points, queries, np.concatenate(found)))[:, :k]


def _by_error(error):
    return Verdict(f"{error:.0e}", error <= OUR_ERROR, error <= PEER_ERROR)


def judge_eigenvalues(X, k, weights=None, standardize=False):
    """Judges `k` eigenvalues by the worst relative error."""
    truth = eigenvalues(X, weights, standardize)[:k]
    return lambda values: _by_error(np.abs(values / truth - 1).max())


def judge_scores(X):
    """Judges `(scores, model)` on a sample of rows, relative to the largest score."""
    sample = slice(None, None, max(1, len(X) // 1000))

    def judge(answer):
        scores, model = answer
        truth = (X[sample].astype(np.float64) - model.mean_) @ model.components_.T
        return _by_error(np.abs(scores[sample] - truth).max() / np.abs(truth).max())

    return judge


def judge_neighbours(points, queries, k, *, every=1, approximate=False):
    """Judges indices by their true distances, rank by rank, for one query in `every`.

    A peer may swap near ties, as float32 does; an `approximate` one may miss anything.
    """
    queries = queries[::every]
    truth = nearest_distances(points, queries, k)

    def judge(indices):
        found = _squared_distances(points, queries, indices[::every])
        gaps = np.abs(found - truth)
        wrong = np.count_nonzero(gaps > TIE * truth)
        if approximate:
            recall = np.mean(found <= truth[:, -1:] * (1 + TIE))
            return Verdict(f"recall {recall:.4f}", wrong == 0, True)
        return Verdict(f"{wrong:,} wrong", wrong == 0, (gaps <= 2 * PEER_ERROR * truth).all())

    return judge
