cimport cython
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int64_t, uint8_t

from eigenspace._kernels.operand cimport Pins
from eigenspace._kernels.tiles cimport es_block, es_search_tiles


cdef struct Match:
    int64_t query, point
    double distance


cdef class Points:
    cdef Pins pins
    cdef es_block rows
    cdef const double *divisors  # each row's norm for cosine, else NULL
    cdef int64_t first           # the number of the first row in the whole index
    cdef bint has_zeros


@cython.final
cdef class Ranking:
    cdef Pins pins
    cdef Points queries
    cdef ptrdiff_t k             # 0 in a search by radius
    cdef double bound
    cdef double *distances       # [query][k], a heap with the worst first once it is full
    cdef int64_t *indices
    cdef ptrdiff_t *found        # how many of the k each query has
    cdef object report

    cdef double worst(self, ptrdiff_t query) noexcept nogil
    cdef inline void offer(self, ptrdiff_t query, double distance, int64_t index) noexcept nogil


# One thread's means of ranking points for one query at a time.
cdef class Judge:
    cdef Pins pins
    cdef Ranking ranking
    cdef Points points
    cdef const es_search_tiles *tiles
    cdef ptrdiff_t query
    cdef double *row
    cdef const uint8_t *byte_row
    cdef bint is_zero
    cdef Match *matches
    cdef ptrdiff_t match_count

    cdef void take(self, ptrdiff_t query) noexcept nogil
    cdef int judge(self, ptrdiff_t point) except -1 nogil
    cdef int hand_over(self) except -1


cdef void read_point(Points points, ptrdiff_t row, double *out) noexcept nogil
