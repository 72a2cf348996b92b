/* The product tile (`es_product`), over these definitions from the including file: the vector
 * type `vsum`, VECTORS, WIDTH, the GROUP of values in a lane, and load_operand, splat_operand,
 * add_products and flush. Panels start with HEAD steps, from which first_sum starts each sum. */

enum {
    ROUND = 4, /* steps that are unrolled */
    FETCHES = ES_ROWS / 2, /* the most cache lines that a round asks for */
    /* Rows of `c` are asked for a few at a time, this many rounds apart: a core stalls when more
     * than about 16 lines are on their way. */
    ASKED_TOGETHER = ES_ROWS == 8 ? 1 : ES_ROWS,
    ASKING_ROUNDS = 4,
};

ES_INLINE void multiply_step(vsum sums[ES_ROWS][VECTORS], const char *const a[], ptrdiff_t at,
                             const char *b, ptrdiff_t b_stride, int rows, int vectors, int first)
{
    vsum lanes[VECTORS];
    ES_UNROLL for (int j = 0; j < vectors; j++) lanes[j] = load_operand(b + j * b_stride);
    ES_UNROLL for (int i = 0; i < rows; i++) {
        vsum value = splat_operand(a[i] + at);
        ES_UNROLL for (int j = 0; j < vectors; j++)
            sums[i][first + j] = add_products(value, lanes[j], sums[i][first + j]);
    }
}

/* One vector has too few sums to hide their latency, so it alternates between two sets. */
ES_INLINE void multiply_round(vsum sums[ES_ROWS][VECTORS], const char *const a[], ptrdiff_t *at,
                              ptrdiff_t a_step, const char **b, ptrdiff_t b_stride, uintptr_t *line,
                              uintptr_t pace, int rows, int vectors)
{
    ES_UNROLL for (int s = 0; s < ROUND; s++) {
        if (s % (ROUND / FETCHES) == 0) {
            __builtin_prefetch((const void *)*line, 0, 2);
            *line += pace;
        }
        multiply_step(sums, a, *at, *b + s * ES_VECTOR_BYTES, b_stride, rows, vectors, vectors == 1 && s % 2);
        *at += a_step;
        __asm__("" : "+r"(*at), "+r"(*line)); /* one register each, not one for each unrolled step */
    }
    *b += ROUND * ES_VECTOR_BYTES;
}

/* `rows` and `vectors` are constants at each call, so the sums live in registers. */
ES_INLINE void multiply_shape(const es_product *t, int rows, int vectors)
{
    const ptrdiff_t a_step = t->a_step, b_stride = t->b_stride;
    vsum sums[ES_ROWS][VECTORS] = {{{0}}};
    const char *a[ES_ROWS], *b = t->b + HEAD * ES_VECTOR_BYTES;
    ES_UNROLL for (int i = 0; i < rows; i++) {
        a[i] = t->a[i];
        ES_UNROLL for (int j = 0; j < vectors; j++) sums[i][j] = first_sum(a[i], a_step, t->b + j * b_stride);
    }
    es_lookahead *ahead = t->ahead;
    const ptrdiff_t products = ROUND * rows * vectors * WIDTH * GROUP;
    const int doublings = (products > ahead->products) + (FETCHES > 2 && products > 2 * ahead->products);
    ptrdiff_t at = HEAD * a_step, rounds = t->depth / ROUND;

    for (int asked = 0; rounds > 0;) {
        ptrdiff_t count = rounds;
        if (asked < rows) {
            for (const int stop = least(rows, asked + ASKED_TOGETHER); asked < stop; asked++) {
                const double *c = t->c + asked * t->ldc;
                ES_UNROLL for (int j = 0; j < vectors * WIDTH; j += ES_CACHE_LINE / 8) __builtin_prefetch(c + j, 1);
                __builtin_prefetch(c + vectors * WIDTH - 1, 1);
            }
            if (asked < rows)
                count = least(count, ASKING_ROUNDS);
        }
        /* With nothing left to fetch the same loop runs, on a line that is in the cache. */
        const int fetching = ahead->runs > 0;
        const uintptr_t pace = fetching ? ES_CACHE_LINE / FETCHES << doublings : 0;
        uintptr_t line = fetching ? ahead->at : (uintptr_t)b;
        if (fetching)
            count = least(count, (ptrdiff_t)((ahead->stop - line + FETCHES * pace - 1) / ES_CACHE_LINE) >> doublings);
        rounds -= count;
        do
            multiply_round(sums, a, &at, a_step, &b, b_stride, &line, pace, rows, vectors);
        while (--count);
        if (fetching && line >= ahead->stop) {
            ahead->runs--;
            ahead->stop += (uintptr_t)ahead->stride;
            line = (ahead->stop - (uintptr_t)ahead->length) & -(uintptr_t)ES_CACHE_LINE;
        }
        ahead->at = line;
    }
    for (ptrdiff_t left = t->depth % ROUND; left > 0; left--, at += a_step, b += ES_VECTOR_BYTES)
        multiply_step(sums, a, at, b, b_stride, rows, vectors, 0);

    double *c = t->c;
    const ptrdiff_t ldc = t->ldc;
    const int overwrite = t->overwrite;
    ES_UNROLL for (int i = 0; i < rows; i++) ES_UNROLL for (int j = 0; j < vectors; j++)
        flush(c + i * ldc + j * WIDTH, vectors == 1 ? sums[i][0] + sums[i][1] : sums[i][j], overwrite);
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
#if ES_ROWS == 8
    case 4: multiply_rows(t, 4); break;
    case 5: multiply_rows(t, 5); break;
    case 6: multiply_rows(t, 6); break;
    case 7: multiply_rows(t, 7); break;
#endif
    default: multiply_rows(t, ES_ROWS);
    }
}
