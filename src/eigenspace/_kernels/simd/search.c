/* The search tiles (`es_search_tiles`). */
#include "vector.h"

enum {
    LEAF_VECTORS = ES_LEAF / F32_WIDTH,
    PAIR_VALUES = 2 * F32_WIDTH, /* int16 values in a vector */
    SUMS = 2 * ES_ROWS,           /* registers of running dot products in `sift` */
    SHARED_VECTORS = SUMS / ES_SIFTED > LEAF_VECTORS ? LEAF_VECTORS : SUMS / ES_SIFTED,
    LONE_VECTORS = SUMS > LEAF_VECTORS ? LEAF_VECTORS : SUMS,
    /* A lone query with too few sums to hide their latency takes half as long as a full tile. */
    FEWEST_SHARING = LONE_VECTORS < 8 ? 2 : ES_SIFTED,
    REFINE_AHEAD = 24, /* candidates between a prefetch and its use */
};

/* dots[i][point] = the dot product of that query's head and the point's, `vectors` vectors of
 * points at a time. The two counts are constants at each call, so the sums live in registers. */
ES_INLINE void head_dots(const es_leaf *leaf, const int16_t *const codes[], int32_t dots[][ES_LEAF],
                         int queries, int vectors)
{
    const ptrdiff_t pairs = leaf->pairs, strip = 2 * pairs * ES_STRIP;
    const int16_t *code[ES_SIFTED], *heads = leaf->head;
    ES_UNROLL for (int i = 0; i < queries; i++) code[i] = codes[i];
    _Pragma("GCC unroll 1") for (size_t first = 0; first < ES_LEAF; first += vectors * F32_WIDTH) {
        const int16_t *head = heads + first / ES_STRIP * strip + 2 * (first % ES_STRIP);
        vi32 sums[SUMS] = {{0}};
        ptrdiff_t p = 0;
        do {
            vi32 points[SUMS];
            ES_UNROLL for (int j = 0; j < vectors; j++)
                points[j] = load_i32(head + j * F32_WIDTH / ES_STRIP * strip + 2 * (j * F32_WIDTH % ES_STRIP));
            ES_UNROLL for (int i = 0; i < queries; i++) {
                const vi32 pair = splat_pair(code[i] + 2 * p);
                ES_UNROLL for (int j = 0; j < vectors; j++)
                    sums[i * vectors + j] = add_pair_products(pair, points[j], sums[i * vectors + j]);
            }
            head += 2 * ES_STRIP;
        } while (++p < pairs);
        ES_UNROLL for (int i = 0; i < queries; i++) ES_UNROLL for (int j = 0; j < vectors; j++)
            store_i32(dots[i] + first + j * F32_WIDTH, sums[i * vectors + j]);
    }
}

/* Out of line, so that the comparisons' constants do not take the sums' registers. */
__attribute__((noinline)) static void shared_dots(const es_leaf *leaf, const int16_t *const codes[],
                                                  int32_t dots[][ES_LEAF])
{
    head_dots(leaf, codes, dots, ES_SIFTED, SHARED_VECTORS);
}

__attribute__((noinline)) static void lone_dots(const es_leaf *leaf, const int16_t *const codes[],
                                                int32_t dots[][ES_LEAF])
{
    head_dots(leaf, codes, dots, 1, LONE_VECTORS);
}

/* Appends the points that pass for one query. Bounds are negated, so that one maximum tells of
 * the usual case, in which none does. */
ES_INLINE es_candidate *pass_points(const es_leaf *leaf, const es_probe *probe, uint32_t query,
                                    const int32_t *dots, es_candidate *out, int tailed)
{
    const float step = 2 * probe->step;
    const vf32 limit = splat_f32(-probe->limit), tail = splat_f32(tailed ? 2 * probe->tails[0] : 0);
    vf32 bounds[LEAF_VECTORS], most;
    ES_UNROLL for (int j = 0; j < LEAF_VECTORS; j++) {
        const int at = j * F32_WIDTH;
        const vf32 dot = __builtin_convertvector(load_i32(dots + at), vf32);
        bounds[j] = dot * (step * load_f32(leaf->steps + at)) - load_f32(leaf->norms + at);
        if (tailed)
            bounds[j] = fma_f32(tail, load_f32(leaf->tails + at), bounds[j]);
        most = j ? max_f32(most, bounds[j]) : bounds[j];
    }
    if (!mask_at_most(limit, most))
        return out;
    uint64_t bits = 0;
    ES_UNROLL for (int j = 0; j < LEAF_VECTORS; j++)
        bits |= (uint64_t)mask_at_most(limit, bounds[j]) << j * F32_WIDTH;
    for (bits &= ~(uint64_t)0 >> (ES_LEAF - leaf->points); bits; bits &= bits - 1) {
        const uint32_t at = (uint32_t)__builtin_ctzll(bits);
        const float weight = -step * leaf->steps[at];
        *out++ = (es_candidate){leaf->slot + at, query, leaf->norms[at] + (float)dots[at] * weight, weight};
    }
    return out;
}

static ptrdiff_t sift(const es_leaf *leaf, const es_probe *probes, const uint32_t *which,
                      ptrdiff_t count, es_candidate *out)
{
    const es_leaf copy = *leaf; /* so that stores to `out` cannot be thought to change it */
    es_candidate *end = out;
    const char *line = (const char *)leaf->next_head;
    ptrdiff_t lines = line ? leaf->pairs * (ES_LEAF / ES_STRIP) : 0;
    const ptrdiff_t pace = 2 + leaf->pairs / 16; /* lines for each query: what memory gives in its time */
    while (count > 0) {
        const int together = count >= FEWEST_SHARING ? (int)least(count, ES_SIFTED) : 1;
        const int16_t *codes[ES_SIFTED];
        _Alignas(ES_CACHE_LINE) int32_t dots[ES_SIFTED][ES_LEAF];
        for (int i = 0; i < ES_SIFTED; i++)
            codes[i] = probes[which[least(i, together - 1)]].code;
        for (ptrdiff_t i = least(lines, together * pace); i > 0; i--, lines--, line += ES_CACHE_LINE)
            __builtin_prefetch(line, 0, 2);
        (together > 1 ? shared_dots : lone_dots)(leaf, codes, dots);
        for (int i = 0; i < together; i++, which++)
            end = copy.tails ? pass_points(&copy, probes + *which, *which, dots[i], end, 1)
                             : pass_points(&copy, probes + *which, *which, dots[i], end, 0);
        count -= together;
    }
    return end - out;
}

ES_INLINE void prefetch_stage(const int16_t *codes, const float *tails, size_t slot)
{
    __builtin_prefetch(codes + slot * ES_STAGE);
    __builtin_prefetch(codes + slot * ES_STAGE + ES_STAGE / 2);
    __builtin_prefetch(tails + slot);
}

static ptrdiff_t refine(es_candidate *candidates, ptrdiff_t count, const es_probe *probes,
                        const int16_t *codes, const float *tails, ptrdiff_t stage, ptrdiff_t offset)
{
    /* Survivors are marked first and moved afterwards. A store whose address waits on a result
     * would hold up the next candidate's loads wherever store bypass is disabled, as in most VMs. */
    ptrdiff_t kept = 0;
    for (ptrdiff_t i = 0; i < least(REFINE_AHEAD, count); i++)
        prefetch_stage(codes, tails, candidates[i].slot);
    for (ptrdiff_t first = 0; first < count; first += 64) {
        uint64_t passed = 0;
        for (ptrdiff_t i = first; i < least(first + 64, count); i++) {
            prefetch_stage(codes, tails, candidates[least(i + REFINE_AHEAD, count - 1)].slot);
            es_candidate *c = candidates + i;
            const es_probe *probe = probes + c->query;
            const int16_t *query = probe->code + offset, *point = codes + (size_t)c->slot * ES_STAGE;
            vi32 sum = {0};
            ES_UNROLL for (int j = 0; j < ES_STAGE; j += PAIR_VALUES)
                sum = add_pair_products(load_i32(query + j), load_i32(point + j), sum);
            const float partial = c->partial + c->weight * (float)total_i32(sum);
            passed |= (uint64_t)(partial - 2 * probe->tails[stage + 1] * tails[c->slot] <= probe->limit) << (i - first);
            c->partial = partial;
        }
        for (; passed; passed &= passed - 1)
            candidates[kept++] = candidates[first + __builtin_ctzll(passed)];
    }
    return kept;
}

static void box_distances(const float *boxes, const float *point, ptrdiff_t axes, float *out)
{
    vf32 sums[ES_FAN / F32_WIDTH] = {{0}};
    for (ptrdiff_t p = 0; p < axes; p++, boxes += 2 * ES_FAN) {
        const vf32 x = splat_f32(point[p]);
        ES_UNROLL for (int j = 0; j < ES_FAN / F32_WIDTH; j++) {
            const float *low = boxes + j * F32_WIDTH;
            const vf32 gap = max_f32(max_f32(load_f32(low) - x, x - load_f32(low + ES_FAN)), (vf32){0});
            sums[j] = fma_f32(gap, gap, sums[j]);
        }
    }
    ES_UNROLL for (int j = 0; j < ES_FAN / F32_WIDTH; j++) store_f32(out + j * F32_WIDTH, sums[j]);
}

static int32_t coarse_dot(const int16_t *query, const int8_t *point, ptrdiff_t count)
{
    vi32 sum = {0};
    for (ptrdiff_t p = 0; p < count; p += ES_STAGE)
        ES_UNROLL for (int j = 0; j < ES_STAGE; j += PAIR_VALUES)
            sum = add_pair_products(load_i32(query + p + j), load_int8_pairs(point + p + j), sum);
    return total_i32(sum);
}

static double quantise(const float *values, ptrdiff_t count, float step, int16_t *code)
{
    typedef int16_t half_vi16 __attribute__((vector_size(ES_VECTOR_BYTES / 2))) ES_ANYWHERE;
    /* Adding 1.5 * 2^23 rounds to a whole number, which is then the low bits of the sum. */
    const vf32 inverse = splat_f32(1 / step), rounder = splat_f32(0x1.8p23f);
    for (ptrdiff_t p = 0; p < count; p += F32_WIDTH) {
        const vi32 whole = (vi32)fma_f32(load_f32(values + p), inverse, rounder) - (vi32)rounder;
        *(half_vi16 *)(code + p) = __builtin_convertvector(whole, half_vi16);
    }
    vi32 squares = {0};
    for (ptrdiff_t p = 0; p < count; p += PAIR_VALUES)
        squares = add_pair_products(load_i32(code + p), load_i32(code + p), squares);
    return total_i32(squares);
}

static double coarsen(const float *values, ptrdiff_t count, float step, int8_t *code, float *error)
{
    const vf32 inverse = splat_f32(1 / step), rounder = splat_f32(0x1.8p23f);
    vf32 errors = {0};
    vi32 squares = {0};
    for (ptrdiff_t p = 0; p < count; p += ES_STAGE) {
        int32_t wholes[ES_STAGE];
        vf32 part = {0};
        ES_UNROLL for (int j = 0; j < ES_STAGE; j += F32_WIDTH) {
            const vf32 exact = load_f32(values + p + j) * inverse, raised = exact + rounder;
            const vf32 gap = exact - (raised - rounder);
            part = fma_f32(gap, gap, part);
            store_i32(wholes + j, (vi32)raised - (vi32)rounder);
        }
        errors += part;
        for (int j = 0; j < ES_STAGE; j++)
            code[p + j] = (int8_t)wholes[j];
        ES_UNROLL for (int j = 0; j < ES_STAGE; j += PAIR_VALUES)
            squares = add_pair_products(load_int8_pairs(code + p + j), load_int8_pairs(code + p + j), squares);
    }
    *error = total_f32(errors);
    return total_i32(squares);
}

static void measure(const float *values, ptrdiff_t count, float *largest, double *squares)
{
    vf32 most = {0};
    vf64 sums[4] = {{0}};
    for (ptrdiff_t p = 0; p < count; p += 2 * F32_WIDTH)
        ES_UNROLL for (int j = 0; j < 2; j++) {
            const vf32 v = load_f32(values + p + j * F32_WIDTH);
            most = max_f32(most, max_f32(v, -v));
            sums[2 * j] = fma_f64(low_f64(v), low_f64(v), sums[2 * j]);
            sums[2 * j + 1] = fma_f64(high_f64(v), high_f64(v), sums[2 * j + 1]);
        }
    float top = 0;
    ES_UNROLL for (int i = 0; i < F32_WIDTH; i++) top = most[i] > top ? most[i] : top;
    *largest = top;
    *squares = total_f64((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

enum { ACCUMULATORS = 8 };

/* The build's -ffp-contract=off keeps the products and sums apart. */
ES_INLINE double distance_type(const double *query, const char *point, int type, ptrdiff_t count,
                               double divisor, int divided)
{
    const ptrdiff_t size = es_type_size(type), overread = size < 4 ? F32_WIDTH - F64_WIDTH : 0;
    vf64 sums[ACCUMULATORS / F64_WIDTH] = {{0}};
    ptrdiff_t p = 0;
    for (; p + ACCUMULATORS + overread <= count; p += ACCUMULATORS)
        ES_UNROLL for (int j = 0; j < ACCUMULATORS / F64_WIDTH; j++) {
            const vf64 x = load_as_f64(point + (p + j * F64_WIDTH) * size, type);
            const vf64 gap = load_f64(query + p + j * F64_WIDTH) - (divided ? x / divisor : x);
            sums[j] += gap * gap;
        }
    double lanes[ACCUMULATORS], total = 0;
    memcpy(lanes, sums, sizeof lanes);
    for (; p < count; p++) {
        const double x = read_value(point + p * size, type), gap = query[p] - (divided ? x / divisor : x);
        lanes[p % ACCUMULATORS] += gap * gap;
    }
    ES_UNROLL for (int j = 0; j < ACCUMULATORS; j++) total += lanes[j];
    return total;
}

ES_INLINE double distance_any(const double *query, const char *point, int type, ptrdiff_t count,
                              double divisor, int divided)
{
    switch (type) {
    case ES_FLOAT64: return distance_type(query, point, ES_FLOAT64, count, divisor, divided);
    case ES_FLOAT32: return distance_type(query, point, ES_FLOAT32, count, divisor, divided);
    case ES_FLOAT16: return distance_type(query, point, ES_FLOAT16, count, divisor, divided);
    default: return distance_type(query, point, ES_UINT8, count, divisor, divided);
    }
}

static double distance(const double *query, const char *point, int type, ptrdiff_t count, double divisor)
{
    return divisor == 1 ? distance_any(query, point, type, count, 1, 0)
                        : distance_any(query, point, type, count, divisor, 1);
}

static double byte_distance(const uint8_t *query, const uint8_t *point, ptrdiff_t count)
{
    enum { RUN = 32768 }; /* 255^2 times this fits in int32 */
    const ptrdiff_t whole = count / ES_GAP_BYTES * ES_GAP_BYTES;
    int64_t total = 0;
    ptrdiff_t p = 0;
    while (p < whole) {
        vi32 sum = {0};
        for (const ptrdiff_t stop = least(whole, p + RUN); p < stop; p += ES_GAP_BYTES)
            sum = add_squared_gaps(query + p, point + p, sum);
        total += total_i32(sum);
    }
    for (; p < count; p++)
        total += (query[p] - point[p]) * (query[p] - point[p]);
    return (double)total;
}

const es_search_tiles ES_SEARCH_TILES = {
    sift, refine, box_distances, coarse_dot, quantise, coarsen, measure, distance, byte_distance,
};
