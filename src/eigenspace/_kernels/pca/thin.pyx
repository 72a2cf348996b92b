"""Products of long rows with a few others, as in an iterative solver.

Packing the long rows would take a third of the time, so they are read in place where they can be.
The few rows are contiguous, and their type is the working type.
"""

cimport cython
from libc.stddef cimport ptrdiff_t
from libc.string cimport memcpy, memset

from eigenspace._kernels.dispatch cimport current_tiles
from eigenspace._kernels.operand cimport Operand, Pins, pack
from eigenspace._kernels.tiles cimport (
    ES_FLOAT32,
    ES_FLOAT64,
    ES_THIN_COUNT,
    es_block,
    es_panels,
    es_real_tiles,
    es_thin,
    es_type_size,
    round_up,
)

cdef enum:
    # Rows that are combined at once; in a round trip they are still in the cache on the way back.
    CHUNK = 24  # at most ES_THIN_ROWS
    # Rows whose products are summed in the working type before they join the float64 total.
    LONGEST_SUM = 20 * CHUNK
    # Bytes that each of those rows is fetched ahead.
    AHEAD = 256
    # Parts of a sweep start at multiples of this many columns, which every tile's divides.
    COLUMN_UNIT = 48

MOST_ROWS, SUMMED_ROWS = ES_THIN_COUNT, LONGEST_SUM


cdef const es_real_tiles *describe(es_thin *job, es_block many, es_block few) except NULL:
    if (
        few.type > ES_FLOAT32 or few.depth > ES_THIN_COUNT or few.lanes != many.lanes
        or (few.lanes > 1 and few.lane_stride != es_type_size(few.type))
    ):
        raise ValueError(f"Cannot pair rows of {many.lanes} with {few.depth} of {few.lanes}.")
    job.many, job.rows, job.many_stride = many.data, many.depth, many.depth_stride
    job.few, job.count, job.few_stride = few.data, few.depth, few.depth_stride
    job.length = few.lanes
    return current_tiles().f32 if few.type == ES_FLOAT32 else current_tiles().f64


cdef inline bint is_plain(es_block many, es_block few) noexcept nogil:
    return many.type == few.type and (many.lanes <= 1 or many.lane_stride == few.lane_stride)


cdef const es_real_tiles *pair_with(es_thin *job, Pins pins, many, es_block few) except NULL:
    """Describe a product with rows that are read in place. With None there are no rows."""
    cdef es_block rows = few
    rows.depth = 0
    if many is not None:
        rows = pins.matrix(many)
    if not is_plain(rows, few):
        raise ValueError("Both sets of rows must be contiguous, and of one type.")
    return describe(job, rows, few)


cdef inline es_thin columns_of(
    es_thin job, ptrdiff_t start, ptrdiff_t length, ptrdiff_t size
) noexcept nogil:
    job.many = <const char *>job.many + start * size
    job.few = <char *>job.few + start * size
    job.length = length
    return job


cdef void combine(const es_real_tiles *real, es_thin job) noexcept nogil:
    cdef ptrdiff_t left = job.rows
    while left:
        job.rows = min(<ptrdiff_t>CHUNK, left)
        real.combine(&job, AHEAD)
        job.many = <const char *>job.many + job.rows * job.many_stride
        job.small += job.rows * job.count
        left -= job.rows


cdef ptrdiff_t edge(ptrdiff_t length, ptrdiff_t part, ptrdiff_t parts) noexcept nogil:
    """The column at which one of so many parts starts."""
    cdef ptrdiff_t units = (length + COLUMN_UNIT - 1) // COLUMN_UNIT
    return min(units * part // parts * COLUMN_UNIT, length)


@cython.final
cdef class Sweep:
    """`few += coefficients.T @ added` and then `against @ few.T`, for those that are not None.

    `coefficients` is contiguous float64. The columns are cut into `parts`.
    """

    cdef Pins pins
    cdef const es_real_tiles *real
    cdef es_thin adding, measuring
    cdef ptrdiff_t parts
    cdef ptrdiff_t stride  # between the parts' own products, which share no cache line

    def __cinit__(self, few, ptrdiff_t parts, coefficients, added, against):
        cdef Pins pins = Pins()
        cdef es_block rows = pins.matrix(few, added is not None)
        self.pins = pins
        self.parts = parts
        self.real = pair_with(&self.adding, pins, added, rows)
        self.adding.small = <double *>pins.vector(coefficients, self.adding.rows * rows.depth, 8)
        pair_with(&self.measuring, pins, against, rows)
        self.stride = round_up(self.measuring.rows * rows.depth, 8)
        self.measuring.small = <double *>pins.space(8 * parts * self.stride)

    def run(self, ptrdiff_t part):
        """Do one of the parts. Any threads may do others meanwhile."""
        cdef ptrdiff_t start = edge(self.adding.length, part, self.parts), length
        cdef ptrdiff_t stop = edge(self.adding.length, part + 1, self.parts)
        cdef ptrdiff_t size = self.real.size
        cdef es_thin measuring = self.measuring, span
        measuring.small += part * self.stride
        with nogil:
            memset(measuring.small, 0, 8 * self.stride)
            while start < stop:
                length = min(SPAN_BYTES // size, stop - start)
                combine(self.real, columns_of(self.adding, start, length, size))
                span = columns_of(measuring, start, length, size)
                self.real.inner(&span)
                start += length

    def products(self, out):
        """Once every part is done, set the contiguous float64 `out` to `against @ few.T`."""
        cdef ptrdiff_t count = self.measuring.rows * self.measuring.count, part, i
        cdef double *total = <double *>self.pins.vector(out, count, 8, True)
        memcpy(total, self.measuring.small, 8 * count)
        for part in range(1, self.parts):
            for i in range(count):
                total[i] += self.measuring.small[part * self.stride + i]


def add_round_trip(
    operand, ptrdiff_t start, ptrdiff_t stop, w, left, offset, out, sums, squares=None
):
    """With `S = operand @ w.T - left @ offset`, add those rows' share of `S.T @ operand` to `out`
    and of `S.T @ left` to `sums`, reading them from memory once. `squares` gets the lower triangle
    of `S.T @ S`.

    The operand's shifts and scales have the type of `w`. The others are float64: `left` is a
    column, and the rest are contiguous.
    """
    cdef Pins pins = Pins()
    cdef es_thin there, back
    cdef es_block directions = pins.matrix(w)
    cdef Operand rows = pins.operand(operand, es_type_size(directions.type))
    cdef const es_real_tiles *real = describe(&there, rows.block, directions)
    cdef ptrdiff_t d = there.length, k = there.count, row = start, ahead = AHEAD, i, j, m
    cdef es_block column = pins.matrix(left)
    if column.type != ES_FLOAT64 or not 0 <= start <= stop <= min(there.rows, column.depth):
        raise ValueError(f"There are no rows {start}:{stop}, or `left` is not float64.")
    cdef double lefts[CHUNK]
    cdef const double *offsets = <const double *>pins.vector(offset, k, 8)
    cdef double *total = <double *>pins.vector(out, k * d, 8, True)
    cdef double *left_sums = <double *>pins.vector(sums, k, 8, True)
    cdef double *products = <double *>pins.vector(squares, k * k, 8, True)
    cdef char *partial = pins.space(k * d * real.size)
    cdef char *packed = NULL
    cdef double scores[CHUNK * ES_THIN_COUNT]
    cdef es_panels line  # panels of depth 1, end to end, are a contiguous row
    if not is_plain(rows.block, directions) or (
        rows.lane_shift or rows.depth_shift or rows.lane_scale or rows.depth_scale
    ):
        packed = pins.space((min(<ptrdiff_t>CHUNK, stop - start) * d + real.width) * real.size)
        there.many, there.many_stride, line.stride = packed, d * real.size, real.width * real.size
    there.small = scores
    with nogil:
        while row < stop:
            there.rows = min(<ptrdiff_t>CHUNK, stop - row)
            if packed:
                for i in range(there.rows):
                    line.data = packed + i * there.many_stride
                    pack(real, &rows, 0, d, row + i, 1, &line)
                if there.many_stride == rows.block.depth_stride:  # fetch the next chunk's source
                    ahead = rows.block.data + (row + there.rows) * there.many_stride - packed
            else:
                there.many = rows.block.data + row * there.many_stride
            for i in range(there.rows):
                lefts[i] = (<const double *>(column.data + (row + i) * column.depth_stride))[0]
                for j in range(k):
                    scores[i * k + j] = -lefts[i] * offsets[j]
            real.inner(&there)
            for i in range(there.rows):
                for j in range(k):
                    left_sums[j] += scores[i * k + j] * lefts[i]
                    for m in range(j + 1 if products else 0):
                        products[j * k + m] += scores[i * k + j] * scores[i * k + m]
            if (row - start) % LONGEST_SUM == 0:
                memset(partial, 0, k * d * real.size)
            back = there
            back.few, back.few_stride = partial, d * real.size
            real.combine(&back, ahead)
            row += there.rows
            if (row - start) % LONGEST_SUM and row < stop:
                continue
            if real.size == 4:
                for i in range(k * d):
                    total[i] += (<float *>partial)[i]
            else:
                for i in range(k * d):
                    total[i] += (<double *>partial)[i]
