/* The tiles of distance_tiles.h. */
#include <math.h>
#include <stdlib.h>

#include "check.h"

/* A new tile in the table needs a check here. The rate takes the room of one more. */
_Static_assert(sizeof(es_distance_tiles) == (12 + 1) * sizeof(void (*)(void)), "a tile has no check");

static int most_of(int type)
{
    return type == ES_UINT8 ? 255 : type == ES_INT8 ? 127 : type == ES_INT16 ? 32767 : type == ES_UINT16 ? 65535 : 200;
}

/* The queries are not whole numbers, so that the order of the sum shows, and so would a fused step. */
static void check_rows(const es_distance_tiles *tiles)
{
    FOR(type, ES_BFLOAT16 + 1) EACH(count, 1, 7, 8, 9, 15, 16, 17, 31, 33, 70) EACH(divisor, 1, 3) {
        const char *point = numbers(count, (int)type, most_of((int)type));
        double *query = space(8 * count), *wide = space(8 * count);
        FOR(j, count) query[j] = draw(999) / 7.0;
        FOR(term, divisor == 1 ? 3 : 1) {
            double lanes[8] = {0}, total = 0;
            FOR(j, count) {
                const double x = get(point, j, (int)type) / (double)divisor, gap = query[j] - x;
                lanes[j % 8] += term == ES_SQUARES ? gap * gap : term == ES_PRODUCTS ? query[j] * x : fabs(gap);
            }
            FOR(j, 8) total += lanes[j];
            EXPECT(tiles->distance(query, point, (int)type, count, (double)divisor, (int)term), total);
        }
        tiles->widen(point, (int)type, count, (double)divisor, wide);
        FOR(j, count) EXPECT(wide[j], get(point, j, (int)type) / (double)divisor);

        double most = 0;
        FOR(j, count) most = fmax(most, fabs(get(point, j, (int)type)));
        if (type != ES_FLOAT64)
            EXPECT(tiles->largest(point, (int)type, count), most);

        const ptrdiff_t padded = (count + ES_LINE_FLOATS - 1) / ES_LINE_FLOATS * ES_LINE_FLOATS;
        const es_frame frame = {numbers(count, ES_FLOAT64, 50), 0.25, -30, 4000};
        float *out = numbers(padded, ES_FLOAT32, 9);
        double squares = tiles->centre(point, (int)type, count, (double)divisor, &frame, out);
        FOR(j, padded) {
            const double x = j < count ? (get(point, j, (int)type) * (double)divisor - frame.origin[j]) / 4 : 0;
            EXPECT(out[j], fmin(fmax(x, -30), 4000));
            squares -= (double)out[j] * out[j];
        }
        EXPECT(squares, 0);
        release();
    }
}

static void check_chosen_rows(const es_distance_tiles *tiles)
{
    FOR(type, ES_BFLOAT16 + 1) EACH(width, 3, 19) EACH(count, 1, 9, 43) FOR(term, 3) FOR(numbered, 2) {
        const char *points = numbers(count * width, (int)type, most_of((int)type));
        double *query = space(8 * width), *divisors = space(8 * count), *out = space(8 * count);
        uint32_t *rows = space(4 * count);
        FOR(j, width) query[j] = draw(999) / 7.0;
        FOR(i, count) rows[i] = (uint32_t)(numbered ? i * 5 % count : i), divisors[i] = (double)(i % 4);
        const es_chosen chosen = {points, numbered ? rows : NULL, term == ES_SQUARES ? divisors : NULL,
                                  count, width, numbered * width, (int)type, (int)term};
        tiles->distances(query, &chosen, out);
        FOR(i, count) {
            const char *point = points + rows[i] * width * es_type_size((int)type);
            const double divisor = chosen.divisors ? fmax(1, divisors[rows[i]]) : 1;
            EXPECT(out[i], tiles->distance(query, point, (int)type, width, divisor, (int)term));
        }
        release();
    }
}

static void check_bytes(const es_distance_tiles *tiles)
{
    EACH(count, 1, 15, 16, 63, 64, 65, 200, 70000) FOR(extreme, 2) {
        uint8_t *a = numbers(count, ES_UINT8, 255), *b = numbers(count, ES_UINT8, 255);
        double squares = 0, sizes = 0;
        FOR(j, count) {
            if (extreme)
                a[j] = j % 3 ? 255 : 0, b[j] = (uint8_t)(255 - a[j]);
            squares += (a[j] - b[j]) * (a[j] - b[j]);
            sizes += abs(a[j] - b[j]);
        }
        EXPECT(tiles->byte_distance(a, b, count, ES_SQUARES), squares);
        EXPECT(tiles->byte_distance(a, b, count, ES_ABSOLUTES), sizes);
        release();
    }
    EACH(count, ES_LINE_FLOATS, 5 * ES_LINE_FLOATS, 8192) {
        float *values = space(4 * count);
        uint8_t *out = space(count);
        FOR(j, count) values[j] = (float)abs(draw(255 * 8)) / 8;
        double errors = tiles->round_bytes(values, count, out);
        FOR(j, count) {
            EXPECT(out[j], rintf(values[j]));
            errors -= fabsf(values[j] - out[j]);
        }
        EXPECT(errors, 0);
        release();
    }
}

static void check_gaps(const es_distance_tiles *tiles)
{
    enum { LD = 9, STRIDE = 3 * ES_CACHE_LINE };
    FOR(tile, 3) EACH(count, 2, 6) EACH(bytes, ES_CACHE_LINE, STRIDE) {
        const int type = tile == 2 ? ES_UINT8 : ES_FLOAT32;
        const ptrdiff_t size = es_type_size((int)type), row = STRIDE / size;
        const es_gaps gaps = {numbers(ES_SCANNED_QUERIES * row, (int)type, 255), numbers(count * row, (int)type, 255),
                              space(4 * ES_SCANNED_QUERIES * LD), STRIDE, STRIDE, LD, count, bytes};
        FOR(i, ES_SCANNED_QUERIES * LD) gaps.sums[i] = 5;
        (tile == 2 ? tiles->byte_gaps : tile ? tiles->absolute_gaps : tiles->squared_gaps)(&gaps);
        FOR(i, ES_SCANNED_QUERIES) FOR(j, LD) {
            double total = 5;
            FOR(p, j < count ? bytes / size : 0) {
                const double gap = get(gaps.queries, i * row + p, (int)type) - get(gaps.points, j * row + p, (int)type);
                total += tile ? fabs(gap) : gap * gap;
            }
            EXPECT(gaps.sums[i * LD + j], total);
        }
        release();
    }
}

static void check_marks(const es_distance_tiles *tiles)
{
    const float *values = numbers(192, ES_FLOAT32, 4);
    uint64_t *marks = space(3 * 8);
    ptrdiff_t count = tiles->mark(values, 192, 1, marks);
    FOR(j, 192) {
        EXPECT(marks[j / 64] >> j % 64 & 1, values[j] <= 1);
        count -= values[j] <= 1;
    }
    EXPECT(count, 0);
    release();
}

static void check_ranked_minima(const es_distance_tiles *tiles)
{
    EACH(count, 64, 192) EACH(groups, 32, 64) EACH(rank, 1, 10, groups) EACH(range, 4, 999) {
        float *values = numbers(count, ES_FLOAT32, (int)range);
        for (ptrdiff_t p = 5; p < count; p += groups)
            values[p] = INFINITY, values[p + 1] = -INFINITY;
        const float found = tiles->ranked_minimum(values, count, (int)groups, (int)rank);
        int below = 0, at_most = 0;
        FOR(group, groups) {
            float least = INFINITY;
            for (ptrdiff_t p = group; p < count; p += groups)
                least = fminf(least, values[p]);
            below += least < found, at_most += least <= found;
        }
        EXPECT(below < rank && rank <= at_most, 1);
        release();
    }
}

void check_distances(const es_distance_tiles *tiles)
{
    EXPECT(tiles->rate > 0, 1); /* the planner divides by it */
    check_rows(tiles);
    check_chosen_rows(tiles);
    check_bytes(tiles);
    check_gaps(tiles);
    check_marks(tiles);
    check_ranked_minima(tiles);
}
