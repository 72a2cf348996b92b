from cpython.buffer cimport Py_buffer
from libc.stddef cimport ptrdiff_t

from eigenspace._kernels.tiles cimport es_block, es_lookahead, es_panels, es_real_tiles

cdef enum:
    MOST_PINS = 32


# (block - shift) * scale. The vectors have the working type; NULL means none.
cdef struct Operand:
    es_block block
    const char *lane_shift
    const char *depth_shift
    const char *lane_scale
    const char *depth_scale


cdef class Pins:
    cdef Py_buffer views[MOST_PINS]
    cdef void *spaces[MOST_PINS]
    cdef int view_count, space_count

    cdef Py_buffer *pin(self, array, int flags) except NULL
    cdef es_block matrix(self, array, bint writable=*) except *
    cdef char *vector(self, array, ptrdiff_t count, ptrdiff_t size, bint writable=*) except? NULL
    cdef Operand operand(self, operand, ptrdiff_t size) except *
    cdef char *space(self, ptrdiff_t size) except NULL
    cdef es_panels panels(
        self, const es_real_tiles *real, ptrdiff_t lanes, ptrdiff_t depth
    ) except *


cdef es_block turned(es_block block) noexcept nogil
cdef es_block part(
    const es_block *block, ptrdiff_t lane, ptrdiff_t lanes, ptrdiff_t step, ptrdiff_t depth
) noexcept nogil
cdef es_lookahead look_ahead(es_block block, ptrdiff_t products) noexcept nogil
cdef void pack(
    const es_real_tiles *real, const Operand *operand, ptrdiff_t lane, ptrdiff_t lanes,
    ptrdiff_t step, ptrdiff_t depth, es_panels *panels,
) noexcept nogil
cdef void read_row(const es_block *block, ptrdiff_t row, double *out) noexcept nogil
