/* The float64 tiles. */
#include "vector.h"

typedef double real;
typedef vf64 vsum;
#define WIDTH F64_WIDTH
enum { VECTORS = 3, REAL_TYPE = ES_FLOAT64 };

ES_INLINE vsum load_operand(const void *p) { return load_f64(p); }
ES_INLINE vsum splat(real x) { return splat_f64(x); }
ES_INLINE vsum splat_operand(const void *p) { return splat(*(const any_f64 *)p); }
ES_INLINE vsum add_products(vsum a, vsum b, vsum c) { return fma_f64(a, b, c); }
ES_INLINE void store(void *p, vsum v) { store_f64(p, v); }
ES_INLINE void transpose(vsum v[WIDTH]) { transpose_f64(v); }
ES_INLINE vsum load_input(const char *p, int type) { return load_as_f64(p, type); }
ES_INLINE void flush(double *c, vsum v, int overwrite) { flush_f64(c, v, overwrite); }

#include "real.h"
#include "sparse.h"
#include "thin.h"

const es_real_tiles ES_DOUBLE_TILES = {
    sizeof(real), WIDTH, VECTORS, pack, scale, sum, multiply, dots, inner, combine, gather, scatter,
};
