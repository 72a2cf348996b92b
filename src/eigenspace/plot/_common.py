"""What the plots share: axes, literal text, colours, and reading models."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.arguments import check_integer
from .._base.types import Array
from .._input.arrays import read_numbers
from .._input.encoder import encode
from .._input.labels import check_length, label_values

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

# Keeps matplotlib from reading `$` and `_` as mathematics.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
# Beyond this many, names no longer fit beside a figure of ordinary size.
MOST_NAMES = 20


def axes(ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
    """`ax`, or the axes of a new figure of `size` inches."""
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("Plots need matplotlib: pip install 'eigenspace[plot]'.") from error
    return pyplot.figure(figsize=size, layout="constrained").add_subplot()


def legend(ax: Axes, handles: Sequence[Artist], names: Iterable[Any]) -> None:
    """A legend beside the axes, unless it would be too long to read."""
    if len(handles) > MOST_NAMES:
        return
    # The names go in afterwards because a legend leaves out those that start with `_`.
    box = ax.legend(
        handles, ["x"] * len(handles), loc="upper left", bbox_to_anchor=(1, 1), frameon=False
    )
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=str(name), **LITERAL)


def groups(labels: Any, count: int) -> list[tuple[Any, Array, Any]]:
    """Each label, with the mask of its rows and its colour."""
    from matplotlib import colormaps

    labels = check_length(label_values(labels, "labels", single=True), count, "labels")
    classes, codes = encode(labels)
    colours: Any = [f"C{code}" for code in range(len(classes))]
    if len(classes) > 10:  # the default cycle has ten
        colours = colormaps["turbo"](np.linspace(0, 1, len(classes)))
    return [(label, codes == code, colours[code]) for code, label in enumerate(classes)]


def whole_ticks(ax: Axes) -> None:
    """Mark the horizontal axis at whole numbers only."""
    ax.locator_params(axis="x", integer=True)


def pca_of(model: Any) -> Any:
    """The fitted PCA that `model` is or holds."""
    if not hasattr(pca := getattr(model, "pca_", model), "components_"):
        raise ValueError(f"This plot needs a fitted PCA or FaceRecognizer, not {model!r}.")
    return pca


def leading(pca: Any, count: int) -> int:
    """`count`, capped at the number of components."""
    return min(check_integer("count", count), len(pca.components_))


def rows_of(pca: Any, X: Any) -> Any:
    """`X` with its pictures flattened. A table is left as it is, to keep its names."""
    if hasattr(X, "columns") or hasattr(X, "tocsr"):
        return X
    values, d = read_numbers(X), pca.components_.shape[1]
    if values.size == d:
        return values.reshape(1, d)
    return values.reshape(len(values), -1) if values.ndim > 2 else values


def scores_of(pca: Any, X: Any) -> Array:
    """The coefficients of `X` on the components, never whitened."""
    values = np.asarray(pca.transform(rows_of(pca, X)))
    return values * np.sqrt(pca.explained_variance_) if pca.whiten else values


def read_counts(ks: Iterable[int] | None, most: int, steps: int) -> list[int]:
    """The numbers of coefficients `ks`, or up to `steps` of them spread from 1 to `most`."""
    if ks is None:
        return sorted({round(k) for k in np.geomspace(1, most, steps).tolist()})
    counts = [check_integer("Each of ks", k, 0) for k in ks]
    if not counts or max(counts) > most:
        raise ValueError(f"ks must hold numbers up to the model's {most} components, not {counts}.")
    return counts
