"""Products and column sums of a CSR matrix whose indices are sorted, distinct and in range."""

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, int64_t

from eigenspace._kernels.dispatch cimport current_tiles
from eigenspace._kernels.operand cimport Pins
from eigenspace._kernels.tiles cimport ES_FLOAT32, ES_FLOAT64, es_sparse, es_tiles


cdef es_sparse pin_rows(Pins pins, matrix, ptrdiff_t start, ptrdiff_t stop) except *:
    cdef es_sparse rows
    cdef ptrdiff_t index_size = matrix.indices.itemsize, value_size = matrix.data.itemsize
    rows.starts = pins.vector(matrix.indptr, stop + 1, index_size) + start * index_size
    rows.indices = pins.vector(matrix.indices, 0, index_size)
    rows.values = pins.vector(matrix.data, 0, value_size)
    rows.rows, rows.wide_indices = stop - start, index_size == 8
    rows.type = ES_FLOAT64 if value_size == 8 else ES_FLOAT32
    return rows


cdef inline ptrdiff_t index_at(const es_sparse *m, const void *array, ptrdiff_t i) noexcept nogil:
    return (<const int64_t *>array)[i] if m.wide_indices else (<const int32_t *>array)[i]


cdef inline double value_at(const es_sparse *m, ptrdiff_t i) noexcept nogil:
    if m.type == ES_FLOAT64:
        return (<const double *>m.values)[i]
    return (<const float *>m.values)[i]


def column_unit():
    """Dense operands have a multiple of this many columns."""
    return current_tiles().f64.width


def multiply(matrix, ptrdiff_t start, ptrdiff_t stop, dense, out, bint transposed):
    """With `rows = matrix[start:stop]`, set `out = rows @ dense` or add `rows.T @ dense` to it."""
    cdef Pins pins = Pins()
    cdef const es_tiles *tiles = current_tiles()
    cdef es_sparse rows = pin_rows(pins, matrix, start, stop)
    cdef ptrdiff_t count = dense.shape[1], d = matrix.shape[1], n = rows.rows
    cdef const double *source = <double *>pins.vector(dense, (n if transposed else d) * count, 8)
    cdef double *target = <double *>pins.vector(out, (d if transposed else n) * count, 8, True)
    with nogil:
        if transposed:
            tiles.sparse.scatter(&rows, source, count, target)
        else:
            tiles.sparse.gather(&rows, source, count, target)


def add_sums(matrix, ptrdiff_t start, ptrdiff_t stop, weights, shift, out):
    """Over each column's stored entries in those rows, add to the three columns of `out` the sums
    of the weight, of weight * (value - shift), and of weight * (value - shift)**2."""
    cdef Pins pins = Pins()
    cdef es_sparse m = pin_rows(pins, matrix, start, stop)
    cdef ptrdiff_t d = matrix.shape[1], row, i, column
    cdef const double *w = <double *>pins.vector(weights, stop, 8)
    cdef const double *centre = <double *>pins.vector(shift, d, 8)
    cdef double *sums = <double *>pins.vector(out, 3 * d, 8, True)
    cdef double weight, gap
    with nogil:
        for row in range(m.rows):
            weight = w[start + row] if w else 1
            for i in range(index_at(&m, m.starts, row), index_at(&m, m.starts, row + 1)):
                column = index_at(&m, m.indices, i)
                gap = value_at(&m, i) - centre[column]
                sums[3 * column] += weight
                sums[3 * column + 1] += weight * gap
                sums[3 * column + 2] += weight * gap * gap


def add_products(matrix, transpose, ptrdiff_t start, ptrdiff_t stop, weights, out):
    """Add rows `start:stop` of the lower triangle of `matrix.T @ diag(weights) @ matrix` to `out`.

    One row of the result is finished at a time, from `transpose`, so it stays in the cache.
    """
    cdef Pins pins = Pins()
    cdef ptrdiff_t n = matrix.shape[0], d = matrix.shape[1], column, entry, row, i, other
    cdef es_sparse m = pin_rows(pins, matrix, 0, n), t = pin_rows(pins, transpose, 0, d)
    cdef const double *w = <double *>pins.vector(weights, n, 8)
    cdef double *result = <double *>pins.vector(out, d * d, 8, True)
    cdef double factor
    with nogil:
        for column in range(start, stop):
            for entry in range(index_at(&t, t.starts, column), index_at(&t, t.starts, column + 1)):
                row = index_at(&t, t.indices, entry)
                factor = value_at(&t, entry) * (w[row] if w else 1)
                for i in range(index_at(&m, m.starts, row), index_at(&m, m.starts, row + 1)):
                    other = index_at(&m, m.indices, i)
                    if other > column:
                        break
                    result[column * d + other] += factor * value_at(&m, i)
