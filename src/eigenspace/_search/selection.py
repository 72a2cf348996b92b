"""The ids that a search is restricted to, in a form that any segment can quickly look up."""

import numpy as np

from .._base.types import Array

# Ids are marked in a table, a byte for each possible one, if that takes at most this many bytes
# for each that is marked: clearing so many costs about as much as one binary search.
_TABLE_BYTES = 256


class Selection:
    """Of the int64 `ids`, in any order and perhaps repeated, those from `low` to `high` matter."""

    def __init__(self, ids: Array, low: int, high: int) -> None:
        self._low, span = low, high - low + 1
        self._table: Array | None = None
        if span > _TABLE_BYTES * len(ids):
            self._sorted = np.sort(ids)
            return
        # Without a sign, ids below the range are above it too. All those mark a spare place.
        places = (ids - low).view(np.uint64)
        self._table = np.zeros(span + 1, bool)
        self._table[np.minimum(places, np.uint64(span), out=places).view(np.int64)] = True

    def mask(self, ids: Array | int, count: int) -> Array:
        """Which are selected of `count` ascending ids, or of as many from a first. Read it only."""
        if self._table is not None:
            if isinstance(ids, int):
                return self._table[ids - self._low : ids - self._low + count]
            return self._table.take(ids - self._low if self._low else ids)
        chosen = self._sorted
        if not isinstance(ids, int) and count < len(chosen):
            return np.asarray(chosen.take(chosen.searchsorted(ids), mode="clip") == ids)
        mask = np.zeros(count, bool)
        if isinstance(ids, int):
            inside = slice(chosen.searchsorted(ids), chosen.searchsorted(ids + count - 1, "right"))
            mask[chosen[inside] - ids] = True
        else:
            rows = ids.searchsorted(chosen)
            mask[rows[ids.take(rows, mode="clip") == chosen]] = True
        return mask
