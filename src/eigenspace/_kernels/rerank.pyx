"""Exact distances. Whatever a filter lets through is decided here."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t

from eigenspace._kernels.dispatch cimport current_tiles
from eigenspace._kernels.split cimport select, sort_key
from eigenspace._kernels.tiles cimport (
    ES_BLOCK,
    ES_MOST_CELL,
    ES_PRODUCTS,
    ES_UINT8,
    lowest_bit,
)


cdef extern from * nogil:
    char test_and_set "__sync_lock_test_and_set"(char *, char)
    void release "__sync_lock_release"(char *)

cdef enum:
    # Columns of exact distances between checkpoints: some tens of milliseconds. Taking a distance
    # at all counts as OVERHEAD more.
    EFFORT = 67108864
    OVERHEAD = 64
    # Bytes of points that stay in the second-level cache while every query visits them.
    SCANNED_BYTES = 131072

# The sum that a zero row has with any other under cosine: a distance of 1.
cdef double ZERO_ROW_SUM = 2


@cython.final
cdef class Reranker:
    """One thread's means of measuring points and offering them to `results`.

    Ties can take every pair to an exact distance, so it calls `checkpoint` as it goes.
    """

    def __cinit__(self, Results results, Rows queries, Rows points, allowed, next_copy, checkpoint):
        if queries.width != points.width or queries.count != results.count:
            raise ValueError("The queries do not match the points or the results.")
        self.pins, self.results, self.queries, self.points = Pins(), results, queries, points
        self.tiles, self.query, self.checkpoint = current_tiles().distances, -1, checkpoint
        self.allowed = <uint8_t *>self.pins.vector(allowed, points.count, 1)
        self.next_copy = <int32_t *>self.pins.vector(next_copy, points.count, 4)
        self.row = <double *>self.pins.space(8 * points.width)
        self.in_bytes = (
            queries.type == points.type == ES_UINT8
            and not points.normalised and points.term != ES_PRODUCTS
        )

    cdef double measure(self, ptrdiff_t query, ptrdiff_t row) noexcept nogil:
        cdef const char *asked = self.queries.data + query * self.queries.stride
        cdef const char *values = self.points.data + row * self.points.stride
        cdef ptrdiff_t width = self.points.width
        cdef int term = self.points.term
        cdef double query_norm = 1, point_norm = 1, total
        self.measured += 1
        self.effort += width + OVERHEAD
        if self.in_bytes:
            return self.tiles.byte_distance(<uint8_t *>asked, <uint8_t *>values, width, term)
        if self.points.normalised:
            query_norm, point_norm = self.queries.norms[query], self.points.norms[row]
            if not query_norm or not point_norm:
                return ZERO_ROW_SUM
        if query != self.query:
            self.query = query
            self.tiles.widen(asked, self.queries.type, width, query_norm, self.row)
        total = self.tiles.distance(self.row, values, self.points.type, width, point_norm, term)
        return -total if term == ES_PRODUCTS else total

    cdef bint offer(self, ptrdiff_t query, double distance, ptrdiff_t row) noexcept nogil:
        """Offer a row and its copies, those that are allowed. Return whether any was kept."""
        cdef bint kept = False
        # `worst` only falls, so a value that another thread is just replacing is safe to use.
        if distance > self.results.worst[query]:
            return False
        while self.results.shared and test_and_set(self.results.locks + query, 1):
            pass
        while row >= 0:
            if not self.allowed or self.allowed[row]:
                if not self.results.keep(query, distance, row):
                    break
                kept = True
            row = self.next_copy[row] if self.next_copy else -1
            self.effort += 8
        if self.results.shared:
            release(self.results.locks + query)
        return kept

    cdef void seed(
        self, ptrdiff_t query, float *bounds, ptrdiff_t count, const uint32_t *rows, ptrdiff_t first
    ) noexcept nogil:
        """Offer the points with the least bounds, so that they set a limit for the rest, and make
        their bounds infinite. `bounds` is whole blocks, and infinite where there is no point.
        The points are `rows[first:]`, or those from `first` on."""
        cdef uint64_t marks[ES_MOST_CELL >> 6]
        cdef uint32_t chosen[ES_MOST_CELL]
        cdef double distances[ES_MOST_CELL]
        cdef ptrdiff_t wanted = self.results.missing(query) or self.results.wanted(), found = 0, i
        cdef uint64_t bits
        for i in range(count if self.allowed else 0):
            if bounds[i] < INFINITY and not is_wanted(self, rows[first + i] if rows else first + i):
                bounds[i] = INFINITY
        self.tiles.mark(bounds, count, min(low_value(bounds, count, wanted), 3e38), marks)
        for i in range(count // ES_BLOCK):
            bits = marks[i]
            while bits:
                bounds[i * ES_BLOCK + lowest_bit(bits)] = INFINITY
                chosen[found] = first + i * ES_BLOCK + lowest_bit(bits)
                bits &= bits - 1
                found += 1
        for i in range(found if rows else 0):
            chosen[i] = rows[chosen[i]]
        for i in range(-AHEAD, found):
            if i + AHEAD < found:
                prefetch_point(self, chosen[i + AHEAD])
            if i >= 0:
                distances[i] = self.measure(query, chosen[i])
        for i in range(found):
            self.offer(query, distances[i], chosen[i])

    cdef int spend(self, ptrdiff_t effort) except -1 nogil:
        self.effort += effort
        if self.effort > EFFORT or self.results.overflowed:
            self.effort = 0
            with gil:
                if self.results.overflowed:
                    raise OverflowError("The matches do not fit in memory.")
                self.checkpoint()
        return 0

    def measure_all(self, ptrdiff_t start, ptrdiff_t stop, numbers):
        """Offer the points with these uint32 numbers to queries `start:stop`, with no filter."""
        cdef Pins pins = Pins()
        cdef ptrdiff_t count = len(numbers), first = 0, query, i
        cdef const uint32_t *rows = <uint32_t *>pins.vector(numbers, count, 4)
        cdef ptrdiff_t run = SCANNED_BYTES // self.points.stride + 4
        with nogil:
            while first < count:
                for query in range(start, stop):
                    for i in range(first, min(first + run, count)):
                        if query == start and i + 2 < count:
                            prefetch_point(self, rows[i + 2])
                        self.offer(query, self.measure(query, rows[i]), rows[i])
                    self.spend(0)
                first += run


cdef float low_value(const float *values, ptrdiff_t count, ptrdiff_t wanted) noexcept nogil:
    """A value that at least `wanted` do not exceed, and seldom many more: it is chosen among the
    minima of four times as many groups."""
    cdef float minima[ES_MOST_CELL]
    cdef uint64_t keys[ES_MOST_CELL]
    cdef ptrdiff_t groups = 32, at, i
    cdef uint64_t last = 0
    if wanted >= count:
        return INFINITY
    while groups < 3 * wanted:
        groups *= 2
    groups = at = min(groups, count)
    for i in range(groups):
        minima[i] = values[i]
    while at < count:
        for i in range(min(groups, count - at)):
            minima[i] = minima[i] if minima[i] < values[at + i] else values[at + i]
        at += groups
    for i in range(groups):
        keys[i] = sort_key(minima[i], i)
    select(keys, groups, wanted)
    for i in range(wanted):
        last = max(last, keys[i])
    return minima[<uint32_t>last]
