"""Projection onto the rows of a matrix; given its transpose, the way back.

The data's rows are the tile's lanes, so the directions are only ever broadcast. They are read in
place, unpacked and unpadded, and a caller who edits them is seen on the next call.
"""

from libc.stddef cimport ptrdiff_t
from libc.string cimport memset

from eigenspace._kernels.dispatch cimport current_tiles
from eigenspace._kernels.operand cimport look_ahead, pack, part, turned
from eigenspace._kernels.tiles cimport (
    ES_FLOAT32,
    es_lookahead,
    es_panels,
    es_product,
    es_real_tiles,
    es_tiles,
    es_type_size,
    round_up,
)

cdef enum:
    # Columns whose products are summed in the working type before they join the float64 total.
    # Three AVX2 panels of this depth stay in a 32 kB first-level cache.
    DEPTH = 272
    # Strips of three panels packed at once when rows lie along memory, or are short.
    MOST_STRIPS = 8
    # Directions whose totals are held at once, which keeps those in the second-level cache.
    MOST_DIRECTIONS = 512
    # Directions too large for that cache are fetched once for this many strips, SHARED at a time.
    CACHED_BYTES = 262144
    SHARING_STRIPS = 4
    SHARED = 48
    # Up to this many rows, plain dot products beat a tile that is mostly padding.
    FEW_ROWS = 3

# The most terms of a dot product that are summed in the working type.
LONGEST_SUM = DEPTH


cdef struct Job:
    const es_tiles *tiles
    const es_real_tiles *real
    Operand data        # lanes are rows
    es_block w          # depth is directions
    es_block out        # lanes are rows, depth is directions
    const double *scale
    const double *offset
    es_panels panels
    double *totals      # [direction][lanes]
    ptrdiff_t lanes, depth
    ptrdiff_t least_vectors
    bint streams_w      # whether it is `w`, not the data, that comes from memory


cdef Operand transposed(const Operand *rows) noexcept nogil:
    cdef Operand result
    result.block = turned(rows.block)
    result.lane_shift, result.depth_shift = rows.depth_shift, rows.lane_shift
    result.lane_scale, result.depth_scale = rows.depth_scale, rows.lane_scale
    return result


cdef void multiply_block(
    Job *job, ptrdiff_t first, ptrdiff_t count, ptrdiff_t step, bint overwrite, es_lookahead *ahead
) noexcept nogil:
    """Multiply the packed panels, which start at column `step`, by `count` directions."""
    cdef const es_real_tiles *real = job.real
    cdef es_product tile
    cdef ptrdiff_t strip, start = 0, stop, row, left, i
    cdef const char *w = job.w.data + first * job.w.depth_stride + step * job.w.lane_stride
    tile.depth, tile.a_step, tile.b_stride = job.panels.depth, job.w.lane_stride, job.panels.stride
    tile.ldc, tile.ahead, tile.overwrite = job.lanes, ahead, overwrite
    while start < count:
        stop = count if count - start < 2 * SHARED else start + SHARED
        if job.streams_w:
            ahead[0] = look_ahead(
                part(&job.w, step, job.depth, first + stop, SHARED) if stop < count
                else part(&job.w, step + job.depth, job.depth, first, SHARED),
                DEPTH,
            )
        strip = 0
        while strip < job.panels.count:
            tile.b = job.panels.data + strip * job.panels.stride
            tile.vectors = max(job.least_vectors, min(real.vectors, job.panels.count - strip))
            row, left = start, (stop - start + job.tiles.rows - 1) // job.tiles.rows
            while row < stop:
                # Rows are shared evenly, since a tile of very few does not fill the pipelines.
                tile.rows = <int>(stop - row + left - 1) // <int>left
                left -= 1
                for i in range(tile.rows):
                    tile.a[i] = w + (row + i) * job.w.depth_stride
                tile.c = job.totals + row * job.lanes + strip * real.width
                real.multiply(&tile)
                row += tile.rows
            strip += real.vectors
        start = stop


cdef bint write_out(
    Job *job, ptrdiff_t lane, ptrdiff_t lanes, ptrdiff_t first, ptrdiff_t count, ptrdiff_t ld
) noexcept nogil:
    cdef es_block target = part(&job.out, lane, lanes, first, count)
    return job.tiles.unpack(
        job.totals, ld, job.scale + first if job.scale else NULL,
        job.offset + first if job.offset else NULL, &target,
    )


cdef bint project_tiled(Job *job) noexcept nogil:
    cdef const es_block *data = &job.data.block
    cdef ptrdiff_t lane = 0, first, count, step
    cdef es_lookahead ahead
    cdef bint finite = True
    cdef bint along_rows = data.depth_stride == es_type_size(data.type)
    while lane < data.lanes:
        if along_rows:  # the next rows, in memory order, while these are multiplied
            ahead = look_ahead(part(data, lane + job.lanes, job.lanes, 0, data.depth), job.w.depth)
        first = 0
        while first < job.w.depth:
            count = min(<ptrdiff_t>MOST_DIRECTIONS, job.w.depth - first)
            step = 0
            while step < data.depth:
                pack(job.real, &job.data, lane, job.lanes, step, job.depth, &job.panels)
                if not along_rows:
                    ahead = look_ahead(
                        part(data, lane, job.lanes, step + job.depth, job.depth)
                        if step + job.depth < data.depth
                        else part(data, lane + job.lanes, job.lanes, 0, job.depth),
                        count,
                    )
                multiply_block(job, first, count, step, step == 0, &ahead)
                step += job.depth
            finite &= write_out(job, lane, job.lanes, first, count, job.lanes)
            first += count
        lane += job.lanes
    return finite


cdef bint project_few(Job *job, const Operand *rows) noexcept nogil:
    """One row at a time, from `rows`, whose lanes are columns, into one contiguous line."""
    cdef ptrdiff_t row
    cdef bint finite = True
    for row in range(rows.block.depth):
        pack(job.real, rows, 0, rows.block.lanes, row, 1, &job.panels)
        job.real.dots(
            job.panels.data, job.w.data, job.w.depth_stride, job.w.depth, job.w.lanes, job.totals
        )
        finite &= write_out(job, row, 1, 0, job.w.depth, 1)
    return finite


def project(operand, w, out, scale, offset, bint same_bits=False):
    """Set `out = operand @ w.T * scale + offset`, and return whether all of it is finite.

    The products, and the operand's shifts and scales, have the type of `w`. `out` is float32 or
    float64; `scale` and `offset` are float64 or None. With `same_bits`, a row's result does not
    depend on the rows beside it: plain dot products and tiles of one vector, which sum in other
    orders, are not used.
    """
    cdef Pins pins = Pins()
    cdef es_block directions = pins.matrix(w)
    return multiply(
        pins, pins.operand(operand, es_type_size(directions.type)), directions,
        pins.matrix(out, True), <const double *>pins.vector(scale, directions.depth, 8),
        <const double *>pins.vector(offset, directions.depth, 8), same_bits,
    )


cdef bint multiply(
    Pins pins, Operand rows, es_block w, es_block out, const double *scale, const double *offset,
    bint same_bits,
) except -1:
    """`project` for other kernels. `pins` gives the work space."""
    cdef Job job
    job.tiles, job.w, job.out = current_tiles(), w, turned(out)
    job.scale, job.offset = scale, offset
    job.real = job.tiles.f32 if w.type == ES_FLOAT32 else job.tiles.f64
    cdef ptrdiff_t n = rows.block.depth, d = rows.block.lanes, k = job.w.depth
    if (
        max(job.w.type, job.out.type) > ES_FLOAT32
        or d == 0 or job.w.lanes != d or job.out.lanes != n or job.out.depth != k
    ):
        raise ValueError(f"Cannot project {n} rows of {d} onto {k} directions of {job.w.lanes}.")

    cdef bint finite
    cdef ptrdiff_t width = job.real.width, strips, chunks
    if n <= FEW_ROWS and job.w.lane_stride == job.real.size and not same_bits:
        job.panels.stride = width * job.real.size
        job.panels.data = pins.space(round_up(d, width) * job.real.size + (k + width) * 8)
        job.totals = <double *>(job.panels.data + round_up(d, width) * job.real.size)
        for strips in range(k, k + width):
            job.totals[strips] = 0
        with nogil:
            finite = project_few(&job, &rows)
        return finite

    job.data = transposed(&rows)
    chunks = (d + DEPTH - 1) // DEPTH
    job.depth = min(d, round_up((d + chunks - 1) // chunks, width))
    strips = MOST_STRIPS
    if rows.block.lane_stride == es_type_size(rows.block.type):
        strips = max(1, min(strips, DEPTH // max(job.depth, k)))
        if k * d * job.real.size > CACHED_BYTES:
            strips = SHARING_STRIPS
    job.least_vectors = 1 + same_bits
    job.lanes = min(strips * job.real.vectors * width, round_up(n, width) + same_bits * width)
    job.streams_w = n <= job.lanes and k > n
    job.panels = pins.panels(job.real, job.lanes, job.depth)
    if same_bits:  # a tile may read one panel more than was packed
        memset(job.panels.data, 0, job.panels.count * job.panels.stride)
    job.totals = <double *>pins.space(min(k, <ptrdiff_t>MOST_DIRECTIONS) * job.lanes * 8)
    with nogil:
        finite = project_tiled(&job)
    return finite
