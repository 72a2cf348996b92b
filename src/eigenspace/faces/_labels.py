"""Labels of any type, kept as they were given."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .._base.types import Array
from .._input.labels import encode

__all__ = ["encode", "joined", "label_array", "read_labels"]


def label_array(labels: Iterable[Any]) -> Array:
    """A 1-D array of `labels`, of objects wherever a NumPy type would change one of them."""
    values = list(labels)
    if len({type(value) for value in values}) == 1 and (
        type(values[0]) in (str, int, float, bool) or isinstance(values[0], np.generic)
    ):
        plain = np.array(values)
        # NumPy makes floats of [-1, 2**63], and drops a NUL from the end of a string.
        if isinstance(values[0], np.generic) or repr(plain.tolist()) == repr(values):
            return plain
    return np.fromiter(values, dtype=object, count=len(values))


def joined(first: Array, second: Array) -> Array:
    """`first` then `second`, never turning numbers into text or integers into floats."""
    kinds = {first.dtype.kind, second.dtype.kind}
    if len(kinds) == 1 or (kinds == {"i", "u"} and np.result_type(first, second).kind == "i"):
        return np.concatenate([first, second])
    return np.concatenate([first.astype(object), second.astype(object)])


def read_labels(labels: Any, count: int) -> Array:
    """Check that `labels` holds one usable label for each of `count` pictures."""
    if isinstance(labels, str | bytes) or not isinstance(labels, Iterable):
        raise TypeError(f"labels must hold one label for each picture, not be {labels!r}.")
    array = np.array(labels) if hasattr(labels, "__array__") else label_array(labels)
    if array.shape not in ((count,), (count, 1)):
        raise ValueError(
            f"labels must hold one label for each of the {count} pictures, "
            f"but its shape is {array.shape}."
        )
    array = array.reshape(count)
    for at, label in enumerate(array):
        try:
            hash(label)
            usable = bool(label == label)
        except TypeError:  # a list, or pandas's NA
            usable = False
        if not usable:
            raise ValueError(f"Label {at} is {label!r}; a label must be hashable and not missing.")
    return array
