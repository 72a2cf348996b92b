/* Distances to the boxes and leaves of a k-d tree, and sorts of short lists (`es_kd_tiles`). */
#include <float.h>
#include <math.h>

#include "vector.h"

#ifndef ES_BORROWS_KD_TILES

enum { POINTS, NEAREST_CORNERS, FARTHEST_CORNERS }; /* what is measured */
enum { SUMS = 8 };                                  /* of the reference's distance */
enum { STEP = 8, VECTORS = STEP / F64_WIDTH };      /* lanes measured together */
_Static_assert((int)STEP == (int)ES_KD_FAN, "a node's boxes are one step");

typedef int64_t vi64 __attribute__((vector_size(ES_VECTOR_BYTES)));

/* Known when a tile is compiled, except for a `d` other than 2 or 3. */
typedef struct {
    ptrdiff_t d;
    int what, type, manhattan, wraps; /* the last: some sums take several columns */
} variant;

/* One column's share of the distance, for a vector of points or boxes. */
ES_INLINE vf64 term(variant v, const char *column, int vector, double value)
{
    const ptrdiff_t size = es_type_size(v.type);
    const char *at = column + vector * F64_WIDTH * size;
    const vf64 q = splat_f64(value), x = load_as_f64(at, v.type);
    vf64 gap = q - x;
    if (v.what != POINTS) {
        const vf64 high = load_as_f64(at + ES_KD_FAN * size, v.type);
        gap = v.what == NEAREST_CORNERS ? q - min_f64(max_f64(q, x), high) : max_f64(gap, high - q);
    }
    return v.manhattan ? (vf64)((vi64)gap & INT64_MAX) : gap * gap;
}

/* Stores the distances of STEP lanes, whose columns are `stride` apart. Marks those in the limit. */
ES_INLINE uint64_t measure_step(variant v, const double *q, double limit, const char *data,
                                ptrdiff_t stride, double *out)
{
    vf64 total[VECTORS], sum[VECTORS];
    ES_UNROLL for (int i = 0; i < VECTORS; i++) total[i] = term(v, data, i, q[0]);
    if (v.wraps)
        for (ptrdiff_t j = SUMS; j < v.d; j += SUMS)
            ES_UNROLL for (int i = 0; i < VECTORS; i++) total[i] += term(v, data + j * stride, i, q[j]);
    ES_UNROLL for (ptrdiff_t first = 1; first < SUMS; first++) {
        if (!v.wraps && first >= v.d)
            break;
        ES_UNROLL for (int i = 0; i < VECTORS; i++) sum[i] = term(v, data + first * stride, i, q[first]);
        if (v.wraps)
            for (ptrdiff_t j = first + SUMS; j < v.d; j += SUMS)
                ES_UNROLL for (int i = 0; i < VECTORS; i++) sum[i] += term(v, data + j * stride, i, q[j]);
        ES_UNROLL for (int i = 0; i < VECTORS; i++) total[i] += sum[i];
    }
    uint32_t within = 0;
    ES_UNROLL for (int i = 0; i < VECTORS; i++) {
        store_f64(out + i * F64_WIDTH, total[i]);
        within |= mask_at_most_f64(total[i], splat_f64(limit)) << i * F64_WIDTH;
    }
    return within;
}

ES_INLINE uint64_t measure_lanes(variant v, const es_kd_query *query, const char *data,
                                 ptrdiff_t count, double *restrict out)
{
    const ptrdiff_t size = es_type_size(v.type), stride = (v.what == POINTS ? 1 : 2) * count * size;
    const double *q = query->values, limit = query->limit;
    uint64_t within = 0;
    ptrdiff_t at = 0;
    do
        within |= measure_step(v, q, limit, data + at * size, stride, out + at) << at;
    while ((at += STEP) < count);
    return within;
}

ES_INLINE uint64_t measure_width(int what, int type, int manhattan, const es_kd_query *query,
                                 const char *data, ptrdiff_t count, double *out)
{
    const ptrdiff_t d = query->d;
    if (d == 3)
        return measure_lanes((variant){3, what, type, manhattan, 0}, query, data, count, out);
    if (d == 2)
        return measure_lanes((variant){2, what, type, manhattan, 0}, query, data, count, out);
    if (d <= SUMS)
        return measure_lanes((variant){d, what, type, manhattan, 0}, query, data, count, out);
    return measure_lanes((variant){d, what, type, manhattan, 1}, query, data, count, out);
}

ES_INLINE uint64_t measure(int what, const es_kd_query *query, const char *data, ptrdiff_t count,
                           double *out)
{
    if (query->type == ES_FLOAT64)
        return query->manhattan ? measure_width(what, ES_FLOAT64, 1, query, data, count, out)
                                : measure_width(what, ES_FLOAT64, 0, query, data, count, out);
    return query->manhattan ? measure_width(what, ES_FLOAT32, 1, query, data, count, out)
                            : measure_width(what, ES_FLOAT32, 0, query, data, count, out);
}

static uint32_t touched(const es_kd_query *query, const char *boxes, double *gaps)
{
    return measure(NEAREST_CORNERS, query, boxes, ES_KD_FAN, gaps);
}

static uint32_t covered(const es_kd_query *query, const char *boxes)
{
    double reaches[ES_KD_FAN];
    return measure(FARTHEST_CORNERS, query, boxes, ES_KD_FAN, reaches);
}

/* The float32 filter. Each of its terms has been through at most d + 3 roundings of 2^-24, and each of
 * the exact distance's through as many of 2^-53, which `margin` covers twice over. Underflow adds less
 * than FLT_MIN in all, and a sum overflows only if the exact one is near FLT_MAX or above. */
ES_INLINE float margin(const es_kd_query *query) { return (float)(query->d + 4) * 0x1p-23f; }

/* No distance within the limit is estimated above this. */
ES_INLINE float ceiling(const es_kd_query *query)
{
    return (float)(query->limit * (1 + margin(query))) + FLT_MIN;
}

ES_INLINE vf32 add_estimate(vf32 gap, vf32 sum, int manhattan)
{
    return manhattan ? sum + (vf32)((vi32)gap & INT32_MAX) : fma_f32(gap, gap, sum);
}

ES_INLINE uint64_t filter_leaf(const es_kd_query *query, const float *leaf, ptrdiff_t count, int manhattan)
{
    enum { LANES = 16, ACROSS = LANES / F32_WIDTH };
    const vf32 most = splat_f32(ceiling(query));
    uint64_t passed = 0;
    for (ptrdiff_t at = 0; at < count; at += LANES) {
        vf32 sums[ACROSS] = {{0}};
        const float *column = leaf + at;
        _Pragma("GCC unroll 4") for (ptrdiff_t j = 0; j < query->d; j++, column += count)
            ES_UNROLL for (int i = 0; i < ACROSS; i++) {
                const vf32 gap = splat_f32(query->singles[j]) - load_f32(column + i * F32_WIDTH);
                sums[i] = add_estimate(gap, sums[i], manhattan);
            }
        ES_UNROLL for (int i = 0; i < ACROSS; i++)
            passed |= (uint64_t)mask_at_most(sums[i], most) << (at + i * F32_WIDTH);
    }
    return passed;
}

/* One float32 point, whose values are `stride` apart. */
ES_INLINE double exact_distance(const es_kd_query *query, const float *x, ptrdiff_t stride, int manhattan)
{
    double total = 0;
    for (ptrdiff_t first = 0; first < least(SUMS, query->d); first++) {
        double gap = query->values[first] - x[first * stride];
        double sum = manhattan ? fabs(gap) : gap * gap;
        for (ptrdiff_t j = first + SUMS; j < query->d; j += SUMS) {
            gap = query->values[j] - x[j * stride];
            sum += manhattan ? fabs(gap) : gap * gap;
        }
        total += sum;
    }
    return total;
}

ES_INLINE ptrdiff_t list_passed(const es_kd_query *query, const float *leaf, const int32_t *rows,
                                ptrdiff_t count, uint64_t passed, es_kd_list out, int manhattan)
{
    ptrdiff_t found = 0;
    for (; passed; passed &= passed - 1) {
        const int i = __builtin_ctzll(passed);
        const double distance = exact_distance(query, leaf + i, count, manhattan);
        if (__builtin_expect(distance > query->limit, 0))
            continue;
        out.distances[found] = distance;
        if (out.rows)
            out.rows[found] = rows[i];
        found++;
    }
    return found;
}

static ptrdiff_t scan(const es_kd_query *query, const char *leaf, const int32_t *rows,
                      ptrdiff_t count, es_kd_list out)
{
    const uint64_t all = UINT64_MAX >> (64 - count);
    if (query->singles) {
        const float *x = (const float *)leaf;
        const uint64_t passed = all & (query->manhattan ? filter_leaf(query, x, count, 1)
                                                        : filter_leaf(query, x, count, 0));
        if (!passed)
            return 0;
        if (__builtin_popcountll(passed) * F64_WIDTH <= count)
            return query->manhattan ? list_passed(query, x, rows, count, passed, out, 1)
                                    : list_passed(query, x, rows, count, passed, out, 0);
    }
    uint64_t within = all & measure(POINTS, query, leaf, count, out.distances);
    if (!out.rows)
        return __builtin_popcountll(within);
    if (within == all) {
        for (ptrdiff_t i = 0; i < count; i++)
            out.rows[i] = rows[i];
        return count;
    }
    ptrdiff_t found = 0;
    for (; within; within &= within - 1, found++) {
        const int i = __builtin_ctzll(within);
        out.distances[found] = out.distances[i];
        out.rows[found] = rows[i];
    }
    return found;
}

/* A value for each child of a node, whatever the width of a vector. */
typedef uint32_t fan_u32 __attribute__((vector_size(4 * ES_KD_FAN)));
typedef int32_t fan_i32 __attribute__((vector_size(4 * ES_KD_FAN), aligned(4), may_alias));

/* Sets `gaps` to underestimates and returns 1, unless a box is too close to the limit to tell. */
ES_INLINE int filter_boxes(const es_kd_query *query, const float *boxes, double *gaps,
                           uint32_t *passed, int manhattan)
{
    enum { ACROSS = ES_KD_FAN / F32_WIDTH };
    _Static_assert(ACROSS > 0, "a vector is no wider than a node");
    vf32 sums[ACROSS] = {{0}};
    _Pragma("GCC unroll 4") for (ptrdiff_t j = 0; j < query->d; j++, boxes += 2 * ES_KD_FAN)
        ES_UNROLL for (int i = 0; i < ACROSS; i++) {
            const vf32 q = splat_f32(query->singles[j]), zero = {0};
            const vf32 low = load_f32(boxes + i * F32_WIDTH), high = load_f32(boxes + ES_KD_FAN + i * F32_WIDTH);
            sums[i] = add_estimate(max_f32(max_f32(low - q, q - high), zero), sums[i], manhattan);
        }
    const float most = ceiling(query), shrink = 1 - margin(query);
    const float sure = (most < FLT_MAX ? most : FLT_MAX) * shrink * shrink * shrink - 2 * FLT_MIN;
    uint32_t possible = 0, certain = 0;
    float low[ES_KD_FAN];
    ES_UNROLL for (int i = 0; i < ACROSS; i++) {
        possible |= mask_at_most(sums[i], splat_f32(most)) << i * F32_WIDTH;
        certain |= mask_at_most(sums[i], splat_f32(sure)) << i * F32_WIDTH;
        store_f32(low + i * F32_WIDTH, max_f32(sums[i] * shrink - FLT_MIN, (vf32){0}));
    }
    for (int i = 0; i < ES_KD_FAN; i++)
        gaps[i] = low[i];
    *passed = possible;
    return possible == certain;
}

ES_INLINE int32_t upper_bits(const double *p)
{
    uint64_t bits;
    memcpy(&bits, p, sizeof bits);
    return (int32_t)(bits >> 32);
}

/* As `sort` below, an enumeration sort on the upper bits. Returns 0 if any two of those are the same. */
ES_INLINE int enumerate_boxes(const double *gaps, uint32_t passed, uint32_t *sequence)
{
    const fan_i32 lanes = {0, 1, 2, 3, 4, 5, 6, 7}, one = {1, 1, 1, 1, 1, 1, 1, 1};
    int32_t keys[ES_KD_FAN];
    for (int i = 0; i < ES_KD_FAN; i++)
        keys[i] = upper_bits(gaps + i);
    const fan_i32 own = *(const fan_i32 *)keys;
    fan_i32 below = {0};
    ES_UNROLL for (int i = 0; i < ES_KD_FAN; i++) below -= own > upper_bits(gaps + i);
    const fan_i32 digits = (lanes + ES_KD_FAN) & ((one << lanes & (int32_t)passed) != 0);
    const fan_u32 placed = (fan_u32)digits << (fan_u32)(4 * below);
    uint32_t all = 0;
    for (int i = 0; i < ES_KD_FAN; i++)
        all |= placed[i];
    *sequence = all;
    return (all & 0x88888888) == 0x88888888 >> 4 * (ES_KD_FAN - __builtin_popcount(passed));
}

static uint32_t order(const es_kd_query *query, const char *boxes, const es_kd_child *children,
                      double *gaps)
{
    const float *singles = (const float *)boxes;
    uint32_t passed, sequence;
    const int filtered = query->singles && (query->manhattan ? filter_boxes(query, singles, gaps, &passed, 1)
                                                             : filter_boxes(query, singles, gaps, &passed, 0));
    if (!filtered)
        passed = measure(NEAREST_CORNERS, query, boxes, ES_KD_FAN, gaps);
    if (query->limit == INFINITY)
        for (int i = 0; i < ES_KD_FAN; i++)
            passed &= ~((uint32_t)!children[i].count << i);
    if (!(passed & (passed - 1)))
        return passed ? ES_KD_FAN + __builtin_ctz(passed) : 0;
    if (enumerate_boxes(gaps, passed, &sequence))
        return sequence;
    if (filtered)
        passed &= touched(query, boxes, gaps);
    int sorted[ES_KD_FAN], count = 0;
    for (; passed; passed &= passed - 1) {
        const int i = __builtin_ctz(passed);
        int at = count++;
        for (; at; at--) {
            const int other = sorted[at - 1];
            if (gaps[other] < gaps[i] ||
                (gaps[other] == gaps[i] && children[other].least_row < children[i].least_row))
                break;
            sorted[at] = other;
        }
        sorted[at] = i;
    }
    for (sequence = 0; count;)
        sequence = sequence << 4 | (ES_KD_FAN + sorted[--count]);
    return sequence;
}

/* An enumeration sort, which has no branch to mispredict: a candidate's place is the number of keys
 * below its own. The key is the distance's upper 32 bits; insertion settles any equal keys. */
static void sort(es_kd_list list, ptrdiff_t count, es_kd_list out)
{
    enum { ROUND = 8, ACROSS = ROUND / F32_WIDTH };
    int32_t keys[ES_KD_RANKED], places[ES_KD_RANKED];
    const int n = (int)count;
    for (int at = 0; at < n; at += ROUND)
        for (int i = 0; i < ROUND; i++)
            keys[at + i] = (upper_bits(list.distances + at + i) | -(at + i >= n)) & INT32_MAX;
    vi32 sum = {0};
    int padded = 0;
    for (; padded < n; padded += ROUND)
        ES_UNROLL for (int v = 0; v < ACROSS; v++) {
            const vi32 own = load_i32(keys + padded + v * F32_WIDTH);
            vi32 below = {0};
            for (int at = 0; at < n; at += ROUND)
                ES_UNROLL for (int i = 0; i < ROUND; i++) below -= own > splat_pair(keys + at + i);
            store_i32(places + padded + v * F32_WIDTH, below);
            sum += below;
        }
    /* All the padding has place n. */
    const int distinct = total_i32(sum) == n * (n - 1) / 2 + (padded - n) * n;
    if (distinct) {
        /* Places are read before any store: see TOGETHER in sparse.h. */
        for (int at = 0; at < n; at += 8) {
            ptrdiff_t to[8];
            ES_UNROLL for (int i = 0; i < 8; i++) {
                to[i] = places[at + i];
                __asm__ volatile("" : "+r"(to[i]) : : "memory");
            }
            ES_UNROLL for (int i = 0; i < 8; i++) {
                out.distances[to[i]] = list.distances[at + i];
                out.rows[to[i]] = list.rows[at + i];
            }
        }
        return;
    }
    uint8_t taken[ES_KD_RANKED] = {0};
    for (int i = 0; i < n; i++) {
        const double distance = list.distances[i];
        const int64_t row = list.rows[i];
        int at = places[i] + taken[places[i]]++;
        for (; at > places[i]; at--) {
            const double other = out.distances[at - 1];
            if (other < distance || (other == distance && out.rows[at - 1] < row))
                break;
            out.distances[at] = other;
            out.rows[at] = out.rows[at - 1];
        }
        out.distances[at] = distance;
        out.rows[at] = row;
    }
}

const es_kd_tiles ES_KD_TILES = {touched, order, covered, scan, sort};

#endif
