/* The float32 tiles. */
#include "vector.h"

typedef float real;
typedef vf32 vsum;
#define WIDTH F32_WIDTH
enum { VECTORS = 3, REAL_TYPE = ES_FLOAT32 };

ES_INLINE vsum load_operand(const void *p) { return load_f32(p); }
ES_INLINE vsum splat(real x) { return splat_f32(x); }
ES_INLINE vsum splat_operand(const void *p) { return splat(*(const any_f32 *)p); }
ES_INLINE vsum add_products(vsum a, vsum b, vsum c) { return fma_f32(a, b, c); }
ES_INLINE void store(void *p, vsum v) { store_f32(p, v); }
ES_INLINE void transpose(vsum v[WIDTH]) { transpose_f32(v); }

ES_INLINE vsum load_input(const char *p, int type)
{
    return type == ES_UINT8 ? load_bytes(p) : type == ES_FLOAT16 ? load_halves(p) : load_f32(p);
}

ES_INLINE void flush(double *c, vsum v, int overwrite)
{
    flush_f64(c, low_f64(v), overwrite);
    flush_f64(c + F64_WIDTH, high_f64(v), overwrite);
}

#include "real.h"
#include "sparse.h"
#include "thin.h"

const es_real_tiles ES_SINGLE_TILES = {
    sizeof(real), WIDTH, VECTORS, pack, scale, sum, multiply, dots, inner, combine, gather, scatter,
};
