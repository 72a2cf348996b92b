"""Class labels of any type, kept as integer codes that can be appended to cheaply."""

import contextlib
import sys
import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._base.types import Array


def read_labels(y: Any, name: str = "y") -> Array:
    """`y` as an array in which every label keeps its value. Gaps are refused."""
    if y is None:
        raise ValueError("The classifier requires y to be passed, but the target y is None.")
    try:
        labels = np.asarray(y)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array of labels: {error}") from error
    if labels.ndim not in (1, 2) or 0 in labels.shape[1:]:
        raise ValueError(
            f"{name} must be a dense array of shape (n,) or (n, n_outputs), not {labels.shape}."
        )
    if isinstance(y, list | tuple) and labels.dtype.kind in "SUf":
        # NumPy turns [1, "a"] into text, and [-1, 2**63] into rounded floats.
        exact = np.array(y, dtype=object)
        if (exact != labels).any():
            labels = exact
    gaps = _gaps(labels) | np.ma.getmaskarray(y) if np.ma.isMaskedArray(y) else _gaps(labels)
    if gaps.any():
        raise ValueError(f"{name} has a missing label (NaN or None) at row {gaps.nonzero()[0][0]}.")
    if labels.dtype.kind in "fc" and (odd := np.isinf(labels) | (labels != labels.round())).any():
        raise ValueError(
            f"Unknown label type: continuous. {name} holds {labels[odd][0]}, which looks like a "
            "regression target. Pass such labels as text."
        )
    return labels


def _gaps(labels: Array) -> Array:
    if labels.dtype.kind not in "OT":
        return np.asarray(labels != labels)
    pandas = sys.modules.get("pandas")
    na, nat = getattr(pandas, "NA", None), getattr(pandas, "NaT", None)
    flags = [v is None or v is na or (np.isscalar(v) and v != v) or v is nat for v in labels.flat]
    return np.array(flags, dtype=bool).reshape(labels.shape)


def read_targets(y: Any, n_rows: int) -> Array:
    """The labels of `n_rows` points, of shape `(n_rows,)` or `(n_rows, n_outputs)`."""
    labels = read_labels(y)
    if len(labels) != n_rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n_rows} and {len(labels)}."
        )
    return labels


def check_comparable(classes: Array, labels: Array) -> None:
    """Refuse text against classes that are never text, or the reverse: a forgotten encoding."""
    known, given = ({isinstance(label, str) for label in array} for array in (classes, labels))
    if known.isdisjoint(given):
        raise ValueError(
            f"y has labels such as {labels[:1].tolist()[0]!r}, but the model's are like "
            f"{classes[:1].tolist()[0]!r}. Encode both in the same way."
        )


def common_type(arrays: list[Array]) -> np.dtype[Any]:
    """A type that holds all these labels without turning numbers into text or floats."""
    kinds = {array.dtype.kind for array in arrays}
    if len(kinds) == 1 or kinds <= set("biuf"):
        dtype = np.result_type(*arrays)
        if dtype.kind in kinds:
            return dtype
    return np.dtype(object)


def encode(labels: Array) -> tuple[Array, Array]:
    """The distinct labels, and each label's position among them.

    They are sorted, or in order of first appearance if they cannot be compared.
    """
    if labels.dtype.kind != "O":
        return np.unique(labels, return_inverse=True)
    try:
        distinct = list(dict.fromkeys(labels))
    except TypeError as error:
        raise TypeError(f"Labels must be hashable: {error}.") from error
    with contextlib.suppress(TypeError):
        distinct = sorted(distinct)
    position = {label: at for at, label in enumerate(distinct)}
    return np.fromiter(distinct, object), np.fromiter(map(position.get, labels), np.intp)


@dataclass
class _Buffer:
    """Codes with room to grow. Successive `Labels` share it, each reading its own prefix."""

    codes: Array
    used: int


@dataclass(frozen=True, eq=False)
class Labels:
    """The labels of one output. Immutable, so a query never sees half an update.

    A class keeps the code that it was first given. When a new class sorts before it, only the
    tables between codes and positions in `classes` change, and no point is touched.
    """

    classes: Array
    _position_of: Array
    _code_of: Array
    _buffer: _Buffer
    _count: int

    @classmethod
    def of(cls, classes: Array, positions: Array) -> Self:
        """The labels `classes[positions]`."""
        identity = np.arange(len(classes))
        return cls(classes, identity, identity, _Buffer(positions, len(positions)), len(positions))

    def __reduce__(self) -> tuple[Any, ...]:
        return Labels.of, (self.classes, self.positions(slice(self._count)))

    def positions(self, points: Array | slice) -> Array:
        """Where the labels of these points stand in `classes`."""
        positions: Array = self._position_of[self._buffer.codes[points]]
        return positions

    def knowing(self, labels: Array) -> tuple["Labels", Array]:
        """These labels with any new ones among `classes`, and the positions of `labels` there."""
        dtype = common_type([self.classes, labels])
        if dtype == self.classes.dtype:
            with contextlib.suppress(TypeError):  # The classes have no order.
                at = self.classes.searchsorted(labels)
                if (at < len(self.classes)).all() and (self.classes[at] == labels).all():
                    return self, at
        classes, moved = encode(np.concatenate([self.classes, labels], dtype=dtype))
        kept = moved[self._position_of]
        new = np.ones(len(classes), dtype=bool)
        new[kept] = False
        position_of = np.concatenate([kept, new.nonzero()[0]])
        code_of = np.empty(len(classes), np.intp)
        code_of[position_of] = np.arange(len(position_of))
        grown = Labels(classes, position_of, code_of, self._buffer, self._count)
        return grown, moved[len(self.classes) :]

    def extended(self, labels: Array) -> "Labels":
        """These labels and then `labels`."""
        known, positions = self.knowing(labels)
        buffer, start, stop = self._buffer, self._count, self._count + len(labels)
        # If `used` has moved on, a copy of the model has taken the free room.
        if buffer.used != start or stop > len(buffer.codes):
            buffer = _Buffer(np.zeros(max(stop, 2 * start), np.intp), start)
            buffer.codes[:start] = self._buffer.codes[:start]
        buffer.used = stop
        buffer.codes[start:stop] = known._code_of[positions]
        return Labels(known.classes, known._position_of, known._code_of, buffer, stop)


def add_targets(outputs: tuple[Labels, ...], y: Array, classes: Any) -> tuple[Labels, ...]:
    """`outputs`, which is empty at first, followed by the columns of `y`.

    `classes` is None, or lists the classes to expect: for each output, if there are several.
    """
    columns = list(y.reshape(len(y), -1).T)
    outputs = outputs or tuple(Labels.of(c[:0].copy(), np.zeros(0, np.intp)) for c in columns)
    if len(columns) != len(outputs):
        raise ValueError(f"y has {len(columns)} outputs, but earlier labels had {len(outputs)}.")
    if classes is not None:
        listed = [classes] if len(columns) == 1 else list(classes)
        if len(listed) != len(columns):
            raise ValueError(f"classes must have one list for each of the {len(columns)} outputs.")
        declared = map(_read_classes, listed, columns)
        outputs = tuple(old.knowing(new)[0] for old, new in zip(outputs, declared, strict=True))
    return tuple(map(Labels.extended, outputs, columns))


def _read_classes(classes: Any, labels: Array) -> Array:
    listed = read_labels(list(classes) if isinstance(classes, set) else classes, "classes").ravel()
    known = set(listed)
    for label in labels:
        if label not in known:
            raise ValueError(f"y holds the label {label}, which is not in classes.")
    return listed


def warn_if_column(y: Array) -> None:
    """Warn, as scikit-learn's checks require, that an `(n, 1)` array is taken as `(n,)`."""
    if y.shape[1:] == (1,):
        category = getattr(
            sys.modules.get("sklearn.exceptions"), "DataConversionWarning", UserWarning
        )
        message = "A column-vector y was passed when a 1d array was expected; using y.ravel()."
        warnings.warn(message, category, stacklevel=5)


def restore_labels(classes: Any, positions: Any, n_points: int) -> Labels:
    """One output of a saved model, checked."""
    classes, positions = read_labels(classes, "classes"), np.asarray(positions)
    if (
        classes.ndim != 1
        or positions.shape != (n_points,)
        or positions.dtype.kind not in "iu"
        or not 0 <= positions.min() <= positions.max() < len(classes)
    ):
        raise ValueError(f"The saved labels do not fit {n_points} points and their classes.")
    return Labels.of(classes, positions.astype(np.intp))
