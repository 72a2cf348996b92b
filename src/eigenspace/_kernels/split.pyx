"""Ordering points so that neighbours share a leaf.

A range is split near its median, at a power of two of leaves. So every leaf but the last is full,
and leaves 16ʲi to 16ʲ(i + 1) always form a subtree: the tree needs no pointers.
"""

from eigenspace._kernels.operand cimport Pins
from eigenspace._kernels.tiles cimport ES_LEAF

cdef enum:
    # Points from which a range's widest axis is estimated.
    SAMPLED = 48


cdef void select(uint64_t *keys, ptrdiff_t count, ptrdiff_t first) noexcept nogil:
    """Move the `first` smallest of the distinct keys to the front."""
    cdef uint64_t state = 0x9e3779b97f4a7c15ull, a, b, c, pivot, key
    cdef ptrdiff_t below, i
    while 0 < first < count:
        state = state * 6364136223846793005ull + 1442695040888963407ull
        a, b = keys[(state >> 32) * count >> 32], keys[<uint32_t>state * <uint64_t>count >> 32]
        c = keys[count // 2]
        pivot = max(min(a, b), min(max(a, b), c))
        pivot += pivot == min(min(a, b), c)  # so that something falls below it
        below = 0
        a, b = keys[0], keys[1]
        for i in range(count):  # no branch here, as half of them would be mispredicted
            key, a, b = a, b, keys[min(i + 2, count - 1)]  # read early, ahead of the stores
            keys[i] = keys[below]
            keys[below] = key
            below += key < pivot
        if first <= below:
            count = below
        else:
            keys, count, first = keys + below, count - below, first - below


cdef ptrdiff_t widest_axis(
    const float *coordinates, ptrdiff_t axes, const uint32_t *order, ptrdiff_t count
) noexcept nogil:
    cdef ptrdiff_t axis, i, best = 0, gap = count // SAMPLED
    cdef double total, squares, value, most = -1
    for axis in range(axes):
        total = squares = 0
        for i in range(SAMPLED):
            value = coordinates[order[i * gap] * axes + axis] - coordinates[order[0] * axes + axis]
            total += value
            squares += value * value
        if squares - total * total / <int>SAMPLED > most:
            best, most = axis, squares - total * total / <int>SAMPLED
    return best


cdef ptrdiff_t split_range(
    const float *coordinates, ptrdiff_t axes, uint32_t *order, ptrdiff_t count, uint64_t *keys,
    bint to_leaves,
) noexcept nogil:
    cdef ptrdiff_t left = ES_LEAF, axis, i
    if count <= ES_LEAF:
        return count
    while 2 * left < count:
        left *= 2
    axis = widest_axis(coordinates, axes, order, count)
    for i in range(count):
        keys[i] = sort_key(coordinates[order[i] * axes + axis], order[i])
    select(keys, count, left)
    for i in range(count):
        order[i] = <uint32_t>keys[i]
    if to_leaves:
        split_range(coordinates, axes, order, left, keys, True)
        split_range(coordinates, axes, order + left, count - left, keys, True)
    return left


def split(coordinates, order, bint to_leaves):
    """Rearrange `order`, uint32 numbers of rows of the float32 `coordinates`, once or all the way.

    Returns the size of the first part.
    """
    cdef Pins pins = Pins()
    cdef ptrdiff_t count = len(order), axes = coordinates.shape[1], left
    cdef const float *values = <float *>pins.vector(coordinates, 0, 4)
    cdef uint32_t *numbers = <uint32_t *>pins.vector(order, count, 4, True)
    cdef uint64_t *keys = <uint64_t *>pins.space(8 * count)
    with nogil:
        left = split_range(values, axes, numbers, count, keys, to_leaves)
    return left
