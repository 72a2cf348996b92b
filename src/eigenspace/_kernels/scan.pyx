"""The filtered scan, which needs nothing built: points are put in the frame as they are met.

Differences are summed in float32, or under Manhattan as bytes, and a pair whose sum is within the
query's limit gets an exact distance.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from eigenspace._kernels.operand cimport Pins
from eigenspace._kernels.rerank cimport Reranker
from eigenspace._kernels.rows cimport Frame, Reach, Rows, prefetch_row
from eigenspace._kernels.tiles cimport (
    ES_ABSOLUTES,
    ES_BLOCK,
    ES_CACHE_LINE,
    ES_LINE_FLOATS,
    ES_SCANNED_POINTS,
    ES_SCANNED_QUERIES,
    es_gaps,
    es_type_size,
    lowest_bit,
    round_up,
)

cdef enum:
    # Points whose sums are gathered before any is measured, so that the best can go first.
    GATHERED = 512
    LD = 528
    # Bytes of a row in one call of the tile. Four queries' then stay in the first-level cache, and
    # a block of points' in the second.
    SPAN_BYTES = 2048

SPAN_FLOATS = SPAN_BYTES // 4


@cython.final
cdef class Scan:
    """One thread's scan for queries `start:stop`.

    A byte stands for the mean of `pool` adjacent columns, a power of two up to 8. `margin`
    multiplies the error of bytes.
    """

    cdef Pins pins
    cdef Reranker reranker
    cdef Frame frame
    cdef bint in_bytes
    cdef double margin
    cdef ptrdiff_t start, count, padded, span, stride, pool
    cdef char *queries  # a span of each, `stride` apart
    cdef char *points   # the same, of a block
    cdef float *line
    cdef float *sums    # [query][LD]
    # Of each query and point: its sum of squares in the frame, or its error as bytes.
    cdef double *query_sizes
    cdef double point_sizes[GATHERED]

    def __cinit__(
        self, Reranker reranker, Frame frame, ptrdiff_t start, ptrdiff_t stop, ptrdiff_t pool,
        double margin,
    ):
        cdef Pins pins = Pins()
        cdef ptrdiff_t size = 1 if frame.term == ES_ABSOLUTES else 4
        self.pins, self.reranker, self.frame, self.margin = pins, reranker, frame, margin
        self.in_bytes, self.start, self.count = size == 1, start, stop - start
        self.pool = pool if self.in_bytes else 1
        self.padded = round_up(self.count, ES_SCANNED_QUERIES)
        self.span = min(reranker.points.width, SPAN_BYTES // size)
        # An odd number of lines apart, so that neighbouring rows use different cache sets.
        self.stride = round_up(self.bytes(self.span), ES_CACHE_LINE) | ES_CACHE_LINE
        size = (self.padded + ES_BLOCK) * self.stride
        self.queries = <char *>memset(pins.space(size), 0, size)
        self.points = self.queries + self.padded * self.stride
        self.line = <float *>pins.space(4 * SPAN_BYTES)
        self.sums = <float *>pins.space(4 * self.padded * LD)
        self.query_sizes = <double *>pins.space(8 * self.count)

    def search(self, numbers):
        """Offer the points with these uint32 numbers."""
        cdef Pins pins = Pins()
        cdef ptrdiff_t total = len(numbers), first = 0, count
        cdef const uint32_t *rows = <uint32_t *>pins.vector(numbers, total, 4)
        with nogil:
            while first < total:
                count = min(<ptrdiff_t>GATHERED, total - first)
                self.gather(
                    rows + first, count, not first or self.span < self.reranker.points.width
                )
                self.offer(rows + first, count)
                first += count

    cdef inline ptrdiff_t bytes(self, ptrdiff_t span) noexcept nogil:
        """That so many columns take, before padding."""
        return (span + self.pool - 1) // self.pool if self.in_bytes else 4 * span

    cdef double convert(
        self, Rows rows, ptrdiff_t row, bint is_query, ptrdiff_t column, ptrdiff_t span, char *out
    ) noexcept nogil:
        """Write a span of a row, padded to whole cache lines, and return its size."""
        if not self.in_bytes:
            return self.frame.centre(rows, row, is_query, column, span, <float *>out)
        self.frame.centre(rows, row, is_query, column, span, self.line)
        span = pooled(self.line, span, self.pool)
        memset(out + round_up(span, ES_CACHE_LINE) - ES_CACHE_LINE, 0, ES_CACHE_LINE)
        return self.frame.tiles.round_bytes(
            self.line, round_up(span, ES_LINE_FLOATS), <uint8_t *>out
        )

    cdef int gather(self, const uint32_t *rows, ptrdiff_t count, bint with_queries) except -1 nogil:
        """Fill `sums` for these points. Queries of one span need converting only once."""
        cdef ptrdiff_t width = self.reranker.points.width, column = 0, span, block, filled, i
        cdef ptrdiff_t size = es_type_size(self.reranker.points.type)
        cdef es_gaps gaps = es_gaps(NULL, self.points, NULL, self.stride, self.stride, LD, 0, 0)
        memset(self.sums, 0, 4 * self.padded * LD)
        memset(self.point_sizes, 0, 8 * count)
        memset(self.query_sizes, 0, 8 * self.count * with_queries)
        while column < width:
            span = min(self.span, width - column)
            gaps.bytes = self.bytes(span)
            for i in range(self.count * with_queries):
                self.query_sizes[i] += self.convert(
                    self.reranker.queries, self.start + i, True, column, span,
                    self.queries + i * self.stride,
                )
            block = 0
            while block < count:
                filled = min(<ptrdiff_t>ES_BLOCK, count - block)
                for i in range(block, block + filled):
                    prefetch_row(
                        self.reranker.points.data + column * size
                        + rows[min(i + 2, count - 1)] * self.reranker.points.stride, span * size,
                    )
                    self.point_sizes[i] += self.convert(
                        self.reranker.points, rows[i], False, column, span,
                        self.points + (i - block) * self.stride,
                    )
                gaps.count = round_up(filled, ES_SCANNED_POINTS)
                for i in range(self.padded // ES_SCANNED_QUERIES):
                    gaps.queries = self.queries + i * ES_SCANNED_QUERIES * self.stride
                    gaps.sums = self.sums + i * ES_SCANNED_QUERIES * LD + block
                    if self.in_bytes:
                        self.frame.tiles.absolute_gaps(&gaps)
                    else:
                        self.frame.tiles.squared_gaps(&gaps)
                self.reranker.spend(self.padded * filled * gaps.bytes // 16)
                block += filled
            column += span
        return 0

    cdef int offer(self, const uint32_t *rows, ptrdiff_t count) except -1 nogil:
        cdef float offsets[GATHERED]
        cdef ptrdiff_t padded = round_up(count, ES_BLOCK), i
        cdef Reach reach
        for i in range(padded):
            offsets[i] = (
                INFINITY if i >= count
                else <float>(-self.margin * self.point_sizes[i]) if self.in_bytes
                else self.frame.offset(self.reranker.points, rows[i], self.point_sizes[i])
            )
        for i in range(self.count):
            reach = self.frame.reach(self.reranker.queries, self.start + i, self.query_sizes[i])
            if self.in_bytes:
                reach.scale /= self.pool
                reach.slip += self.margin * self.query_sizes[i]
            rerank(
                self.reranker, self.frame, self.start + i, &reach, self.sums + i * LD, offsets,
                padded, rows,
            )
        return 0


cdef ptrdiff_t pooled(float *line, ptrdiff_t count, ptrdiff_t pool) noexcept nogil:
    """Replace padded values by the means of `pool` at a time, padded. Return how many those are."""
    cdef float halved[SPAN_BYTES >> 1]
    cdef ptrdiff_t i
    while pool > 1:
        count, pool = (count + 1) // 2, pool // 2
        for i in range(count):
            halved[i] = (line[2 * i] + line[2 * i + 1]) * <float>0.5
        memcpy(line, halved, 4 * count)
        memset(line + count, 0, 4 * (round_up(count, ES_LINE_FLOATS) - count))
    return count


cdef int rerank(
    Reranker reranker, Frame frame, ptrdiff_t query, const Reach *reach, float *bounds,
    const float *offsets, ptrdiff_t count, const uint32_t *rows,
) except -1 nogil:
    """Offer the points whose sums, with their offsets, are within the query's limit."""
    cdef uint64_t marks[GATHERED >> 6]
    cdef uint64_t bits
    cdef float limit = frame.limit(reach, reranker.results.worst[query])
    cdef ptrdiff_t wanted = reranker.results.wanted(), passing, i, j
    for j in range(count):
        bounds[j] += offsets[j]
    passing = frame.tiles.mark(bounds, count, limit, marks)
    if wanted and passing > 2 * wanted:
        reranker.seed(query, bounds, count, rows, 0)
        limit = frame.limit(reach, reranker.results.worst[query])
    for i in range(count // ES_BLOCK if passing else 0):
        bits = marks[i]
        while bits:
            j = i * ES_BLOCK + lowest_bit(bits)
            bits &= bits - 1
            if bounds[j] > limit:
                continue
            if reranker.offer(query, reranker.measure(query, rows[j]), rows[j]):
                limit = frame.limit(reach, reranker.results.worst[query])
    return reranker.spend(0)
