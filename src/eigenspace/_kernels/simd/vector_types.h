/* Vectors of ES_VECTOR_BYTES, and unaligned access to them. */

enum { F32_WIDTH = ES_VECTOR_BYTES / 4, F64_WIDTH = ES_VECTOR_BYTES / 8 };

typedef float vf32 __attribute__((vector_size(ES_VECTOR_BYTES)));
typedef double vf64 __attribute__((vector_size(ES_VECTOR_BYTES)));
typedef int32_t vi32 __attribute__((vector_size(ES_VECTOR_BYTES)));
typedef uint32_t vu32 __attribute__((vector_size(ES_VECTOR_BYTES)));
typedef uint64_t vu64 __attribute__((vector_size(ES_VECTOR_BYTES)));
typedef float half_vf32 __attribute__((vector_size(ES_VECTOR_BYTES / 2)));

#define ES_ANYWHERE __attribute__((aligned(1), may_alias))
typedef vf32 any_vf32 ES_ANYWHERE;
typedef vf64 any_vf64 ES_ANYWHERE;
typedef vi32 any_vi32 ES_ANYWHERE;
typedef half_vf32 any_half_vf32 ES_ANYWHERE;
typedef float any_f32 ES_ANYWHERE;
typedef double any_f64 ES_ANYWHERE;
typedef int32_t any_i32 ES_ANYWHERE;

ES_INLINE vf32 load_f32(const void *p) { return *(const any_vf32 *)p; }
ES_INLINE vf64 load_f64(const void *p) { return *(const any_vf64 *)p; }
ES_INLINE vi32 load_i32(const void *p) { return *(const any_vi32 *)p; }
ES_INLINE void store_f32(void *p, vf32 v) { *(any_vf32 *)p = v; }
ES_INLINE void store_f64(void *p, vf64 v) { *(any_vf64 *)p = v; }
ES_INLINE void store_i32(void *p, vi32 v) { *(any_vi32 *)p = v; }
