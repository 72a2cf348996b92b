/* Products of CSR rows with a dense matrix (`gather` and `scatter`), over what real.h needs. */

enum { LANES = (int)WIDTH < (int)ES_SPARSE_COLUMNS ? (int)WIDTH : (int)ES_SPARSE_COLUMNS };
typedef real vline __attribute__((vector_size(LANES * sizeof(real))));
typedef vline any_vline ES_ANYWHERE;

ES_INLINE vline add_unfused(vline a, vline b, vline c) { return a * b + c; }
#define add_line(a, b, c) _Generic(c, vsum: add_products, default: add_unfused)(a, b, c)

enum {
    MOST_LINES = 4, /* vectors of the dense matrix's columns, held in registers along a row */
    /* Entries whose indices are read before any of their stores. Where store bypass is disabled,
     * as in most VMs, a load waits until the addresses of all earlier stores are known. */
    TOGETHER = 8,
    ENTRIES_AHEAD = 256, /* how far ahead the matrix is fetched */
    /* The end of a short row is mispredicted, which stops the processor from running ahead. So its
     * entries fetch the dense lines of later ones. */
    SHORT_ROW = 32,
    LINES_AHEAD = 40,
};

ES_INLINE ptrdiff_t index_at(const void *indices, ptrdiff_t i, int wide)
{
    return wide ? (ptrdiff_t)((const int64_t *)indices)[i] : ((const int32_t *)indices)[i];
}

/* `near` holds the row's own line of one dense matrix, and its indices point into `far`. A gather
 * takes turns among all of `near`, to hide the latency of a sum. */
ES_INLINE void add_entries(const es_sparse m, ptrdiff_t first, int count, vline near[MOST_LINES], real *far,
                           ptrdiff_t ld, int vectors, int scatter, int fetch)
{
    real *lines[TOGETHER];
    ES_UNROLL for (int i = 0; i < count; i++) {
        lines[i] = far + index_at(m.indices, first + i, m.wide_indices) * ld;
        if (fetch)
            __builtin_prefetch(far + index_at(m.indices, first + i + LINES_AHEAD, m.wide_indices) * ld);
        if (scatter)
            __asm__ volatile("" : "+r"(lines[i]));
    }
    ES_UNROLL for (int i = 0; i < count; i++) {
        const real value = (real)read_value((const char *)m.values + (first + i) * es_type_size(m.type), m.type);
        const vline x = value - (vline){0};
        ES_UNROLL for (int j = 0; j < vectors; j++) {
            any_vline *at = (any_vline *)(lines[i] + j * LANES);
            const int turn = (i * vectors + j) % MOST_LINES;
            if (scatter)
                *at = add_line(x, near[j], (vline)*at);
            else
                near[turn] = add_line(x, *at, near[turn]);
        }
    }
}

ES_INLINE void rows_product(const es_sparse m, real *own, real *far, ptrdiff_t ld, int vectors, int scatter)
{
    const ptrdiff_t end = index_at(m.starts, m.rows, m.wide_indices);
    for (ptrdiff_t row = 0; row < m.rows; row++, own += ld) {
        any_vline *line = (any_vline *)own;
        vline near[MOST_LINES] = {{0}};
        if (scatter)
            ES_UNROLL for (int j = 0; j < vectors; j++) near[j] = line[j];
        ptrdiff_t i = index_at(m.starts, row, m.wide_indices);
        const ptrdiff_t stop = index_at(m.starts, row + 1, m.wide_indices);
        if (ld == ES_SPARSE_COLUMNS && stop - i < SHORT_ROW && stop + LINES_AHEAD <= end)
            for (; i < stop; i++)
                add_entries(m, i, 1, near, far, ld, vectors, scatter, 1);
        for (; i + TOGETHER <= stop; i += TOGETHER) {
            __builtin_prefetch((const char *)m.indices + (i + ENTRIES_AHEAD) * (m.wide_indices ? 8 : 4));
            __builtin_prefetch((const char *)m.values + (i + ENTRIES_AHEAD) * es_type_size(m.type));
            add_entries(m, i, TOGETHER, near, far, ld, vectors, scatter, 0);
        }
        for (; i < stop; i++)
            add_entries(m, i, 1, near, far, ld, vectors, scatter, 0);
        if (!scatter) {
            ES_UNROLL for (int j = vectors; j < MOST_LINES; j++) near[j % vectors] += near[j];
            ES_UNROLL for (int j = 0; j < vectors; j++) line[j] = near[j];
        }
    }
}

ES_INLINE void typed_product(es_sparse m, real *own, real *far, ptrdiff_t count, int scatter, int wide, int type)
{
    m.wide_indices = wide, m.type = type; /* now constants */
    if (count == ES_SPARSE_COLUMNS) { /* so that an index is shifted, not multiplied */
        rows_product(m, own, far, ES_SPARSE_COLUMNS, ES_SPARSE_COLUMNS / LANES, scatter);
        return;
    }
    ptrdiff_t j = 0;
    ES_UNROLL for (int vectors = MOST_LINES; vectors > 0; vectors /= 2)
        for (; j + vectors * LANES <= count; j += vectors * LANES)
            rows_product(m, own + j, far + j, count, vectors, scatter);
}

ES_INLINE void sparse_product(const es_sparse *m, real *own, real *far, ptrdiff_t count, int scatter)
{
    if (m->wide_indices && m->type == ES_FLOAT64)
        typed_product(*m, own, far, count, scatter, 1, ES_FLOAT64);
    else if (m->wide_indices)
        typed_product(*m, own, far, count, scatter, 1, ES_FLOAT32);
    else if (m->type == ES_FLOAT64)
        typed_product(*m, own, far, count, scatter, 0, ES_FLOAT64);
    else
        typed_product(*m, own, far, count, scatter, 0, ES_FLOAT32);
}

static void gather(const es_sparse *m, const void *dense, ptrdiff_t count, void *out)
{
    sparse_product(m, out, (real *)dense, count, 0);
}

static void scatter(const es_sparse *m, const void *dense, ptrdiff_t count, void *out)
{
    sparse_product(m, (real *)dense, out, count, 1);
}
