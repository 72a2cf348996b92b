"""Equal rows. They tie, so each would need an exact distance; instead the first stands for all."""

import numpy as np

from ..._base.execution import checkpoint
from ..._base.threads import spans
from ..._base.types import Array

# Rows that show whether repeats are common, and the share of them that must be repeats.
_SAMPLE, _COMMON = 512, 0.005
_BLOCK_VALUES = 2**18


def _hashes(words: Array) -> Array:
    factors = np.random.default_rng(0).integers(2**64, size=words.shape[1], dtype=np.uint64)
    hashes = np.empty(len(words), np.uint64)
    for span in spans(0, len(words), max(1, _BLOCK_VALUES // words.shape[1])):
        checkpoint()
        np.einsum("ij,j->i", words[span], factors, out=hashes[span])
    return hashes


def distinct_rows(values: Array) -> tuple[Array, Array | None]:
    """The rows to encode, as uint32; and, unless that is all, each row's next copy or -1."""
    n = len(values)
    words = values.view(np.uint8)
    words = words.view(np.uint32) if words.shape[1] % 4 == 0 else words
    everything = np.arange(n, dtype=np.uint32), None
    size = min(n, _SAMPLE, max(64, _BLOCK_VALUES // words.shape[1]))
    sample = words[(np.arange(size // 2) * (n // (size // 2 or 1)))[:, None] + [0, 1]]  # in pairs
    if len({row.tobytes() for pair in sample for row in pair}) >= (1 - _COMMON) * 2 * len(sample):
        return everything
    hashes = _hashes(words)
    order = np.argsort(hashes, kind="stable")
    alike = np.flatnonzero(hashes[order[1:]] == hashes[order[:-1]])
    next_copy, is_first = np.full(n, -1, np.int32), np.ones(n, bool)
    for span in spans(0, len(alike), max(1, _BLOCK_VALUES // words.shape[1])):
        rows, later = order[alike[span]], order[alike[span] + 1]
        equal = (words[rows] == words[later]).all(axis=1)
        next_copy[rows[equal]], is_first[later[equal]] = later[equal], False
    return np.flatnonzero(is_first).astype(np.uint32), next_copy
