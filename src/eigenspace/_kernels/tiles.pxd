# Declarations of simd/tiles.h, which documents them.
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int8_t, int16_t, int32_t, uint8_t, uint32_t, uintptr_t


cdef extern from "tiles.h" nogil:
    enum:
        ES_FLOAT64, ES_FLOAT32, ES_FLOAT16, ES_UINT8
        ES_MOST_ROWS, ES_REFLECTED, ES_BYTE_HEAD, ES_CACHE_LINE
        ES_LEAF, ES_STRIP, ES_FAN, ES_STAGE, ES_SIFTED

    ctypedef struct es_block:
        char *data
        const char *end
        ptrdiff_t lanes, depth, lane_stride, depth_stride
        int type

    ctypedef struct es_panels:
        char *data
        ptrdiff_t stride, count, depth

    ctypedef struct es_lookahead:
        uintptr_t at, stop
        ptrdiff_t length, stride, runs, products

    ctypedef struct es_product:
        const char *a[ES_MOST_ROWS]
        const char *b
        double *c
        es_lookahead *ahead
        ptrdiff_t depth, a_step, b_stride, ldc
        int rows, vectors, overwrite

    ctypedef struct es_real_tiles:
        int size, width, vectors
        void (*pack)(const es_block *, const void *, const void *, const es_panels *) nogil
        void (*scale)(const es_panels *, ptrdiff_t, const void *, const void *) nogil
        void (*sum)(const es_panels *, const void *, double *, double *) nogil
        void (*multiply)(const es_product *) nogil
        void (*dots)(const void *, const char *, ptrdiff_t, ptrdiff_t, ptrdiff_t, double *) nogil

    ctypedef struct es_byte_tiles:
        int group, vectors
        void (*pack)(const es_block *, const float *, const float *, es_panels *, double *) nogil
        const char *(*as_right)(const es_panels *, char *) nogil
        void (*multiply)(const es_product *) nogil

    ctypedef struct es_sparse:
        const void *starts
        const void *indices
        const void *values
        ptrdiff_t rows
        int wide_indices, type

    ctypedef struct es_sparse_tiles:
        void (*gather)(const es_sparse *, const double *, ptrdiff_t, double *) nogil
        void (*scatter)(const es_sparse *, const double *, ptrdiff_t, double *) nogil

    ctypedef struct es_sweep:
        double *a
        double *p
        const double *v
        const double *w
        const double *u
        ptrdiff_t ld, start, stop
        int upwards

    ctypedef struct es_reflect_tiles:
        void (*sweep)(const es_sweep *) nogil
        void (*reflect)(const double *, ptrdiff_t, double, double *, ptrdiff_t) nogil

    ctypedef struct es_candidate:
        uint32_t slot, query
        float partial, weight

    ctypedef struct es_probe:
        const int16_t *code
        const float *tails
        float step, limit

    ctypedef struct es_leaf:
        const int16_t *head
        const int16_t *next_head
        const float *steps
        const float *norms
        const float *tails
        ptrdiff_t pairs
        uint32_t slot
        int points

    ctypedef struct es_search_tiles:
        ptrdiff_t (*sift)(
            const es_leaf *, const es_probe *, const uint32_t *, ptrdiff_t, es_candidate *
        ) nogil
        ptrdiff_t (*refine)(
            es_candidate *, ptrdiff_t, const es_probe *, const int16_t *, const float *,
            ptrdiff_t, ptrdiff_t,
        ) nogil
        void (*box_distances)(const float *, const float *, ptrdiff_t, float *) nogil
        int32_t (*coarse_dot)(const int16_t *, const int8_t *, ptrdiff_t) nogil
        double (*quantise)(const float *, ptrdiff_t, float, int16_t *) nogil
        double (*coarsen)(const float *, ptrdiff_t, float, int8_t *, float *) nogil
        void (*measure)(const float *, ptrdiff_t, float *, double *) nogil
        double (*distance)(const double *, const char *, int, ptrdiff_t, double) nogil
        double (*byte_distance)(const uint8_t *, const uint8_t *, ptrdiff_t) nogil

    ctypedef struct es_tiles:
        const char *name
        int rows
        const es_real_tiles *f32
        const es_real_tiles *f64
        const es_byte_tiles *bytes
        const es_sparse_tiles *sparse
        const es_search_tiles *search
        const es_reflect_tiles *reflect
        int (*unpack)(
            const double *, ptrdiff_t, const double *, const double *, const es_block *
        ) nogil

    const es_tiles *es_runnable_tiles(int)
    ptrdiff_t es_type_size(int)


cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void *)
    int lowest_bit "__builtin_ctzll"(unsigned long long)


cdef inline ptrdiff_t round_up(ptrdiff_t value, ptrdiff_t unit) noexcept nogil:
    return (value + unit - 1) // unit * unit
