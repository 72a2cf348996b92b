/* The product tile (`es_product`), over these definitions from the including file: the vector
 * type `vsum`, VECTORS, WIDTH, and load_operand, splat_operand, add_products and flush. */

/* Steps between prefetches. One line in four steps is about what a core can draw from memory. */
enum { STEPS_PER_PREFETCH = 4 };

ES_INLINE void multiply_step(vsum sums[ES_TILE_ROWS][VECTORS], const char *const a[], ptrdiff_t at,
                             const char *b, ptrdiff_t b_stride, int rows, int vectors)
{
    vsum lanes[VECTORS];
    ES_UNROLL for (int j = 0; j < vectors; j++) lanes[j] = load_operand(b + j * b_stride);
    ES_UNROLL for (int i = 0; i < rows; i++) {
        vsum value = splat_operand(a[i] + at);
        ES_UNROLL for (int j = 0; j < vectors; j++)
            sums[i][j] = add_products(value, lanes[j], sums[i][j]);
    }
}

/* `rows` and `vectors` are constants at each call, so the sums live in registers. */
ES_INLINE void multiply_shape(const es_product *t, int rows, int vectors)
{
    vsum sums[ES_TILE_ROWS][VECTORS];
    const char *a[ES_TILE_ROWS], *b = t->b;
    ES_UNROLL for (int i = 0; i < rows; i++) {
        a[i] = t->a[i];
        ES_UNROLL for (int j = 0; j < vectors; j++) {
            sums[i][j] = (vsum){0};
            __builtin_prefetch(t->c + i * t->ldc + j * WIDTH, 1);
        }
        __builtin_prefetch(t->c + i * t->ldc + vectors * WIDTH - 1, 1);
    }
    const ptrdiff_t a_step = t->a_step, b_stride = t->b_stride;
    es_lookahead *ahead = t->ahead;
    ptrdiff_t at = 0, left = t->depth;

    while (ahead->runs > 0 && left >= STEPS_PER_PREFETCH) {
        uintptr_t line = ahead->at;
        ptrdiff_t lines = (ptrdiff_t)(ahead->stop - line + ES_CACHE_LINE - 1) / ES_CACHE_LINE;
        lines = least(lines, left / STEPS_PER_PREFETCH);
        left -= lines * STEPS_PER_PREFETCH;
        for (; lines > 0; lines--, line += ES_CACHE_LINE) {
            __builtin_prefetch((const void *)line, 0, 2);
            ES_UNROLL for (int s = 0; s < STEPS_PER_PREFETCH; s++, at += a_step, b += ES_VECTOR_BYTES)
                multiply_step(sums, a, at, b, b_stride, rows, vectors);
        }
        if (line >= ahead->stop) {
            ahead->runs--;
            ahead->stop += (uintptr_t)ahead->stride;
            line = (ahead->stop - (uintptr_t)ahead->length) & -(uintptr_t)ES_CACHE_LINE;
        }
        ahead->at = line;
    }
    _Pragma("GCC unroll 4") for (; left > 0; left--, at += a_step, b += ES_VECTOR_BYTES)
        multiply_step(sums, a, at, b, b_stride, rows, vectors);

    double *c = t->c;
    const ptrdiff_t ldc = t->ldc;
    const int overwrite = t->overwrite;
    ES_UNROLL for (int i = 0; i < rows; i++) ES_UNROLL for (int j = 0; j < vectors; j++)
        flush(c + i * ldc + j * WIDTH, sums[i][j], overwrite);
}

ES_INLINE void multiply_rows(const es_product *t, int rows)
{
    if (t->vectors == 1)
        multiply_shape(t, rows, 1);
    else if (t->vectors == 2)
        multiply_shape(t, rows, 2);
    else
        multiply_shape(t, rows, VECTORS);
}

static void multiply(const es_product *t)
{
    switch (t->rows) {
    case 1: multiply_rows(t, 1); break;
    case 2: multiply_rows(t, 2); break;
    case 3: multiply_rows(t, 3); break;
    default: multiply_rows(t, ES_TILE_ROWS);
    }
}
