# Declarations of simd/tiles.h, which documents them.
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int8_t, int16_t, int32_t, uint8_t, uint32_t, uint64_t, uintptr_t


cdef extern from "tiles.h" nogil:
    enum:
        ES_FLOAT64, ES_FLOAT32, ES_FLOAT16, ES_UINT8, ES_INT8, ES_INT16, ES_UINT16, ES_BFLOAT16
        ES_MOST_ROWS, ES_WHOLE_HEAD, ES_NARROW_SLACK, ES_CACHE_LINE
        ES_SQUARES, ES_ABSOLUTES, ES_PRODUCTS, ES_LINE_FLOATS, ES_SCANNED_QUERIES, ES_SCANNED_POINTS
        ES_ROWS_AHEAD
        ES_CODE_BIAS, ES_RUN, ES_STRIP, ES_BLOCK, ES_MOST_CELL, ES_SIFTED, ES_RUN_WORDS, ES_FAN
        ES_BOUNDS, ES_MOST_SIFTED, ES_DIGIT_DEPTH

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

    enum:
        ES_THIN_COUNT
        ES_SPARSE_COLUMNS

    ctypedef struct es_thin:
        const void *many
        void *few
        double *small
        ptrdiff_t rows, count, length, many_stride, few_stride

    ctypedef struct es_sparse:
        const void *starts
        const void *indices
        const void *values
        ptrdiff_t rows
        int wide_indices, type

    ctypedef struct es_real_tiles:
        int size, width, vectors
        void (*pack)(const es_block *, const void *, const void *, const es_panels *) nogil
        void (*scale)(const es_panels *, ptrdiff_t, const void *, const void *) nogil
        void (*sum)(const es_panels *, const void *, double *, double *) nogil
        void (*multiply)(const es_product *) nogil
        void (*dots)(const void *, const char *, ptrdiff_t, ptrdiff_t, ptrdiff_t, double *) nogil
        void (*inner)(const es_thin *) nogil
        void (*combine)(const es_thin *, ptrdiff_t) nogil
        void (*gather)(const es_sparse *, const void *, ptrdiff_t, void *) nogil
        void (*scatter)(const es_sparse *, const void *, ptrdiff_t, void *) nogil

    ctypedef struct es_whole_tiles:
        int group, vectors
        void (*pack)(const es_block *, const float *, const float *, es_panels *, double *) nogil
        const char *(*as_right)(const es_panels *, char *) nogil
        void (*multiply)(const es_product *) nogil

    ctypedef struct es_digit_product:
        const es_panels *left
        const es_panels *right
        double *c
        char *space
        es_lookahead *ahead
        ptrdiff_t lanes, ldc
        int type

    ctypedef struct es_digit_tiles:
        int least_lanes, byte_depth
        void (*split)(const es_panels *, int) nogil
        void (*multiply)(const es_digit_product *) nogil

    ctypedef struct es_narrowing:
        const char *source "in"
        char *out
        const int32_t *offsets
        double scale
        ptrdiff_t count
        int kind, size, out_size, each

    ctypedef struct es_sweep:
        const double *a
        const double *u
        double *p
        ptrdiff_t ld, start, stop
        int upwards

    ctypedef struct es_tridiagonal:
        const double *diagonal
        const double *off
        ptrdiff_t size

    ctypedef struct es_pairs:
        double *values
        double *vectors
        double *residuals
        ptrdiff_t count, ld

    ctypedef struct es_eigen_tiles:
        void (*sweep)(const es_sweep *) nogil
        void (*add_rows)(
            const double *, ptrdiff_t, const double *, ptrdiff_t, ptrdiff_t, double *
        ) nogil
        void (*bisect)(const es_tridiagonal *, double, ptrdiff_t, ptrdiff_t, double *) nogil
        void (*twist)(const es_tridiagonal *, const es_pairs *, void *) nogil

    ctypedef struct es_frame:
        const double *origin
        double unit, low, high

    ctypedef struct es_gaps:
        const char *queries
        const char *points
        float *sums
        ptrdiff_t query_stride, point_stride, ld, count, bytes

    ctypedef struct es_chosen:
        const char *points
        const uint32_t *rows
        const double *divisors
        ptrdiff_t count, width, fetched
        int type, term

    ctypedef struct es_distance_tiles:
        int rate
        double (*distance)(const double *, const char *, int, ptrdiff_t, double, int) nogil
        void (*distances)(const double *, const es_chosen *, double *) nogil
        double (*byte_distance)(const uint8_t *, const uint8_t *, ptrdiff_t, int) nogil
        void (*widen)(const char *, int, ptrdiff_t, double, double *) nogil
        float (*largest)(const char *, int, ptrdiff_t) nogil
        double (*centre)(const char *, int, ptrdiff_t, double, const es_frame *, float *) nogil
        float (*round_bytes)(const float *, ptrdiff_t, uint8_t *) nogil
        void (*squared_gaps)(const es_gaps *) nogil
        void (*absolute_gaps)(const es_gaps *) nogil
        void (*byte_gaps)(const es_gaps *) nogil
        ptrdiff_t (*mark)(const float *, ptrdiff_t, float, uint64_t *) nogil
        float (*ranked_minimum)(const float *, ptrdiff_t, int, int) nogil

    ctypedef struct es_vector:
        const float *values
        const float *centre
        float least_step

    ctypedef struct es_prefix:
        ptrdiff_t width
        float error_weight, norm_weight, shrink

    ctypedef struct es_probe:
        float step, norm, slack, limit
        uint32_t blocks
        int marked

    ctypedef struct es_cell:
        const uint8_t *codes
        const float *steps
        const float *norms
        const float *slacks
        const float *limits
        ptrdiff_t stride, points, width
        ptrdiff_t ahead
        int fetch_start, fetch_stop
        bint keeps_bounds

    ctypedef struct es_tails:
        const int8_t *query
        const uint8_t *codes
        const float *steps
        const float *slacks
        const float *margins
        const float *bounds
        ptrdiff_t stride, width
        float step, slack, margin, threshold

    ctypedef struct es_code_tiles:
        int rate, queries
        float (*encode_point)(
            const es_vector *, const es_prefix *, const float *, ptrdiff_t, uint8_t *, float *,
            float *, ptrdiff_t,
        ) nogil
        void (*encode_queries)(
            const es_vector *, const float *, int, const es_prefix *, int32_t *, es_probe *
        ) nogil
        void (*sift)(const es_cell *, const int32_t *, es_probe *, int, void *, void *) nogil
        void (*refine)(const es_tails *, uint64_t *, uint32_t) nogil
        uint32_t (*box_distances)(const float *, const float *, ptrdiff_t, float, float *) nogil
        void (*centre_distances)(const float *, const float *, ptrdiff_t, float *) nogil
        float (*largest)(const float *, ptrdiff_t) nogil
        int32_t (*round_row)(const float *, ptrdiff_t, float, int, void *, float *) nogil
        int32_t (*row_dot)(const int16_t *, const int8_t *, ptrdiff_t) nogil

    ctypedef struct es_tiles:
        const char *name
        int rows
        const es_real_tiles *f32
        const es_real_tiles *f64
        const es_whole_tiles *bytes
        const es_whole_tiles *shorts
        const es_digit_tiles *digits
        int (*narrow)(const es_narrowing *) nogil
        const es_distance_tiles *distances
        const es_code_tiles *codes
        const es_eigen_tiles *eigen
        int (*unpack)(
            const double *, ptrdiff_t, const double *, const double *, const es_block *
        ) nogil

    const es_tiles *es_runnable_tiles(int)
    bint es_enable_tiles(const es_tiles *)
    ptrdiff_t es_type_size(int)


cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void *)
    int lowest_bit "__builtin_ctzll"(unsigned long long)


cdef inline ptrdiff_t round_up(ptrdiff_t value, ptrdiff_t unit) noexcept nogil:
    return (value + unit - 1) // unit * unit
