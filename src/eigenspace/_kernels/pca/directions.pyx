"""The length and sign of directions. Each row is finished while it is in the cache."""

from libc.math cimport fabs, sqrt
from libc.stddef cimport ptrdiff_t

from eigenspace._kernels.dispatch cimport current_tiles
from eigenspace._kernels.operand cimport Pins

cdef enum:
    # Running maxima, so that no comparison waits for the one before.
    LANES = 8
    # Squares that are summed before they join a row's total.
    RUN = 1024


def normalise(rows):
    """Divide each contiguous float64 row by its norm, in place."""
    cdef Pins pins = Pins()
    cdef ptrdiff_t count = len(rows), d = rows.shape[1], j, _
    cdef double *row = <double *>pins.vector(rows, count * d, 8, True)
    cdef double squares, some, factor
    with nogil:
        for _ in range(count):
            squares, j = 0, 0
            while j < d:
                current_tiles().f64.dots(
                    row + j, <const char *>(row + j), 0, 1, min(<ptrdiff_t>RUN, d - j), &some
                )
                squares += some
                j += RUN
            factor = 1 / sqrt(squares)
            for j in range(d):
                row[j] *= factor
            row += d


cdef double largest_size(const double *row, ptrdiff_t d) noexcept nogil:
    cdef double sizes[LANES]
    cdef double largest = 0
    cdef ptrdiff_t group, i
    for i in range(LANES):
        sizes[i] = 0
    for group in range(d // LANES):
        for i in range(LANES):
            sizes[i] = max(sizes[i], fabs(row[group * LANES + i]))
    for i in range(d // LANES * LANES, d):
        largest = max(largest, fabs(row[i]))
    for i in range(LANES):
        largest = max(largest, sizes[i])
    return largest


def orient(rows, double tie, out):
    """Copy each float64 row to `out`, which may be `rows`, with its largest entry positive.

    Of those within the share `tie` of the largest, it is the first that counts. Both are
    contiguous, and `out` is float32 or float64.
    """
    cdef Pins pins = Pins()
    cdef ptrdiff_t count = len(rows), d = rows.shape[1], size = out.itemsize, j, _
    cdef const double *row = <double *>pins.vector(rows, count * d, 8)
    cdef char *target = pins.vector(out, count * d, 4 if size == 4 else 8, True)
    cdef double least, sign
    with nogil:
        for _ in range(count):
            least, j = (1 - tie) * largest_size(row, d), 0
            while fabs(row[j]) < least:
                j += 1
            sign = -1 if row[j] < 0 else 1
            if size == 4:
                for j in range(d):
                    (<float *>target)[j] = <float>(sign * row[j] + 0)  # which is never -0
            elif sign < 0 or <const double *>target != row:
                for j in range(d):
                    (<double *>target)[j] = sign * row[j] + 0
            row += d
            target += d * size
