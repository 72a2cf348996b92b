/* The tiles of one working type (`es_real_tiles`), over what multiply.h needs and: the scalar
 * type `real`, its code REAL_TYPE, and store, splat, load_input and transpose. */

enum { GROUP = 1, HEAD = 0 };
#define first_sum(a, a_step, b) splat(0)

#include "multiply.h"

/* Rows that are packed together, so that each panel is written in whole cache lines. */
enum { PACKED_TOGETHER = 8 };

/* Up to WIDTH values, any stride apart, then zeros. */
static vsum load_slowly(const char *p, ptrdiff_t stride, ptrdiff_t count, int type)
{
    vsum v = {0};
    for (int i = 0; i < count; i++)
        v[i] = (real)read_value(p + i * stride, type);
    return v;
}

/* The same, which for a whole vector is inlined, so that its type is a constant. */
ES_INLINE vsum load_strided(const char *p, ptrdiff_t stride, ptrdiff_t count, int type)
{
    if (count < WIDTH)
        return load_slowly(p, stride, count, type);
    vsum v = {0};
    ES_UNROLL for (int i = 0; i < WIDTH; i++, p += stride) v[i] = (real)read_value(p, type);
    return v;
}

/* Values `at` to `at + WIDTH` of a shift or scale that has `count`. */
ES_INLINE vsum load_factors(const real *factors, ptrdiff_t at, ptrdiff_t count, real absent)
{
    if (!factors)
        return splat(absent);
    if (at + WIDTH <= count)
        return load_operand(factors + at);
    return load_slowly((const char *)(factors + at), sizeof(real), count - at, REAL_TYPE);
}

/* Whether whole vectors can be loaded from `lines` lines that start at p, even past their ends. */
ES_INLINE int can_load(const es_block *block, const char *p, ptrdiff_t lines, ptrdiff_t line_stride,
                       ptrdiff_t stride, int type)
{
    ptrdiff_t last = line_stride > 0 ? (lines - 1) * line_stride : 0;
    ptrdiff_t size = es_type_size(type), bytes = size * (size < 4 ? F32_WIDTH : WIDTH);
    return stride == size && size <= (ptrdiff_t)sizeof(real) && block->end - p >= last + bytes;
}

/* Ones in the first `count` lanes. */
ES_INLINE vi32 first_lanes(ptrdiff_t count)
{
    vi32 lane;
    ES_UNROLL for (int i = 0; i < F32_WIDTH; i++) lane[i] = i / (F32_WIDTH / WIDTH);
    return lane < (int32_t)count;
}

/* PACKED_TOGETHER lines of `lanes`, a whole number of vectors, less one shift or the other. */
ES_INLINE void copy_lines(const char *in, ptrdiff_t line_stride, ptrdiff_t lanes, const real *across,
                          const real *along, char *out, ptrdiff_t stride, int type)
{
    vsum shifts[PACKED_TOGETHER];
    ES_UNROLL for (int i = 0; i < PACKED_TOGETHER; i++) shifts[i] = splat(along ? along[i] : 0);
    for (ptrdiff_t lane = 0; lane < lanes; lane += WIDTH, in += WIDTH * es_type_size(type), out += stride) {
        const vsum shift = across ? load_operand(across + lane) : splat(0);
        const char *line = in;
        ES_UNROLL for (int i = 0; i < PACKED_TOGETHER; i++, line += line_stride) {
            __asm__("" : "+r"(line)); /* one pointer that walks, not one for each line */
            store(out + i * ES_VECTOR_BYTES, load_input(line, type) - (across ? shift : shifts[i]));
        }
    }
}

/* Lanes lie along memory: a vector is one load. */
ES_INLINE void pack_straight(const es_block *source, const real *lane_shift, const real *depth_shift,
                             const es_panels *panels, int type)
{
    const es_block block = *source;
    const ptrdiff_t stride = panels->stride, whole = block.lanes / WIDTH * WIDTH;
    const vi32 last_kept = first_lanes(block.lanes - whole);
    const vsum last_shift = load_factors(lane_shift, whole, block.lanes, 0);
    for (ptrdiff_t p = 0; p < block.depth; p += PACKED_TOGETHER) {
        const ptrdiff_t lines = least(PACKED_TOGETHER, block.depth - p);
        const char *first = block.data + p * block.depth_stride;
        char *out = panels->data + p * ES_VECTOR_BYTES;
        ptrdiff_t lane = 0;
        if (lines == PACKED_TOGETHER && whole
            && can_load(&block, first + (whole - WIDTH) * block.lane_stride, lines, block.depth_stride,
                        block.lane_stride, type)) {
            if (lane_shift)
                copy_lines(first, block.depth_stride, whole, lane_shift, NULL, out, stride, type);
            else
                copy_lines(first, block.depth_stride, whole, NULL, depth_shift ? depth_shift + p : NULL,
                           out, stride, type);
            lane = whole;
            out += whole / WIDTH * stride;
        }
        for (; lane < block.lanes; lane += WIDTH, out += stride) {
            const char *in = first + lane * block.lane_stride;
            const ptrdiff_t count = least(WIDTH, block.lanes - lane);
            const int fast = can_load(&block, in, lines, block.depth_stride, block.lane_stride, type);
            const vsum shift = count < WIDTH ? last_shift : load_factors(lane_shift, lane, block.lanes, 0);
            const vi32 kept = count < WIDTH ? last_kept : first_lanes(WIDTH);
            for (ptrdiff_t i = 0; i < lines; i++, in += block.depth_stride) {
                vsum v = fast ? load_input(in, type) : load_strided(in, block.lane_stride, count, type);
                v -= depth_shift ? splat(depth_shift[p + i]) : shift;
                store_i32(out + i * ES_VECTOR_BYTES, (vi32)v & kept);
            }
        }
    }
}

/* Whole squares, less a shift `along` the depth or `across` the lanes. */
ES_INLINE void turn_squares(const char *in, ptrdiff_t stride, ptrdiff_t depth, const real *along,
                            const vsum *across, char *out, int type)
{
    for (ptrdiff_t p = 0; p < depth; p += WIDTH, in += WIDTH * es_type_size(type)) {
        vsum v[WIDTH];
        const char *line = in;
        ES_UNROLL for (int i = 0; i < WIDTH; i++, line += stride) {
            __asm__("" : "+r"(line)); /* one pointer that walks, not one for each line */
            v[i] = across ? load_input(line, type) : load_input(line, type) - load_operand(along + p);
        }
        transpose(v);
        ES_UNROLL for (int i = 0; i < WIDTH; i++, out += ES_VECTOR_BYTES)
            store(out, across ? v[i] - *across : v[i]);
    }
}

/* Depth lies along memory: squares of WIDTH lanes by WIDTH steps are transposed in registers.
 * Lanes past the edge repeat the last one. */
ES_INLINE void pack_turned(const es_block *source, const real *lane_shift, const real *depth_shift,
                           const es_panels *panels, int type)
{
    const es_block block = *source;
    for (ptrdiff_t lane = 0; lane < block.lanes; lane += WIDTH) {
        char *out = panels->data + lane / WIDTH * panels->stride;
        const char *in = block.data + lane * block.lane_stride;
        const ptrdiff_t lines = least(WIDTH, block.lanes - lane);
        const vsum shift = load_factors(lane_shift, lane, block.lanes, 0);
        ptrdiff_t p = 0;
        const char *last = in + (block.depth / WIDTH - 1) * WIDTH * block.depth_stride;
        if (lines == WIDTH && block.depth >= WIDTH
            && can_load(&block, last, lines, block.lane_stride, block.depth_stride, type)) {
            p = block.depth / WIDTH * WIDTH;
            if (depth_shift)
                turn_squares(in, block.lane_stride, p, depth_shift, NULL, out, type);
            else
                turn_squares(in, block.lane_stride, p, NULL, &shift, out, type);
            out += p * ES_VECTOR_BYTES;
        }
        for (; p < block.depth; p += WIDTH, out += WIDTH * ES_VECTOR_BYTES) {
            const char *at = in + p * block.depth_stride;
            const ptrdiff_t count = least(WIDTH, block.depth - p);
            const int fast = can_load(&block, at, lines, block.lane_stride, block.depth_stride, type);
            vsum edge[WIDTH];
            for (int i = 0; i < WIDTH; i++) {
                const char *line = at + least(i, lines - 1) * block.lane_stride;
                edge[i] = fast ? load_input(line, type) : load_slowly(line, block.depth_stride, count, type);
            }
            transpose(edge);
            for (int i = 0; i < count; i++)
                store(out + i * ES_VECTOR_BYTES, edge[i] - (depth_shift ? splat(depth_shift[p + i]) : shift));
        }
    }
}

/* A single line, which is how one query or one row to project is read. */
ES_INLINE void pack_line(const es_block *source, const real *lane_shift, const real *depth_shift,
                         const es_panels *panels, int type)
{
    const es_block block = *source;
    const ptrdiff_t stride = panels->stride;
    const vsum along = splat(depth_shift ? *depth_shift : 0);
    const char *in = block.data;
    char *out = panels->data;
    for (ptrdiff_t left = block.lanes; left > 0; left -= WIDTH, in += WIDTH * block.lane_stride, out += stride) {
        const vsum v = left >= WIDTH && can_load(&block, in, 1, 0, block.lane_stride, type)
                           ? load_input(in, type)
                           : load_slowly(in, block.lane_stride, least(left, WIDTH), type);
        store(out, v - (lane_shift ? load_factors(lane_shift, block.lanes - left, block.lanes, 0) : along));
    }
}

ES_INLINE void pack_type(const es_block *block, const real *lane_shift, const real *depth_shift,
                         const es_panels *panels, int type)
{
    if (block->depth == 1)
        pack_line(block, lane_shift, depth_shift, panels, type);
    else if (block->depth_stride == es_type_size(type) && block->lane_stride != es_type_size(type))
        pack_turned(block, lane_shift, depth_shift, panels, type);
    else
        pack_straight(block, lane_shift, depth_shift, panels, type);
}

static void pack(const es_block *block, const void *lane_shift, const void *depth_shift,
                 const es_panels *panels)
{
    switch (block->type) {
    case ES_FLOAT64: pack_type(block, lane_shift, depth_shift, panels, ES_FLOAT64); break;
    case ES_FLOAT32: pack_type(block, lane_shift, depth_shift, panels, ES_FLOAT32); break;
    case ES_FLOAT16: pack_type(block, lane_shift, depth_shift, panels, ES_FLOAT16); break;
    default: pack_type(block, lane_shift, depth_shift, panels, ES_UINT8);
    }
}

enum { SCALED_TOGETHER = 4 };

static void scale(const es_panels *panels, ptrdiff_t lanes, const void *lane_scale,
                  const void *depth_scale)
{
    const real *along = depth_scale;
    const ptrdiff_t depth = panels->depth;
    const ptrdiff_t stride = panels->stride;
    ptrdiff_t j = 0;
    if (!lane_scale && along) /* weights: several panels share each broadcast */
        for (; j + SCALED_TOGETHER <= panels->count; j += SCALED_TOGETHER) {
            char *at = panels->data + j * stride;
            for (ptrdiff_t p = 0; p < depth; p++, at += ES_VECTOR_BYTES) {
                const vsum factor = splat(along[p]);
                ES_UNROLL for (int i = 0; i < SCALED_TOGETHER; i++)
                    store(at + i * stride, load_operand(at + i * stride) * factor);
            }
        }
    for (; j < panels->count; j++) {
        const vsum across = load_factors(lane_scale, j * WIDTH, lanes, 1);
        char *at = panels->data + j * stride;
        _Pragma("GCC unroll 4") for (ptrdiff_t p = 0; p < depth; p++, at += ES_VECTOR_BYTES)
            store(at, load_operand(at) * (along ? across * along[p] : across));
    }
}

enum { CHAINS = 8 }; /* independent sums that hide the latency of an addition */

ES_INLINE vsum add_chains(const vsum v[CHAINS])
{
    return ((v[0] + v[1]) + (v[2] + v[3])) + ((v[4] + v[5]) + (v[6] + v[7]));
}

/* The sum over a panel of its values times: themselves, else `along`, else 1. */
ES_INLINE vsum sum_panel(const char *panel, ptrdiff_t depth, const real *along, int squared)
{
    vsum chains[CHAINS] = {{0}}, rest = {0};
    ptrdiff_t p = 0;
    for (; p + CHAINS <= depth; p += CHAINS)
        ES_UNROLL for (int i = 0; i < CHAINS; i++) {
            vsum v = load_operand(panel + (p + i) * ES_VECTOR_BYTES);
            chains[i] = squared ? add_products(v, v, chains[i])
                        : along ? add_products(v, splat(along[p + i]), chains[i])
                                : v + chains[i];
        }
    for (; p < depth; p++) {
        vsum v = load_operand(panel + p * ES_VECTOR_BYTES);
        rest += squared ? v * v : along ? v * along[p] : v;
    }
    return add_chains(chains) + rest;
}

static void sum(const es_panels *panels, const void *depth_scale, double *sums, double *squares)
{
    for (ptrdiff_t j = 0; j < panels->count; j++) {
        const char *panel = panels->data + j * panels->stride;
        flush(sums + j * WIDTH,
              depth_scale ? sum_panel(panel, panels->depth, depth_scale, 0)
                          : sum_panel(panel, panels->depth, NULL, 0), 0);
        if (squares)
            flush(squares + j * WIDTH, sum_panel(panel, panels->depth, NULL, 1), 0);
    }
}

/* Steps of one chain in `dots` before it is added to the float64 total, as in a packed product. */
enum { DOT_STEPS = 128 };

static void dots(const void *row, const char *w, ptrdiff_t w_stride, ptrdiff_t count,
                 ptrdiff_t depth, double *out)
{
    const real *x = row;
    const ptrdiff_t whole = depth / WIDTH * WIDTH;
    for (ptrdiff_t first = 0; first < count; first += CHAINS) {
        const char *lines[CHAINS];
        double totals[CHAINS][WIDTH] = {{0}};
        ES_UNROLL for (int i = 0; i < CHAINS; i++) lines[i] = w + least(first + i, count - 1) * w_stride;
        for (ptrdiff_t p = 0; p < whole;) {
            vsum chains[CHAINS] = {{0}};
            for (const ptrdiff_t stop = least(whole, p + DOT_STEPS * WIDTH); p < stop; p += WIDTH) {
                const vsum v = load_operand(x + p);
                ES_UNROLL for (int i = 0; i < CHAINS; i++)
                    chains[i] = add_products(v, load_operand(lines[i] + p * sizeof(real)), chains[i]);
            }
            ES_UNROLL for (int i = 0; i < CHAINS; i++) flush(totals[i], chains[i], 0);
        }
        for (int i = 0; i < least(CHAINS, count - first); i++) {
            double total = 0;
            ES_UNROLL for (int j = 0; j < WIDTH; j++) total += totals[i][j];
            for (ptrdiff_t p = whole; p < depth; p++)
                total += x[p] * read_value(lines[i] + p * sizeof(real), REAL_TYPE);
            out[first + i] = total;
        }
    }
}
