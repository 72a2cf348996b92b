"""Sorting a long list of matches by distance, then by row.

A distance is not negative, so its bits order as an integer. Two radix passes sort by the leading
bits of the list's span, which leaves few with equal keys; each such group is sorted again.
"""

from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memcpy, memset

from eigenspace._kernels.kdtree_layout cimport list_from


cdef extern from * nogil:
    int leading_zeros "__builtin_clzll"(unsigned long long)

cdef enum:
    WIDEST_DIGIT = 11  # bits; two tables of counts still leave room in the first cache
    INSERTED = 20      # the longest group that is sorted by insertion
    # The keys first span this many octaves below the greatest distance. What is nearer shares key
    # 0, so that a distance of zero does not use up ten bits on empty octaves.
    OCTAVES = 8


cdef inline int64_t bits_at(const void *array, ptrdiff_t i) noexcept nogil:
    cdef int64_t bits
    memcpy(&bits, <const char *>array + 8 * i, 8)
    return bits


cdef inline void insertion_sort(es_kd_list items, ptrdiff_t count) noexcept nogil:
    cdef ptrdiff_t i, at
    cdef double distance
    cdef int64_t row
    for i in range(1, count):
        distance, row, at = items.distances[i], items.rows[i], i
        while at and (
            items.distances[at - 1] > distance
            or (items.distances[at - 1] == distance and items.rows[at - 1] > row)
        ):
            items.distances[at], items.rows[at] = items.distances[at - 1], items.rows[at - 1]
            at -= 1
        items.distances[at], items.rows[at] = distance, row


cdef inline (int64_t, int64_t) span(const void *array, ptrdiff_t count) noexcept nogil:
    cdef int64_t low = bits_at(array, 0), high = low
    cdef ptrdiff_t i
    for i in range(count):
        low, high = min(low, bits_at(array, i)), max(high, bits_at(array, i))
    return low, high


cdef void sort_keys(
    const void *array, ptrdiff_t count, int64_t low, int64_t high, uint64_t *keys, uint64_t *spare
) noexcept nogil:
    """Set `keys` to `key << 32 | index`, in order of key."""
    cdef uint32_t lower[1 << WIDEST_DIGIT]
    cdef uint32_t upper[1 << WIDEST_DIGIT]
    cdef int digit = min(WIDEST_DIGIT, (64 - leading_zeros(count) + 7) // 2)
    cdef int shift = max(0, 64 - leading_zeros((high - low) | 1) - 2 * digit)
    cdef uint64_t key, mask = (1 << digit) - 1
    cdef uint32_t lower_total = 0, upper_total = 0, place
    cdef ptrdiff_t i
    memset(lower, 0, sizeof(uint32_t) << digit)
    memset(upper, 0, sizeof(uint32_t) << digit)
    for i in range(count):
        key = max(bits_at(array, i) - low, 0) >> shift
        keys[i] = key << 32 | i
        lower[key & mask] += 1
        upper[key >> digit] += 1
    for i in range(1 << digit):
        lower[i], lower_total = lower_total, lower_total + lower[i]
        upper[i], upper_total = upper_total, upper_total + upper[i]
    for i in range(count):
        key = keys[i]
        place = lower[key >> 32 & mask]
        lower[key >> 32 & mask], spare[place] = place + 1, key
    digit += 32
    for i in range(count):
        key = spare[i]
        place = upper[key >> digit]
        upper[key >> digit], keys[place] = place + 1, key


cdef void sort_span(
    es_kd_list source, ptrdiff_t count, es_kd_list out, uint64_t *keys, uint64_t *spare,
    int64_t octaves,
) noexcept nogil:
    cdef int64_t low, high
    cdef ptrdiff_t i, start, stop, ties = 0
    cdef es_kd_list group
    cdef uint64_t key, previous = <uint64_t>-1
    low, high = span(source.distances, count)
    if low < high:
        sort_keys(source.distances, count, max(low, high - (octaves << 52)), high, keys, spare)
    else:
        low, high = span(source.rows, count)
        sort_keys(source.rows, count, low, high, keys, spare)
    for i in range(count):
        key = keys[i]
        out.distances[i], out.rows[i] = source.distances[<uint32_t>key], source.rows[<uint32_t>key]
        spare[ties] = i  # the places whose key is that of the place before
        ties += key >> 32 == previous
        previous = key >> 32

    # From the last group back, so that its share of `spare` is past the ties still to be read.
    while ties:
        start = stop = spare[ties - 1] + 1
        while ties and spare[ties - 1] == <uint64_t>(start - 1):
            ties, start = ties - 1, start - 1
        start -= 1
        group = list_from(out, start)
        if stop - start <= INSERTED:
            insertion_sort(group, stop - start)
        else:
            memcpy(source.distances, group.distances, (stop - start) * sizeof(double))
            memcpy(source.rows, group.rows, (stop - start) * sizeof(int64_t))
            sort_span(source, stop - start, group, keys, spare + start, min(8 * octaves, 2047))


cdef void radix_sort(
    es_kd_list source, ptrdiff_t count, es_kd_list out, uint64_t *keys, uint64_t *spare
) noexcept nogil:
    """Sort `source`, whose rows are distinct, into `out`. It and the two arrays are overwritten."""
    sort_span(source, count, out, keys, spare, OCTAVES)
