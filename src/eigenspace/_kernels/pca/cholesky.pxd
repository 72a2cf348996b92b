from libc.stddef cimport ptrdiff_t

from eigenspace._kernels.tiles cimport es_block


cdef ptrdiff_t work_bytes(ptrdiff_t size, bint inverts) noexcept nogil
cdef ptrdiff_t factor_in(
    char *space, es_block lower, double *pivots, double *inverse, double spanned
) noexcept nogil
