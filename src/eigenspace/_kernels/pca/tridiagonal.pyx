"""Householder reduction of a symmetric matrix to tridiagonal form, and the pairs of that form.

LAPACK's own routines call threaded BLAS, whose workers then spin for about 100 ms and halve the
speed of whatever we run next.
"""

from libc.math cimport copysign, sqrt
from libc.stddef cimport ptrdiff_t
from libc.string cimport memcpy, memset

from eigenspace._kernels.dispatch cimport current_tiles
from eigenspace._kernels.operand cimport Pins, read_row
from eigenspace._kernels.pca.thin cimport combine
from eigenspace._kernels.team cimport Team
from eigenspace._kernels.tiles cimport (
    ES_CACHE_LINE,
    ES_FLOAT64,
    ES_MOST_ROWS,
    ES_THIN_COUNT,
    es_block,
    es_lookahead,
    es_pairs,
    es_panels,
    es_product,
    es_sweep,
    es_thin,
    es_tiles,
    es_tridiagonal,
    round_up,
)

cdef enum:
    # Entries that pay for handing a part over, and the most parts: the leader adds up each one's.
    PART_ENTRIES = 40000
    MOST_PARTS = 16
    # The updates of one reflection in this many rows wait for one product, within these limits.
    # The product is the quicker for it, but the leader must allow for them alone.
    ROWS_PER_WAITING = 80
    LEAST_WAITING = 8
    MOST_WAITING = 32
    # Columns that are updated together, so that their panels stay in the second-level cache.
    UPDATED = 768
    # Entries that are swept in a round: a tenth of a second at most, after which Ctrl-C is seen.
    ROUND_ENTRIES = 200000000

# Beside a largest entry of 1, a sum of squares this small is nothing, and may have underflowed.
cdef double NEGLIGIBLE = 1e-200


cdef inline ptrdiff_t parts_for(ptrdiff_t size, ptrdiff_t threads) noexcept nogil:
    return max(1, min(threads, <ptrdiff_t>MOST_PARTS, size * size // (2 * PART_ENTRIES)))


def load(matrix, double unit, ptrdiff_t start, ptrdiff_t stop, reflectors):
    """Copy those rows of the lower triangle of `matrix / unit` to the zeros of `reflectors`."""
    cdef Pins pins = Pins()
    cdef es_block source = pins.matrix(matrix)
    cdef ptrdiff_t ld = reflectors.shape[1], i, j
    cdef double *rows = <double *>pins.vector(reflectors, stop * ld, 8, True)
    cdef double inverse = 1 / unit
    if ld < round_up(stop, 8):
        raise ValueError("The rows of the reflectors are too short.")
    with nogil:
        for i in range(start, stop):
            source.lanes = i + 1
            read_row(&source, i, rows + i * ld)
            for j in range(i + 1):
                rows[i * ld + j] *= inverse


cdef class Reduction(Team):
    """Of the triangle that `load` left in `reflectors`, from the last row up, in rounds.

    It fills `diagonal`, `off` and `factors`, and row i of `reflectors` with the u of the reflection
    `I - factor u uᵀ` that emptied that row. The rows of `reflectors` start on cache lines.

    A reflection's update is `u wᵀ + w uᵀ`. As in LAPACK, several wait and are then made together.
    """

    cdef Pins pins
    cdef const es_tiles *tiles
    cdef readonly ptrdiff_t left  # the rows that are still to be reduced
    cdef ptrdiff_t ld, waiting, most_waiting  # the last two count rows of `pairs`
    cdef double *rows
    cdef double *pairs    # each waiting u, then its w
    cdef double *swapped  # each w, then its u
    cdef es_panels packed
    cdef double *products  # of each part
    cdef double *diagonal
    cdef double *off
    cdef double *factors
    cdef es_sweep sweeps[MOST_PARTS]  # with no `u`, their rows are updated instead

    def __cinit__(self, reflectors, diagonal, off, factors, ptrdiff_t threads):
        cdef ptrdiff_t n = len(reflectors)
        self.pins, self.tiles, self.left = Pins(), current_tiles(), n
        self.threads = parts_for(n, threads)
        self.diagonal = <double *>self.pins.vector(diagonal, n, 8, True)
        self.off = <double *>self.pins.vector(off, n - 1, 8, True)
        self.factors = <double *>self.pins.vector(factors, n, 8, True)
        self.ld = reflectors.shape[1]
        self.rows = <double *>self.pins.vector(reflectors, n * self.ld, 8, True)
        if self.ld < round_up(n, 8):
            raise ValueError("The rows of the reflectors are too short.")
        self.most_waiting = 2 * min(max(n // ROWS_PER_WAITING, LEAST_WAITING), MOST_WAITING)
        self.pairs = <double *>self.pins.space(8 * self.ld * (2 * self.most_waiting + self.threads))
        self.swapped = self.pairs + self.ld * self.most_waiting
        self.products = self.swapped + self.ld * self.most_waiting
        self.packed = self.pins.panels(self.tiles.f64, n, self.most_waiting)

    cdef void lead(self) noexcept nogil:
        cdef ptrdiff_t entries = 0
        while self.left and entries < ROUND_ENTRIES:
            self.left -= 1
            self.reflect(self.left)
            entries += self.left * self.left // 2

    cdef void work(self, ptrdiff_t part) noexcept nogil:
        cdef es_sweep sweep = self.sweeps[part]
        if sweep.u == NULL:
            self.update(sweep.start, sweep.stop)
        else:
            memset(sweep.p, 0, 8 * sweep.stop)
            self.tiles.eigen.sweep(&sweep)

    cdef ptrdiff_t sweep(self, ptrdiff_t size, const double *u) noexcept nogil:
        """Multiply the leading block by `u`, or update it if that is NULL. Returns the parts."""
        cdef ptrdiff_t count = parts_for(size, self.threads), stop = size, i
        cdef es_sweep *sweep
        for i in range(count):  # equal areas, from the last rows up
            sweep = self.sweeps + i
            sweep.a, sweep.ld, sweep.u, sweep.p = self.rows, self.ld, u, self.products + i * self.ld
            sweep.start = <ptrdiff_t>(size * sqrt(1 - (i + 1.0) / count)) // 8 * 8
            sweep.stop, stop = stop, sweep.start
            sweep.upwards = size % 2  # so each starts on rows that the last left in the cache
        self.dismiss(count)
        self.share(count)
        return count

    cdef void update(self, ptrdiff_t start, ptrdiff_t stop) noexcept nogil:
        """Add `pairs.T @ swapped` to those rows, and to a few entries past their diagonal."""
        cdef es_lookahead nothing = es_lookahead(0, 0, 0, 0, 0, 0)
        cdef es_product tile
        cdef ptrdiff_t width = self.tiles.f64.width, first = 0, row, column, needed, i
        tile.depth, tile.a_step, tile.b_stride = self.waiting, 8 * self.ld, self.packed.stride
        tile.ldc, tile.ahead, tile.overwrite = self.ld, &nothing, False
        while first < stop:
            row = max(start, first)
            while row < stop:
                tile.rows = min(<ptrdiff_t>self.tiles.rows, stop - row)
                for i in range(tile.rows):
                    tile.a[i] = <const char *>(self.pairs + row + i)
                column = first
                while column < min(row + tile.rows, first + UPDATED):
                    needed = (row + tile.rows - 1 - column) // width + 1
                    tile.vectors = min(<ptrdiff_t>self.tiles.f64.vectors, needed)
                    tile.b = self.packed.data + column // width * self.packed.stride
                    tile.c = self.rows + row * self.ld + column
                    self.tiles.f64.multiply(&tile)
                    column += tile.vectors * width
                row += tile.rows
            first += UPDATED

    cdef void add_waiting(self, double *amounts, double *out, ptrdiff_t size) noexcept nogil:
        self.tiles.eigen.add_rows(amounts, self.waiting, self.swapped, self.ld, size, out)

    cdef void reflect(self, ptrdiff_t i) noexcept nogil:
        """Empty row i, but for the entry beside its diagonal."""
        cdef double amounts[2 * MOST_WAITING]
        cdef double *u = self.rows + i * self.ld
        cdef ptrdiff_t j, number
        for j in range(self.waiting):
            amounts[j] = self.pairs[j * self.ld + i]
        self.add_waiting(amounts, u, i + 1)
        self.diagonal[i], self.factors[i] = u[i], 0
        memset(u + i, 0, 8 * min(self.ld - i, <ptrdiff_t>(2 * ES_MOST_ROWS)))
        if i == 0:
            return
        cdef double squares = dot(u, u, i - 1), last = u[i - 1]
        self.off[i - 1] = last
        if not squares > NEGLIGIBLE:
            return
        self.off[i - 1] = -copysign(sqrt(squares + last * last), last)
        u[i - 1] = last - self.off[i - 1]
        cdef double factor = 2 / (squares + u[i - 1] * u[i - 1])
        self.factors[i] = factor

        cdef double *p = self.products
        for number in range(1, self.sweep(i, u)):
            for j in range(self.sweeps[number].stop):
                p[j] += p[number * self.ld + j]
        self.tiles.f64.dots(u, <const char *>self.pairs, 8 * self.ld, self.waiting, i, amounts)
        self.add_waiting(amounts, p, i)
        cdef double along = factor / 2 * dot(u, p, i)
        for j in range(i):
            p[j] = factor * (along * u[j] - p[j])
        self.wait(u, p, i)

    cdef void wait(self, const double *u, const double *w, ptrdiff_t size) noexcept nogil:
        """Put an update with those that wait, and make them all if they are enough."""
        cdef ptrdiff_t at = self.waiting * self.ld
        memcpy(self.pairs + at, u, 8 * size)
        memcpy(self.pairs + at + self.ld, w, 8 * size)
        memcpy(self.swapped + at, w, 8 * size)
        memcpy(self.swapped + at + self.ld, u, 8 * size)
        self.waiting += 2
        if self.waiting < self.most_waiting:
            return
        cdef es_block block = es_block(
            <char *>self.swapped, <char *>self.products, size, self.waiting, 8, 8 * self.ld,
            ES_FLOAT64,
        )
        self.tiles.f64.pack(&block, NULL, NULL, &self.packed)
        self.sweep(size, NULL)
        self.waiting = 0


cdef inline double dot(const double *a, const double *b, ptrdiff_t count) noexcept nogil:
    cdef double total
    current_tiles().f64.dots(a, <const char *>b, 0, 1, count, &total)
    return total


cdef es_tridiagonal tridiagonal(Pins pins, diagonal, off) except *:
    cdef ptrdiff_t n = len(diagonal)
    return es_tridiagonal(
        <double *>pins.vector(diagonal, n, 8), <double *>pins.vector(off, n - 1, 8), n
    )


def bisect(diagonal, off, double bound, ptrdiff_t first, values):
    """Fill `values` with eigenvalues by falling size, from rank `first`. None exceeds `bound`."""
    cdef Pins pins = Pins()
    cdef es_tridiagonal matrix = tridiagonal(pins, diagonal, off)
    cdef ptrdiff_t count = len(values)
    cdef double *out = <double *>pins.vector(values, count, 8, True)
    with nogil:
        current_tiles().eigen.bisect(&matrix, bound, first, count, out)


def count_below(diagonal, off, double shift):
    """Sturm's count of the eigenvalues below the shift."""
    cdef Pins pins = Pins()
    cdef ptrdiff_t n = len(diagonal), count = 0, i
    cdef const double *entries = <double *>pins.vector(diagonal, n, 8)
    cdef const double *beside = <double *>pins.vector(off, n - 1, 8)
    cdef double pivot = 1
    for i in range(n):
        pivot = entries[i] - shift - (beside[i - 1] * beside[i - 1] / pivot if i else 0)
        if pivot == 0:
            pivot = -NEGLIGIBLE
        count += pivot < 0
    return count


def twist(diagonal, off, values, vectors, residuals):
    """Improve those eigenvalues, and fill the rows of `vectors` and their `residuals`."""
    cdef Pins pins = Pins()
    cdef es_tridiagonal matrix = tridiagonal(pins, diagonal, off)
    cdef es_pairs pairs
    pairs.count, pairs.ld = len(values), vectors.shape[1]
    if pairs.ld < matrix.size:
        raise ValueError("The vectors are too short.")
    pairs.values = <double *>pins.vector(values, pairs.count, 8, True)
    pairs.residuals = <double *>pins.vector(residuals, pairs.count, 8, True)
    pairs.vectors = <double *>pins.vector(vectors, pairs.count * pairs.ld, 8, True)
    cdef char *space = pins.space(3 * ES_CACHE_LINE * matrix.size)
    with nogil:
        current_tiles().eigen.twist(&matrix, &pairs, space)


def mend(vectors, ptrdiff_t first, ptrdiff_t start, ptrdiff_t stop):
    """From a few contiguous rows, take their small overlaps with those from `first` up to each."""
    cdef Pins pins = Pins()
    cdef ptrdiff_t ld = vectors.shape[1], count = stop - start, i, j
    if not 0 <= first <= start < stop or count > ES_THIN_COUNT:
        raise ValueError(f"Cannot mend the rows {start}:{stop}.")
    cdef double *rows = <double *>pins.vector(vectors, stop * ld, 8, True)
    cdef double *amounts = <double *>pins.space(8 * (stop - first) * count)
    cdef es_thin job = es_thin(
        rows + first * ld, rows + start * ld, amounts, stop - first, count, ld, 8 * ld, 8 * ld
    )
    with nogil:
        memset(amounts, 0, 8 * job.rows * count)
        current_tiles().f64.inner(&job)
        for i in range(job.rows):
            for j in range(count):
                amounts[i * count + j] *= -1 if first + i < start + j else 0
        # Rows that have been mended already differ by a second order.
        combine(current_tiles().f64, job)
