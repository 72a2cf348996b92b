/* Householder reflections in float64 (`es_reflect_tiles`). */
#include "vector.h"

/* The columns of one row that do not fill a vector. */
ES_INLINE void sweep_rest(double *row, ptrdiff_t i, ptrdiff_t j, double dot, const double *v,
                          const double *w, const double *u, double *p)
{
    for (; j < i; j++) {
        const double x = row[j] -= v[i] * w[j] + w[i] * v[j];
        dot += x * u[j];
        p[j] += x * u[i];
    }
    row[i] -= 2 * v[i] * w[i];
    p[i] += dot + row[i] * u[i];
}

/* Rows i and, if there are two, the next; they share the loads of the four vectors. */
ES_INLINE void sweep_rows(double *a, ptrdiff_t ld, ptrdiff_t i, int rows, const double *v,
                          const double *w, const double *u, double *p)
{
    vf64 dots[2] = {{0}}, vi[2], wi[2], ui[2];
    ES_UNROLL for (int r = 0; r < rows; r++)
        vi[r] = splat_f64(-v[i + r]), wi[r] = splat_f64(-w[i + r]), ui[r] = splat_f64(u[i + r]);
    ptrdiff_t j = 0;
    _Pragma("GCC unroll 2") for (; j + F64_WIDTH <= i; j += F64_WIDTH) {
        const vf64 vj = load_f64(v + j), wj = load_f64(w + j), uj = load_f64(u + j);
        vf64 pj = load_f64(p + j);
        vf64 old[2];
        ES_UNROLL for (int r = 0; r < rows; r++) old[r] = load_f64(a + (i + r) * ld + j);
        ES_UNROLL for (int r = 0; r < rows; r++) {
            const vf64 x = fma_f64(vi[r], wj, fma_f64(wi[r], vj, old[r]));
            store_f64(a + (i + r) * ld + j, x);
            dots[r] = fma_f64(x, uj, dots[r]);
            pj = fma_f64(x, ui[r], pj);
        }
        store_f64(p + j, pj);
    }
    ES_UNROLL for (int r = 0; r < rows; r++)
        sweep_rest(a + (i + r) * ld, i + r, j, total_f64(dots[r]), v, w, u, p);
}

static void sweep(const es_sweep *job)
{
    const es_sweep s = *job;
    const ptrdiff_t pairs = (s.stop - s.start) / 2, next = s.upwards ? -2 : 2;
    if ((s.stop - s.start) % 2)
        sweep_rows(s.a, s.ld, s.stop - 1, 1, s.v, s.w, s.u, s.p);
    for (ptrdiff_t done = 0, i = s.start + (s.upwards ? 2 * pairs - 2 : 0); done < pairs; done++, i += next)
        sweep_rows(s.a, s.ld, i, 2, s.v, s.w, s.u, s.p);
}

static void reflect(const double *u, ptrdiff_t size, double factor, double *rows, ptrdiff_t ld)
{
    const ptrdiff_t whole = size / F64_WIDTH * F64_WIDTH;
    vf64 sums[ES_REFLECTED] = {{0}};
    for (ptrdiff_t j = 0; j < whole; j += F64_WIDTH)
        ES_UNROLL for (int r = 0; r < ES_REFLECTED; r++)
            sums[r] = fma_f64(load_f64(u + j), load_f64(rows + r * ld + j), sums[r]);
    ES_UNROLL for (int r = 0; r < ES_REFLECTED; r++) {
        double dot = total_f64(sums[r]);
        for (ptrdiff_t j = whole; j < size; j++)
            dot += u[j] * rows[r * ld + j];
        for (ptrdiff_t j = whole; j < size; j++)
            rows[r * ld + j] -= factor * dot * u[j];
        sums[r] = splat_f64(-factor * dot);
    }
    for (ptrdiff_t j = 0; j < whole; j += F64_WIDTH) {
        const vf64 uj = load_f64(u + j);
        ES_UNROLL for (int r = 0; r < ES_REFLECTED; r++)
            store_f64(rows + r * ld + j, fma_f64(sums[r], uj, load_f64(rows + r * ld + j)));
    }
}

const es_reflect_tiles ES_REFLECT_TILES = {sweep, reflect};
