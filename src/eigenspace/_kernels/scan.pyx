"""The filtered scan, which needs nothing built: points are put in the frame as they are met.

Differences are summed in float32, or under Manhattan as bytes, and a pair whose sum is within the
query's limit gets an exact distance.
"""

from libc.math cimport INFINITY
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from eigenspace._kernels.operand cimport Pins
from eigenspace._kernels.rerank cimport Reranker, prefetch_point
from eigenspace._kernels.rows cimport Frame, Reach
from eigenspace._kernels.tiles cimport (
    ES_ABSOLUTES,
    ES_BLOCK,
    ES_CACHE_LINE,
    ES_LINE_FLOATS,
    ES_SCANNED_QUERIES,
    es_gaps,
    lowest_bit,
    round_up,
)

cdef enum:
    # Points whose sums are gathered before any is measured, so that the best can go first.
    GATHERED = 512
    # Bytes of a row in one call of the tile. Four queries' then stay in the first-level cache, and
    # a block of points' in the second.
    SPAN_BYTES = 2048

SPAN_FLOATS = SPAN_BYTES // 4


def scan(Reranker reranker, Frame frame, ptrdiff_t start, ptrdiff_t stop, numbers, double margin):
    """Search the points with these uint32 numbers for queries `start:stop`.

    `margin` multiplies the measured error of a row of bytes.
    """
    cdef Pins pins = Pins()
    cdef bint in_bytes = frame.term == ES_ABSOLUTES
    cdef ptrdiff_t size = 1 if in_bytes else 4, width = reranker.points.width
    cdef ptrdiff_t total = len(numbers), count = stop - start
    cdef ptrdiff_t queries = round_up(count, ES_SCANNED_QUERIES), first = 0, block, column, i, j
    cdef const uint32_t *rows = <uint32_t *>pins.vector(numbers, total, 4)
    cdef es_gaps gaps
    # An odd number of lines apart, so that neighbouring rows use different cache sets.
    gaps.query_stride = round_up(width * size, ES_CACHE_LINE) | ES_CACHE_LINE
    gaps.point_stride = min(gaps.query_stride, <ptrdiff_t>SPAN_BYTES + ES_CACHE_LINE)
    gaps.ld = GATHERED + ES_LINE_FLOATS
    cdef char *asked = pins.space(queries * gaps.query_stride)
    cdef char *points = pins.space(ES_BLOCK * gaps.point_stride)
    cdef float *line = <float *>pins.space(4 * round_up(width, ES_LINE_FLOATS) * in_bytes)
    cdef float *sums = <float *>pins.space(4 * queries * gaps.ld)
    cdef Reach *reaches = <Reach *>pins.space(count * sizeof(Reach))
    cdef double sizes[GATHERED]  # of each point: its sum of squares, or its error as bytes
    cdef float offsets[GATHERED]
    cdef ptrdiff_t span, filled, gathered, row
    cdef char *target
    gaps.points = points
    with nogil:
        memset(asked, 0, queries * gaps.query_stride)
        memset(points, 0, ES_BLOCK * gaps.point_stride)
        for i in range(count):
            target = asked + i * gaps.query_stride
            frame.query(
                reranker.queries, start + i, line if in_bytes else <float *>target, reaches + i
            )
            if in_bytes:
                reaches[i].slip += margin * round_bytes(frame, line, width, target)

        while first < total:
            gathered = min(<ptrdiff_t>GATHERED, total - first)
            memset(sums, 0, 4 * queries * gaps.ld)
            memset(sizes, 0, sizeof(sizes))
            column = 0
            while column < width:
                span = min(SPAN_BYTES // size, width - column)
                gaps.bytes = round_up(span * size, ES_CACHE_LINE)
                for block in range((gathered + ES_BLOCK - 1) // ES_BLOCK):
                    block *= ES_BLOCK
                    filled = min(<ptrdiff_t>ES_BLOCK, gathered - block)
                    for j in range(block, block + filled):
                        row, target = rows[first + j], points + (j - block) * gaps.point_stride
                        if not column and first + j + 2 < total:
                            prefetch_point(reranker, rows[first + j + 2])
                        if in_bytes:
                            frame.point(reranker.points, row, column, span, line)
                            sizes[j] += round_bytes(frame, line, span, target)
                        else:
                            sizes[j] += frame.point(
                                reranker.points, row, column, span, <float *>target
                            )
                    gaps.count = round_up(filled, 2)
                    for i in range(queries // ES_SCANNED_QUERIES):
                        i *= ES_SCANNED_QUERIES
                        gaps.queries = asked + i * gaps.query_stride + column * size
                        gaps.sums = sums + i * gaps.ld + block
                        if in_bytes:
                            frame.tiles.absolute_gaps(&gaps)
                        else:
                            frame.tiles.squared_gaps(&gaps)
                    reranker.spend(queries * filled * gaps.bytes // 16)
                column += span

            for j in range(round_up(gathered, ES_BLOCK)):
                offsets[j] = (
                    INFINITY if j >= gathered else <float>(-margin * sizes[j]) if in_bytes
                    else frame.offset(reranker.points, rows[first + j], sizes[j])
                )
            for i in range(count):
                rerank(
                    reranker, frame, start + i, reaches + i, sums + i * gaps.ld, offsets,
                    round_up(gathered, ES_BLOCK), rows + first,
                )
            first += gathered


cdef inline float round_bytes(
    Frame frame, const float *line, ptrdiff_t width, char *out
) noexcept nogil:
    cdef ptrdiff_t padded = round_up(width, ES_LINE_FLOATS)
    memset(out + round_up(width, ES_CACHE_LINE) - ES_CACHE_LINE, 0, ES_CACHE_LINE)
    return frame.tiles.round_bytes(line, padded, <uint8_t *>out)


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
            if bounds[j] <= limit and reranker.offer(query, reranker.measure(query, rows[j]), rows[j]):
                limit = frame.limit(reach, reranker.results.worst[query])
    return reranker.spend(0)
