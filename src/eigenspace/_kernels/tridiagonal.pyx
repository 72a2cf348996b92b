"""Householder reduction of a symmetric matrix to tridiagonal form, and the way back.

LAPACK's own reduction calls threaded BLAS, whose workers then spin for about 100 ms and halve the
speed of whatever we run next. This one reads the matrix once for each reflection where LAPACK
reads it twice, so it is quicker while the matrix fits in the caches of the threads that share it.

A sweep takes microseconds, too few for a lock, so helpers wait for their parts by spinning. The
leader takes any part that nobody has, and never waits for a helper that is not at work.
"""

from libc.math cimport copysign, sqrt
from libc.stddef cimport ptrdiff_t
from libc.string cimport memcpy, memset

from eigenspace._kernels.dispatch cimport current_tiles
from eigenspace._kernels.operand cimport Pins, read_row
from eigenspace._kernels.tiles cimport (
    ES_REFLECTED,
    es_block,
    es_reflect_tiles,
    es_sweep,
    round_up,
)


cdef extern from * nogil:
    """
    #ifdef __x86_64__
    #define es_relax() __asm__ volatile("pause")
    #elif defined(__aarch64__)
    #define es_relax() __asm__ volatile("isb")
    #else
    #define es_relax() ((void)0)
    #endif
    #define es_read(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
    #define es_publish(p, value) __atomic_store_n(p, value, __ATOMIC_RELEASE)
    """
    void relax "es_relax"()
    int read "es_read"(const int *)
    void publish "es_publish"(int *, int)
    bint swap_if "__sync_bool_compare_and_swap"(int *, int, int)
    int take_ticket "__sync_fetch_and_add"(int *, int)

cdef enum:
    # Entries that pay for handing a part over, and the most parts: the leader adds up each one's.
    PART_ENTRIES = 40000
    MOST_PARTS = 4
    # Turns, a millisecond or a few, after which a helper takes the leader to have lost its core.
    PATIENCE = 100000

cdef enum:
    IDLE, OFFERED, TAKEN, CLOSED

# Beside a largest entry of 1, a sum of squares this small is nothing, and may have underflowed.
cdef double NEGLIGIBLE = 1e-200


cdef struct Part:
    es_sweep sweep
    int state
    char apart[128]  # keeps the next part off this one's cache lines


cdef inline ptrdiff_t parts_for(ptrdiff_t size, ptrdiff_t threads) noexcept nogil:
    return max(1, min(threads, <ptrdiff_t>MOST_PARTS, size * size // (2 * PART_ENTRIES)))


cdef class Reduction:
    """Of the lower triangle of `matrix / unit`. `run` fills `diagonal` and `off`."""

    cdef Pins pins
    cdef const es_reflect_tiles *tiles
    cdef ptrdiff_t size, ld
    cdef readonly ptrdiff_t threads  # that are worth calling `run` on
    cdef double *rows     # row i keeps, before its diagonal, the reflection that emptied it
    cdef double *factors
    cdef double *work     # zeros, w, then each part's product
    cdef double *diagonal
    cdef double *off
    cdef int arrivals
    cdef Part parts[MOST_PARTS]

    def __cinit__(self, matrix, double unit, diagonal, off, ptrdiff_t threads):
        cdef Pins pins = Pins()
        cdef es_block source = pins.matrix(matrix)
        cdef ptrdiff_t n = source.depth, i, j
        self.pins, self.tiles, self.size = Pins(), current_tiles().reflect, n
        self.threads = parts_for(n, threads)
        self.diagonal = <double *>self.pins.vector(diagonal, n, 8, True)
        self.off = <double *>self.pins.vector(off, n - 1, 8, True)
        self.ld = round_up(n, 8) | 8  # an odd number of cache lines
        self.rows = <double *>self.pins.space(8 * self.ld * (n + 3 + self.threads))
        self.factors = self.rows + self.ld * n
        self.work = self.factors + self.ld
        cdef double inverse = 1 / unit
        with nogil:
            for i in range(n):
                source.lanes = i + 1
                read_row(&source, i, self.rows + i * self.ld)
                for j in range(i + 1):
                    self.rows[i * self.ld + j] *= inverse
            memset(self.work, 0, 8 * 2 * self.ld)

    def run(self):
        """The first call does the reduction. Others may help, and change no bit of it."""
        cdef int ticket = take_ticket(&self.arrivals, 1)
        with nogil:
            if ticket == 0:
                self.reduce()
            elif ticket < self.threads:
                self.assist(self.parts + ticket)

    cdef void assist(self, Part *part) noexcept nogil:
        cdef int turns = 0
        while turns < PATIENCE and read(&part.state) != CLOSED:
            turns = 0 if self.take(part) else turns + 1
            relax()

    cdef bint take(self, Part *part) noexcept nogil:
        """Sweep the part, unless it is not on offer."""
        if read(&part.state) != OFFERED or not swap_if(&part.state, OFFERED, TAKEN):
            return False
        memset(part.sweep.p, 0, 8 * part.sweep.stop)
        self.tiles.sweep(&part.sweep)
        publish(&part.state, IDLE)
        return True

    cdef double *sweep(self, ptrdiff_t size, const double *v, const double *u) noexcept nogil:
        """Update the leading block of that size, and return its product with `u`."""
        cdef ptrdiff_t count = parts_for(size, self.threads), stop = size, i, j
        cdef es_sweep *sweep
        for i in range(count):  # equal areas, from the last rows up
            sweep = &self.parts[i].sweep
            sweep.a, sweep.ld, sweep.p = self.rows, self.ld, self.work + (2 + i) * self.ld
            sweep.v, sweep.w, sweep.u = v, self.work + self.ld, u
            sweep.start, sweep.stop = <ptrdiff_t>(size * sqrt(1 - (i + 1.0) / count)), stop
            sweep.upwards = size % 2  # so each starts on rows that the last left in the cache
            stop = sweep.start
            publish(&self.parts[i].state, OFFERED)
        for i in range(count, self.threads):
            publish(&self.parts[i].state, CLOSED)
        for i in range(count):
            self.take(self.parts + i)
        cdef double *total = self.parts[0].sweep.p
        for i in range(1, count):
            while read(&self.parts[i].state) != IDLE:
                relax()
            sweep = &self.parts[i].sweep
            for j in range(sweep.stop):
                total[j] += sweep.p[j]
        return total

    cdef void reduce(self) noexcept nogil:
        """From the last row up. A reflection's update, -v wᵀ - w vᵀ, is put off until the sweep
        that multiplies by the next reflection."""
        cdef ptrdiff_t i, j
        cdef const double *v = self.work
        cdef double *w = self.work + self.ld
        cdef double *u
        cdef double *p
        cdef double squares, last, factor, along
        for i in range(self.size - 1, -1, -1):
            u = self.rows + i * self.ld
            for j in range(i + 1):
                u[j] -= v[i] * w[j] + w[i] * v[j]
            self.diagonal[i] = u[i]
            if i == 0:
                break
            squares, last, factor = dot(u, u, i - 1), u[i - 1], 0
            self.off[i - 1] = last
            if squares > NEGLIGIBLE:
                self.off[i - 1] = -copysign(sqrt(squares + last * last), last)
                u[i - 1] = last - self.off[i - 1]
                factor = 2 / (squares + u[i - 1] * u[i - 1])
            self.factors[i] = factor
            p = self.sweep(i, v, u)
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
                    self.tiles.reflect(self.rows + i * ld, i, self.factors[i], held, ld)
                for i in range(taken):
                    memcpy(target + (first + i) * n, held + i * ld, 8 * n)
                first += taken


cdef inline double dot(const double *a, const double *b, ptrdiff_t count) noexcept nogil:
    cdef double total
    current_tiles().f64.dots(a, <const char *>b, 0, 1, count, &total)
    return total
