"""Applying the reflections of a tridiagonal reduction, a block at a time, on the thin kernels."""

cimport cython
from libc.stddef cimport ptrdiff_t
from libc.string cimport memset

from eigenspace._kernels.dispatch cimport current_tiles
from eigenspace._kernels.operand cimport Pins
from eigenspace._kernels.pca.thin cimport combine
from eigenspace._kernels.tiles cimport es_real_tiles, es_thin, round_up

cdef enum:
    # Reflections in a block, and the vectors that meet them at once: multiples of every tile's.
    JOINED = 24
    GROUP = 24  # at most ES_THIN_COUNT
    # Columns that are taken at once, so that both sets of rows stay in the second-level cache.
    SPAN = 512

CARRIED = GROUP


@cython.final
cdef class Reflections:
    """Those that `tridiagonal.Reduction` left. A block with the normals `U` is `I - Uᵀ T U`."""

    cdef Pins pins
    cdef const es_real_tiles *real
    cdef const double *normals
    cdef const double *factors
    cdef double *triangles  # for each block, -T, which is upper triangular
    cdef ptrdiff_t size, ld
    cdef readonly ptrdiff_t blocks

    def __cinit__(self, reflectors, factors):
        self.pins, self.real = Pins(), current_tiles().f64
        self.size, self.ld = reflectors.shape
        if self.ld < round_up(self.size, 8):
            raise ValueError("The rows of the reflectors are too short.")
        self.normals = <double *>self.pins.vector(reflectors, self.size * self.ld, 8)
        self.factors = <double *>self.pins.vector(factors, self.size, 8)
        self.blocks = (self.size + JOINED - 1) // JOINED
        self.triangles = <double *>self.pins.space(8 * self.blocks * JOINED * JOINED)

    cdef es_thin normals_of(self, ptrdiff_t block) noexcept nogil:
        """As the many rows of a product."""
        cdef ptrdiff_t start = block * JOINED, stop = min(start + JOINED, self.size)
        cdef const double *normals = self.normals + start * self.ld
        return es_thin(normals, NULL, NULL, stop - start, 0, round_up(stop, 8), 8 * self.ld, 0)

    cdef void measure(self, es_thin job) noexcept nogil:
        cdef ptrdiff_t left = job.length
        while left:
            job.length = left if left < 2 * SPAN else SPAN
            self.real.inner(&job)
            job.many, job.few = <const double *>job.many + SPAN, <double *>job.few + SPAN
            left -= job.length

    def join(self, blocks):
        """Work out `T` for that range of blocks. Any threads may do others meanwhile."""
        cdef ptrdiff_t block = blocks.start, stop = min(blocks.stop, self.blocks)
        cdef ptrdiff_t step = blocks.step
        with nogil:
            while block < stop:
                self.join_block(block)
                block += step

    cdef void join_block(self, ptrdiff_t block) noexcept nogil:
        cdef double overlaps[JOINED * JOINED]
        cdef double along[JOINED]
        cdef double *t = self.triangles + block * JOINED * JOINED
        cdef const double *factors = self.factors + block * JOINED
        cdef es_thin job = self.normals_of(block)
        cdef ptrdiff_t i, j
        job.few, job.few_stride, job.count = <void *>job.many, job.many_stride, job.rows
        job.small = overlaps
        memset(overlaps, 0, sizeof(overlaps))
        memset(t, 0, sizeof(overlaps))
        self.measure(job)
        for j in range(job.rows):
            self.real.dots(overlaps + j * job.rows, <const char *>t, 8 * JOINED, j, j, along)
            for i in range(j):
                t[i * JOINED + j] = -factors[j] * along[i]
            t[j * JOINED + j] = -factors[j]

    def apply(self, vectors):
        """Once all are joined, reflect contiguous rows in place. They are padded with zeros."""
        cdef Pins pins = Pins()
        cdef ptrdiff_t count = len(vectors), ld = vectors.shape[1], block, first
        cdef double *rows = <double *>pins.vector(vectors, count * ld, 8, True)
        if ld < round_up(self.size, 8):
            raise ValueError("The vectors are too short.")
        with nogil:
            for block in range(self.blocks):
                first = 0
                while first < count:
                    self.reflect(block, rows + first * ld, min(<ptrdiff_t>GROUP, count - first), ld)
                    first += GROUP

    cdef void reflect(
        self, ptrdiff_t block, double *rows, ptrdiff_t count, ptrdiff_t ld
    ) noexcept nogil:
        cdef double along[JOINED * GROUP]
        cdef double amounts[JOINED * GROUP]
        cdef es_thin job = self.normals_of(block)
        job.few, job.few_stride, job.count, job.small = rows, 8 * ld, count, along
        memset(along, 0, sizeof(along))
        memset(amounts, 0, sizeof(amounts))
        self.measure(job)
        cdef es_thin mixing = es_thin(
            &along[0], &amounts[0], self.triangles + block * JOINED * JOINED, job.rows, JOINED,
            count, 8 * count, 8 * count,
        )
        combine(self.real, mixing)
        job.small = amounts
        combine(self.real, job)
