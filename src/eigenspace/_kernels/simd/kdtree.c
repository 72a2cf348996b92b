/* Distances to the boxes and leaves of a k-d tree, and a sort for short lists (`es_kd_tiles`). */
#include "vector.h"

enum { POINTS, NEAREST_CORNERS, FARTHEST_CORNERS }; /* what is measured */
enum { SUMS = 8 };                                  /* of the reference's distance */
enum { STEP = 8, VECTORS = STEP / F64_WIDTH };      /* lanes measured together */
_Static_assert((int)STEP == (int)ES_KD_FAN, "a node's boxes are one step");

typedef int64_t vi64 __attribute__((vector_size(ES_VECTOR_BYTES)));

/* Known when a tile is compiled, except for `d` where it is over 3. */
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
ES_INLINE uint32_t measure_step(variant v, const double *q, double limit, const char *data,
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

ES_INLINE uint32_t measure_lanes(variant v, const es_kd_query *query, const char *data,
                                 ptrdiff_t count, double *restrict out)
{
    const ptrdiff_t size = es_type_size(v.type), stride = (v.what == POINTS ? 1 : 2) * count * size;
    const double *q = query->values, limit = query->limit;
    uint32_t within = 0;
    ptrdiff_t at = 0;
    do
        within |= measure_step(v, q, limit, data + at * size, stride, out + at) << at;
    while ((at += STEP) < count);
    return within;
}

ES_INLINE uint32_t measure_width(int what, int type, int manhattan, const es_kd_query *query,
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

ES_INLINE uint32_t measure(int what, const es_kd_query *query, const char *data, ptrdiff_t count,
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

static ptrdiff_t scan(const es_kd_query *query, const char *leaf, const int32_t *rows,
                      ptrdiff_t count, es_kd_list out)
{
    double distances[ES_KD_LEAF];
    uint32_t within = measure(POINTS, query, leaf, count, distances) & UINT32_MAX >> (32 - count);
    ptrdiff_t found = 0;
    for (; within; within &= within - 1, found++) {
        const int i = __builtin_ctz(within);
        out.distances[found] = distances[i];
        out.rows[found] = rows[i];
    }
    return found;
}

/* An enumeration sort, which has no branch to mispredict: a candidate's place is the number of keys
 * below its own. The key is the distance's upper 32 bits; insertion settles any equal keys. */
static void sort(es_kd_list list, ptrdiff_t count, es_kd_list out)
{
    enum { ROUND = F32_WIDTH > 8 ? F32_WIDTH : 8, ACROSS = ROUND / F32_WIDTH };
    int32_t keys[ES_KD_RANKED], places[ES_KD_RANKED];
    const int n = (int)count;
    for (int at = 0; at < n; at += ROUND)
        for (int i = 0; i < ROUND; i++) {
            uint64_t bits;
            memcpy(&bits, list.distances + at + i, sizeof bits);
            keys[at + i] = ((int32_t)(bits >> 32) | -(at + i >= n)) & INT32_MAX;
        }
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
        for (int at = 0; at < n; at += ROUND)
            ES_UNROLL for (int i = 0; i < ROUND; i++) {
                out.distances[places[at + i]] = list.distances[at + i];
                out.rows[places[at + i]] = list.rows[at + i];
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

const es_kd_tiles ES_KD_TILES = {touched, covered, scan, sort};
