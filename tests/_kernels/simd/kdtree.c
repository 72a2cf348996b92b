/* The tiles of the k-d tree. */
#include <math.h>

#include "check.h"

enum { WIDEST = 19 };

static double term(const es_kd_query *query, double gap)
{
    return query->manhattan ? fabs(gap) : gap * gap;
}

static es_kd_list list_of(ptrdiff_t count)
{
    return (es_kd_list){space((count + ES_KD_SPARE) * 8), space((count + ES_KD_SPARE) * 8)};
}

static void check_scan(const es_kd_tiles *tiles, const es_kd_query *query, ptrdiff_t count)
{
    const void *leaf = numbers(query->d * count + ES_KD_SPARE, query->type, 9);
    int32_t *rows = space(count * 4);
    FOR(i, count) rows[i] = draw(1000);
    const es_kd_list out = list_of(count);
    const ptrdiff_t counted = tiles->scan(query, leaf, rows, count, (es_kd_list){out.distances, NULL});
    const ptrdiff_t listed = tiles->scan(query, leaf, rows, count, out);
    ptrdiff_t found = 0;
    FOR(i, count) {
        double distance = 0;
        FOR(j, query->d) distance += term(query, query->values[j] - get(leaf, j * count + i, query->type));
        if (distance <= query->limit) {
            EXPECT(out.distances[found], distance);
            EXPECT(out.rows[found++], rows[i]);
        }
    }
    EXPECT(counted, found);
    EXPECT(listed, found);
    release();
}

static void check_boxes(const es_kd_tiles *tiles, const es_kd_query *query, ptrdiff_t used)
{
    void *boxes = space(query->d * 2 * ES_KD_FAN * es_type_size(query->type));
    es_kd_child children[ES_KD_FAN] = {{0}};
    double near[ES_KD_FAN] = {0}, far[ES_KD_FAN] = {0}, gaps[ES_KD_FAN];
    FOR(i, ES_KD_FAN) FOR(j, query->d) {
        const double q = query->values[j], low = i < used ? draw(9) : INFINITY;
        const double high = i < used ? low + 1 + draw(1) : -INFINITY;
        put(boxes, 2 * j * ES_KD_FAN + i, query->type, low);
        put(boxes, (2 * j + 1) * ES_KD_FAN + i, query->type, high);
        near[i] += term(query, fmax(fmax(low - q, q - high), 0));
        far[i] += term(query, fmax(q - low, high - q));
    }
    FOR(i, used) children[i] = (es_kd_child){0, 1, 0, (int32_t)(i * 3 % ES_KD_FAN)};

    const uint32_t touched = tiles->touched(query, boxes, gaps), covered = tiles->covered(query, boxes);
    FOR(i, used) {
        EXPECT(gaps[i], near[i]);
        EXPECT(touched >> i & 1, near[i] <= query->limit);
        EXPECT(covered >> i & 1, far[i] <= query->limit);
    }
    uint32_t seen = 0;
    double last = -1;
    for (uint32_t order = tiles->order(query, boxes, children, gaps); order; order >>= 4) {
        const int i = order & 7;
        const double key = near[i] * ES_KD_FAN + children[i].least_row;
        EXPECT(key > last && gaps[i] <= near[i] && gaps[i] >= 0.999 * near[i], 1);
        last = key;
        seen |= 1u << i;
    }
    EXPECT(seen, touched & ((1u << used) - 1));
    release();
}

static void check_sort(const es_kd_tiles *tiles, ptrdiff_t count, int spread, double unit)
{
    const es_kd_list list = list_of(count), out = list_of(count);
    FOR(i, count) {
        list.distances[i] = 1 + (spread + draw(spread)) * unit;
        list.rows[i] = i * 37 % 101;
    }
    tiles->sort(list, count, out);
    FOR(i, count) {
        ptrdiff_t place = 0;
        FOR(j, count) {
            const double gap = list.distances[j] - list.distances[i];
            place += gap < 0 || (gap == 0 && list.rows[j] < list.rows[i]);
        }
        EXPECT(out.distances[place], list.distances[i]);
        EXPECT(out.rows[place], list.rows[i]);
    }
    release();
}

void check_kdtree(const es_kd_tiles *tiles)
{
    double values[WIDEST];
    float singles[WIDEST];
    EACH(d, 1, 2, 3, 5, 8, 9, WIDEST) FOR(kind, 3) FOR(manhattan, 2) FOR(reach, 6) {
        FOR(j, d) values[j] = singles[j] = (float)draw(9);
        const double limit = reach == 5 ? INFINITY : (double)(d * reach * (manhattan ? 2 : 20));
        const es_kd_query query = {
            values, kind == 2 ? singles : NULL, d, limit, kind ? ES_FLOAT32 : ES_FLOAT64, (int)manhattan,
        };
        EACH(count, 1, 7, 16, 17, 41, ES_KD_LEAF) check_scan(tiles, &query, count);
        EACH(used, 1, 3, ES_KD_FAN, ES_KD_FAN) check_boxes(tiles, &query, used);
    }
    FOR(count, ES_KD_RANKED + 1) EACH(spread, 3, 10000) {
        check_sort(tiles, count, (int)spread, 1);
        check_sort(tiles, count, (int)spread, 0x1p-52);
    }
}
