"""A step of block Lanczos, less its product: three sweeps of the basis by one team of threads."""

cimport cython
from libc.stddef cimport ptrdiff_t
from libc.string cimport memset

from eigenspace._kernels.dispatch cimport current_tiles
from eigenspace._kernels.operand cimport Pins
from eigenspace._kernels.pca.thin cimport SPAN_BYTES, combine, edge
from eigenspace._kernels.team cimport MOST_SLOTS, Team
from eigenspace._kernels.tiles cimport ES_THIN_COUNT, es_real_tiles, es_thin, round_up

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
    `gram` to the products of its rows.

    All are contiguous. `basis` and `remainder` are float32 or float64, and the rest are float64.
    """

    cdef Pins pins
    cdef const es_real_tiles *real
    cdef readonly ptrdiff_t parts, length
    cdef ptrdiff_t stride  # between the parts' own products
    cdef Rows basis, remainder
    cdef Rows added, against  # in the present sweep
    cdef const double *product
    cdef double factor
    cdef double *along
    cdef double *gram
    cdef double *amounts  # of `added`
    cdef double *products

    def __cinit__(self, basis, product, double factor, remainder, along, gram, ptrdiff_t threads):
        cdef Pins pins = Pins()
        cdef ptrdiff_t count = len(basis), block = len(remainder), d = basis.shape[1]
        self.real = current_tiles().f32 if basis.itemsize == 4 else current_tiles().f64
        cdef ptrdiff_t size = self.real.size, work = count * d * size * block
        if not 0 < block <= min(count, <ptrdiff_t>ES_THIN_COUNT):
            raise ValueError(f"Cannot pair {block} rows with {count}.")
        self.pins, self.length, self.factor = pins, d, factor
        self.basis = Rows(pins.vector(basis, count * d, size), count)
        self.remainder = Rows(pins.vector(remainder, block * d, size, True), block)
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

    cdef void note(self, ptrdiff_t first) noexcept nogil:
        """Add to `along` what is about to be taken out, along the basis from `first` on."""
        cdef ptrdiff_t block = self.remainder.count, count = self.basis.count, i, j
        for i in range(first, count):
            for j in range(block):
                self.along[j * count + i] -= self.amounts[(i - first) * block + j]

    cdef void sweep(self, Rows added, Rows against) noexcept nogil:
        """Add `amounts` of some rows to the remainder, then set those to what would take others
        out of it. With none to add, the remainder starts from the product."""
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
        """Those columns of some rows and of the remainder."""
        cdef ptrdiff_t at = start * self.real.size, stride = self.length * self.real.size
        cdef void *few = <void *>(self.remainder.data + at)
        return es_thin(
            many.data + at, few, small, many.count, self.remainder.count, length, stride, stride
        )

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
