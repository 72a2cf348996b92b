"""Plots along the components: variances, traces and errors."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from .._input.arrays import read_numbers
from ..basis import Basis
from ._common import (
    axes,
    groups,
    leading,
    legend,
    pca_of,
    read_counts,
    rows_of,
    scores_of,
    whole_ticks,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def spectrum(model: Any, *, ax: Axes | None = None) -> Axes:
    """Each component's share of the variance, and the running total.

    Examples
    --------
    >>> import eigenspace as es
    >>> es.plot.spectrum(es.PCA().fit([[0, 1], [1, 3], [2, 4]])).get_ylabel()
    'Share of variance'
    """
    shares = pca_of(model).explained_variance_ratio_
    numbers = np.arange(1, len(shares) + 1)
    ax = axes(ax)
    ax.stairs(shares, np.arange(len(shares) + 1) + 0.5, fill=True, label="each component")
    ax.plot(numbers, shares.cumsum(), ".-", color="C1", label="cumulative")
    ax.set(xlabel="Component", ylabel="Share of variance", ylim=(0, 1.02))
    ax.grid(axis="y", alpha=0.3)
    ax.legend()
    whole_ticks(ax)
    return ax


def components(model: Any, count: int = 4, *, ax: Axes | None = None) -> Axes:
    """The first `count` components as 1-D traces."""
    pca = pca_of(model)
    traces = pca.components_[: leading(pca, count)].real
    ax = axes(ax)
    legend(ax, ax.plot(traces.T, linewidth=1), (f"PC{at + 1}" for at in range(len(traces))))
    ax.set(xlabel="Position in the signal", ylabel="Weight")
    whole_ticks(ax)
    return ax


def coefficients(
    model: Any, X: Any, labels: Any = None, *, count: int = 20, ax: Axes | None = None
) -> Axes:
    """Several signals' first `count` coefficients, one line a signal and one colour a label.

    Parameters
    ----------
    X : array of shape (n, d) or (n, height, width)
    labels : sequence of n values, optional
    """
    pca = pca_of(model)
    values = scores_of(pca, X)[:, : leading(pca, count)].real
    members = groups(range(len(values)) if labels is None else labels, len(values))
    numbers = np.arange(1, values.shape[1] + 1)
    ax = axes(ax)
    ax.axhline(0, color="0.8", linewidth=1)
    lines = [ax.plot(numbers, values[mask].T, ".-", color=colour)[0] for _, mask, colour in members]
    legend(ax, lines, (label for label, _, _ in members))
    ax.set(xlabel="Component", ylabel="Coefficient")
    whole_ticks(ax)
    return ax


def errors(model: Any, X: Any, *, ax: Axes | None = None) -> Axes:
    """The mean squared error on `X` for each `k`, against the model's `expected_error(k)`.

    Parameters
    ----------
    X : array of shape (n, d) or (n, height, width)
    """
    pca = pca_of(model)
    energies = np.mean(np.abs(scores_of(pca, X)) ** 2, axis=0, dtype=np.float64)
    outside = np.asarray(pca.reconstruction_error(rows_of(pca, X))).mean()
    actual = np.append(energies, outside)[::-1].cumsum()[::-1]
    ax = axes(ax)
    ax.plot([pca.expected_error(k) for k in range(len(actual))], label="expected")
    ax.plot(actual, ".", label="actual")
    return _error_axes(ax, "Components kept")


def compression(
    model: Any,
    X: Any,
    ks: Iterable[int] | None = None,
    *,
    keep: str = "first",
    ax: Axes | None = None,
) -> Axes:
    """The mean squared error of `Basis.compress` with PCA, the DCT and the DFT.

    Parameters
    ----------
    X : array of shape (n, d) or (n, height, width)
        Pictures get the 2-D transforms.
    ks : sequence of int, optional
        The numbers of coefficients to try. By default, a spread up to all the components.
    keep : {"first", "largest"}
    """
    pca, signals = pca_of(model), read_numbers(X)
    counts = sorted(read_counts(ks, len(pca.components_), 12))
    if signals.size == pca.components_.shape[1] and signals.shape[0] != 1:
        signals = signals[None]
    shape, rows = signals.shape[1:], signals.reshape(len(signals), -1)
    bases = {"PCA": Basis.from_pca(pca), "DCT": Basis.dct(shape), "DFT": Basis.dft(shape)}
    curves = {
        name: [(abs(rows - basis.compress(rows, k, keep)) ** 2).sum() / len(rows) for k in counts]
        for name, basis in bases.items()
    }
    ax = axes(ax)
    for name, curve in curves.items():
        ax.plot(counts, curve, ".-", label=name)
    return _error_axes(ax, f"Coefficients kept (the {keep})")


def _error_axes(ax: Axes, xlabel: str) -> Axes:
    ax.set(xlabel=xlabel, ylabel="Mean squared error of a signal", ylim=(0, None))
    ax.legend()
    whole_ticks(ax)
    return ax
