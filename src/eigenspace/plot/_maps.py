"""Plots in a plane: scores, loadings, covariances and the monitoring chart."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.arguments import is_integer
from .._base.types import Array
from .._input.arrays import read_numbers
from ._common import LITERAL, MOST_NAMES, axes, groups, legend, pca_of, rows_of, scores_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# On a biplot of ordinary size: the radians between two names, and a letter's width as a share of
# the longest arrow.
_NAME_ANGLE, _LETTER = 0.1, 0.04
# Rows numbered on a monitoring chart; more would run together.
_MARKED = 10


def covariance(model: Any, *, names: Sequence[str] | None = None, ax: Axes | None = None) -> Axes:
    """A heat map of a covariance matrix.

    Parameters
    ----------
    model : fitted Covariance or PCA, or array of shape (d, d)
        Of a PCA, what `get_covariance` returns.
    names : sequence of d str, optional
        By default those that the model was fitted with. Over 20 are not drawn.

    Examples
    --------
    >>> import eigenspace as es
    >>> ax = es.plot.covariance([[1.5, 0.5], [0.5, 1.5]], names=["left", "right"])
    >>> [tick.get_text() for tick in ax.get_xticklabels()]
    ['left', 'right']
    """
    values = getattr(model, "covariance_", model)
    if hasattr(values, "get_params"):
        values = pca_of(model).get_covariance()
    matrix = read_numbers(values, "The covariance").real.astype(np.float64)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"A covariance matrix is square, but this has shape {matrix.shape}.")
    names = _feature_names(model, names, len(matrix))
    limit = np.nanmax(np.abs(matrix)) or 1
    ax = axes(ax)
    image = ax.imshow(matrix, cmap="RdBu_r", vmin=-limit, vmax=limit)
    ax.figure.colorbar(image, ax=ax, label="Covariance")
    if len(matrix) <= MOST_NAMES:
        ax.set_xticks(range(len(matrix)), names, rotation=90, **LITERAL)
        ax.set_yticks(range(len(matrix)), names, **LITERAL)
    return ax


def scores(
    model: Any,
    X: Any,
    labels: Any = None,
    *,
    pair: tuple[int, int] = (0, 1),
    ax: Axes | None = None,
) -> Axes:
    """The scores on two components by label, and the principal axes, two deviations long.

    Parameters
    ----------
    X : array of shape (n, d) or (n, height, width)
    labels : sequence of n values, optional
        Over 20 different ones are coloured but not named.
    pair : two ints
        The components, counted from 0.
    """
    pca = pca_of(model)
    ax, _ = _scatter(pca, X, labels, pair, ax)
    for tip in np.diag(2 * np.sqrt(pca.explained_variance_[list(pair)])):
        _arrow(ax, tip, "black")
    return ax


def biplot(
    model: Any,
    X: Any,
    labels: Any = None,
    *,
    names: Sequence[str] | None = None,
    pair: tuple[int, int] = (0, 1),
    ax: Axes | None = None,
) -> Axes:
    """The scores on two components, with an arrow for each feature's loadings.

    The arrows share one scale, chosen to fit the scores. The 20 longest are drawn.

    Parameters
    ----------
    X : array or data frame of shape (n, d)
    labels : sequence of n values, optional
    names : sequence of d str, optional
        By default those that the model was fitted with.
    pair : two ints
        The components, counted from 0.
    """
    pca = pca_of(model)
    names = _feature_names(pca, names, pca.components_.shape[1])
    ax, points = _scatter(pca, X, labels, pair, ax, alpha=0.5)
    tips = pca.components_[list(pair)].real.T * np.sqrt(pca.explained_variance_[list(pair)])
    lengths = np.hypot(*tips.T)
    reach = np.hypot(*points.T).max()
    tips *= reach / (lengths.max() or 1)
    drawn = np.argsort(-lengths, kind="stable")[:MOST_NAMES]
    for at, angle in zip(drawn, _fanned(np.arctan2(tips[drawn, 1], tips[drawn, 0])), strict=True):
        _arrow(ax, tips[at], "0.25")
        direction = np.array([np.cos(angle), np.sin(angle)])
        start, is_left = np.hypot(*tips[at]) * direction, direction[0] < 0
        ax.text(
            start[0],
            start[1],
            names[at],
            rotation=np.degrees(angle) + 180 * is_left,
            rotation_mode="anchor",
            ha="right" if is_left else "left",
            va="center",
            fontsize="small",
            **LITERAL,
        )
        ax.update_datalim([start + direction * reach * _LETTER * len(names[at])])
    ax.autoscale_view()
    return ax


def _fanned(angles: Array) -> Array:
    """`angles`, moved apart as little as needed to leave room for a line of text between."""
    order = np.argsort(angles)
    gaps = np.diff(angles[order], append=angles[order[0]] + 2 * np.pi)
    order = np.roll(order, -1 - gaps.argmax())  # cut the circle at its widest gap
    steps = _NAME_ANGLE * np.arange(len(angles))
    slack = (angles[order] - angles[order[0]]) % (2 * np.pi) - steps
    # The mean of the least rising curve above `slack` and the greatest below it.
    rising = (np.maximum.accumulate(slack) + np.minimum.accumulate(slack[::-1])[::-1]) / 2
    return np.asarray((angles[order[0]] + rising + steps)[np.argsort(order)])


def monitoring(model: Any, X: Any, *, alpha: float = 0.05, ax: Axes | None = None) -> Axes:
    """Each row's Hotelling T² against its Q residual, with the two control limits.

    The 10 rows furthest beyond a limit are marked with their positions in `X`.

    Parameters
    ----------
    X : array or data frame of shape (n, d)
    alpha : float
        The share of good rows expected beyond each limit.
    """
    pca = pca_of(model)
    rows = rows_of(pca, X)
    t2, q = np.asarray(pca.hotelling_t2(rows)), np.asarray(pca.reconstruction_error(rows))
    t2_limit, q_limit = pca.control_limits(alpha)
    # A model that keeps every component has a Q limit of 0, and residuals of rounding alone.
    excess = np.maximum(t2 / (t2_limit or np.inf), q / (q_limit or np.inf))
    beyond = excess > 1
    ax = axes(ax)
    handles = [
        ax.scatter(t2[~beyond], q[~beyond], s=12, color="C0"),
        ax.scatter(t2[beyond], q[beyond], s=12, color="C3"),
        ax.axvline(t2_limit, color="0.4", linestyle="--"),
    ]
    ax.axhline(q_limit, color="0.4", linestyle="--")
    for at in np.argsort(-excess)[: min(_MARKED, beyond.sum())]:
        ax.annotate(str(at), (t2[at], q[at]), (3, 3), textcoords="offset points", size="x-small")
    legend(ax, handles, ["within", "beyond", f"limits, α = {alpha:g}"])
    ax.set(xlabel="Hotelling's T²", ylabel="Q residual", xlim=(0, None), ylim=(0, None))
    return ax


def _scatter(
    pca: Any, X: Any, labels: Any, pair: tuple[int, int], ax: Axes | None, alpha: float = 0.8
) -> tuple[Axes, Array]:
    count = len(pca.components_)
    if len(pair) != 2 or not all(is_integer(at) and 0 <= at < count for at in pair):
        raise ValueError(f"pair must be two of the components 0 to {count - 1}, not {pair!r}.")
    points = scores_of(pca, X)[:, list(pair)].real
    members = groups(np.zeros(len(points)) if labels is None else labels, len(points))
    ax = axes(ax)
    dots = [
        ax.scatter(points[mask, 0], points[mask, 1], s=14, color=colour, alpha=alpha, linewidths=0)
        for _, mask, colour in members
    ]
    if labels is not None:
        legend(ax, dots, (label for label, _, _ in members))
    across, up = (f"PC{at + 1} ({pca.explained_variance_ratio_[at]:.1%})" for at in pair)
    ax.set(xlabel=across, ylabel=up)
    ax.set_aspect("equal", adjustable="datalim")
    return ax, points


def _arrow(ax: Axes, tip: Array, colour: str) -> None:
    style = {"arrowstyle": "->", "color": colour, "shrinkA": 0, "shrinkB": 0}
    ax.annotate("", (tip[0], tip[1]), (0, 0), arrowprops=style)
    ax.update_datalim([(0, 0), (tip[0], tip[1])])


def _feature_names(model: Any, names: Sequence[str] | None, d: int) -> list[str]:
    fitted = getattr(model, "feature_names_in_", getattr(model, "columns", range(d)))
    texts = [str(name) for name in (fitted if names is None else names)]
    if len(texts) != d:
        raise ValueError(f"names has {len(texts)} entries for {d} features.")
    return texts
