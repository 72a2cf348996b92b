/* The tiles that read stored rows (`es_distance_tiles`). */
#include "vector.h"

/* Calls `function` with `type` as a constant, so that each type gets a loop of its own. */
#define FOR_TYPE(type, function, ...)                                                              \
    (type == ES_FLOAT64   ? function(ES_FLOAT64, __VA_ARGS__)                                      \
     : type == ES_FLOAT32 ? function(ES_FLOAT32, __VA_ARGS__)                                      \
     : type == ES_FLOAT16 ? function(ES_FLOAT16, __VA_ARGS__)                                      \
     : type == ES_UINT8   ? function(ES_UINT8, __VA_ARGS__)                                        \
     : type == ES_INT8    ? function(ES_INT8, __VA_ARGS__)                                         \
     : type == ES_INT16   ? function(ES_INT16, __VA_ARGS__)                                        \
     : type == ES_UINT16  ? function(ES_UINT16, __VA_ARGS__)                                       \
                          : function(ES_BFLOAT16, __VA_ARGS__))

enum { GROUP = F32_WIDTH > 8 ? F32_WIDTH : 8, ACCUMULATORS = 8, PARTS = GROUP / F64_WIDTH };

/* F32_WIDTH values of a type narrower than float32, which holds them exactly. */
ES_INLINE vf32 load_narrow(int type, const char *p)
{
    if (type == ES_FLOAT16)
        return load_halves(p);
    if (type == ES_BFLOAT16)
        return (vf32)((vu32)load_shorts_i32(p) << 16);
    const int sign = type == ES_INT8 ? 0x80 : type == ES_INT16 ? 0x8000 : 0;
    const vi32 bits = es_type_size(type) == 1 ? load_bytes_i32(p) : load_shorts_i32(p);
    return __builtin_convertvector((bits ^ sign) - sign, vf32);
}

/* GROUP values */
ES_INLINE void load_group(int type, const char *p, vf64 x[PARTS])
{
    const ptrdiff_t size = es_type_size(type);
    ES_UNROLL for (int j = 0; j < PARTS; j++) {
        if (size >= 4) {
            x[j] = load_as_f64(p + j * F64_WIDTH * size, type);
        } else {
            const vf32 v = load_narrow(type, p + j / 2 * F32_WIDTH * size);
            x[j] = j % 2 ? high_f64(v) : low_f64(v);
        }
    }
}

/* Its exponent is too small by the difference of the two types' biases, unless it is all ones. */
ES_INLINE float from_half(uint32_t half)
{
    const uint32_t size = half & 0x7fff, sign = (half & 0x8000) << 16;
    const union { uint32_t bits; float value; } scaled = {sign | size << 13 | (size >= 0x7c00 ? 0x7f800000 : 0)};
    return size < 0x400 ? (float)(sign ? -(int32_t)size : (int32_t)size) * 0x1p-24f : scaled.value * 0x1p112f;
}

ES_INLINE double load_one(int type, const char *p)
{
    if (es_type_size(type) >= 4)
        return read_value(p, type);
    if (es_type_size(type) == 1)
        return type == ES_INT8 ? *(const int8_t *)p : *(const uint8_t *)p;
    uint16_t bits;
    memcpy(&bits, p, sizeof bits);
    if (type == ES_BFLOAT16)
        return (union { uint32_t bits; float value; }){(uint32_t)bits << 16}.value;
    return type == ES_FLOAT16 ? from_half(bits) : type == ES_INT16 ? (float)(int16_t)bits : (float)bits;
}

/* x / divisor, given 1 / divisor. Two fused steps mend a product by the rounded reciprocal to the very
 * bits of the quotient (Brisebarre, Muller and Raina, 2004), in a quarter of its time. That needs no
 * step to underflow, and values of the narrow types cannot. */
ES_INLINE vf64 divide(int type, vf64 x, double divisor, double reciprocal)
{
#if (defined(__FMA__) || defined(__aarch64__)) && !defined(ES_UNFUSED)
    if (type != ES_FLOAT64) {
        const vf64 rough = x * reciprocal;
        return fma_f64(fma_f64(rough, splat_f64(-divisor), x), splat_f64(reciprocal), rough);
    }
#endif
    (void)type, (void)reciprocal;
    return x / divisor;
}

/* The build's -ffp-contract=off keeps the products and sums apart. */
ES_INLINE void add_group(int type, const char *query, const char *point, double divisor, double reciprocal,
                         int divided, int term, vf64 sums[])
{
    vf64 x[PARTS];
    load_group(type, point, x);
    ES_UNROLL for (int j = 0; j < PARTS; j++) {
        const vf64 q = load_f64(query + j * ES_VECTOR_BYTES);
        const vf64 gap = q - (divided ? divide(type, x[j], divisor, reciprocal) : x[j]);
        sums[j % (ACCUMULATORS / F64_WIDTH)] +=
            term == ES_SQUARES ? gap * gap : term == ES_PRODUCTS ? q * x[j] : (vf64)((vu64)gap << 1 >> 1);
    }
}

ES_INLINE void sum_terms(int type, const double *query, const char *point, ptrdiff_t count,
                        double divisor, int divided, int term, double *restrict lanes)
{
    const ptrdiff_t size = es_type_size(type);
    vf64 sums[ACCUMULATORS / F64_WIDTH] = {{0}};
    const double reciprocal = 1 / divisor;
    ptrdiff_t p = 0;
    for (; p + GROUP <= count; p += GROUP)
        add_group(type, (const char *)(query + p), point + p * size, divisor, reciprocal, divided, term, sums);
#ifdef ES_PADS_CHEAPLY /* zeros on both sides add nothing */
    if (p < count) {
        vi32 space[2][2];
        add_group(type, padded(query + p, 8 * (count - p), space[0]), padded(point + p * size, (count - p) * size, space[1]),
                  divisor, reciprocal, divided, term, sums);
        p = count;
    }
#endif
    ES_UNROLL for (int j = 0; j < ACCUMULATORS / F64_WIDTH; j++) store_f64(lanes + j * F64_WIDTH, sums[j]);
    for (; p < count; p++) {
        const double x = load_one(type, point + p * size), gap = query[p] - (divided ? x / divisor : x);
        lanes[p % ACCUMULATORS] +=
            term == ES_SQUARES ? gap * gap : term == ES_PRODUCTS ? query[p] * x : __builtin_fabs(gap);
    }
}

ES_INLINE int sum_rows(int type, const double *query, const es_chosen *chosen, ptrdiff_t first, ptrdiff_t count,
                       int divided, int term, double *restrict lanes)
{
    const es_chosen c = *chosen;
    const ptrdiff_t stride = c.width * es_type_size(type);
    for (ptrdiff_t i = first; i < first + count; i++, lanes += ACCUMULATORS) {
        const ptrdiff_t row = c.rows ? c.rows[i] : i;
        if (c.fetched && i + ES_ROWS_AHEAD < c.count) {
            const char *ahead = c.points + c.rows[i + ES_ROWS_AHEAD] * stride;
            _Pragma("GCC unroll 1") for (ptrdiff_t at = 0; at < c.fetched; at += ES_CACHE_LINE)
                __builtin_prefetch(ahead + at);
            __builtin_prefetch(ahead + c.fetched - 1);
        }
        const double divisor = divided && c.divisors[row] ? c.divisors[row] : 1;
        sum_terms(type, query, c.points + row * stride, c.width, divisor, divided, term, lanes);
    }
    return 0;
}

/* Apart, so that tools/check-clang-cl can tell that `accumulate` has no fused step. */
__attribute__((noinline)) static void accumulate_divided(const double *query, const es_chosen *c, ptrdiff_t first,
                                                         ptrdiff_t count, double *lanes)
{
    FOR_TYPE(c->type, sum_rows, query, c, first, count, 1, ES_SQUARES, lanes);
}

/* Fills the defining sum's accumulators for `count` of the rows. */
__attribute__((noinline)) static void accumulate(const double *query, const es_chosen *c, ptrdiff_t first,
                                                 ptrdiff_t count, double *lanes)
{
    if (c->term == ES_PRODUCTS)
        FOR_TYPE(c->type, sum_rows, query, c, first, count, 0, ES_PRODUCTS, lanes);
    else if (c->term == ES_ABSOLUTES)
        FOR_TYPE(c->type, sum_rows, query, c, first, count, 0, ES_ABSOLUTES, lanes);
    else if (c->divisors)
        accumulate_divided(query, c, first, count, lanes);
    else
        FOR_TYPE(c->type, sum_rows, query, c, first, count, 0, ES_SQUARES, lanes);
}

static double distance(const double *query, const char *point, int type, ptrdiff_t count,
                       double divisor, int term)
{
    const es_chosen one = {point, NULL, divisor == 1 ? NULL : &divisor, 1, count, 0, type, term};
    double lanes[ACCUMULATORS], total = 0;
    accumulate(query, &one, 0, 1, lanes);
    ES_UNROLL for (int j = 0; j < ACCUMULATORS; j++) total += lanes[j];
    return total;
}

/* Adding a row's accumulators in order is most of a short row's time, so here rows do that side by side. */
static void distances(const double *query, const es_chosen *chosen, double *out)
{
    enum { TOGETHER = 32 };
    double lanes[TOGETHER][ACCUMULATORS];
    for (ptrdiff_t first = 0; first < chosen->count; first += TOGETHER) {
        const ptrdiff_t count = least(TOGETHER, chosen->count - first);
        accumulate(query, chosen, first, count, lanes[0]);
        ptrdiff_t i = 0;
        for (; i + F64_WIDTH <= count; i += F64_WIDTH) {
            vf64 total = {0}, v[F64_WIDTH];
            ES_UNROLL for (int part = 0; part < ACCUMULATORS; part += F64_WIDTH) {
                ES_UNROLL for (int j = 0; j < F64_WIDTH; j++) v[j] = load_f64(lanes[i + j] + part);
                transpose_f64(v);
                ES_UNROLL for (int j = 0; j < F64_WIDTH; j++) total += v[j];
            }
            store_f64(out + first + i, total);
        }
        for (; i < count; i++) {
            double total = 0;
            ES_UNROLL for (int j = 0; j < ACCUMULATORS; j++) total += lanes[i][j];
            out[first + i] = total;
        }
    }
}

static double byte_distance(const uint8_t *query, const uint8_t *point, ptrdiff_t count, int term)
{
    enum { RUN = 32768 }; /* 255^2 times this fits in int32 */
    const ptrdiff_t whole = count / ES_VECTOR_BYTES * ES_VECTOR_BYTES;
    int64_t total = 0;
    ptrdiff_t p = 0;
    while (p < whole) {
        const ptrdiff_t stop = least(whole, p + RUN);
        vi32 sum = {0};
        for (; term == ES_SQUARES && p < stop; p += ES_GAP_BYTES)
            sum = add_squared_gaps(query + p, point + p, sum);
        for (; p < stop; p += ES_VECTOR_BYTES)
            sum = add_absolute_gaps(load_i32(query + p), load_i32(point + p), sum);
        total += total_i32(sum);
    }
    for (; p < count; p++) {
        const int gap = __builtin_abs(query[p] - point[p]);
        total += term == ES_SQUARES ? gap * gap : gap;
    }
    return (double)total;
}

ES_INLINE int widen_type(int type, const char *row, ptrdiff_t count, double divisor, double *out)
{
    const double reciprocal = 1 / divisor;
    ptrdiff_t p = 0;
    for (; p + GROUP <= count; p += GROUP) {
        vf64 x[PARTS];
        load_group(type, row + p * es_type_size(type), x);
        ES_UNROLL for (int j = 0; j < PARTS; j++)
            store_f64(out + p + j * F64_WIDTH, divisor == 1 ? x[j] : divide(type, x[j], divisor, reciprocal));
    }
    for (; p < count; p++)
        out[p] = load_one(type, row + p * es_type_size(type)) / divisor;
    return 0;
}

static void widen(const char *row, int type, ptrdiff_t count, double divisor, double *out)
{
    FOR_TYPE(type, widen_type, row, count, divisor, out);
}

/* The bits of sizes are in the order of the sizes, and those of NaN are above them all. */
ES_INLINE float largest_type(int type, const char *values, ptrdiff_t count)
{
    const ptrdiff_t size = es_type_size(type);
    union { int32_t bits; float value; } most = {0}, one;
    vi32 lanes[4] = {{0}};
    ptrdiff_t p = 0;
    for (; p + 4 * F32_WIDTH <= count; p += 4 * F32_WIDTH)
        ES_UNROLL for (int j = 0; j < 4; j++) {
            const char *at = values + (p + j * F32_WIDTH) * size;
            const vi32 bits = (size < 4 ? (vi32)load_narrow(type, at) : load_i32(at)) & INT32_MAX;
            const vi32 is_larger = bits > lanes[j];
            lanes[j] = (bits & is_larger) | (lanes[j] & ~is_larger);
        }
    for (int i = 0; i < 4 * F32_WIDTH; i++)
        most.bits = lanes[i / F32_WIDTH][i % F32_WIDTH] > most.bits ? lanes[i / F32_WIDTH][i % F32_WIDTH] : most.bits;
    for (; p < count; p++) {
        one.value = __builtin_fabsf((float)load_one(type, values + p * size));
        most = one.bits > most.bits ? one : most;
    }
    return most.value;
}

static float largest(const char *values, int type, ptrdiff_t count)
{
    return FOR_TYPE(type, largest_type, values, count);
}

ES_INLINE void centre_group(int type, const char *row, double factor, const char *origin, const es_frame *frame,
                            vf64 squares[PARTS], float *out)
{
    vf64 x[PARTS];
    load_group(type, row, x);
    ES_UNROLL for (int j = 0; j < PARTS; j++) {
        const vf64 gap = x[j] * factor - load_f64(origin + j * ES_VECTOR_BYTES);
        const vf64 v = clamp_f64(gap * frame->unit, splat_f64(frame->low), splat_f64(frame->high));
        squares[j] = fma_f64(v, v, squares[j]);
        *(any_half_vf32 *)(out + j * F64_WIDTH) = __builtin_convertvector(v, half_vf32);
    }
}

ES_INLINE double centre_type(int type, const char *row, ptrdiff_t count, double factor,
                             const es_frame *given, float *out)
{
    const es_frame frame = *given;
    const ptrdiff_t size = es_type_size(type);
    vf64 squares[PARTS] = {{0}};
    double total = 0;
    ptrdiff_t p = 0;
    if (count % ES_LINE_FLOATS)
        memset(out + count - count % ES_LINE_FLOATS, 0, sizeof(float) * ES_LINE_FLOATS);
    for (; p + GROUP <= count; p += GROUP)
        centre_group(type, row + p * size, factor, (const char *)(frame.origin + p), &frame, squares, out + p);
#ifdef ES_PADS_CHEAPLY /* every frame holds zero */
    if (p < count) {
        vi32 space[2][2];
        centre_group(type, padded(row + p * size, (count - p) * size, space[0]), factor,
                     padded(frame.origin + p, 8 * (count - p), space[1]), &frame, squares, out + p);
        p = count;
    }
#endif
    for (; p < count; p++) {
        const double x = (load_one(type, row + p * es_type_size(type)) * factor - frame.origin[p]) * frame.unit;
        const double v = x < frame.low ? frame.low : x > frame.high ? frame.high : x;
        total += v * v;
        out[p] = (float)v;
    }
    ES_UNROLL for (int j = 1; j < PARTS; j++) squares[0] += squares[j];
    return total + total_f64(squares[0]);
}

static double centre(const char *row, int type, ptrdiff_t count, double factor, const es_frame *frame,
                     float *out)
{
    return FOR_TYPE(type, centre_type, row, count, factor, frame, out);
}

static float round_bytes(const float *values, ptrdiff_t count, uint8_t *out)
{
    double total = 0;
    for (ptrdiff_t p = 0; p < count;) {
        vf32 errors = {0};
        for (const ptrdiff_t stop = least(count, p + 4096); p < stop; p += F32_WIDTH) {
            const vf32 exact = load_f32(values + p), raised = exact + ROUNDER;
            errors += abs_f32(exact - (raised - ROUNDER));
            store_low_bytes(out + p, (vi32)raised);
        }
        total += total_f32(errors);
    }
    return (float)total;
}

ES_INLINE void sum_gaps(const es_gaps *given, int term, int in_bytes)
{
    const es_gaps g = *given;
    for (ptrdiff_t first = 0; first < g.count; first += ES_SCANNED_POINTS) {
        const char *points = g.points + first * g.point_stride;
        vf32 sums[ES_SCANNED_QUERIES][ES_SCANNED_POINTS] = {{{0}}};
        vi32 sizes[ES_SCANNED_QUERIES][ES_SCANNED_POINTS] = {{{0}}};
        _Pragma("GCC unroll 2") for (ptrdiff_t p = 0; p < g.bytes; p += ES_VECTOR_BYTES) {
            vi32 x[ES_SCANNED_POINTS];
            ES_UNROLL for (int j = 0; j < ES_SCANNED_POINTS; j++) x[j] = load_i32(points + j * g.point_stride + p);
            ES_UNROLL for (int i = 0; i < ES_SCANNED_QUERIES; i++) {
                const vi32 q = load_i32(g.queries + i * g.query_stride + p);
                ES_UNROLL for (int j = 0; j < ES_SCANNED_POINTS; j++) {
                    const vf32 gap = (vf32)q - (vf32)x[j];
                    if (in_bytes)
                        sizes[i][j] = add_absolute_gaps(q, x[j], sizes[i][j]);
                    else
                        sums[i][j] = term == ES_SQUARES ? fma_f32(gap, gap, sums[i][j]) : sums[i][j] + abs_f32(gap);
                }
            }
        }
        _Static_assert(ES_SCANNED_POINTS == 2, "two queries' sums make a quad");
        ES_UNROLL for (int i = 0; i < ES_SCANNED_QUERIES; i += 2) {
            const vi32 four[] = {sizes[i][0], sizes[i][1], sizes[i + 1][0], sizes[i + 1][1]};
            const quad totals = __builtin_convertvector(total_each(four), quad);
            ES_UNROLL for (int j = 0; j < 4; j++)
                g.sums[(i + j / 2) * g.ld + first + j % 2] +=
                    in_bytes ? totals[j] : total_f32(sums[i + j / 2][j % 2]);
        }
    }
}

static void squared_gaps(const es_gaps *gaps) { sum_gaps(gaps, ES_SQUARES, 0); }
static void absolute_gaps(const es_gaps *gaps) { sum_gaps(gaps, ES_ABSOLUTES, 0); }
static void byte_gaps(const es_gaps *gaps) { sum_gaps(gaps, ES_ABSOLUTES, 1); }

static ptrdiff_t mark(const float *values, ptrdiff_t count, float limit, uint64_t *marks)
{
    ptrdiff_t total = 0;
    for (ptrdiff_t p = 0; p < count; p += 64) {
        uint64_t bits = 0;
        ES_UNROLL for (int j = 0; j < 64; j += F32_WIDTH)
            bits |= (uint64_t)mask_at_most(load_f32(values + p + j), splat_f32(limit)) << j;
        if (marks)
            marks[p / 64] = bits;
        total += __builtin_popcountll(bits);
    }
    return total;
}

/* On negated values, as maxima. Counting how many are above each takes no branch. */
ES_INLINE float rank_groups(const float *values, ptrdiff_t count, int groups, int rank)
{
    vf32 maxima[64 / F32_WIDTH];
    vi32 above[64 / F32_WIDTH] = {{0}};
    float each[64], result = __builtin_inff();
    const int vectors = groups / F32_WIDTH;
    ES_UNROLL for (int j = 0; j < vectors; j++) maxima[j] = -load_f32(values + j * F32_WIDTH);
    for (ptrdiff_t p = groups; p < count; p += groups)
        ES_UNROLL for (int j = 0; j < vectors; j++)
            maxima[j] = max_f32(maxima[j], -load_f32(values + p + j * F32_WIDTH));
    ES_UNROLL for (int j = 0; j < vectors; j++) store_f32(each + j * F32_WIDTH, maxima[j]);
    for (int i = 0; i < groups; i++)
        ES_UNROLL for (int j = 0; j < vectors; j++) above[j] -= splat_f32(each[i]) > maxima[j];
    uint64_t leading = 0;
    ES_UNROLL for (int j = 0; j < vectors; j++) {
        const vf32 place = __builtin_convertvector(above[j], vf32);
        leading |= (uint64_t)mask_at_most(place, splat_f32((float)(rank - 1))) << j * F32_WIDTH;
    }
    for (; leading; leading &= leading - 1) {
        const float value = each[__builtin_ctzll(leading)];
        result = value < result ? value : result;
    }
    return -result;
}

static float ranked_minimum(const float *values, ptrdiff_t count, int groups, int rank)
{
    return groups == 32 ? rank_groups(values, count, 32, rank) : rank_groups(values, count, 64, rank);
}

const es_distance_tiles ES_DISTANCE_TILES = {
    ES_FLOAT_RATE, distance, distances, byte_distance, widen, largest, centre, round_bytes, squared_gaps,
    absolute_gaps, byte_gaps, mark, ranked_minimum,
};
