"""Arrays as the kernels see them: pinned in place, cut into blocks, and packed into panels."""

from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS,
    PyBUF_STRIDES,
    PyBUF_WRITABLE,
    PyBuffer_Release,
    PyObject_GetBuffer,
)
from libc.stdint cimport uintptr_t
from libc.stdlib cimport free, malloc

from eigenspace._kernels.dispatch cimport current_tiles
from eigenspace._kernels.tiles cimport (
    ES_CACHE_LINE,
    ES_FLOAT16,
    ES_FLOAT32,
    ES_FLOAT64,
    ES_UINT8,
    es_type_size,
    round_up,
)


cdef class Pins:
    """Keeps a call's arrays and work space alive until it is dropped."""

    def __dealloc__(self):
        cdef int i
        for i in range(self.view_count):
            PyBuffer_Release(&self.views[i])
        for i in range(self.space_count):
            free(self.spaces[i])

    cdef Py_buffer *pin(self, array, int flags) except NULL:
        assert self.view_count < MOST_PINS
        PyObject_GetBuffer(array, &self.views[self.view_count], flags)
        self.view_count += 1
        return &self.views[self.view_count - 1]

    cdef es_block matrix(self, array, bint writable=False) except *:
        """A 2-D array of one of the four native types, rows as depth and columns as lanes."""
        cdef Py_buffer *view = self.pin(array, PyBUF_STRIDES | (PyBUF_WRITABLE if writable else 0))
        cdef es_block block
        cdef ptrdiff_t size = view.itemsize
        if view.ndim != 2 or size not in (1, 2, 4, 8):
            raise TypeError("A kernel needs a 2-D array of float64, float32, float16 or uint8.")
        block.type = (
            ES_FLOAT64 if size == 8 else ES_FLOAT32 if size == 4
            else ES_FLOAT16 if size == 2 else ES_UINT8
        )
        block.data = <char *>view.buf
        block.depth, block.lanes = view.shape[0], view.shape[1]
        block.depth_stride, block.lane_stride = view.strides[0], view.strides[1]
        block.end = (
            block.data + size
            + max(0, (block.depth - 1) * block.depth_stride)
            + max(0, (block.lanes - 1) * block.lane_stride)
        )
        return block

    cdef char *vector(
        self, array, ptrdiff_t count, ptrdiff_t size, bint writable=False
    ) except? NULL:
        """A contiguous array of at least `count` items of `size` bytes; NULL for None."""
        if array is None:
            return NULL
        cdef Py_buffer *view = self.pin(
            array, PyBUF_C_CONTIGUOUS | (PyBUF_WRITABLE if writable else 0)
        )
        if view.itemsize != size or view.len < count * size:
            raise ValueError(f"A kernel needs {count} values of {size} bytes here.")
        return <char *>view.buf

    cdef Operand operand(self, operand, ptrdiff_t size) except *:
        """From (values, column shift, column scale, row shift, row scale)."""
        cdef Operand result
        cdef tuple parts = <tuple>operand
        result.block = self.matrix(parts[0])
        result.lane_shift = self.vector(parts[1], result.block.lanes, size)
        result.lane_scale = self.vector(parts[2], result.block.lanes, size)
        result.depth_shift = self.vector(parts[3], result.block.depth, size)
        result.depth_scale = self.vector(parts[4], result.block.depth, size)
        return result

    cdef char *space(self, ptrdiff_t size) except NULL:
        """Uninitialised memory that starts on a cache line."""
        assert self.space_count < MOST_PINS
        cdef char *start = <char *>malloc(size + ES_CACHE_LINE)
        if start == NULL:
            raise MemoryError(f"Could not allocate {size:,} bytes of work space.")
        self.spaces[self.space_count] = start
        self.space_count += 1
        return start + (ES_CACHE_LINE - <uintptr_t>start % ES_CACHE_LINE)

    cdef es_panels panels(
        self, const es_real_tiles *real, ptrdiff_t lanes, ptrdiff_t depth
    ) except *:
        """Room to pack `lanes` by `depth` values."""
        cdef es_panels panels
        panels.count, panels.depth = (lanes + real.width - 1) // real.width, depth
        # An odd number of lines apart, so that neighbouring panels use different cache sets.
        panels.stride = round_up(depth * real.width * real.size, ES_CACHE_LINE) | ES_CACHE_LINE
        panels.data = self.space(panels.count * panels.stride)
        return panels


cdef es_block turned(es_block block) noexcept nogil:
    """The same values with lanes and depth exchanged."""
    block.lanes, block.depth = block.depth, block.lanes
    block.lane_stride, block.depth_stride = block.depth_stride, block.lane_stride
    return block


cdef es_block part(
    const es_block *block, ptrdiff_t lane, ptrdiff_t lanes, ptrdiff_t step, ptrdiff_t depth
) noexcept nogil:
    """Up to `lanes` by `depth` values from (lane, step) on; empty if that is outside."""
    cdef es_block result = block[0]
    result.lanes = max(0, min(lanes, block.lanes - lane))
    result.depth = max(0, min(depth, block.depth - step))
    if result.lanes and result.depth:
        result.data += lane * block.lane_stride + step * block.depth_stride
    return result


cdef es_lookahead look_ahead(es_block block, ptrdiff_t products) noexcept nogil:
    """A cursor over the block's memory, for tiles that form that many products with each value.

    It is empty unless one of the block's axes is contiguous.
    """
    cdef es_lookahead ahead
    cdef ptrdiff_t size = es_type_size(block.type)
    ahead.products = products * (ES_CACHE_LINE // size)
    if block.lane_stride != size:
        block = turned(block)
    ahead.length, ahead.stride, ahead.runs = block.lanes * size, block.depth_stride, block.depth
    if block.lane_stride != size or block.lanes == 0 or block.depth == 0:
        ahead.runs = 0
    elif 0 <= ahead.stride <= ahead.length + ES_CACHE_LINE:
        ahead.length += (ahead.runs - 1) * ahead.stride
        ahead.runs = 1
    ahead.at = <uintptr_t>block.data // ES_CACHE_LINE * ES_CACHE_LINE
    ahead.stop = <uintptr_t>block.data + ahead.length
    return ahead


cdef inline const char *offset(const char *vector, ptrdiff_t size) noexcept nogil:
    return vector + size if vector != NULL else NULL


cdef void pack(
    const es_real_tiles *real, const Operand *operand, ptrdiff_t lane, ptrdiff_t lanes,
    ptrdiff_t step, ptrdiff_t depth, es_panels *panels,
) noexcept nogil:
    """Fill `panels`, and set their count and depth, from that `part` of the operand."""
    cdef es_block block = part(&operand.block, lane, lanes, step, depth)
    cdef ptrdiff_t across = lane * real.size, along = step * real.size
    panels.count, panels.depth = (block.lanes + real.width - 1) // real.width, block.depth
    real.pack(
        &block, offset(operand.lane_shift, across), offset(operand.depth_shift, along), panels
    )
    if operand.lane_scale != NULL or operand.depth_scale != NULL:
        real.scale(
            panels, block.lanes,
            offset(operand.lane_scale, across), offset(operand.depth_scale, along),
        )


cdef void read_row(const es_block *block, ptrdiff_t row, double *out) noexcept nogil:
    """One row as float64; `out` has room for a whole number of cache lines."""
    cdef const es_real_tiles *real = current_tiles().f64
    cdef es_block line = part(block, 0, block.lanes, row, 1)
    cdef es_panels panels = es_panels(<char *>out, real.width * real.size, 0, 1)
    line.depth_stride = 0
    real.pack(&line, NULL, NULL, &panels)
