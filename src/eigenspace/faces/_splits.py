"""Holding pictures out, with every copy of a picture on the same side."""

import hashlib

import numpy as np

from .._base.types import Array


def originals(images: Array) -> Array:
    """For each picture, the position of the first one with the same pixels."""
    first: dict[bytes, int] = {}
    digests = (hashlib.sha256(image.tobytes()).digest() for image in images)
    return np.array([first.setdefault(digest, at) for at, digest in enumerate(digests)], np.intp)


def picture_numbers(images: Array, codes: Array) -> Array:
    """Count each person's distinct pictures 0, 1, 2, …; a copy has its original's number."""
    seen = np.zeros(codes.max() + 1, np.intp)
    numbers = np.empty(len(codes), np.intp)
    for at, first in enumerate(originals(images)):
        if first == at:
            numbers[at] = seen[codes[at]]
            seen[codes[at]] += 1
        else:
            numbers[at] = numbers[first]
    return numbers
