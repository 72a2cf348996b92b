"""Covariance accumulation: sums of products of columns, which is the Gram matrix when the
operand is transposed."""

from libc.math cimport fabs
from libc.stddef cimport ptrdiff_t

from eigenspace._kernels.dispatch cimport current_tiles
from eigenspace._kernels.operand cimport Operand, Pins, look_ahead, pack, part, read_row
from eigenspace._kernels.tiles cimport (
    ES_BYTE_HEAD,
    ES_FLOAT64,
    ES_UINT8,
    es_block,
    es_lookahead,
    es_panels,
    es_product,
    es_real_tiles,
    es_tiles,
    round_up,
)

cdef enum:
    # Rows whose products are summed in the working type before they join the float64 total.
    # Three AVX2 panels of this depth just fit a 32 kB first-level cache.
    DEPTH = 320
    # Columns that are packed and summed together, while they are in the second-level cache.
    PREPARED = 128
    # Rows that a column's median is estimated from.
    SAMPLED = 15
    # Values in the widest vector of any instruction set.
    WIDEST = 16

# Results are padded to a multiple of this many columns.
PADDING = WIDEST
SAMPLE_SIZE = SAMPLED


cdef void multiply_panels(
    const es_tiles *tiles, const es_real_tiles *real, const es_panels *left, ptrdiff_t lanes,
    const es_panels *right, char *byte_strip, double *out, ptrdiff_t ld, es_lookahead *ahead,
) noexcept nogil:
    """out += left.T @ right; only tiles that reach the lower triangle when they are the same.

    Panels of bytes, and no others, come with `byte_strip`, which has room for one strip.
    """
    cdef es_product tile
    cdef es_panels some = right[0]
    cdef int most = tiles.bytes.vectors if byte_strip else real.vectors
    cdef ptrdiff_t width = real.width, strip = 0, lane, i
    cdef int shift = 0
    while (1 << shift) < width:
        shift += 1
    tile.depth, tile.a_step, tile.b_stride = left.depth, width * real.size, right.stride
    tile.ldc, tile.ahead, tile.overwrite = ld, ahead, False
    while strip < right.count:  # this strip of the right panels stays in the cache
        some.data, some.count = right.data + strip * right.stride, min(most, right.count - strip)
        tile.b = tiles.bytes.as_right(&some, byte_strip) if byte_strip else some.data
        lane = strip * width if left == right else 0
        while lane < lanes:
            tile.rows = min(<ptrdiff_t>tiles.rows, lanes - lane)
            tile.vectors = some.count
            if left == right:
                tile.vectors = min(tile.vectors, ((lane + tile.rows - 1) >> shift) - strip + 1)
            for i in range(tile.rows):
                tile.a[i] = (
                    left.data + ((lane + i) >> shift) * left.stride
                    + ((lane + i) & (width - 1)) * real.size
                )
            tile.c = out + lane * ld + strip * width
            if byte_strip:
                tiles.bytes.multiply(&tile)
            else:
                real.multiply(&tile)
            lane += tiles.rows
        strip += most


cdef void prepare(
    const es_tiles *tiles, const es_real_tiles *real, const Operand *a, ptrdiff_t step,
    ptrdiff_t depth, bint whole, double *totals, es_panels *panels,
) noexcept nogil:
    """Pack rows from `step`, add their sums to `totals` if given."""
    cdef es_block block
    if whole:
        block = part(&a.block, 0, a.block.lanes, step, depth)
        tiles.bytes.pack(
            &block, <const float *>a.lane_shift,
            <const float *>a.depth_shift + step if a.depth_shift else NULL, panels, totals,
        )
        return
    cdef es_panels some = panels[0]
    cdef ptrdiff_t lane = 0
    while lane < a.block.lanes:
        some.data = panels.data + lane // real.width * panels.stride
        pack(real, a, lane, PREPARED, step, depth, &some)
        if totals != NULL:
            real.sum(
                &some, a.depth_scale + step * real.size if a.depth_scale else NULL, totals + lane,
                NULL,
            )
        lane += PREPARED
    panels.depth = some.depth


def add_products(left, right, out, sums, int size, bint whole):
    """Add `left.T @ right` to `out`, and the sums of `left`'s columns to `sums` unless it is None.

    The operands' shifts and scales, and the products, have `size` bytes. `whole` says that the
    values are unscaled bytes, and their float32 shifts bytes too, the same for both where they
    shift rows; these multiply exactly. With `right` None it is `left` again, and only the lower
    triangle of `out` is meaningful. In `sums` a row counts its scale twice, as it does in the
    products. `out` and `sums` are float64, padded to PADDING.
    """
    cdef Pins pins = Pins()
    cdef const es_tiles *tiles = current_tiles()
    cdef const es_real_tiles *real = tiles.f64 if size == 8 else tiles.f32
    cdef bint square = right is None
    cdef Operand a = pins.operand(left, size)
    cdef Operand b = a if square else pins.operand(right, size)
    cdef es_block target = pins.matrix(out, True)
    cdef double *totals = <double *>pins.vector(sums, round_up(a.block.lanes, WIDEST), 8, True)
    if (
        target.type != ES_FLOAT64 or target.lane_stride != 8 or a.block.depth != b.block.depth
        or target.depth < a.block.lanes or target.lanes < round_up(b.block.lanes, WIDEST)
    ):
        raise ValueError("The result does not match the operands.")
    if whole and (size != 4 or a.block.type != ES_UINT8 or b.block.type != ES_UINT8):
        raise ValueError("Exact products need bytes.")

    cdef ptrdiff_t group = tiles.bytes.group if whole else 1, step = 0
    cdef ptrdiff_t depth = min(group * DEPTH, a.block.depth)
    cdef ptrdiff_t room = (depth + group - 1) // group + (ES_BYTE_HEAD if whole else 0)
    cdef es_panels a_panels = pins.panels(real, a.block.lanes, room)
    cdef es_panels b_panels = a_panels if square else pins.panels(real, b.block.lanes, room)
    cdef char *byte_strip = pins.space(tiles.bytes.vectors * a_panels.stride) if whole else NULL
    cdef ptrdiff_t products = (a.block.lanes + WIDEST) // 2 if square else b.block.lanes
    cdef es_lookahead ahead
    with nogil:
        while step < a.block.depth:
            prepare(tiles, real, &a, step, depth, whole, totals, &a_panels)
            if not square:
                prepare(tiles, real, &b, step, depth, whole, NULL, &b_panels)
            step += depth
            ahead = look_ahead(part(&a.block, 0, a.block.lanes, step, depth), products)
            multiply_panels(
                tiles, real, &a_panels, a.block.lanes, &a_panels if square else &b_panels,
                byte_strip, <double *>target.data, target.depth_stride // 8, &ahead,
            )


cdef enum:
    # The block that `add_sums` packs at a time: 32 kB, in runs long enough to stream.
    SUMMED_ALONG = 256
    SUMMED_ACROSS = 16


def add_sums(operand, sums, squares):
    """Add each column's sum and sum of squares, all in float64 and padded to PADDING."""
    cdef Pins pins = Pins()
    cdef const es_real_tiles *real = current_tiles().f64
    cdef Operand a = pins.operand(operand, 8)
    cdef ptrdiff_t padded = round_up(a.block.lanes, WIDEST), lane, step, block
    cdef double *firsts = <double *>pins.vector(sums, padded, 8, True)
    cdef double *seconds = <double *>pins.vector(squares, padded, 8, True)
    cdef bint by_rows = abs(a.block.lane_stride) <= abs(a.block.depth_stride)
    cdef ptrdiff_t lanes = min(<ptrdiff_t>SUMMED_ALONG, padded) if by_rows else SUMMED_ACROSS
    cdef ptrdiff_t depth = SUMMED_ALONG * SUMMED_ACROSS // lanes
    cdef ptrdiff_t across = (a.block.lanes + lanes - 1) // lanes
    cdef ptrdiff_t down = (a.block.depth + depth - 1) // depth
    cdef es_panels panels = pins.panels(real, lanes, depth)
    with nogil:
        for block in range(across * down):
            lane = lanes * (block % across if by_rows else block // down)
            step = depth * (block // across if by_rows else block % down)
            pack(real, &a, lane, lanes, step, depth, &panels)
            real.sum(
                &panels, a.depth_scale + step * 8 if a.depth_scale else NULL,
                firsts + lane, seconds + lane,
            )


def sample_medians(values, out):
    """Write the median of a few evenly spaced rows of each column to the float64 `out`.

    It is a value that the column holds, so it is exact in any type that the column is exact in,
    and it is rarely more than a standard deviation from the mean.
    """
    cdef Pins pins = Pins()
    cdef es_block block = pins.matrix(values)
    cdef double *medians = <double *>pins.vector(out, block.lanes, 8, True)
    cdef ptrdiff_t count = min(<ptrdiff_t>SAMPLED, block.depth), i, j, column
    cdef ptrdiff_t ld = round_up(block.lanes, WIDEST)
    cdef double *rows = <double *>pins.space(count * ld * 8)
    cdef double low, high
    for i in range(count):
        read_row(&block, (2 * i + 1) * block.depth // (2 * count), rows + i * ld)
    for i in range(count // 2 + 1):  # a selection sort of all the columns at once
        for j in range(i + 1, count):
            for column in range(block.lanes):
                low, high = rows[i * ld + column], rows[j * ld + column]
                rows[i * ld + column] = low if low < high else high
                rows[j * ld + column] = low if low > high else high
    for column in range(block.lanes if count else 0):
        medians[column] = rows[count // 2 * ld + column]


def add_outer(first, second, double factor, vector, out):
    """Set the lower triangle of `out` to `first + second + factor * outer(vector, vector)`.

    The result must be positive semi-definite. All are float64; `second` may be None, and
    `out` may be `first`.
    """
    cdef Pins pins = Pins()
    cdef es_block a = pins.matrix(first), target = pins.matrix(out, True)
    cdef es_block b = a if second is None else pins.matrix(second)
    cdef ptrdiff_t d = target.depth, i, j
    cdef const double *v = <double *>pins.vector(vector, d, 8)
    cdef double share = 0 if second is None else 1, scaled
    if (
        max(a.type, b.type, target.type) != ES_FLOAT64
        or min(a.lanes, a.depth, b.lanes, b.depth, target.lanes) < d
    ):
        raise ValueError("The matrices do not match.")
    with nogil:
        for i in range(d):
            scaled = factor * v[i]
            for j in range(i + 1):
                cell(&target, i, j)[0] = (
                    cell(&a, i, j)[0] + share * cell(&b, i, j)[0] + scaled * v[j]
                )
            cell(&target, i, i)[0] = not_negative(cell(&target, i, i)[0])


cdef inline double *cell(const es_block *block, ptrdiff_t row, ptrdiff_t column) noexcept nogil:
    return <double *>(block.data + row * block.depth_stride + column * block.lane_stride)


def recentre(products, sums, double weight, shift, mean):
    """Move float64 sums of products from about `shift` to about the mean, and write that.

    Returns the smallest sum of squares that results, the largest (NaN if any is), and the largest
    share of one that the move took away.
    """
    cdef Pins pins = Pins()
    cdef es_block matrix = pins.matrix(products, True)
    cdef ptrdiff_t d = matrix.depth, i, j
    cdef const double *totals = <double *>pins.vector(sums, d, 8)
    cdef const double *origin = <double *>pins.vector(shift, d, 8)
    cdef double *centre = <double *>pins.vector(mean, d, 8, True)
    cdef double smallest = 1e308, largest = 0, loss = 0, squares, offset
    for i in range(d):
        squares, offset = cell(&matrix, i, i)[0], totals[i] / weight
        centre[i] = origin[i] + offset
        if offset * totals[i] > loss * squares:
            loss = offset * totals[i] / squares
        for j in range(i + 1):
            cell(&matrix, i, j)[0] -= offset * totals[j]
        squares = cell(&matrix, i, i)[0] = not_negative(cell(&matrix, i, i)[0])
        smallest = min(smallest, squares)
        if squares > largest or squares != squares:
            largest = squares
    return smallest, largest, loss


cdef inline double not_negative(double squares) noexcept nogil:
    """Rounding can leave a difference of sums of squares just below zero; an overflow stays."""
    return 0 if -1e308 < squares < 0 else fabs(squares)
