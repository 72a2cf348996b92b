/* Which tables this processor, and its operating system, can run. Compiled with no extensions. */
#include "tiles.h"

extern const es_tiles es_portable, es_avx2;

#ifdef __x86_64__
#include <cpuid.h>

/* The registers that the operating system saves across a switch of threads. */
static uint32_t saved_state(void)
{
    uint32_t low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}

static int has_avx2(void)
{
    const unsigned needed = bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C, xmm_and_ymm = 0x6;
    unsigned a, b, c, d;
    return __get_cpuid(1, &a, &b, &c, &d) && (c & needed) == needed
           && (saved_state() & xmm_and_ymm) == xmm_and_ymm
           && __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & bit_AVX2);
}
#endif

const es_tiles *es_runnable_tiles(int i)
{
#ifdef __x86_64__
    if (has_avx2() && i-- == 0)
        return &es_avx2;
#endif
    return i == 0 ? &es_portable : NULL;
}
