"""True eigenvalues and scores."""

import numpy as np
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg

from ..cache import on_disk
from ..race import OUR_ERROR, PEER_ERROR
from ..results import Verdict

# ARPACK's relative residual. An eigenvalue's error is at most that, and usually its square.
RESIDUAL = 1e-8


@on_disk
def _all_eigenvalues(X, weights, standardize):
    """The covariance's eigenvalues, largest first, with `ddof=1`."""
    X = X.astype(np.float64)
    weights = np.ones(len(X)) if weights is None else weights
    X -= weights @ X / weights.sum()
    X *= np.sqrt(weights / (weights.sum() - 1))[:, None]
    if standardize:
        X /= np.linalg.norm(X, axis=0)
    return scipy.linalg.eigvalsh(X.T @ X if len(X) > X.shape[1] else X @ X.T)[::-1]


@on_disk
def _residual_scatter(X, k, regressors):
    """The `k` largest eigenvalues of the scatter of what `regressors` leave of `X`, by ARPACK."""
    X, basis = X.astype(np.float64), np.linalg.qr(regressors)[0]

    def product(vector):
        scores = X @ vector
        return X.T @ (scores - basis @ (basis.T @ scores))

    scatter = scipy.sparse.linalg.LinearOperator((X.shape[1],) * 2, product, dtype=np.float64)
    start = np.random.default_rng(0).standard_normal(X.shape[1])
    values = scipy.sparse.linalg.eigsh(
        scatter, k, v0=start, tol=RESIDUAL, return_eigenvectors=False
    )
    return np.sort(values)[::-1]


def _by_error(error):
    return Verdict(f"{error:.0e}", error <= OUR_ERROR, error <= PEER_ERROR)


def _against(truth):
    return lambda values: _by_error(np.abs(values / truth - 1).max())


def judge_eigenvalues(X, k, weights=None, standardize=False):
    """Judges `k` eigenvalues by the worst relative error. The options are for dense data."""
    if scipy.sparse.issparse(X):
        n = X.shape[0]
        return _against(_residual_scatter(X, k, np.ones((n, 1))) / (n - 1))
    return _against(_all_eigenvalues(X, weights, standardize)[:k])


def judge_uncentred(X, k):
    """Judges `k` squared singular values."""
    return _against(_residual_scatter(X, k, np.zeros((X.shape[0], 0))))


def judge_beside_column(X, column, k):
    """Judges `k` eigenvalues of `X` with a further column whose variance dwarfs that of `X`.

    The first is that variance, and the others are those of `X` with the column regressed out.
    Both hold to about the ratio of the variances, where a plain solver would lose the small ones.
    """
    n = len(column)
    regressors = np.column_stack([np.ones(n), column - column.mean()])
    others = _residual_scatter(X, k - 1, regressors) / (n - 1)
    return _against(np.append(column.var(ddof=1), others))


def judge_scores(X):
    """Judges `(scores, model)` on a sample of rows, relative to the largest score."""
    sample = slice(None, None, max(1, len(X) // 1000))

    def judge(answer):
        scores, model = answer
        truth = (X[sample].astype(np.float64) - model.mean_) @ model.components_.T
        return _by_error(np.abs(scores[sample] - truth).max() / np.abs(truth).max())

    return judge
