"""Cholesky's method on one thread, for real matrices that fit in the cache.

Row operations turn `[A | I]` into `[Lᵀ | L⁻¹]`. They go by panels of rows, so that nearly all the
work is the thin kernels'.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport sqrt
from libc.stddef cimport ptrdiff_t
from libc.string cimport memcpy, memset

from eigenspace._kernels.dispatch cimport current_tiles
from eigenspace._kernels.operand cimport Pins
from eigenspace._kernels.pca.thin cimport combine
from eigenspace._kernels.tiles cimport ES_FLOAT64, es_block, es_thin, round_up

cdef enum:
    # Rows of a panel, and what the lengths of rows are rounded up to: a multiple of every vector's.
    PANEL = 8


cdef struct Work:
    double *rows
    double *factors
    ptrdiff_t size, stride
    ptrdiff_t identity  # the column at which it starts; 0 if there is none
    double spanned


cdef void load(const Work *work, const es_block *lower, ptrdiff_t start) noexcept nogil:
    """Set a panel of `[A | I]`, from the diagonal on."""
    cdef ptrdiff_t count = min(<ptrdiff_t>PANEL, work.size - start), i, j
    cdef double *panel = work.rows + start * work.stride
    cdef const char *source
    memset(panel, 0, 8 * count * work.stride)
    for j in range(start, work.size):
        source = lower.data + j * lower.depth_stride + start * lower.lane_stride
        for i in range(min(count, j - start + 1)):
            panel[i * work.stride + j] = (<const double *>(source + i * lower.lane_stride))[0]
    for i in range(count if work.identity else 0):
        panel[i * work.stride + work.identity + start + i] = 1


cdef void take_out_earlier(const Work *work, ptrdiff_t start, ptrdiff_t stop) noexcept nogil:
    """Eliminate the panel's columns `:start`, which changes those from `start` to `stop`."""
    cdef ptrdiff_t count = min(<ptrdiff_t>PANEL, work.size - start), i, j
    for j in range(start):
        for i in range(count):
            work.factors[j * count + i] = -work.rows[j * work.stride + start + i]
    cdef double *few = work.rows + start * work.stride + start
    cdef es_thin job = es_thin(
        work.rows + start, few, work.factors, start, count, stop - start, 8 * work.stride,
        8 * work.stride,
    )
    combine(current_tiles().f64, job)


cdef bint is_spanned(const Work *work, const double *row, ptrdiff_t i) noexcept nogil:
    """Whether the pivot is within `spanned`, even with the rounding of its terms."""
    cdef double terms = 0
    cdef ptrdiff_t j
    if not (work.spanned and row[i] <= work.spanned):
        return False
    for j in range(work.identity, work.identity + i + 1):
        terms += row[j] * row[j]
    return row[i] + DBL_EPSILON * terms <= work.spanned


cdef ptrdiff_t eliminate(const Work *work, const es_block *lower, double *pivots) noexcept nogil:
    cdef ptrdiff_t start = 0, stop = 0, i, other, j
    cdef double *row
    cdef double *later
    cdef double amount
    for i in range(work.size):
        if i % PANEL == 0:
            start = i
            stop = work.identity + start + PANEL if work.identity else round_up(work.size, PANEL)
            load(work, lower, start)
            take_out_earlier(work, start, stop)
        row = work.rows + i * work.stride
        if is_spanned(work, row, i):
            pivots[i] = 0
            memset(row, 0, 8 * work.stride)
            continue
        if not row[i] > 0:
            return i
        pivots[i] = row[i]
        amount = 1 / sqrt(row[i])
        for j in range(i, stop):
            row[j] *= amount
        for other in range(i + 1, min(start + PANEL, work.size)):
            later, amount = work.rows + other * work.stride, row[other]
            for j in range(other, stop):
                later[j] -= amount * row[j]
    return work.size


cdef inline ptrdiff_t stride_for(ptrdiff_t size, bint inverts) noexcept nogil:
    return round_up(size, PANEL) * (1 + inverts) | 8  # an odd number of cache lines


cdef ptrdiff_t work_bytes(ptrdiff_t size, bint inverts) noexcept nogil:
    return 8 * size * (stride_for(size, inverts) + PANEL)


cdef ptrdiff_t factor_in(
    char *space, es_block lower, double *pivots, double *inverse, double spanned
) noexcept nogil:
    """`factor` for other kernels, in `work_bytes` of space."""
    cdef ptrdiff_t size = lower.depth, order, i
    cdef Work work
    work.size, work.stride = size, stride_for(size, inverse != NULL)
    work.identity = round_up(size, PANEL) if inverse else 0
    work.spanned = spanned if inverse else 0
    work.rows = <double *>space
    work.factors = work.rows + size * work.stride
    order = eliminate(&work, &lower, pivots)
    for i in range(order if inverse else 0):
        memcpy(inverse + i * size, work.rows + i * work.stride + work.identity, 8 * size)
    return order


def factor(matrix, pivots, inverse, double spanned):
    """Factor a lower triangle as `L Lᵀ`, as far as it is positive definite, and return that order.

    So many `pivots` are set to the squares of `L`'s diagonal, and so many rows of `inverse`, unless
    it is None, to those of `L⁻¹`. All are float64, and the results are contiguous.

    With an `inverse`, a positive `spanned` is the pivot up to which a row is passed over, as
    depending on the earlier ones. Its results are zeros.
    """
    cdef Pins pins = Pins()
    cdef es_block lower = pins.matrix(matrix)
    cdef ptrdiff_t size = lower.depth, order
    if lower.type != ES_FLOAT64 or lower.lanes != size:
        raise ValueError("The matrix must be square, and float64.")
    cdef double *squares = <double *>pins.vector(pivots, size, 8, True)
    cdef double *out = <double *>pins.vector(inverse, size * size, 8, True)
    cdef char *space = pins.space(work_bytes(size, out != NULL))
    with nogil:
        order = factor_in(space, lower, squares, out, spanned)
    return order
