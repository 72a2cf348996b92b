"""The known pictures: where they lie, whom they show and where they came from."""

from typing import Any, Self

import numpy as np

from .._base.threads import spans
from .._base.types import Array
from .._input.encoder import encode, joined
from .._search.dense import DenseEngine
from .._search.query import Nearest

# Neighbours held at once while looking for distinct people: some tens of megabytes.
_BLOCK_NEIGHBOURS = 2**20


class Gallery:
    """Never changed once made, so a query during `enroll` sees the old people or the new.

    Pictures are numbered as they arrive, from 0 to `issued - 1`, and keep their `numbers`
    when others are removed. `paths` holds a string or None for each.
    """

    def __init__(
        self, index: DenseEngine, labels: Array, paths: Array, numbers: Array, issued: int
    ) -> None:
        self.index = index
        self.labels = labels
        self.paths = paths
        self.numbers = numbers
        self.issued = issued
        self.classes, self.codes = encode(labels)

    @classmethod
    def of(cls, points: Array, labels: Array, paths: Array) -> Self:
        """A gallery of these pictures alone."""
        return cls(DenseEngine(points), labels, paths, np.arange(len(labels)), len(labels))

    def including(self, points: Array, labels: Array, paths: Array) -> "Gallery":
        """This gallery and more pictures."""
        issued = self.issued + len(labels)
        return Gallery(
            self.index.extended(points),
            joined(self.labels, labels),
            np.concatenate([self.paths, paths]),
            np.concatenate([self.numbers, np.arange(self.issued, issued)]),
            issued,
        )

    def excluding(self, label: Any) -> "Gallery":
        """This gallery less one person."""
        if (code := self.code_of(label)) is None:
            raise ValueError(f"Nobody in the gallery has the label {label!r}.")
        if not (kept := self.codes != code).any():
            raise ValueError(f"Cannot forget {label!r}, the only person in the gallery.")
        index = DenseEngine(self.index.points()[kept])
        return Gallery(index, self.labels[kept], self.paths[kept], self.numbers[kept], self.issued)

    def code_of(self, label: Any) -> int | None:
        """The position of `label` in `classes`, if it is there."""
        return {known: code for code, known in enumerate(self.classes)}.get(label)

    def best_people(self, points: Array, top: int) -> tuple[Array, Array]:
        """The distance and position of the closest picture of each of the `top` closest people."""
        top = min(top, len(self.classes))
        # However they fall, this many pictures show at least `top` people.
        enough = 1 + int(np.sort(np.bincount(self.codes))[::-1][: top - 1].sum())
        distances = np.empty((len(points), top))
        positions = np.empty((len(points), top), np.int64)
        for span in spans(0, len(points), max(1, _BLOCK_NEIGHBOURS // enough)):
            near_distances, near = self.index.search(points[span], Nearest(enough)).table()
            # One key for each query and person; `unique` finds where each first occurs.
            keys = self.codes[near] + len(self.classes) * np.arange(len(near))[:, None]
            is_repeat = np.ones(near.shape, bool)
            is_repeat.flat[np.unique(keys, return_index=True)[1]] = False
            chosen = np.argsort(is_repeat, axis=1, kind="stable")[:, :top]
            distances[span] = np.take_along_axis(near_distances, chosen, axis=1)
            positions[span] = np.take_along_axis(near, chosen, axis=1)
        return distances, positions
