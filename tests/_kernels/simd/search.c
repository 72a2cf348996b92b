/* The tiles of search_tiles.h. */
#include <math.h>

#include "check.h"

/* A new tile in the table needs a check here. */
_Static_assert(sizeof(es_search_tiles) == 9 * sizeof(void (*)(void)), "a tile has no check");

enum { PROBES = 2 * ES_SIFTED + 1 };

static int16_t *codes(ptrdiff_t count, int most)
{
    int16_t *values = space(2 * count);
    FOR(i, count) values[i] = (int16_t)draw(most);
    return values;
}

/* Limits are near zero, so that about half the pairs pass and some tie. */
static void new_probes(es_probe probes[PROBES], ptrdiff_t length)
{
    const int16_t *code = codes(PROBES * length, 5);
    const float *tails = numbers(PROBES * 3, ES_FLOAT32, 5);
    FOR(i, PROBES)
        probes[i] = (es_probe){.code = code + i * length, .tails = tails + 3 * i,
                               .step = i % 2 ? 0.5f : 2, .limit = (float)draw(9)};
}

static void expect_candidate(const es_candidate *got, es_candidate wanted)
{
    EXPECT(got->slot, wanted.slot);
    EXPECT(got->query, wanted.query);
    EXPECT(got->partial, wanted.partial);
    EXPECT(got->weight, wanted.weight);
}

static void check_sift(const es_search_tiles *tiles)
{
    EACH(pairs, 1, 2, 7, 16) EACH(points, 1, ES_STRIP + 1, ES_LEAF) FOR(count, PROBES + 1)
    FOR(tailed, 2) {
        es_probe probes[PROBES];
        new_probes(probes, 2 * pairs);
        const es_leaf leaf = {.head = codes(ES_LEAF * 2 * pairs, 5),
                              .steps = numbers(ES_LEAF, ES_FLOAT32, 3),
                              .norms = numbers(ES_LEAF, ES_FLOAT32, 9),
                              .tails = tailed ? numbers(ES_LEAF, ES_FLOAT32, 5) : NULL,
                              .pairs = pairs, .slot = 640, .points = (int)points};
        uint32_t which[PROBES];
        FOR(i, count) which[i] = (uint32_t)(PROBES - 1 - i);
        es_candidate *out = space(count * ES_LEAF * (ptrdiff_t)sizeof *out);
        const ptrdiff_t found = tiles->sift(&leaf, probes, which, count, out);
        ptrdiff_t passed = 0;
        FOR(i, count) FOR(x, points) {
            const es_probe *probe = probes + which[i];
            int dot = 0;
            FOR(p, 2 * pairs)
                dot += probe->code[p]
                       * leaf.head[((x / ES_STRIP * pairs + p / 2) * ES_STRIP + x % ES_STRIP) * 2 + p % 2];
            const float weight = -2 * probe->step * leaf.steps[x];
            const float partial = leaf.norms[x] + weight * (float)dot;
            if (partial - (tailed ? 2 * probe->tails[0] * leaf.tails[x] : 0) <= probe->limit)
                expect_candidate(out + passed++, (es_candidate){.slot = 640 + (uint32_t)x,
                                 .query = which[i], .partial = partial, .weight = weight});
        }
        EXPECT(found, passed);
        release();
    }
}

static void check_refine(const es_search_tiles *tiles)
{
    enum { SLOTS = 21, HEAD = 6, MOST = 200 };
    EACH(count, 0, 1, 7, MOST) FOR(stage, 2) {
        es_probe probes[PROBES];
        new_probes(probes, HEAD + 2 * ES_STAGE);
        const int16_t *points = codes(SLOTS * ES_STAGE, 5);
        const float *tails = numbers(SLOTS, ES_FLOAT32, 5);
        const ptrdiff_t offset = HEAD + stage * ES_STAGE;
        es_candidate *candidates = space(count * (ptrdiff_t)sizeof *candidates), wanted[MOST];
        ptrdiff_t passed = 0;
        FOR(i, count) {
            es_candidate c = candidates[i] = (es_candidate){
                .slot = (uint32_t)(SLOTS / 2 + draw(SLOTS / 2)), .query = (uint32_t)(i % PROBES),
                .partial = (float)draw(99), .weight = -0.5f};
            const es_probe *probe = probes + c.query;
            FOR(p, ES_STAGE)
                c.partial += c.weight * (float)(probe->code[offset + p] * points[c.slot * ES_STAGE + p]);
            if (c.partial - 2 * probe->tails[stage + 1] * tails[c.slot] <= probe->limit)
                wanted[passed++] = c;
        }
        EXPECT(tiles->refine(candidates, count, probes, points, tails, stage, offset), passed);
        FOR(i, passed) expect_candidate(candidates + i, wanted[i]);
        release();
    }
}

static void check_boxes(const es_search_tiles *tiles)
{
    EACH(axes, 1, 2, 13) {
        float *boxes = numbers(axes * 2 * ES_FAN, ES_FLOAT32, 99), *out = space(4 * ES_FAN);
        const float *point = numbers(axes, ES_FLOAT32, 99);
        float wanted[ES_FAN] = {0};
        FOR(p, axes) FOR(child, ES_FAN) {
            float *low = boxes + p * 2 * ES_FAN + child;
            low[ES_FAN] = *low + fabsf(low[ES_FAN]);
            const float gap = point[p] - fminf(fmaxf(point[p], *low), low[ES_FAN]);
            wanted[child] += gap * gap;
        }
        tiles->box_distances(boxes, point, axes, out);
        FOR(child, ES_FAN) EXPECT(out[child], wanted[child]);
        release();
    }
}

static void check_sketching(const es_search_tiles *tiles)
{
    EACH(count, ES_STAGE, 2 * ES_STAGE, 5 * ES_STAGE) FOR(trial, 20) {
        const float *values = numbers(count, ES_FLOAT32, 1000);
        int16_t *fine = space(2 * count);
        int8_t *coarse = space(count);
        float largest, error;
        double squares;
        tiles->measure(values, count, &largest, &squares);
        const double fine_squares = tiles->quantise(values, count, 2, fine);
        const double coarse_squares = tiles->coarsen(values, count, 8, coarse, &error);
        double most = 0, sums[3] = {0}, missed = 0, dot = 0;
        FOR(i, count) {
            EXPECT(fine[i], nearbyint(values[i] / 2));
            EXPECT(coarse[i], nearbyint(values[i] / 8));
            most = fmax(most, fabs(values[i]));
            sums[0] += values[i] * values[i];
            sums[1] += fine[i] * fine[i];
            sums[2] += coarse[i] * coarse[i];
            missed += pow(values[i] / 8 - coarse[i], 2);
            dot += fine[i] * coarse[i];
        }
        EXPECT(largest, most);
        EXPECT(squares, sums[0]);
        EXPECT(fine_squares, sums[1]);
        EXPECT(coarse_squares, sums[2]);
        EXPECT(error, missed);
        EXPECT(tiles->coarse_dot(fine, coarse, count), dot);
        release();
    }
}

/* The query is not whole, so any other order of the sum, or a fused one, gives other bits. */
static void check_distance(const es_search_tiles *tiles)
{
    EACH(type, ES_FLOAT64, ES_FLOAT32, ES_FLOAT16, ES_UINT8) FOR(count, 70) EACH(divisor, 1, 7) {
        double *query = space(8 * count), sums[8] = {0}, total = 0;
        const char *point = numbers(count, (int)type, 255);
        FOR(p, count) {
            query[p] = draw(100000) / 997.0;
            const double gap = query[p] - get(point, p, (int)type) / (double)divisor;
            sums[p % 8] += gap * gap;
        }
        FOR(i, 8) total += sums[i];
        EXPECT(tiles->distance(query, point, (int)type, count, (double)divisor), total);
        release();
    }
}

static void check_byte_distance(const es_search_tiles *tiles)
{
    enum { LONG = 300001 }; /* at the largest gaps, enough to overflow any 32-bit lane */
    EACH(count, 0, 1, 7, 8, 15, 16, 17, 31, 32, 33, 784, LONG) {
        uint8_t *query = numbers(count, ES_UINT8, 255), *point = numbers(count, ES_UINT8, 255);
        double total = 0;
        FOR(p, count) {
            if (count == LONG)
                query[p] = p % 2 ? 255 : 0, point[p] = (uint8_t)~query[p];
            total += (query[p] - point[p]) * (query[p] - point[p]);
        }
        EXPECT(tiles->byte_distance(query, point, count), total);
        release();
    }
}

void check_search(const es_search_tiles *tiles)
{
    check_sift(tiles);
    check_refine(tiles);
    check_boxes(tiles);
    check_sketching(tiles);
    check_distance(tiles);
    check_byte_distance(tiles);
}
