"""The filtered scan, which needs nothing built: points are put in the frame as they are met.

`Scan` sums differences, in float32 or under Manhattan also as bytes. `ProductScan` takes a matrix
product, which is half the arithmetic. A pair whose bound is within the query's limit gets an exact
distance. _search/strategies/scan.py derives the margins.
"""

cimport cython
from libc.math cimport INFINITY, sqrt
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from eigenspace._kernels.dispatch cimport current_tiles
from eigenspace._kernels.operand cimport Pins, look_ahead
from eigenspace._kernels.search.rerank cimport Reranker
from eigenspace._kernels.search.rows cimport Frame, Reach, Rows, prefetch_row
from eigenspace._kernels.tiles cimport (
    ES_ABSOLUTES,
    ES_BLOCK,
    ES_CACHE_LINE,
    ES_FLOAT32,
    ES_LINE_FLOATS,
    ES_SCANNED_POINTS,
    ES_SCANNED_QUERIES,
    es_block,
    es_gaps,
    es_lookahead,
    es_panels,
    es_product,
    es_real_tiles,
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
    # Points that are packed at a time: whole product tiles, on every instruction set.
    PACKED = 48

SPAN_FLOATS = SPAN_BYTES // 4


def products_per_cycle():
    return current_tiles().distances.rate


cdef class Scan:
    """One thread's scan for queries `start:stop`.

    A byte stands for the mean of `pool` adjacent columns, a power of two up to 8; with 0 there are
    no bytes. `margin` multiplies their error.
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
    cdef const uint32_t *end  # of the numbers of the points
    cdef ptrdiff_t wasted  # exact distances that a sharper filter might have spared

    def __init__(
        self, Reranker reranker, Frame frame, ptrdiff_t start, ptrdiff_t stop, ptrdiff_t pool,
        double margin,
    ):
        cdef Pins pins = Pins()
        cdef ptrdiff_t size = 1 if pool else 4
        self.pins, self.reranker, self.frame, self.margin = pins, reranker, frame, margin
        self.in_bytes, self.start, self.count = size == 1, start, stop - start
        self.pool = pool
        self.padded = round_up(self.count, ES_SCANNED_QUERIES)
        self.span = min(reranker.points.width, SPAN_BYTES // size)
        # An odd number of lines apart, so that neighbouring rows use different cache sets.
        self.stride = round_up(self.bytes(self.span), ES_CACHE_LINE) | ES_CACHE_LINE
        size = (self.padded + ES_BLOCK) * self.stride
        self.queries = <char *>memset(pins.space(size), 0, size)
        self.points = self.queries + self.padded * self.stride
        self.line = <float *>pins.space(4 * SPAN_BYTES)
        self.sums = <float *>pins.space(self.sum_size() * self.padded * LD)
        self.query_sizes = <double *>pins.space(8 * self.count)

    def search(self, numbers, double most_wasted=INFINITY, double rate=0):
        """Offer the points with these uint32 numbers, and return how many that was.

        It stops once the mean query has wasted so many exact distances, and is still wasting that
        `rate` for each point.
        """
        cdef Pins pins = Pins()
        cdef ptrdiff_t total = len(numbers), first = 0, count, before
        cdef const uint32_t *rows = <uint32_t *>pins.vector(numbers, total, 4)
        self.end = rows + total
        with nogil:
            while first < total:
                count, before = min(<ptrdiff_t>GATHERED, total - first), self.wasted
                self.gather(
                    rows + first, count, not first or self.span < self.reranker.points.width
                )
                self.offer(rows + first, count)
                first += count
                if self.wasted > max(most_wasted * self.count, before + rate * count * self.count):
                    break
        return first

    cdef ptrdiff_t sum_size(self) noexcept:
        return 4

    @cython.final
    cdef inline ptrdiff_t bytes(self, ptrdiff_t span) noexcept nogil:
        """That so many columns take, before padding."""
        return (span + self.pool - 1) // self.pool if self.in_bytes else 4 * span

    @cython.final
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

    cdef void convert_queries(self, ptrdiff_t column, ptrdiff_t span) noexcept nogil:
        cdef ptrdiff_t size = es_type_size(self.reranker.queries.type), i
        if not column:
            memset(self.query_sizes, 0, 8 * self.count)
        for i in range(self.count):
            prefetch_row(
                self.reranker.queries.data + column * size
                + (self.start + min(i + 2, self.count - 1)) * self.reranker.queries.stride,
                span * size,
            )
            self.query_sizes[i] += self.convert(
                self.reranker.queries, self.start + i, True, column, span,
                self.queries + i * self.stride,
            )

    cdef void convert_points(
        self, const uint32_t *rows, ptrdiff_t first, ptrdiff_t stop, ptrdiff_t count,
        ptrdiff_t column, ptrdiff_t span,
    ) noexcept nogil:
        """A block, `first:stop`, of the `count` points that are being gathered."""
        cdef ptrdiff_t size = es_type_size(self.reranker.points.type), i
        for i in range(first, stop):
            prefetch_row(
                self.reranker.points.data + column * size
                + rows[min(i + 2, count - 1)] * self.reranker.points.stride, span * size,
            )
            self.point_sizes[i] += self.convert(
                self.reranker.points, rows[i], False, column, span,
                self.points + (i - first) * self.stride,
            )

    cdef int gather(self, const uint32_t *rows, ptrdiff_t count, bint with_queries) except -1 nogil:
        """Fill `sums` for these points. Queries of one span need converting only once."""
        cdef ptrdiff_t width = self.reranker.points.width, column = 0, span, block, filled, i
        cdef es_gaps gaps = es_gaps(NULL, self.points, NULL, self.stride, self.stride, LD, 0, 0)
        memset(self.sums, 0, 4 * self.padded * LD)
        memset(self.point_sizes, 0, 8 * count)
        while column < width:
            span = min(self.span, width - column)
            gaps.bytes = self.bytes(span)
            if with_queries:
                self.convert_queries(column, span)
            block = 0
            while block < count:
                filled = min(<ptrdiff_t>ES_BLOCK, count - block)
                self.convert_points(rows, block, block + filled, count, column, span)
                gaps.count = round_up(filled, ES_SCANNED_POINTS)
                for i in range(self.padded // ES_SCANNED_QUERIES):
                    gaps.queries = self.queries + i * ES_SCANNED_QUERIES * self.stride
                    gaps.sums = self.sums + i * ES_SCANNED_QUERIES * LD + block
                    if self.in_bytes:
                        self.frame.tiles.byte_gaps(&gaps)
                    elif self.frame.term == ES_ABSOLUTES:
                        self.frame.tiles.absolute_gaps(&gaps)
                    else:
                        self.frame.tiles.squared_gaps(&gaps)
                self.reranker.spend(self.padded * filled * gaps.bytes // 16)
                block += filled
            column += span
        return 0

    cdef int offer(self, const uint32_t *rows, ptrdiff_t count) except -1 nogil:
        cdef float offsets[GATHERED]
        cdef ptrdiff_t padded = round_up(count, ES_BLOCK), i, j
        cdef float *bounds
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
            bounds = self.sums + i * LD
            for j in range(padded):
                bounds[j] += offsets[j]
            self.wasted += rerank(
                self.reranker, self.frame, self.start + i, &reach, 0, bounds, padded, rows
            )
        return 0


@cython.final
cdef class ProductScan(Scan):
    """Bounds from dot products, each of which is off by at most `margin` times the two norms.

    The query's squared norm is taken off its limit in float64, and is left out of its bounds. So a
    far query does not round away the differences between the points.
    """

    cdef const es_real_tiles *tiles
    cdef ptrdiff_t tile_rows
    cdef char *panels
    cdef es_lookahead ahead

    def __init__(self, *arguments):
        Scan.__init__(self, *arguments)
        self.tiles = current_tiles().f32
        self.tile_rows = current_tiles().rows
        self.panels = self.pins.space(4 * PACKED * (self.span + 1))

    cdef ptrdiff_t sum_size(self) noexcept:
        return 8

    cdef int gather(self, const uint32_t *rows, ptrdiff_t count, bint with_queries) except -1 nogil:
        """Fill `sums` with dot products: each span's in float32, and their total in float64."""
        cdef ptrdiff_t width = self.reranker.points.width, column = 0, span, block, filled
        memset(self.point_sizes, 0, 8 * count)
        while column < width:
            span = min(self.span, width - column)
            if with_queries:
                self.convert_queries(column, span)
            block = 0
            while block < count:
                filled = min(<ptrdiff_t>PACKED, count - block)
                self.convert_points(rows, block, block + filled, count, column, span)
                if block + filled < count:
                    self.expect(rows + block + filled, column)
                elif column + span < width:
                    self.expect(rows, column + span)
                else:
                    self.expect(rows + count, 0)
                self.multiply(block, filled, span, column == 0)
                self.reranker.spend(self.count * filled * span // 8)
                block += filled
            column += span
        return 0

    cdef void expect(self, const uint32_t *rows, ptrdiff_t column) noexcept nogil:
        """Have the next products fetch a span of the block at `rows`, if its rows are adjacent."""
        cdef ptrdiff_t count = min(<ptrdiff_t>PACKED, self.end - rows)
        cdef ptrdiff_t size = es_type_size(self.reranker.points.type)
        cdef ptrdiff_t stride = self.reranker.points.stride
        cdef ptrdiff_t span = min(self.span, self.reranker.points.width - column)
        self.ahead.runs = 0
        if count and rows[count - 1] - rows[0] == count - 1:
            self.ahead = look_ahead(
                es_block(
                    <char *>self.reranker.points.data + rows[0] * stride + column * size, NULL,
                    span, count, size, stride, self.reranker.points.type,
                ),
                self.count,
            )

    cdef void multiply(
        self, ptrdiff_t block, ptrdiff_t filled, ptrdiff_t span, bint overwrite
    ) noexcept nogil:
        cdef ptrdiff_t lanes = self.tiles.width, vectors = (filled + lanes - 1) // lanes
        cdef ptrdiff_t panel = 0, query, i
        cdef es_block points = es_block(
            self.points, self.points + ES_BLOCK * self.stride, filled, span, self.stride, 4,
            ES_FLOAT32,
        )
        cdef es_panels panels = es_panels(self.panels, 4 * lanes * (span + 1), vectors, span)
        cdef es_product product
        self.tiles.pack(&points, NULL, NULL, &panels)
        product.ahead = &self.ahead
        product.depth = span
        product.a_step = 4
        product.b_stride = panels.stride
        product.ldc = LD
        product.overwrite = overwrite
        while panel < vectors:
            product.b = self.panels + panel * panels.stride
            product.vectors = min(<ptrdiff_t>self.tiles.vectors, vectors - panel)
            query = 0
            while query < self.count:
                product.rows = min(self.tile_rows, self.count - query)
                for i in range(product.rows):
                    product.a[i] = self.queries + (query + i) * self.stride
                product.c = <double *>self.sums + query * LD + block + panel * lanes
                self.tiles.multiply(&product)
                query += product.rows
            panel += product.vectors

    cdef int offer(self, const uint32_t *rows, ptrdiff_t count) except -1 nogil:
        cdef double squares[GATHERED]
        cdef double slacks[GATHERED]
        cdef float bounds[GATHERED]
        cdef ptrdiff_t padded = round_up(count, ES_BLOCK), i, j
        cdef const double *products
        cdef double norm
        cdef Reach reach
        for j in range(count):
            squares[j] = self.point_sizes[j]
            squares[j] += self.frame.offset(self.reranker.points, rows[j], self.point_sizes[j])
            slacks[j] = self.margin * sqrt(self.point_sizes[j])
        for j in range(count, padded):
            bounds[j] = INFINITY
        for i in range(self.count):
            products = <double *>self.sums + i * LD
            norm = sqrt(self.query_sizes[i])
            for j in range(count):
                bounds[j] = <float>(squares[j] - 2 * (products[j] + norm * slacks[j]))
            reach = self.frame.reach(self.reranker.queries, self.start + i, self.query_sizes[i])
            self.wasted += rerank(
                self.reranker, self.frame, self.start + i, &reach, self.query_sizes[i], bounds,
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


cdef inline float limit_of(
    Reranker reranker, Frame frame, ptrdiff_t query, const Reach *reach, double left_out
) noexcept nogil:
    """The query's limit less what its bounds leave out. Rounding both keeps their order."""
    return <float>(frame.wide_limit(reach, reranker.results.worst[query]) - left_out)


cdef ptrdiff_t rerank(
    Reranker reranker, Frame frame, ptrdiff_t query, const Reach *reach, double left_out,
    float *bounds, ptrdiff_t count, const uint32_t *rows,
) except -1 nogil:
    """Offer the points whose bounds are within the query's limit. Return how many of those proved
    to be beyond it; ties are not, as they pass any filter."""
    cdef uint64_t marks[GATHERED >> 6]
    cdef uint64_t bits
    cdef double distance
    cdef float limit = limit_of(reranker, frame, query, reach, left_out)
    cdef ptrdiff_t wanted = reranker.results.wanted(), beyond = 0, passing, i, j
    passing = frame.tiles.mark(bounds, count, limit, marks)
    if wanted and passing > 2 * wanted:
        reranker.seed(query, bounds, count, rows, 0)
        limit = limit_of(reranker, frame, query, reach, left_out)
    for i in range(count // ES_BLOCK if passing else 0):
        bits = marks[i]
        while bits:
            j = i * ES_BLOCK + lowest_bit(bits)
            bits &= bits - 1
            if bounds[j] > limit:
                continue
            distance = reranker.measure(query, rows[j])
            beyond += distance > reranker.results.worst[query]
            if reranker.offer(query, distance, rows[j]):
                limit = limit_of(reranker, frame, query, reach, left_out)
    reranker.spend(0)
    return beyond
