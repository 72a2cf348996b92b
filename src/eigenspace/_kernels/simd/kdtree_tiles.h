/* The tiles of the k-d tree. tiles.h includes this file.
 *
 * Every distance here is the float64 one of `eigenspace.reference`: column j adds into sum j mod 8,
 * the eight sums are added in order, and nothing is fused. Each of those steps is monotonic, so the
 * same steps on a box's nearest and farthest corners bound its points' distances with no margin. */
#ifndef ES_KDTREE_TILES_H
#define ES_KDTREE_TILES_H

enum {
    ES_KD_FAN = 8,     /* children of a node */
    ES_KD_LEAF = 64,   /* the most points that `scan` takes */
    ES_KD_RANKED = 64, /* the most candidates that `sort` takes */
    ES_KD_SPARE = 16,  /* values past the end of an array that a tile may touch */
};

/* kdtree_layout.pxd describes the tree. */
typedef struct {
    int32_t start, count; /* its range; a node's unused children come last, and are all zeros */
    int32_t node;         /* a later node than its parent, or 0 for a leaf or a run */
    int32_t least_row;    /* lets a search skip a box that could only tie */
} es_kd_child;

/* If the points and the query are float32, `singles` may give the query as such. Tiles then filter in
 * float32 first, and measure exactly only what that leaves in doubt. */
typedef struct {
    const double *values;
    const float *singles;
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
    /* The same boxes, nearest first and among equals the least row, in four bits each from the lowest:
     * ES_KD_FAN + i. Unused children are left out. The gaps rise too, but may be underestimates. */
    uint32_t (*order)(const es_kd_query *query, const char *boxes, const es_kd_child *children,
                      double *gaps);
    /* The boxes that lie wholly within the limit. */
    uint32_t (*covered)(const es_kd_query *query, const char *boxes);
    /* Lists the points within the limit, and returns their number. `leaf` is (d, count).
     * With no `out.rows` it only counts, but still needs the space of `out.distances`. */
    ptrdiff_t (*scan)(const es_kd_query *query, const char *leaf, const int32_t *rows,
                      ptrdiff_t count, es_kd_list out);
    /* Sorts by distance, then by row. */
    void (*sort)(es_kd_list list, ptrdiff_t count, es_kd_list out);
} es_kd_tiles;

#endif
