/* AVX2, FMA and F16C. vector_portable.h defines each operation. */
#include <immintrin.h>

#define ES_VECTOR_BYTES 32
#define ES_ROWS 4
#define ES_BYTE_VECTORS 2 /* a third leaves no register for the product */
#define ES_CODE_VECTORS 2
#define ES_FLOAT_RATE 13
#define ES_CODE_RATE 44

#define ES_NAME "avx2"
#define ES_TILES es_avx2
#define ES_SINGLE_TILES es_avx2_single
#define ES_DOUBLE_TILES es_avx2_double
#define ES_BYTE_TILES es_avx2_bytes
#define ES_SHORT_TILES es_avx2_shorts
#define ES_NARROW es_avx2_narrow
#define ES_DISTANCE_TILES es_avx2_distances
#define ES_CODE_TILES es_avx2_codes
#define ES_EIGEN_TILES es_avx2_eigen
#define ES_KD_TILES es_avx2_kd

#include "vector_types.h"

/* Sums are updated in place by name. Left to itself the compiler moves them between registers,
 * or regroups the integer ones and runs out. */
ES_INLINE vf32 fma_f32(vf32 a, vf32 b, vf32 c)
{
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+x"(c) : "x"(a), "x"(b));
    return c;
}

ES_INLINE vf64 fma_f64(vf64 a, vf64 b, vf64 c)
{
    __asm__ volatile("vfmadd231pd %2, %1, %0" : "+x"(c) : "x"(a), "x"(b));
    return c;
}

ES_INLINE vi32 add_pair_products(vi32 a, vi32 b, vi32 c)
{
    __asm__ volatile("vpaddd %1, %0, %0" : "+x"(c) : "x"(_mm256_madd_epi16((__m256i)a, (__m256i)b)));
    return c;
}

ES_INLINE vi32 add_code_products(vi32 points, vi32 query, vi32 c)
{
    __m256i products;
    __asm__ volatile("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0"
                     : "+x"(c), "=&x"(products) : "x"(points), "x"(query));
    return c;
}

ES_INLINE int32_t start_of_sums(int32_t first, int32_t second)
{
    return (int32_t)((uint16_t)first | (uint32_t)second << 16);
}

ES_INLINE vi32 total_of_sums(vi32 c) { return (vi32)_mm256_madd_epi16((__m256i)c, _mm256_set1_epi16(1)); }
#define ES_GAP_BYTES 32

/* Each byte of a is paired with one of b, and a product with (1, -1) widens their difference. */
ES_INLINE vi32 add_squared_gaps(const uint8_t *a, const uint8_t *b, vi32 c)
{
    const __m256i x = _mm256_loadu_si256((const void *)a), y = _mm256_loadu_si256((const void *)b);
    const __m256i signs = _mm256_set1_epi16(-255);
    const __m256i low = _mm256_maddubs_epi16(_mm256_unpacklo_epi8(x, y), signs);
    const __m256i high = _mm256_maddubs_epi16(_mm256_unpackhi_epi8(x, y), signs);
    return c + ((vi32)_mm256_madd_epi16(low, low) + (vi32)_mm256_madd_epi16(high, high));
}

ES_INLINE vi32 add_absolute_gaps(vi32 a, vi32 b, vi32 c) { return c + (vi32)_mm256_sad_epu8((__m256i)a, (__m256i)b); }
ES_INLINE vf64 clamp_f64(vf64 v, vf64 low, vf64 high) { return _mm256_min_pd(_mm256_max_pd(v, low), high); }
ES_INLINE vf32 max_f32(vf32 a, vf32 b) { return _mm256_max_ps(a, b); }

ES_INLINE uint32_t mask_at_most(vf32 a, vf32 b)
{
    return (uint32_t)_mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_LE_OQ));
}

ES_INLINE __m128i low_half(vi32 v) { return _mm256_castsi256_si128((__m256i)v); }
ES_INLINE __m128i high_half(vi32 v) { return _mm256_extracti128_si256((__m256i)v, 1); }

ES_INLINE int32_t total_i32(vi32 v)
{
    __m128i x = _mm_add_epi32(low_half(v), high_half(v));
    x = _mm_add_epi32(x, _mm_shuffle_epi32(x, 0x4e));
    return _mm_cvtsi128_si32(_mm_add_epi32(x, _mm_shuffle_epi32(x, 0xb1)));
}

ES_INLINE float total_f32(vf32 v)
{
    __m128 x = _mm256_castps256_ps128(v) + _mm256_extractf128_ps(v, 1);
    x += _mm_movehl_ps(x, x);
    return x[0] + x[1];
}

ES_INLINE vf64 low_f64(vf32 v) { return _mm256_cvtps_pd(_mm256_castps256_ps128(v)); }
ES_INLINE vf64 high_f64(vf32 v) { return _mm256_cvtps_pd(_mm256_extractf128_ps(v, 1)); }
ES_INLINE vf64 low_i32_f64(vi32 v) { return _mm256_cvtepi32_pd(low_half(v)); }
ES_INLINE vf64 high_i32_f64(vi32 v) { return _mm256_cvtepi32_pd(high_half(v)); }

ES_INLINE __m128i load_16_bytes(const void *p) { return _mm_loadu_si128((const __m128i_u *)p); }
ES_INLINE vf64 load_floats_f64(const void *p) { return _mm256_cvtps_pd((__m128)load_16_bytes(p)); }
ES_INLINE vf32 load_halves(const void *p) { return _mm256_cvtph_ps(load_16_bytes(p)); }
ES_INLINE vi32 load_int8_pairs(const void *p) { return (vi32)_mm256_cvtepi8_epi16(load_16_bytes(p)); }
ES_INLINE vi32 load_uint8_pairs(const void *p) { return (vi32)_mm256_cvtepu8_epi16(load_16_bytes(p)); }
ES_INLINE vi32 load_bytes_i32(const void *p) { return (vi32)_mm256_cvtepu8_epi32(_mm_loadu_si64(p)); }

ES_INLINE vi32 load_shorts_i32(const void *p) { return (vi32)_mm256_cvtepu16_epi32(load_16_bytes(p)); }

ES_INLINE void store_low_bytes(void *p, vi32 v)
{
    const vi32 packed = (vi32)_mm256_shuffle_epi8((__m256i)v, _mm256_set1_epi32(0x0c080400));
    _mm_storeu_si64(p, _mm_unpacklo_epi32(low_half(packed), high_half(packed)));
}

#define ES_LOADS_BYTES_F64
ES_INLINE vf64 load_bytes_f64(const void *p)
{
    return _mm256_cvtepi32_pd(_mm_cvtepu8_epi32(_mm_cvtsi32_si128(*(const any_i32 *)p)));
}

ES_INLINE void transpose_f32(vf32 v[F32_WIDTH])
{
    vf32 t[8], u[8];
    ES_UNROLL for (int i = 0; i < 8; i += 2) {
        t[i] = _mm256_unpacklo_ps(v[i], v[i + 1]);
        t[i + 1] = _mm256_unpackhi_ps(v[i], v[i + 1]);
    }
    ES_UNROLL for (int i = 0; i < 8; i += 4) ES_UNROLL for (int j = 0; j < 2; j++) {
        u[i + 2 * j] = _mm256_shuffle_ps(t[i + j], t[i + j + 2], 0x44);
        u[i + 2 * j + 1] = _mm256_shuffle_ps(t[i + j], t[i + j + 2], 0xee);
    }
    ES_UNROLL for (int i = 0; i < 4; i++) {
        v[i] = _mm256_insertf128_ps(u[i], _mm256_castps256_ps128(u[i + 4]), 1);
        v[i + 4] = _mm256_permute2f128_ps(u[i], u[i + 4], 0x31);
    }
}

ES_INLINE void transpose_f64(vf64 v[F64_WIDTH])
{
    vf64 t[4] = {_mm256_unpacklo_pd(v[0], v[1]), _mm256_unpackhi_pd(v[0], v[1]),
                 _mm256_unpacklo_pd(v[2], v[3]), _mm256_unpackhi_pd(v[2], v[3])};
    ES_UNROLL for (int i = 0; i < 2; i++) {
        v[i] = _mm256_insertf128_pd(t[i], _mm256_castpd256_pd128(t[i + 2]), 1);
        v[i + 2] = _mm256_permute2f128_pd(t[i], t[i + 2], 0x31);
    }
}

ES_INLINE vf64 min_f64(vf64 a, vf64 b) { return _mm256_min_pd(a, b); }
ES_INLINE vf64 max_f64(vf64 a, vf64 b) { return _mm256_max_pd(a, b); }

ES_INLINE uint32_t mask_at_most_f64(vf64 a, vf64 b)
{
    return (uint32_t)_mm256_movemask_pd(_mm256_cmp_pd(a, b, _CMP_LE_OQ));
}
