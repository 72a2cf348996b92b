"""Passes over the lower triangle of a matrix of sums of products."""

from libc.math cimport fabs, sqrt
from libc.stddef cimport ptrdiff_t

from eigenspace._kernels.operand cimport Pins
from eigenspace._kernels.tiles cimport ES_FLOAT64, es_block

cdef enum:
    # Rows that are mirrored together.
    MIRRORED = 16


def add_outer(first, second, double factor, vector, out):
    """Set the lower triangle of `out` to `first + second + factor * outer(vector, vector)`.

    The result must be positive semi-definite. All are float64; `second` may be None, and
    `out` may be `first`.
    """
    cdef Pins pins = Pins()
    cdef es_block a = pins.matrix(first), target = pins.matrix(out, True)
    cdef es_block b = a if second is None else pins.matrix(second)
    cdef ptrdiff_t d = target.depth, i, j
    cdef const double *v = <double *>pins.vector(vector, d, 8)
    cdef double share = 0 if second is None else 1, scaled
    if (
        max(a.type, b.type, target.type) != ES_FLOAT64
        or min(a.lanes, a.depth, b.lanes, b.depth, target.lanes) < d
    ):
        raise ValueError("The matrices do not match.")
    with nogil:
        for i in range(d):
            scaled = factor * v[i]
            for j in range(i + 1):
                cell(&target, i, j)[0] = (
                    cell(&a, i, j)[0] + share * cell(&b, i, j)[0] + scaled * v[j]
                )
            cell(&target, i, i)[0] = not_negative(cell(&target, i, i)[0])


def scale_both_ways(matrix, factors, out):
    """Set the lower triangle of `out`, which may be `matrix`, to `factors * matrix * factors.T`.

    All are float64, with contiguous rows.
    """
    cdef Pins pins = Pins()
    cdef es_block source = pins.matrix(matrix), target = pins.matrix(out, True)
    cdef ptrdiff_t d = target.depth, i, j
    cdef const double *f = <double *>pins.vector(factors, d, 8)
    cdef const double *row
    cdef double *result
    if source.type != ES_FLOAT64 or target.type != ES_FLOAT64 or matrix.shape != out.shape:
        raise ValueError("The matrices do not match.")
    with nogil:
        for i in range(d):
            row, result = cell(&source, i, 0), cell(&target, i, 0)
            for j in range(i + 1):
                result[j] = row[j] * f[i] * f[j]


def mirror(matrix):
    """Copy the lower triangle of a float64 matrix to the upper."""
    cdef Pins pins = Pins()
    cdef es_block block = pins.matrix(matrix, True)
    cdef ptrdiff_t d = block.depth, first = 0, i, j
    if block.type != ES_FLOAT64 or block.lanes != d:
        raise ValueError("The matrix must be square, and float64.")
    with nogil:
        while first < d:  # a few rows at a time, so that whole cache lines are written
            for j in range(min(first + MIRRORED, d)):
                for i in range(max(first, j + 1), min(first + MIRRORED, d)):
                    cell(&block, j, i)[0] = cell(&block, i, j)[0]
            first += MIRRORED


def correlations(matrix, totals, peaks):
    """Set each column's sum of squared correlations with the others, and the largest of them.

    `matrix` is a lower triangle of sums of products with contiguous rows. All are float64.
    """
    cdef Pins pins = Pins()
    cdef es_block source = pins.matrix(matrix)
    cdef ptrdiff_t d = source.depth, i, j
    cdef double *total = <double *>pins.vector(totals, d, 8, True)
    cdef double *peak = <double *>pins.vector(peaks, d, 8, True)
    cdef double *inverse = <double *>pins.space(8 * d)
    cdef const double *row
    cdef double square, row_total, row_peak
    if source.type != ES_FLOAT64 or source.lanes != d:
        raise ValueError("The matrix must be square, and float64.")
    with nogil:
        for i in range(d):
            row = cell(&source, i, 0)
            inverse[i] = 1 / sqrt(row[i]) if row[i] > 0 else 0
            row_total = row_peak = 0
            for j in range(i):
                square = row[j] * inverse[i] * inverse[j]
                square *= square
                total[j] += square
                peak[j] = max(peak[j], square)
                row_total += square
                row_peak = max(row_peak, square)
            total[i], peak[i] = row_total, row_peak


cdef inline double *cell(const es_block *block, ptrdiff_t row, ptrdiff_t column) noexcept nogil:
    return <double *>(block.data + row * block.depth_stride + column * block.lane_stride)


def recentre(products, sums, double weight, shift, mean):
    """Move float64 sums of products from about `shift` to about the mean, and write that.

    Returns the smallest sum of squares that results, the largest (NaN if any is), and the largest
    share of one that the move took away.
    """
    cdef Pins pins = Pins()
    cdef es_block matrix = pins.matrix(products, True)
    cdef ptrdiff_t d = matrix.depth, i, j
    cdef const double *totals = <double *>pins.vector(sums, d, 8)
    cdef const double *origin = <double *>pins.vector(shift, d, 8)
    cdef double *centre = <double *>pins.vector(mean, d, 8, True)
    cdef double smallest = 1e308, largest = 0, loss = 0, squares, offset
    for i in range(d):
        squares, offset = cell(&matrix, i, i)[0], totals[i] / weight
        centre[i] = origin[i] + offset
        if offset * totals[i] > loss * squares:
            loss = offset * totals[i] / squares
        for j in range(i + 1):
            cell(&matrix, i, j)[0] -= offset * totals[j]
        squares = cell(&matrix, i, i)[0] = not_negative(cell(&matrix, i, i)[0])
        smallest = min(smallest, squares)
        if squares > largest or squares != squares:
            largest = squares
    return smallest, largest, loss


cdef inline double not_negative(double squares) noexcept nogil:
    """Rounding can leave a difference of sums of squares just below zero; an overflow stays."""
    return 0 if -1e308 < squares < 0 else fabs(squares)
