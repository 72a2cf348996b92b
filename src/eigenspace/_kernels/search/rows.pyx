"""Points and queries as the search kernels read them, and the frame that filters see them in.

_search/frame.py derives the margins that are applied here.
"""

cimport cython
from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memset

from eigenspace._kernels.dispatch cimport current_tiles
from eigenspace._kernels.tiles cimport (
    ES_ABSOLUTES,
    ES_FLOAT64,
    ES_LINE_FLOATS,
    ES_PRODUCTS,
    ES_SQUARES,
    es_chosen,
    es_type_size,
    round_up,
)

SQUARES, ABSOLUTES, PRODUCTS = ES_SQUARES, ES_ABSOLUTES, ES_PRODUCTS
LINE_FLOATS = ES_LINE_FLOATS

cdef enum:
    MEASURED = 64  # rows in one call of the tile

# Above every finite bound of a filter, and below the infinite bound of padding.
cdef double NO_LIMIT = 1e37
# What a defining sum can lose to underflow in each column, even if denormals are flushed.
cdef double UNDERFLOW = 2.0 ** -1020
# A norm below this has lost digits to underflow.
cdef double SHORTEST = 1e-140


@cython.final
cdef class Rows:
    """C-contiguous rows of the type that has this number in simd/tiles.h, under a metric.

    `norms`, which `measure` fills, are needed if the rows are `normalised` or the term is products.
    """

    def __cinit__(self, values, int type, int term, bint normalised, norms):
        self.pins, self.type, self.term, self.normalised = Pins(), type, term, normalised
        self.count, self.width = values.shape
        self.stride = self.width * es_type_size(type)
        self.data = self.pins.vector(values, self.count * self.width, es_type_size(type))
        self.norms = <double *>self.pins.vector(norms, self.count, 8)

    def largest(self, ptrdiff_t start, ptrdiff_t stop):
        """A bound on the size of those rows' values, or NaN if any is."""
        cdef const char *values = self.data + start * self.stride
        cdef float size
        if self.type == ES_FLOAT64:
            return self.measure(start, stop, None)[1]
        with nogil:
            size = current_tiles().distances.largest(values, self.type, (stop - start) * self.width)
        return size

    def measure(self, ptrdiff_t start, ptrdiff_t stop, out, origin=None):
        """Write those rows' Euclidean norms to `out`, if given, summed in the defining order; or
        their distances, once normalised, from a float64 `origin`.

        Returns the smallest and the largest, which is NaN if any is.
        """
        cdef Pins pins = Pins()
        cdef double *norms = <double *>pins.vector(out, stop, 8, True)
        cdef const double *centre = <double *>pins.vector(origin, self.width, 8)
        cdef bint divided = self.normalised and origin is not None
        cdef const es_distance_tiles *tiles = current_tiles().distances
        cdef double squares[MEASURED]
        cdef double smallest = INFINITY, largest = 0
        cdef es_chosen some = es_chosen(NULL, NULL, NULL, 0, self.width, 0, self.type, ES_SQUARES)
        cdef ptrdiff_t i
        if not centre:
            centre = <double *>memset(pins.space(8 * self.width), 0, 8 * self.width)
        with nogil:
            while start < stop:
                some.points = self.data + start * self.stride
                some.divisors = self.norms + start if divided else NULL
                some.count = min(<ptrdiff_t>MEASURED, stop - start)
                tiles.distances(centre, &some, squares)
                for i in range(some.count):
                    if norms:
                        norms[start + i] = sqrt(squares[i])
                    smallest = min(smallest, squares[i])
                    if squares[i] > largest or squares[i] != squares[i]:
                        largest = squares[i]
                start += some.count
        return sqrt(smallest), sqrt(largest)


@cython.final
cdef class Frame:
    """Rows less `origin`, times `unit`, held between `low` and `high`, in float32.

    Under inner products each query is first scaled to the `typical` norm of a point.
    """

    def __cinit__(self, int term, origin, double unit, bounds, double typical, margins):
        self.pins, self.tiles, self.term = Pins(), current_tiles().distances, term
        self.frame.origin = <double *>self.pins.vector(origin, 0, 8)
        self.frame.unit, self.typical = unit, typical
        self.frame.low, self.frame.high = bounds
        self.rotation, self.rounding, self.floor = margins

    cdef double centre(
        self, Rows rows, ptrdiff_t row, bint is_query, ptrdiff_t column, ptrdiff_t count, float *out
    ) noexcept nogil:
        """Write `count` columns of a row, padded, and return their sum of squares."""
        cdef es_frame frame = self.frame
        cdef double factor = 1
        if rows.normalised and rows.norms[row]:
            factor = 1 / rows.norms[row]
        elif is_query and self.term == ES_PRODUCTS:
            factor = query_factor(self, rows.norms[row])
        frame.origin += column
        return self.tiles.centre(
            rows.data + row * rows.stride + column * es_type_size(rows.type), rows.type, count,
            factor, &frame, out,
        )

    cdef float offset(self, Rows rows, ptrdiff_t row, double squares) noexcept nogil:
        """What a filter adds to its bound on the squared distance to this point."""
        if self.term != ES_PRODUCTS:
            return 0
        cdef double norm = rows.norms[row] * self.frame.unit
        cdef double size = norm * norm * (1 + self.rounding) + cross_margin(self) * squares
        return <float>-size if size < NO_LIMIT else -INFINITY

    cdef Reach reach(self, Rows rows, ptrdiff_t row, double squares) noexcept nogil:
        """Of a query with that sum of squares in the frame."""
        cdef double unit = self.frame.unit, factor, norm, scale
        if self.term != ES_PRODUCTS:
            scale = unit * (1 + self.rotation + self.rounding)
            return Reach(scale, 2 * self.rotation * sqrt(squares) + self.floor)
        factor = query_factor(self, rows.norms[row])
        norm, scale = max(rows.norms[row], SHORTEST) * factor * unit, 2 * (factor * unit) * unit
        return Reach(
            scale,
            norm * norm * (1 + self.rounding) + cross_margin(self) * squares + self.floor
            + scale * UNDERFLOW * rows.width,
        )

    cdef void place(
        self, Rows rows, const uint32_t *numbers, ptrdiff_t count, float *out, ptrdiff_t padded,
        Reach *reaches,
    ) noexcept nogil:
        """Write the queries with these numbers as padded rows, and their reaches."""
        cdef double squares
        cdef ptrdiff_t i
        for i in range(count):
            squares = self.centre(rows, numbers[i], True, 0, rows.width, out + i * padded)
            reaches[i] = self.reach(rows, numbers[i], squares)
            pad(out + i * padded, rows.width, padded)

    cdef float limit(self, const Reach *reach, double worst) noexcept nogil:
        """A point whose bound is above this is further than `worst`."""
        return <float>self.wide_limit(reach, worst)

    cdef double wide_limit(self, const Reach *reach, double worst) noexcept nogil:
        """The limit before it is rounded to float32."""
        cdef double limit
        if self.term == ES_SQUARES:
            limit = reach.scale * sqrt(max(worst, 0.0)) + reach.slip
            limit *= limit
        else:
            limit = max(reach.scale * worst + reach.slip, -NO_LIMIT)
        limit += self.rounding * fabs(limit)
        return limit if limit < NO_LIMIT else NO_LIMIT

    def points(self, Rows rows, numbers, out, offsets=None):
        """Write the points with these uint32 numbers to the padded rows of `out`."""
        cdef Pins pins = Pins()
        cdef ptrdiff_t count = len(numbers), padded = out.shape[1], i
        cdef const uint32_t *chosen = <uint32_t *>pins.vector(numbers, count, 4)
        cdef float *target = <float *>pins.vector(out, count * padded, 4, True)
        cdef float *extra = <float *>pins.vector(offsets, count, 4, True)
        cdef double squares
        with nogil:
            for i in range(count):
                prefetch_row(rows.data + chosen[min(i + 2, count - 1)] * rows.stride, rows.stride)
                squares = self.centre(rows, chosen[i], False, 0, rows.width, target + i * padded)
                pad(target + i * padded, rows.width, padded)
                if extra:
                    extra[i] = self.offset(rows, chosen[i], squares)

    def queries(self, Rows rows, numbers, out, reaches):
        """The same for queries. `reaches` is float64, (count, 2)."""
        cdef Pins pins = Pins()
        cdef ptrdiff_t count = len(numbers), padded = out.shape[1]
        cdef const uint32_t *chosen = <uint32_t *>pins.vector(numbers, count, 4)
        cdef float *target = <float *>pins.vector(out, count * padded, 4, True)
        cdef Reach *reach = <Reach *>pins.vector(reaches, 2 * count, 8, True)
        with nogil:
            self.place(rows, chosen, count, target, padded, reach)

    def limits(self, reaches, worst):
        """The limit of each query, as a list."""
        cdef Reach reach
        limits = []
        for (reach.scale, reach.slip), distance in zip(reaches, worst):
            limits.append(self.limit(&reach, distance))
        return limits


cdef inline double query_factor(Frame frame, double norm) noexcept nogil:
    return frame.typical / norm if norm > SHORTEST else 1


cdef inline double cross_margin(Frame frame) noexcept nogil:
    return 6.2 * (frame.rotation + frame.rounding)


cdef inline void pad(float *row, ptrdiff_t width, ptrdiff_t padded) noexcept nogil:
    width = round_up(width, ES_LINE_FLOATS)
    if padded > width:
        memset(row + width, 0, 4 * (padded - width))
