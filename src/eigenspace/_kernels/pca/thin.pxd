from libc.stddef cimport ptrdiff_t

from eigenspace._kernels.tiles cimport es_real_tiles, es_thin

cdef enum:
    # Bytes of each row that are taken at once, which keeps the few in the second-level cache.
    SPAN_BYTES = 24576  # a multiple of every tile's


cdef ptrdiff_t edge(ptrdiff_t length, ptrdiff_t part, ptrdiff_t parts) noexcept nogil
cdef void combine(const es_real_tiles *real, es_thin job) noexcept nogil
