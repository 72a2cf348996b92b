/* The contract of the search tiles; part of tiles.h.
 *
 * Filters work on *sketches*: a vector z held as int16 `code` times a float32 `step`, with
 * |code| < 32768 in Euclidean norm, so that every dot product of codes is exact in int32.
 * The first coordinates of a sketch are its *head*; the rest come in *stages* of ES_STAGE.
 * A *tail* is the norm of the coordinates that have not been used yet. */
#ifndef ES_SEARCH_TILES_H
#define ES_SEARCH_TILES_H

enum {
    ES_LEAF = 64,  /* points in a leaf: one bit each in a 64-bit mask */
    ES_STRIP = 16, /* points whose pairs of coordinates fill a cache line */
    ES_FAN = 16,   /* children of a node */
    ES_STAGE = 64, /* coordinates in a stage: two cache lines */
    ES_SIFTED = 4, /* queries that share the loads of a leaf */
};

/* A pair that is still in the running. `partial` is |z_x|^2 - 2 z_q . z_x over the coordinates
 * used so far, and `weight` is -2 step_q step_x. */
typedef struct {
    uint32_t slot, query;
    float partial, weight;
} es_candidate;

/* A query's side of the filter. A pair is dropped when partial - 2 tail_q tail_x > limit. */
typedef struct {
    const int16_t *code; /* the head, then the stages */
    const float *tails;  /* after the head, then after each stage */
    float step, limit;
} es_probe;

/* ES_LEAF points, the first of which has number `slot`. */
typedef struct {
    const int16_t *head; /* [ES_LEAF / ES_STRIP][pairs][ES_STRIP][2] */
    const int16_t *next_head; /* of the leaf to fetch meanwhile, or NULL */
    const float *steps, *norms;
    const float *tails; /* NULL when the head is the whole sketch */
    ptrdiff_t pairs;
    uint32_t slot;
    int points; /* those past this many are padding */
} es_leaf;

typedef struct {
    /* Appends the pairs of probes[which[0..count)] and the leaf that pass on their heads, and
     * returns how many. `out` has room for count * ES_LEAF. */
    ptrdiff_t (*sift)(const es_leaf *leaf, const es_probe *probes, const uint32_t *which,
                      ptrdiff_t count, es_candidate *out);
    /* Adds stage number `stage`, which starts at code[offset], to each candidate and keeps those
     * that still pass, in order; returns how many. `codes` is [slot][ES_STAGE], `tails` [slot]. */
    ptrdiff_t (*refine)(es_candidate *candidates, ptrdiff_t count, const es_probe *probes,
                        const int16_t *codes, const float *tails, ptrdiff_t stage,
                        ptrdiff_t offset);
    /* out[c] = squared distance from `point` to child c's box; `boxes` is [axes][2][ES_FAN],
     * lows then highs. */
    void (*box_distances)(const float *boxes, const float *point, ptrdiff_t axes, float *out);
    /* Dot product of `count` values, a multiple of ES_STAGE; the sum must fit in int32. */
    int32_t (*coarse_dot)(const int16_t *query, const int8_t *point, ptrdiff_t count);
    /* code = values / step rounded to nearest, for a multiple of ES_STAGE values that then fit.
     * Returns the sum of the squared codes. */
    double (*quantise)(const float *values, ptrdiff_t count, float step, int16_t *code);
    /* The same in int8, for at most 65,536 values.
     * Also gives the sum of the squares of values / step - code, to 1%. */
    double (*coarsen)(const float *values, ptrdiff_t count, float step, int8_t *code, float *error);
    /* The largest magnitude, and the sum of squares, of a multiple of ES_STAGE values. */
    void (*measure)(const float *values, ptrdiff_t count, float *largest, double *squares);
    /* The defining distance: sum of (query[j] - point[j] / divisor)^2 in float64, column j into
     * accumulator j mod 8, the eight added in order, with no fused multiply-add. */
    double (*distance)(const double *query, const char *point, int type, ptrdiff_t count,
                       double divisor);
    /* The same sum for bytes, in integers. */
    double (*byte_distance)(const uint8_t *query, const uint8_t *point, ptrdiff_t count);
} es_search_tiles;

#endif
