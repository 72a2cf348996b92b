/* The contract between the Cython kernels and the register tiles.
 *
 * Each instruction set fills one `es_tiles` table from the same sources, which are
 * compiled over its own header of vector operations (vector.h).
 *
 * Terms. A matrix is read with one axis as *lanes*, which lie side by side in a vector, and the
 * other as *depth*, which products sum over. A *panel* is `depth` consecutive vectors: `width`
 * lanes of the matrix, converted to the working type. Lanes past the matrix's edge hold finite
 * values that mean nothing, so tiles have no edge paths. Strides are in bytes unless they are
 * called `ld`. Nothing needs to be aligned. */
#ifndef ES_TILES_H
#define ES_TILES_H

#include <stddef.h>
#include <stdint.h>

enum { ES_FLOAT64, ES_FLOAT32, ES_FLOAT16, ES_UINT8 };

enum {
    ES_TILE_ROWS = 4,   /* with three vectors: 12 sums, 3 operands and 1 broadcast register */
    ES_REFLECTED = 8,   /* enough sums to hide the latency of a multiply-add */
    ES_CACHE_LINE = 64,
};

/* Part of a matrix in the caller's memory. Any byte from `data` up to `end` may be read. */
typedef struct {
    char *data;
    const char *end;
    ptrdiff_t lanes, depth, lane_stride, depth_stride;
    int type;
} es_block;

/* `count` panels, `stride` apart. */
typedef struct {
    char *data;
    ptrdiff_t stride, count, depth;
} es_panels;

/* Memory to fetch while a tile computes: `runs` runs of `length` bytes, `stride` apart.
 * The tile advances the cursor `at`, which ends the current run at `stop`; in a `hurry` it asks
 * for twice as much at a time. */
typedef struct {
    uintptr_t at, stop;
    ptrdiff_t length, stride, runs;
    int hurry;
} es_lookahead;

/* c[i * ldc + j] (+)= sum over p < depth of a[i][p * a_step] * (lane j of the panels at b),
 * for i < rows <= ES_TILE_ROWS and j < vectors * width. The sum is formed in the working type. */
typedef struct {
    const char *a[ES_TILE_ROWS];
    const char *b;
    double *c;
    es_lookahead *ahead;
    ptrdiff_t depth, a_step, b_stride, ldc;
    int rows, vectors, overwrite;
} es_product;

/* Tiles of one working type. Shifts and scales have that type, and NULL means none. */
typedef struct {
    int size;    /* bytes of a value */
    int width;   /* values in a vector */
    int vectors; /* the most that `multiply` takes */
    /* panels = block - lane_shift[lane] - depth_shift[p], with at most one of the two given */
    void (*pack)(const es_block *block, const void *lane_shift, const void *depth_shift,
                 const es_panels *panels);
    /* panels *= lane_scale[lane] * depth_scale[p] */
    void (*scale)(const es_panels *panels, ptrdiff_t lanes, const void *lane_scale,
                  const void *depth_scale);
    /* sums[lane] += sum of depth_scale[p] * value; squares[lane] += sum of value^2, if given */
    void (*sum)(const es_panels *panels, const void *depth_scale, double *sums, double *squares);
    void (*multiply)(const es_product *product);
    /* out[i] = row . (row i of w), for i < count; rows are contiguous and `depth` long */
    void (*dots)(const void *row, const char *w, ptrdiff_t w_stride, ptrdiff_t count,
                 ptrdiff_t depth, double *out);
} es_real_tiles;

/* Exact products of whole numbers of magnitude at most 255, as pairs of int16. */
typedef struct {
    int vectors;
    /* Turns float32 panels into pairs along the depth, in place, and halves `depth` (rounding up). */
    void (*pair_up)(es_panels *panels);
    /* As the real one, over paired panels; a depth up to 16,384 cannot overflow. */
    void (*multiply)(const es_product *product);
} es_pair_tiles;

/* Rows of a CSR matrix: `starts` has `rows + 1` entries of the same type as `indices`. */
typedef struct {
    const void *starts, *indices, *values;
    ptrdiff_t rows;
    int wide_indices; /* int64, else int32 */
    int type;         /* ES_FLOAT64 or ES_FLOAT32 */
} es_sparse;

/* Dense operands are contiguous float64 with `count` columns, a multiple of the double width. */
typedef struct {
    /* out = matrix @ dense */
    void (*gather)(const es_sparse *matrix, const double *dense, ptrdiff_t count, double *out);
    /* out += matrix.T @ dense */
    void (*scatter)(const es_sparse *matrix, const double *dense, ptrdiff_t count, double *out);
} es_sparse_tiles;

typedef struct {
    /* Over the lower triangle of the symmetric `a`: a -= v w^T + w v^T, then p += a u */
    void (*sweep)(double *a, ptrdiff_t ld, ptrdiff_t size, const double *v, const double *w,
                  const double *u, double *p);
    /* row -= factor * (row . u) * u, for ES_REFLECTED rows */
    void (*reflect)(const double *u, ptrdiff_t size, double factor, double *rows, ptrdiff_t ld);
} es_reflect_tiles;

/* out(lane, p) = c[p * ldc + lane] * scale[p] + offset[p], where `out` is float64 or float32,
 * `c` is padded to whole vectors of lanes, and NULL means none. Returns 0 if any is not finite. */
typedef int es_unpack(const double *c, ptrdiff_t ldc, const double *scale, const double *offset,
                      const es_block *out);

#include "search_tiles.h"

typedef struct {
    const char *name;
    const es_real_tiles *f32, *f64;
    const es_pair_tiles *pairs;
    const es_sparse_tiles *sparse;
    const es_search_tiles *search;
    const es_reflect_tiles *reflect;
    es_unpack *unpack;
} es_tiles;

/* The i-th table that this processor can run, preferred first; NULL after the last. */
const es_tiles *es_runnable_tiles(int i);

static inline ptrdiff_t es_type_size(int type) { return 8 >> type; }

#endif
