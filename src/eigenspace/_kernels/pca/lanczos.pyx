"""A step of block Lanczos, less its product: four sweeps by one team of threads."""

cimport cython
from libc.math cimport fabs, sqrt
from libc.stddef cimport ptrdiff_t
from libc.string cimport memset

from eigenspace._kernels.dispatch cimport current_tiles
from eigenspace._kernels.operand cimport Pins
from eigenspace._kernels.pca.cholesky cimport factor_in, work_bytes
from eigenspace._kernels.pca.thin cimport SPAN_BYTES, combine, edge
from eigenspace._kernels.team cimport MOST_SLOTS, Team
from eigenspace._kernels.tiles cimport (
    ES_FLOAT64,
    ES_THIN_COUNT,
    es_block,
    es_real_tiles,
    es_thin,
    round_up,
)

cdef enum:
    # Bytes of the basis times the rows of the block in a part, at most: half a millisecond, so that
    # a slow thread takes fewer. A helper's turn of waiting takes as long as the second number.
    PART_WORK = 80000000
    TURN_WORK = 1000


cdef struct Rows:
    const char *data
    ptrdiff_t count


@cython.final
cdef class Step(Team):
    """Set `remainder` to `factor * product` less its parts `along` the orthonormal `basis`, and
    `gram` to the products of its rows. If Cholesky's method can factor that, `following` is set to
    the remainder made orthonormal.

    All are contiguous. The three sets of rows are float32 or float64, and the rest are float64.
    """

    cdef Pins pins
    cdef const es_real_tiles *real
    cdef readonly ptrdiff_t parts, length
    cdef ptrdiff_t stride  # between the parts' own products
    # The least diagonal entry of that factor, or 0; and the largest entry of its inverse.
    cdef readonly double shortest, growth
    cdef Rows basis, remainder, following
    cdef Rows target, added, against  # in the present sweep
    cdef char *factoring
    cdef const double *product
    cdef double factor
    cdef double *along
    cdef double *gram
    cdef double *amounts  # of `added`
    cdef double *products

    def __cinit__(
        self, basis, product, double factor, remainder, following, along, gram, ptrdiff_t threads
    ):
        cdef Pins pins = Pins()
        cdef ptrdiff_t count = len(basis), block = len(remainder), d = basis.shape[1]
        self.real = current_tiles().f32 if basis.itemsize == 4 else current_tiles().f64
        cdef ptrdiff_t size = self.real.size, work = count * d * size * block
        if not 0 < block <= min(count, <ptrdiff_t>ES_THIN_COUNT):
            raise ValueError(f"Cannot pair {block} rows with {count}.")
        self.pins, self.length, self.factor = pins, d, factor
        self.basis = Rows(pins.vector(basis, count * d, size), count)
        self.remainder = Rows(pins.vector(remainder, block * d, size, True), block)
        self.following = Rows(pins.vector(following, block * d, size, True), block)
        self.target = self.remainder
        self.factoring = pins.space(work_bytes(block, True))
        self.product = <double *>pins.vector(product, block * d, 8)
        self.along = <double *>pins.vector(along, block * count, 8, True)
        self.gram = <double *>pins.vector(gram, block * block, 8, True)
        self.threads = max(1, min(threads, <ptrdiff_t>MOST_SLOTS))
        self.parts = self.threads * (1 + work // (self.threads * PART_WORK))
        self.parts = min(self.parts, MOST_SLOTS // self.threads * self.threads)
        self.patience = work // (self.parts * TURN_WORK)
        self.stride = round_up(count * block, 8)
        self.amounts = <double *>pins.space(8 * self.stride * (1 + self.parts))
        self.products = self.amounts + self.stride

    cdef void lead(self) noexcept nogil:
        # In exact arithmetic the product lies along the last two blocks alone. Taking those out
        # first lets one pass over the whole basis remove what rounding has left.
        cdef ptrdiff_t block = self.remainder.count, count = self.basis.count, i
        cdef ptrdiff_t older = max(0, count - 2 * block)
        cdef const char *first = self.basis.data + older * self.length * self.real.size
        cdef Rows recent = Rows(first, count - older)
        memset(self.along, 0, 8 * block * count)
        self.sweep(Rows(NULL, 0), recent)
        self.note(older)
        self.sweep(recent, self.basis)
        self.note(0)
        self.sweep(self.basis, self.remainder)
        for i in range(block * block):
            self.gram[i] = -self.amounts[i]
        self.draft()

    cdef void draft(self) noexcept nogil:
        cdef ptrdiff_t block = self.remainder.count, i, j
        cdef double pivots[ES_THIN_COUNT]
        cdef double *inverse = self.products
        cdef es_block gram = es_block(
            <char *>self.gram, NULL, block, block, 8, 8 * block, ES_FLOAT64
        )
        if factor_in(self.factoring, gram, pivots, inverse, 0) < block:
            return
        self.shortest = sqrt(pivots[0])
        for i in range(block):
            self.shortest = min(self.shortest, sqrt(pivots[i]))
            for j in range(block):
                self.amounts[j * block + i] = inverse[i * block + j]
                self.growth = max(self.growth, fabs(inverse[i * block + j]))
        self.target = self.following
        self.sweep(self.remainder, Rows(NULL, 0))

    cdef void note(self, ptrdiff_t first) noexcept nogil:
        """Add to `along` what is about to be taken out, along the basis from `first` on."""
        cdef ptrdiff_t block = self.remainder.count, count = self.basis.count, i, j
        for i in range(first, count):
            for j in range(block):
                self.along[j * count + i] -= self.amounts[(i - first) * block + j]

    cdef void sweep(self, Rows added, Rows against) noexcept nogil:
        """Add `amounts` of some rows to the target, then set those to what would take others out
        of it. With none to add it starts from the product, and with none to take out from 0."""
        cdef ptrdiff_t count = against.count * self.remainder.count, part, i
        self.added, self.against = added, against
        self.share(self.parts)
        memset(self.amounts, 0, 8 * count)
        for part in range(self.parts):
            for i in range(count):
                self.amounts[i] -= self.products[part * self.stride + i]

    cdef void work(self, ptrdiff_t part) noexcept nogil:
        cdef ptrdiff_t start = edge(self.length, part, self.parts), length
        cdef ptrdiff_t stop = edge(self.length, part + 1, self.parts)
        cdef double *products = self.products + part * self.stride
        cdef es_thin job
        memset(products, 0, 8 * self.against.count * self.remainder.count)
        while start < stop:
            length = min(SPAN_BYTES // self.real.size, stop - start)
            if not self.against.count:
                self.clear(start, length)
            if self.added.count:
                combine(self.real, self.paired(self.added, self.amounts, start, length))
            else:
                self.fill(start, length)
            job = self.paired(self.against, products, start, length)
            self.real.inner(&job)
            start += length

    cdef es_thin paired(
        self, Rows many, double *small, ptrdiff_t start, ptrdiff_t length
    ) noexcept nogil:
        """Those columns of some rows and of the target."""
        cdef ptrdiff_t at = start * self.real.size, stride = self.length * self.real.size
        cdef void *few = <void *>(self.target.data + at)
        return es_thin(
            many.data + at, few, small, many.count, self.remainder.count, length, stride, stride
        )

    cdef void clear(self, ptrdiff_t start, ptrdiff_t length) noexcept nogil:
        cdef ptrdiff_t size = self.real.size, row
        for row in range(self.target.count):
            memset(<char *>self.target.data + (row * self.length + start) * size, 0, length * size)

    cdef void fill(self, ptrdiff_t start, ptrdiff_t length) noexcept nogil:
        cdef const double *product = self.product
        cdef void *rows = <void *>self.remainder.data
        cdef double factor = self.factor
        cdef ptrdiff_t row, first, j
        for row in range(self.remainder.count):
            first = row * self.length + start
            if self.real.size == 4:
                for j in range(first, first + length):
                    (<float *>rows)[j] = <float>(factor * product[j])
            else:
                for j in range(first, first + length):
                    (<double *>rows)[j] = factor * product[j]
