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


def folds(images: Array, codes: Array, count: int) -> list[Array]:
    """Masks that hold out each person's first picture, then each one's second, and so on.

    After `count` masks the pictures are dealt round again. Someone with one picture could
    never be recognised without it, so it is not held out.
    """
    numbers, highest = _numbers_and_highest(images, codes)
    return [
        (numbers % count == fold) & (highest > 0) for fold in range(min(count, highest.max() + 1))
    ]


def last_pictures(images: Array, codes: Array) -> Array:
    """The mask of each person's last picture, for those who have more than one."""
    numbers, highest = _numbers_and_highest(images, codes)
    return np.asarray((numbers == highest) & (highest > 0))


def _numbers_and_highest(images: Array, codes: Array) -> tuple[Array, Array]:
    numbers = picture_numbers(images, codes)
    owners = codes[originals(images)]  # a copy filed under another label still follows its original
    highest = np.zeros(codes.max() + 1, np.intp)
    np.maximum.at(highest, owners, numbers)
    if not highest.any():
        raise ValueError("No label has two different pictures, so none can be held out.")
    return numbers, highest[owners]
