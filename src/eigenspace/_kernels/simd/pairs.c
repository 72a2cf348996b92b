/* The exact integer tiles (`es_pair_tiles`). */
#include "vector.h"

typedef vi32 vsum;
enum { VECTORS = ES_PAIR_VECTORS, WIDTH = F32_WIDTH };

ES_INLINE vsum load_operand(const void *p) { return load_i32(p); }
ES_INLINE vsum splat_operand(const void *p) { return splat_pair(p); }
ES_INLINE vsum add_products(vsum a, vsum b, vsum c) { return add_pair_products(a, b, c); }

ES_INLINE void flush(double *c, vsum v, int overwrite)
{
    flush_f64(c, low_i32_f64(v), overwrite);
    flush_f64(c + F64_WIDTH, high_i32_f64(v), overwrite);
}

#include "multiply.h"

ES_INLINE vu32 load_whole(const char *p) { return (vu32)__builtin_convertvector(load_f32(p), vi32); }

static void pair_up(es_panels *panels)
{
    const ptrdiff_t depth = panels->depth;
    for (ptrdiff_t j = 0; j < panels->count; j++) {
        char *out = panels->data + j * panels->stride;
        const char *in = out;
        for (ptrdiff_t p = 0; p + 1 < depth; p += 2, in += 2 * ES_VECTOR_BYTES, out += ES_VECTOR_BYTES)
            store_i32(out, (vi32)((load_whole(in) & 0xffff) | load_whole(in + ES_VECTOR_BYTES) << 16));
        if (depth % 2)
            store_i32(out, (vi32)(load_whole(in) & 0xffff));
    }
    panels->depth = (depth + 1) / 2;
}

const es_pair_tiles ES_PAIR_TILES = {VECTORS, pair_up, multiply};
