/* The contract of the tiles that read stored rows; part of tiles.h.
 *
 * Rows are contiguous, and of any of the eight types. */
#ifndef ES_DISTANCE_TILES_H
#define ES_DISTANCE_TILES_H

/* What a distance sums: (q - x)^2, |q - x| or q x. */
enum { ES_SQUARES, ES_ABSOLUTES, ES_PRODUCTS };

enum {
    ES_LINE_FLOATS = 16,    /* rows of float32 are padded with zeros to a multiple of this */
    ES_SCANNED_QUERIES = 4, /* that share the loads of a point in a scan */
    ES_SCANNED_POINTS = 2,
    ES_ROWS_AHEAD = 4,      /* between the prefetch of a row and its use */
};

/* The `count` rows of `points` that `rows` numbers, or with no `rows` the first. */
typedef struct {
    const char *points;
    const uint32_t *rows;
    const double *divisors; /* by row, where 0 stands for 1; or NULL */
    ptrdiff_t count, width;
    ptrdiff_t fetched;      /* bytes of each numbered row to ask for ahead */
    int type, term;
} es_chosen;

/* A value x of column j becomes (x * factor - origin[j]) * unit, held between `low` and `high`. */
typedef struct {
    const double *origin;
    double unit, low, high;
} es_frame;

/* sums[i * ld + j] += the sum over `bytes` bytes of query i and point j, for i < ES_SCANNED_QUERIES and
 * j < count, a multiple of ES_SCANNED_POINTS. Rows are padded with zeros to whole cache lines. */
typedef struct {
    const char *queries, *points;
    float *sums;
    ptrdiff_t query_stride, point_stride, ld, count, bytes;
} es_gaps;

typedef struct {
    int rate; /* multiply-adds that a float32 product does in a cycle, on a usual processor of the set */
    /* The defining sum, of query[j] and point[j] / divisor in float64: column j into accumulator
     * j mod 8, the eight added in order, with no fused multiply-add. Only squares take a divisor. */
    double (*distance)(const double *query, const char *point, int type, ptrdiff_t count,
                       double divisor, int term);
    /* out[i] = that sum for each of some rows */
    void (*distances)(const double *query, const es_chosen *chosen, double *out);
    /* The same squares or absolute values for bytes, in integers. */
    double (*byte_distance)(const uint8_t *query, const uint8_t *point, ptrdiff_t count, int term);
    /* out = row / divisor, in float64 */
    void (*widen)(const char *row, int type, ptrdiff_t count, double divisor, double *out);
    /* The largest size among values of any type but float64; NaN if any is. */
    float (*largest)(const char *values, int type, ptrdiff_t count);
    /* out = the row in the frame, rounded to float32 and padded. Returns its squared norm. */
    double (*centre)(const char *row, int type, ptrdiff_t count, double factor,
                     const es_frame *frame, float *out);
    /* out = padded values from 0 to 255, rounded. Returns the sum of the errors' sizes, to 1%. */
    float (*round_bytes)(const float *values, ptrdiff_t count, uint8_t *out);
    /* Squared or absolute differences of float32, summed in float32; those of at most 2^16 bytes. */
    void (*squared_gaps)(const es_gaps *gaps);
    void (*absolute_gaps)(const es_gaps *gaps);
    void (*byte_gaps)(const es_gaps *gaps);
    /* Sets bit j of `marks`, unless that is NULL, to whether values[j] <= limit, for a multiple of 64
     * values. Returns how many are. */
    ptrdiff_t (*mark)(const float *values, ptrdiff_t count, float limit, uint64_t *marks);
    /* Deals a multiple of 64 values out among `groups`, 32 or 64. Returns the `rank`-th least of the
     * groups' minima, counting from 1. */
    float (*ranked_minimum)(const float *values, ptrdiff_t count, int groups, int rank);
} es_distance_tiles;

#endif
