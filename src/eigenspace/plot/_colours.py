"""Colouring rows by their labels, with a legend for classes and a colour bar for quantities."""

from __future__ import annotations

import contextlib
from numbers import Number
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._base.types import Array
from .._input.encoder import encode
from .._input.labels import check_length, is_gap, label_array, label_values
from .._input.names import natural_key, ordered_categories, series_name
from ._common import LITERAL, MOST_NAMES, legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Each time the colours run out they come round again with the next of these.
_MARKERS = "o^sDvPX*<>"


class Group(NamedTuple):
    """Rows that are drawn together, in one RGBA colour or one for each."""

    mask: Array
    colour: Any
    marker: str = "o"


def colour_groups(ax: Axes, labels: Any, count: int) -> list[Group]:
    """How to draw `count` rows. The key to their colours is put beside `ax`."""
    from matplotlib import colors, lines, rcParams

    cycle = colors.to_rgba_array(rcParams["axes.prop_cycle"].by_key().get("color", ["k"]))
    if labels is None:
        return [Group(np.ones(count, bool), cycle[0])]
    values = check_length(label_values(labels, "labels", single=True), count, "labels")
    known = np.array([not is_gap(value) for value in values], bool)
    values, named = label_array(values[known]), {}
    if _is_quantity(values):
        groups = [Group(known, _colour_bar(ax, values, series_name(labels)))]
    else:
        classes, codes = encode(values)
        for rank, code in enumerate(_natural_order(classes, ordered_categories(labels))):
            mask, (lap, at) = known.copy(), divmod(rank, len(cycle))
            mask[known] = codes == code
            named[code] = classes[code], Group(mask, cycle[at], _MARKERS[lap % len(_MARKERS)])
        groups = [group for _, group in named.values()]
    if not known.all():
        groups.append(Group(~known, colors.to_rgba("0.7")))
        named[-1] = "(missing)", groups[-1]
    if named:
        handles = [
            lines.Line2D([], [], c=g.colour, marker=g.marker, ls="") for _, g in named.values()
        ]
        legend(ax, handles, [name for name, _ in named.values()], series_name(labels))
    return groups


def _is_quantity(values: Array) -> bool:
    """Integers are classes, however many. Floats and dates are, if they are few and whole."""
    if values.dtype.kind == "O" and all(isinstance(value, Number) for value in values):
        values = np.array(values.tolist())
    if values.dtype.kind == "f" and (values != values.round()).any():
        return True
    return values.dtype.kind in "fM" and len(np.unique(values)) > MOST_NAMES


def _colour_bar(ax: Axes, values: Array, name: str) -> Any:
    """Draw the bar, and give the colour of each value."""
    from matplotlib import cm, dates

    is_date = values.dtype.kind == "M"
    calendar: Any = dates  # which has no type annotations
    numbers = calendar.date2num(values) if is_date else values.astype(float)
    scale = cm.ScalarMappable()
    scale.set_array(numbers)
    bar = ax.figure.colorbar(scale, ax=ax)
    bar.set_label(name, **LITERAL)
    if is_date:
        bar.locator = calendar.AutoDateLocator()
        bar.formatter = calendar.AutoDateFormatter(bar.locator)
    return scale.to_rgba(numbers)


def _natural_order(classes: Array, categories: list[Any]) -> list[int]:
    """The positions of `classes`: in a categorical's own order, else by value, else as text."""
    positions = range(len(classes))
    with contextlib.suppress(ValueError, TypeError):
        key = categories.index if categories else float
        return sorted(positions, key=lambda at: key(classes[at]))
    return sorted(positions, key=lambda at: natural_key(str(classes[at])))
