"""Exact distances, and keeping the best. Whatever a filter lets through is decided here.

Distances are squared Euclidean sums throughout; for cosine, between normalised rows.
"""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.math cimport INFINITY, sqrt
from libc.string cimport memcpy, memset

from eigenspace._kernels.dispatch cimport current_tiles
from eigenspace._kernels.operand cimport read_row
from eigenspace._kernels.tiles cimport ES_CACHE_LINE, ES_FLOAT64, ES_UINT8, es_type_size, round_up

cdef enum:
    # Matches of a search by radius that are collected before Python takes them.
    MATCHES = 16384
    # Up to this many results are sorted by insertion.
    FEW = 24
    SORT_BYTES = 24
    # Bytes of points that stay in the second-level cache while every query visits them.
    SCANNED_BYTES = 131072

# The sum that a zero row has with any other under cosine: a distance of 1.
cdef double ZERO_ROW_SUM = 2


cdef inline double *row_space(Pins pins, ptrdiff_t count) except NULL:
    return <double *>pins.space(round_up(count * 8, ES_CACHE_LINE))


def row_norms(rows, out):
    """Write each row's Euclidean norm to `out`; return the smallest and the largest, NaN if any is.

    The squares are summed in the order that defines distances.
    """
    cdef Pins pins = Pins()
    cdef es_block block = pins.matrix(rows)
    cdef double *norms = <double *>pins.vector(out, block.depth, 8, True)
    cdef double *zeros = row_space(pins, block.lanes)
    cdef double *line = row_space(pins, block.lanes)
    cdef const es_search_tiles *tiles = current_tiles().search
    cdef double norm, smallest = 1e308, largest = 0
    cdef ptrdiff_t i
    with nogil:
        memset(zeros, 0, block.lanes * 8)
        for i in range(block.depth):
            if block.lane_stride == es_type_size(block.type):
                norm = tiles.distance(
                    zeros, block.data + i * block.depth_stride, block.type, block.lanes, 1
                )
            else:
                read_row(&block, i, line)
                norm = tiles.distance(zeros, <char *>line, ES_FLOAT64, block.lanes, 1)
            norms[i] = norm = sqrt(norm)
            smallest = min(smallest, norm)
            if norm > largest or norm != norm:
                largest = norm
    return smallest, largest


cdef class Points:
    """Rows, with their norms if they are to be normalised. Stored rows are C-contiguous."""

    def __cinit__(self, rows, norms=None, int64_t first=0):
        cdef ptrdiff_t i
        self.pins = Pins()
        self.rows = self.pins.matrix(rows)
        self.divisors = <double *>self.pins.vector(norms, self.rows.depth, 8)
        self.first = first
        for i in range(self.rows.depth if self.divisors else 0):
            self.has_zeros |= self.divisors[i] == 0


cdef void read_point(Points points, ptrdiff_t row, double *out) noexcept nogil:
    """A row in float64, normalised if it is to be; `out` is whole cache lines."""
    cdef ptrdiff_t j
    cdef double divisor = points.divisors[row] if points.divisors else 0
    read_row(&points.rows, row, out)
    if divisor:
        for j in range(points.rows.lanes):
            out[j] /= divisor


cdef inline bint is_worse(double a, int64_t i, double b, int64_t j) noexcept nogil:
    return (a > b) | ((a == b) & (i > j))


cdef inline void sink(
    double *distances, int64_t *indices, ptrdiff_t size, ptrdiff_t at, double distance,
    int64_t index,
) noexcept nogil:
    """Put an entry in the heap, in place of the one at `at`."""
    cdef ptrdiff_t child = 2 * at + 1
    while child < size:
        if child + 1 < size:
            child += is_worse(
                distances[child + 1], indices[child + 1], distances[child], indices[child]
            )
        if not is_worse(distances[child], indices[child], distance, index):
            break
        distances[at], indices[at] = distances[child], indices[child]
        at, child = child, 2 * child + 1
    distances[at], indices[at] = distance, index


cdef void make_heap(double *distances, int64_t *indices, ptrdiff_t size) noexcept nogil:
    cdef ptrdiff_t i
    for i in range(size // 2 - 1, -1, -1):
        sink(distances, indices, size, i, distances[i], indices[i])


cdef inline void sort_in_place(double *distances, int64_t *indices, ptrdiff_t size) noexcept nogil:
    cdef double distance
    cdef int64_t index
    cdef ptrdiff_t i, at
    if size > FEW:
        make_heap(distances, indices, size)
        for i in range(size - 1, 0, -1):
            distance, index = distances[i], indices[i]
            distances[i], indices[i] = distances[0], indices[0]
            sink(distances, indices, i, 0, distance, index)
        return
    for i in range(1, size):
        distance, index, at = distances[i], indices[i], i
        while at and is_worse(distances[at - 1], indices[at - 1], distance, index):
            distances[at], indices[at] = distances[at - 1], indices[at - 1]
            at -= 1
        distances[at], indices[at] = distance, index


cdef void sort_row(double *distances, int64_t *indices, ptrdiff_t size, char *work) noexcept nogil:
    """Deal a long row into as many buckets of distance, then sort each. `work` is SORT_BYTES for
    each entry, and one more."""
    cdef double *values = <double *>work
    cdef int64_t *points = <int64_t *>(values + size)
    cdef ptrdiff_t *ends = <ptrdiff_t *>(points + size)
    cdef double low = 1e308, high = 0, scale
    cdef ptrdiff_t i, bucket, start = 0
    for i in range(size if size > FEW else 0):
        low, high = min(low, distances[i]), max(high, distances[i])
    if not high - low > 1e-290:
        sort_in_place(distances, indices, size)
        return
    scale = (size - 1) / (high - low)
    memcpy(values, distances, 8 * size)
    memcpy(points, indices, 8 * size)
    memset(ends, 0, sizeof(ptrdiff_t) * (size + 1))
    for i in range(size):
        ends[<ptrdiff_t>((values[i] - low) * scale) + 1] += 1
    for i in range(size):
        ends[i + 1] += ends[i]
    for i in range(size):
        bucket = <ptrdiff_t>((values[i] - low) * scale)
        distances[ends[bucket]], indices[ends[bucket]] = values[i], points[i]
        ends[bucket] += 1
    for bucket in range(size):
        sort_in_place(distances + start, indices + start, ends[bucket] - start)
        start = ends[bucket]


@cython.final
cdef class Ranking:
    """The results so far of some queries: the best of each, or all that are within a bound.

    For the best, `distances` and `indices` are (queries, k) and are filled here. Otherwise they are
    None, and `report` is called with bytes that hold (query, point, distance) records.
    """

    def __cinit__(self, Points queries, distances, indices, double bound=0, report=None):
        cdef ptrdiff_t count
        self.pins, self.queries, self.bound, self.report = Pins(), queries, bound, report
        self.k = 0 if distances is None else distances.shape[1]
        count = queries.rows.depth * self.k
        self.distances = <double *>self.pins.vector(distances, count, 8, True)
        self.indices = <int64_t *>self.pins.vector(indices, count, 8, True)
        self.found = <ptrdiff_t *>self.pins.space(sizeof(ptrdiff_t) * queries.rows.depth)
        memset(self.found, 0, sizeof(ptrdiff_t) * queries.rows.depth)

    cdef double worst(self, ptrdiff_t query) noexcept nogil:
        """No point further than this can be part of the query's result."""
        if not self.k:
            return self.bound
        return self.distances[query * self.k] if self.found[query] == self.k else INFINITY

    cdef inline void offer(self, ptrdiff_t query, double distance, int64_t index) noexcept nogil:
        cdef ptrdiff_t k = self.k, found = self.found[query]
        cdef double *distances = self.distances + query * k
        cdef int64_t *indices = self.indices + query * k
        if found < k:
            distances[found], indices[found] = distance, index
            self.found[query] = found + 1
            if found + 1 == k:
                make_heap(distances, indices, k)
        elif is_worse(distances[0], indices[0], distance, index):
            sink(distances, indices, k, 0, distance, index)

    def absorb(self, Ranking other):
        """Take in the same queries' best among other points."""
        cdef ptrdiff_t query, i
        for query in range(self.queries.rows.depth):
            for i in range(query * other.k, query * other.k + other.found[query]):
                self.offer(query, other.distances[i], other.indices[i])

    def sort(self, ptrdiff_t start, ptrdiff_t stop):
        """Put those queries' best in order, when every point has been seen."""
        cdef Pins pins = Pins()
        cdef char *work = pins.space(SORT_BYTES * (self.k + 1))
        cdef ptrdiff_t i
        with nogil:
            for i in range(start, stop):
                sort_row(
                    self.distances + i * self.k, self.indices + i * self.k, self.found[i], work
                )

    def scan(self, Points points, ptrdiff_t start, ptrdiff_t stop, ptrdiff_t first, ptrdiff_t last):
        """Judge points `first:last` for queries `start:stop`, with no filter."""
        cdef Judge judge = Judge(self, points)
        cdef ptrdiff_t run = SCANNED_BYTES // max(1, points.rows.depth_stride) + 16, query, point
        with nogil:
            while first < last:
                for query in range(start, stop):
                    judge.take(query)
                    for point in range(first, min(first + run, last)):
                        judge.judge(point)
                first += run
        judge.hand_over()


cdef class Judge:
    def __cinit__(self, Ranking ranking, Points points):
        if ranking.queries.rows.lanes != points.rows.lanes:
            raise ValueError("Queries and points have different numbers of columns.")
        self.pins, self.ranking, self.points = Pins(), ranking, points
        self.tiles, self.query = current_tiles().search, -1
        self.row = row_space(self.pins, points.rows.lanes)
        if not ranking.k:
            self.matches = <Match *>self.pins.space(MATCHES * sizeof(Match))

    cdef void take(self, ptrdiff_t query) noexcept nogil:
        """Turn to that query."""
        cdef const es_block *rows = &self.ranking.queries.rows
        if query == self.query:
            return
        self.query = query
        if (
            rows.type == ES_UINT8 == self.points.rows.type and rows.lane_stride == 1
            and not self.points.divisors
        ):
            self.byte_row = <uint8_t *>rows.data + query * rows.depth_stride
        else:
            read_point(self.ranking.queries, query, self.row)
            self.is_zero = self.points.divisors and self.ranking.queries.divisors[query] == 0

    cdef int judge(self, ptrdiff_t point) except -1 nogil:
        """Measure the distance to that point, and keep it if it belongs in the result."""
        cdef const es_block *rows = &self.points.rows
        cdef const char *values = rows.data + point * rows.depth_stride
        cdef double divisor = self.points.divisors[point] if self.points.divisors else 1
        cdef double distance = ZERO_ROW_SUM
        if self.byte_row:
            distance = self.tiles.byte_distance(self.byte_row, <uint8_t *>values, rows.lanes)
        elif divisor and not self.is_zero:
            distance = self.tiles.distance(self.row, values, rows.type, rows.lanes, divisor)

        cdef int64_t index = self.points.first + point
        if self.ranking.k:
            self.ranking.offer(self.query, distance, index)
        elif distance <= self.ranking.bound:
            self.matches[self.match_count] = Match(self.query, index, distance)
            self.match_count += 1
            if self.match_count == MATCHES:
                with gil:
                    self.hand_over()
        return 0

    cdef int hand_over(self) except -1:
        """Report the matches collected so far."""
        cdef ptrdiff_t size = self.match_count * sizeof(Match)
        self.match_count = 0
        if size:
            self.ranking.report(PyBytes_FromStringAndSize(<char *>self.matches, size))
        return 0


def count_matches(bytes records, counts):
    """Add to each query's count."""
    cdef Pins pins = Pins()
    cdef const Match *matches = <const Match *><const char *>records
    cdef int64_t *totals = <int64_t *>pins.vector(counts, 0, 8, True)
    cdef size_t i
    for i in range(len(records) // sizeof(Match)):
        totals[matches[i].query] += 1


def place_matches(bytes records, cursors, distances, indices):
    """Write each match at its query's cursor, and advance that."""
    cdef Pins pins = Pins()
    cdef const Match *matches = <const Match *><const char *>records
    cdef int64_t *at = <int64_t *>pins.vector(cursors, 0, 8, True)
    cdef double *values = <double *>pins.vector(distances, 0, 8, True)
    cdef int64_t *points = <int64_t *>pins.vector(indices, 0, 8, True)
    cdef size_t i
    for i in range(len(records) // sizeof(Match)):
        values[at[matches[i].query]] = matches[i].distance
        points[at[matches[i].query]] = matches[i].point
        at[matches[i].query] += 1


def sort_rows(starts, ptrdiff_t first, ptrdiff_t last, distances, indices):
    """Sort rows `first:last` of a CSR result by distance, then index."""
    cdef Pins pins = Pins()
    cdef const int64_t *at = <int64_t *>pins.vector(starts, last + 1, 8)
    cdef double *values = <double *>pins.vector(distances, at[last], 8, True)
    cdef int64_t *points = <int64_t *>pins.vector(indices, at[last], 8, True)
    cdef ptrdiff_t row, longest = 0
    for row in range(first, last):
        longest = max(longest, at[row + 1] - at[row])
    cdef char *work = pins.space(SORT_BYTES * (longest + 1))
    with nogil:
        for row in range(first, last):
            sort_row(values + at[row], points + at[row], at[row + 1] - at[row], work)
