"""Householder reduction of a symmetric matrix to tridiagonal form, and the way back.

LAPACK's own reduction calls threaded BLAS, whose workers then spin for about 100 ms and halve the
speed of whatever we run next. This one stays on one thread, and reads the matrix once for each
reflection where LAPACK reads it twice, so it is no slower while the matrix fits in the cache.
"""

from libc.math cimport copysign, sqrt
from libc.stddef cimport ptrdiff_t
from libc.string cimport memcpy, memset

from eigenspace._kernels.dispatch cimport current_tiles
from eigenspace._kernels.operand cimport Pins, read_row
from eigenspace._kernels.tiles cimport ES_REFLECTED, es_block, es_reflect_tiles, round_up

# Beside a largest entry of 1, a sum of squares this small is nothing, and may have underflowed.
cdef double NEGLIGIBLE = 1e-200


cdef class Reduction:
    """Reduces the lower triangle of `matrix / unit`, and fills `diagonal` and `off`."""

    cdef Pins pins
    cdef ptrdiff_t size, ld
    cdef double *rows     # row i keeps, before its diagonal, the reflection that emptied it
    cdef double *factors

    def __cinit__(self, matrix, double unit, diagonal, off):
        cdef Pins pins = Pins()
        cdef es_block source = pins.matrix(matrix)
        cdef ptrdiff_t n = source.depth, i, j
        cdef double *on = <double *>pins.vector(diagonal, n, 8, True)
        cdef double *beside = <double *>pins.vector(off, n - 1, 8, True)
        self.pins, self.size = Pins(), n
        self.ld = round_up(n, 8) | 8  # an odd number of cache lines
        self.rows = <double *>self.pins.space(8 * self.ld * (n + 1))
        self.factors = self.rows + self.ld * n
        cdef double *work = <double *>pins.space(8 * 3 * self.ld)
        cdef double inverse = 1 / unit
        with nogil:
            for i in range(n):
                source.lanes = i + 1
                read_row(&source, i, self.rows + i * self.ld)
                for j in range(i + 1):
                    self.rows[i * self.ld + j] *= inverse
            memset(work, 0, 8 * 3 * self.ld)
            self.reduce(on, beside, work, work + self.ld, work + 2 * self.ld)

    cdef void reduce(
        self, double *diagonal, double *off, const double *v, double *w, double *p
    ) noexcept nogil:
        """From the last row up. A reflection's update, -v wᵀ - w vᵀ, is put off until the sweep
        that multiplies by the next reflection."""
        cdef const es_reflect_tiles *tiles = current_tiles().reflect
        cdef ptrdiff_t i, j
        cdef double *u
        cdef double squares, last, factor, along
        for i in range(self.size - 1, -1, -1):
            u = self.rows + i * self.ld
            for j in range(i + 1):
                u[j] -= v[i] * w[j] + w[i] * v[j]
            diagonal[i] = u[i]
            if i == 0:
                break
            squares, last, factor = dot(u, u, i - 1), u[i - 1], 0
            off[i - 1] = last
            if squares > NEGLIGIBLE:
                off[i - 1] = -copysign(sqrt(squares + last * last), last)
                u[i - 1] = last - off[i - 1]
                factor = 2 / (squares + u[i - 1] * u[i - 1])
            self.factors[i] = factor
            memset(p, 0, 8 * i)
            tiles.sweep(self.rows, self.ld, i, v, w, u, p)
            along = factor / 2 * dot(u, p, i)
            for j in range(i):
                w[j] = factor * (p[j] - along * u[j])
            v = u

    def carry_back(self, vectors):
        """Turn the rows of `vectors`, eigenvectors of the tridiagonal form, into the matrix's."""
        cdef Pins pins = Pins()
        cdef ptrdiff_t count = len(vectors), n = self.size, ld = self.ld, first = 0
        cdef ptrdiff_t i, j, taken, zeros
        cdef double *target = <double *>pins.vector(vectors, count * n, 8, True)
        cdef double *held = <double *>pins.space(8 * ES_REFLECTED * ld)
        cdef const es_reflect_tiles *tiles = current_tiles().reflect
        with nogil:
            while first < count:
                taken = min(<ptrdiff_t>ES_REFLECTED, count - first)
                memset(held, 0, 8 * ES_REFLECTED * ld)
                for i in range(taken):
                    memcpy(held + i * ld, target + (first + i) * n, 8 * n)
                # Reflection i only moves entries before i, so leading zeros stay as they are.
                zeros = n - 1
                for i in range(taken):
                    j = 0
                    while j < zeros and held[i * ld + j] == 0:
                        j += 1
                    zeros = j
                for i in range(zeros + 1, n):
                    tiles.reflect(self.rows + i * ld, i, self.factors[i], held, ld)
                for i in range(taken):
                    memcpy(target + (first + i) * n, held + i * ld, 8 * n)
                first += taken


cdef inline double dot(const double *a, const double *b, ptrdiff_t count) noexcept nogil:
    cdef double total = 0
    cdef ptrdiff_t j
    for j in range(count):
        total += a[j] * b[j]
    return total
