/* The tiles of the k-d tree. tiles.h includes this file.
 *
 * Every distance here is the float64 one of `eigenspace.reference`: column j adds into sum j mod 8,
 * the eight sums are added in order, and nothing is fused. Each of those steps is monotonic, so the
 * same steps on a box's nearest and farthest corners bound its points' distances with no margin. */
#ifndef ES_KDTREE_TILES_H
#define ES_KDTREE_TILES_H

enum {
    ES_KD_FAN = 8,     /* children of a node */
    ES_KD_LEAF = 32,   /* the most points that `scan` takes */
    ES_KD_RANKED = 64, /* the most candidates that `sort` takes */
    ES_KD_SPARE = 16,  /* values past the end of an array that a tile may touch */
};

typedef struct {
    const double *values;
    ptrdiff_t d;
    double limit;
    int type; /* of the points and boxes: ES_FLOAT64 or ES_FLOAT32 */
    int manhattan;
} es_kd_query;

/* Distances, which are not negative, and the rows that they belong to. */
typedef struct {
    double *distances;
    int64_t *rows;
} es_kd_list;

/* `boxes` is (d, 2, ES_KD_FAN): for each column, the children's least values, then their greatest.
 * Bit i of a result stands for child i. */
typedef struct {
    /* The boxes that reach within the limit. Sets gaps[i] to the distance of each box. */
    uint32_t (*touched)(const es_kd_query *query, const char *boxes, double *gaps);
    /* The boxes that lie wholly within the limit. */
    uint32_t (*covered)(const es_kd_query *query, const char *boxes);
    /* Lists the points within the limit, and returns their number. `leaf` is (d, count). */
    ptrdiff_t (*scan)(const es_kd_query *query, const char *leaf, const int32_t *rows,
                      ptrdiff_t count, es_kd_list out);
    /* Sorts by distance, then by row. */
    void (*sort)(es_kd_list list, ptrdiff_t count, es_kd_list out);
} es_kd_tiles;

#endif
