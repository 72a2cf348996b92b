"""What a frame or a series calls its rows, its columns and itself, as text for a reader."""

import re
from typing import Any

import numpy as np

from .._base.types import Array
from .containers import is_instance
from .frames import feature_names


def row_names(X: Any, positions: Array) -> list[str] | None:
    """The names of these rows, if `X` has an index that does more than count them."""
    if not is_instance(X, "pandas", "DataFrame") or np.array_equal(X.index, np.arange(len(X))):
        return None
    index = X.index[positions]
    if index.nlevels > 1:
        return [" ".join(map(str, levels)) for levels in index]
    return list(map(str, index.astype(str)))  # Whole days lose their time of day.


def column_names(X: Any, width: int) -> list[str] | None:
    """The names of the `width` columns of a frame, whatever their type."""
    names = X.columns if is_instance(X, "pandas", "DataFrame") else feature_names(X, width)
    return None if names is None or len(names) != width else list(map(str, names))


def series_name(y: Any) -> str:
    """The name of a series, or nothing."""
    return "" if (name := getattr(y, "name", None)) is None else str(name)


def ordered_categories(y: Any) -> list[Any]:
    """The categories of an ordered pandas categorical or a polars enum, or none."""
    kind = getattr(y, "dtype", None)
    is_ordered = getattr(kind, "ordered", False) or is_instance(kind, "polars", "Enum")
    return list(y.dtype.categories) if is_ordered else []


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts `s2` before `s10`."""
    pieces = re.split(r"(\d+)", name.casefold())
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)], name
