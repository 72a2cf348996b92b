/* Products of CSR rows with a dense float64 matrix (`es_sparse_tiles`). */
#include "vector.h"

enum { MOST_VECTORS = 4 }; /* of the dense matrix's columns, held in registers along a row */

ES_INLINE ptrdiff_t index_at(const void *indices, ptrdiff_t i, int wide)
{
    return wide ? (ptrdiff_t)((const int64_t *)indices)[i] : ((const int32_t *)indices)[i];
}

/* Entries whose indices are read before any of their stores. Where store bypass is disabled, as
 * in most VMs, a load waits until the addresses of all earlier stores are known. */
enum { TOGETHER = 8 };

ES_INLINE void add_entries(const void *indices, const char *values, ptrdiff_t first, int count, vf64 v[],
                           vf64 other[], double *far, ptrdiff_t ld, int vectors, int scatter, int wide,
                           int type)
{
    double *lines[TOGETHER];
    ES_UNROLL for (int i = 0; i < count; i++) {
        lines[i] = far + index_at(indices, first + i, wide) * ld;
        if (scatter)
            __asm__ volatile("" : "+r"(lines[i]));
    }
    ES_UNROLL for (int i = 0; i < count; i++) {
        const vf64 x = splat_f64(read_value(values + (first + i) * es_type_size(type), type));
        ES_UNROLL for (int j = 0; j < vectors; j++) {
            double *at = lines[i] + j * F64_WIDTH;
            if (scatter)
                store_f64(at, fma_f64(x, v[j], load_f64(at)));
            else if (i % 2) /* two chains take turns, to hide the latency */
                other[j] = fma_f64(x, load_f64(at), other[j]);
            else
                v[j] = fma_f64(x, load_f64(at), v[j]);
        }
    }
}

/* One row against `vectors` vectors of columns. `near` is the row's own line of the dense
 * matrices, `far` the matrix that its column indices point into. */
ES_INLINE void row_product(const es_sparse *m, ptrdiff_t row, double *near, double *far,
                           ptrdiff_t ld, int vectors, int scatter, int wide, int type)
{
    const void *indices = m->indices;
    const char *values = m->values;
    vf64 v[MOST_VECTORS] = {{0}}, other[MOST_VECTORS] = {{0}};
    if (scatter)
        ES_UNROLL for (int j = 0; j < vectors; j++) v[j] = load_f64(near + j * F64_WIDTH);
    ptrdiff_t i = index_at(m->starts, row, wide);
    const ptrdiff_t stop = index_at(m->starts, row + 1, wide);
    for (; i + TOGETHER <= stop; i += TOGETHER)
        add_entries(indices, values, i, TOGETHER, v, other, far, ld, vectors, scatter, wide, type);
    for (; i < stop; i++)
        add_entries(indices, values, i, 1, v, other, far, ld, vectors, scatter, wide, type);
    if (!scatter)
        ES_UNROLL for (int j = 0; j < vectors; j++) store_f64(near + j * F64_WIDTH, v[j] + other[j]);
}

ES_INLINE void rows_product(const es_sparse *m, double *near, double *far, ptrdiff_t count,
                            int scatter, int wide, int type)
{
    for (ptrdiff_t row = 0; row < m->rows; row++, near += count) {
        ptrdiff_t j = 0;
        ES_UNROLL for (int vectors = MOST_VECTORS; vectors > 0; vectors /= 2)
            for (; j + vectors * F64_WIDTH <= count; j += vectors * F64_WIDTH)
                row_product(m, row, near + j, far + j, count, vectors, scatter, wide, type);
    }
}

ES_INLINE void product(const es_sparse *m, double *near, double *far, ptrdiff_t count, int scatter)
{
    if (m->wide_indices && m->type == ES_FLOAT64)
        rows_product(m, near, far, count, scatter, 1, ES_FLOAT64);
    else if (m->wide_indices)
        rows_product(m, near, far, count, scatter, 1, ES_FLOAT32);
    else if (m->type == ES_FLOAT64)
        rows_product(m, near, far, count, scatter, 0, ES_FLOAT64);
    else
        rows_product(m, near, far, count, scatter, 0, ES_FLOAT32);
}

static void gather(const es_sparse *m, const double *dense, ptrdiff_t count, double *out)
{
    product(m, out, (double *)dense, count, 0);
}

static void scatter(const es_sparse *m, const double *dense, ptrdiff_t count, double *out)
{
    product(m, (double *)dense, out, count, 1);
}

const es_sparse_tiles ES_SPARSE_TILES = {gather, scatter};
