/* Products of long rows with a few others, all read in place (`es_thin`), over what real.h needs.
 *
 * A tile that overhangs an edge repeats the last row, so both copies compute the same values. */

enum {
    FEW = ES_ROWS, /* of the few rows, in a tile */
    MANY = 3, /* of the many rows in a tile of `inner`, and vectors in a tile of `combine` */
    INNER_STEPS = 256, /* terms that are summed in the working type */
};

ES_INLINE const real *row_at(const void *rows, ptrdiff_t stride, ptrdiff_t i)
{
    return (const real *)((const char *)rows + i * stride);
}

ES_INLINE double value_at(const real *row, ptrdiff_t p) { return read_value((const char *)(row + p), REAL_TYPE); }

ES_INLINE double total_of(vsum v)
{
    typedef real part __attribute__((vector_size(16)));
    enum { PARTS = ES_VECTOR_BYTES / 16 };
    part parts[PARTS];
    memcpy(parts, &v, sizeof v);
    ES_UNROLL for (int half = PARTS / 2; half > 0; half /= 2)
        ES_UNROLL for (int i = 0; i < half; i++) parts[i] += parts[i + half];
    ES_UNROLL for (int half = WIDTH / PARTS / 2; half > 0; half /= 2)
        ES_UNROLL for (int i = 0; i < half; i++) parts[0][i] += parts[0][i + half];
    return parts[0][0];
}

/* Columns `start` to `stop` of a tile, which fetches its share of the rows of the next. */
static void inner_tile(const es_thin *t, ptrdiff_t row, ptrdiff_t first, ptrdiff_t start, ptrdiff_t stop)
{
    const real *x[MANY], *w[FEW];
    ES_UNROLL for (int i = 0; i < MANY; i++) x[i] = row_at(t->many, t->many_stride, least(row + i, t->rows - 1));
    ES_UNROLL for (int j = 0; j < FEW; j++) w[j] = row_at(t->few, t->few_stride, least(first + j, t->count - 1));
    const ptrdiff_t tiles = (t->count + FEW - 1) / FEW, pace = ES_VECTOR_BYTES / tiles;
    /* Nothing past the last row is asked for: an absent page would be looked up at every step. */
    const ptrdiff_t stride = row + 2 * MANY <= t->rows ? t->many_stride : 0;
    uintptr_t ahead = (uintptr_t)(x[0] + start + (stop - start) * (first / FEW) / tiles) + MANY * stride;
    vsum sums[MANY][FEW] = {{{0}}};
    ptrdiff_t p = start;
    for (; p + WIDTH <= stop; p += WIDTH, ahead += pace) {
        vsum lanes[MANY];
        ES_UNROLL for (int i = 0; i < MANY; i++) {
            lanes[i] = load_operand(x[i] + p);
            __builtin_prefetch((const void *)(ahead + i * stride), 0, 2);
        }
        ES_UNROLL for (int j = 0; j < FEW; j++) {
            vsum v = load_operand(w[j] + p);
            ES_KEEP_IN_REGISTER(v);
            ES_UNROLL for (int i = 0; i < MANY; i++) sums[i][j] = add_products(lanes[i], v, sums[i][j]);
        }
    }
    double totals[MANY][FEW];
    ES_UNROLL for (int i = 0; i < MANY; i++) ES_UNROLL for (int j = 0; j < FEW; j++) totals[i][j] = total_of(sums[i][j]);
    for (int i = 0; i < least(MANY, t->rows - row); i++)
        for (int j = 0; j < least(FEW, t->count - first); j++) {
            for (ptrdiff_t q = p; q < stop; q++)
                totals[i][j] += value_at(x[i], q) * w[j][q];
            t->small[(row + i) * t->count + first + j] += totals[i][j];
        }
}

static void inner(const es_thin *t)
{
    for (ptrdiff_t row = 0; row < t->rows; row += MANY)
        for (ptrdiff_t p = 0; p < t->length; p += INNER_STEPS * WIDTH)
            for (ptrdiff_t first = 0; first < t->count; first += FEW)
                inner_tile(t, row, first, p, least(p + INNER_STEPS * WIDTH, t->length));
}

/* `factors` has FEW values for each of the many rows. */
ES_INLINE void combine_tile(const es_thin *t, const real *factors, ptrdiff_t first, ptrdiff_t p, int vectors,
                            ptrdiff_t ahead)
{
    real *out[FEW];
    vsum sums[FEW][MANY];
    ES_UNROLL for (int j = 0; j < FEW; j++) {
        out[j] = (real *)row_at(t->few, t->few_stride, least(first + j, t->count - 1)) + p;
        ES_UNROLL for (int v = 0; v < vectors; v++) sums[j][v] = load_operand(out[j] + v * WIDTH);
    }
    const ptrdiff_t stride = t->many_stride;
    const char *x = (const char *)t->many + p * sizeof(real);
    for (const real *stop = factors + t->rows * FEW; factors < stop; factors += FEW, x += stride) {
        vsum lanes[MANY];
        __builtin_prefetch((const void *)((uintptr_t)x + ahead), 0, 2);
        ES_UNROLL for (int v = 0; v < vectors; v++) lanes[v] = load_operand(x + v * ES_VECTOR_BYTES);
        ES_UNROLL for (int j = 0; j < FEW; j++) {
            const vsum factor = splat(factors[j]);
            ES_UNROLL for (int v = 0; v < vectors; v++) sums[j][v] = add_products(factor, lanes[v], sums[j][v]);
        }
    }
    ES_UNROLL for (int j = 0; j < FEW; j++)
        ES_UNROLL for (int v = 0; v < vectors; v++) store(out[j] + v * WIDTH, sums[j][v]);
}

static void combine(const es_thin *t, ptrdiff_t ahead)
{
    real factors[ES_THIN_COUNT / FEW][ES_THIN_ROWS * FEW];
    const ptrdiff_t tiles = (t->count + FEW - 1) / FEW, share = MANY * ES_VECTOR_BYTES / tiles;
    for (ptrdiff_t i = 0; i < t->rows; i++)
        for (ptrdiff_t j = 0; j < tiles * FEW; j++)
            factors[j / FEW][i * FEW + j % FEW] = (real)t->small[i * t->count + least(j, t->count - 1)];
    ptrdiff_t p = 0;
    for (; p + MANY * WIDTH <= t->length; p += MANY * WIDTH)
        for (ptrdiff_t tile = 0; tile < tiles; tile++)
            combine_tile(t, factors[tile], tile * FEW, p, MANY, ahead + tile * share);
    for (; p + WIDTH <= t->length; p += WIDTH)
        for (ptrdiff_t tile = 0; tile < tiles; tile++)
            combine_tile(t, factors[tile], tile * FEW, p, 1, ahead);
    for (; p < t->length; p++)
        for (ptrdiff_t j = 0; j < t->count; j++) {
            double total = 0;
            for (ptrdiff_t i = 0; i < t->rows; i++)
                total += t->small[i * t->count + j] * value_at(row_at(t->many, t->many_stride, i), p);
            ((real *)row_at(t->few, t->few_stride, j))[p] += (real)total;
        }
}
