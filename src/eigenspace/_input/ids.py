"""Reading the ids of points."""

from collections.abc import Iterator, KeysView, Set
from typing import Any

import numpy as np

from .._base.types import Array
from .arrays import read_numbers


def read_ids(ids: Any, name: str = "ids") -> Array:
    """An integer, or any array or set of them, as int64 of the same shape. Perhaps no copy."""
    if type(ids) is np.ndarray and ids.dtype == np.int64:
        return ids
    if isinstance(ids, Set | KeysView | Iterator):
        ids = list(ids)
    try:
        values = read_numbers(ids, name)
    except ValueError as error:
        raise ValueError(f"{name} must be integers: {error}") from None
    if not values.size:
        return np.empty(values.shape, np.int64)
    if values.dtype != np.int64 and (cells := np.asarray(ids)).dtype.kind in "bO":
        kinds = set(map(type, cells.flat[:1] if cells.dtype == bool else cells.flat))
        if kinds & {bool, np.bool_}:
            raise ValueError(f"{name} must be integers, not a mask. Select the ids with it first.")
        # Such objects were read as floats, which cannot hold every id.
        if all(issubclass(kind, int | np.integer) for kind in kinds) and abs(values).max() < 2**63:
            values = cells.astype(np.int64)
    if values.dtype.kind not in "iu":
        raise ValueError(
            f"{name} must be integers that fit int64, with no gaps, not {values.dtype}."
        )
    if values.dtype == np.uint64 and values.max() >= np.uint64(2**63):
        raise ValueError(
            f"{name} must fit int64, but one is {values.max()}. For 64-bit hashes, pass "
            f"{name}.view('int64')."
        )
    return values.astype(np.int64)
