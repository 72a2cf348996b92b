"""Covariance accumulation: sums of products of columns, which is the Gram matrix when the
operand is transposed."""

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport INT32_MAX, int32_t
from libc.string cimport memset

from eigenspace._kernels.dispatch cimport current_tiles
from eigenspace._kernels.operand cimport Operand, Pins, look_ahead, pack, part, read_row
from eigenspace._kernels.tiles cimport (
    ES_DIGIT_DEPTH,
    ES_FLOAT32,
    ES_FLOAT64,
    ES_INT16,
    ES_NARROW_SLACK,
    ES_UINT8,
    ES_WHOLE_HEAD,
    es_block,
    es_digit_product,
    es_digit_tiles,
    es_lookahead,
    es_narrowing,
    es_panels,
    es_product,
    es_real_tiles,
    es_tiles,
    es_type_size,
    es_whole_tiles,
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
    # A block is wild if more than one column in this many is.
    WILD_SHARE = 8

# Sums of squares below this have not overflowed float32, and nor have the products beside them.
cdef double LARGEST_SINGLE = 1e30

# Results are padded to a multiple of this many columns.
PADDING = WIDEST
SAMPLE_SIZE = SAMPLED
BLOCK_ROWS = DEPTH
NARROW_SLACK = ES_NARROW_SLACK


def byte_group():
    """How many products of bytes a lane forms in the time of one of float32."""
    return current_tiles().bytes.group


def takes_digits(ptrdiff_t columns):
    """Whether a matrix unit multiplies so many columns, as digits."""
    cdef const es_digit_tiles *digits = current_tiles().digits
    return digits != NULL and columns >= digits.least_lanes


cdef void multiply_panels(
    const es_real_tiles *real, const es_whole_tiles *whole, const es_panels *left, ptrdiff_t lanes,
    const es_panels *right, char *strip_space, const es_block *out, es_lookahead *ahead,
) noexcept nogil:
    """out += left.T @ right; only tiles that reach the lower triangle when they are the same.

    Panels of whole numbers, and no others, come with `whole` tiles and with room for one strip.
    """
    cdef es_product tile
    cdef es_panels some = right[0]
    cdef int most = whole.vectors if whole else real.vectors, rows = current_tiles().rows
    cdef ptrdiff_t width = real.width, strip = 0, lane, i
    cdef int shift = 0
    while (1 << shift) < width:
        shift += 1
    tile.depth, tile.a_step, tile.b_stride = left.depth, width * real.size, right.stride
    tile.ldc, tile.ahead, tile.overwrite = out.depth_stride // 8, ahead, False
    while strip < right.count:  # this strip of the right panels stays in the cache
        some.data, some.count = right.data + strip * right.stride, min(most, right.count - strip)
        tile.b = whole.as_right(&some, strip_space) if whole else some.data
        lane = strip * width if left == right else 0
        while lane < lanes:
            tile.rows = min(<ptrdiff_t>rows, lanes - lane)
            tile.vectors = some.count
            if left == right:
                tile.vectors = min(tile.vectors, ((lane + tile.rows - 1) >> shift) - strip + 1)
            for i in range(tile.rows):
                tile.a[i] = (
                    left.data + ((lane + i) >> shift) * left.stride
                    + ((lane + i) & (width - 1)) * real.size
                )
            tile.c = <double *>out.data + lane * tile.ldc + strip * width
            if whole:
                whole.multiply(&tile)
            else:
                real.multiply(&tile)
            lane += rows
        strip += most


cdef const es_digit_tiles *digit_tiles(const Operand *a, const Operand *b) noexcept:
    """The matrix unit's tiles, if there is one and the operands are large enough for it."""
    cdef const es_digit_tiles *digits = current_tiles().digits
    if digits == NULL or a.block.depth < ES_DIGIT_DEPTH:
        return NULL
    return digits if min(a.block.lanes, b.block.lanes) >= digits.least_lanes else NULL


cdef void multiply_digits(
    const es_digit_tiles *digits, int type, const es_panels *left, ptrdiff_t lanes,
    const es_panels *right, char *space, const es_block *out, es_lookahead *ahead,
) noexcept nogil:
    """As `multiply_panels`, for panels that have been split. `space` has room for two."""
    cdef es_digit_product product = es_digit_product(
        left, right, <double *>out.data, space, ahead, lanes, out.depth_stride // 8, type
    )
    digits.multiply(&product)


cdef es_block total_for(Pins pins, out, const Operand *a, const Operand *b) except *:
    cdef es_block target = pins.matrix(out, True)
    if (
        target.type != ES_FLOAT64 or target.lane_stride != 8 or a.block.depth != b.block.depth
        or target.depth < a.block.lanes or target.lanes < round_up(b.block.lanes, WIDEST)
    ):
        raise ValueError("The result does not match the operands.")
    return target


cdef es_lookahead next_block(
    const Operand *a, const Operand *b, bint square, ptrdiff_t step, ptrdiff_t depth
) noexcept nogil:
    cdef ptrdiff_t products = (a.block.lanes + WIDEST) // 2 if square else b.block.lanes
    return look_ahead(part(&a.block, 0, a.block.lanes, step + depth, depth), products)


cdef void prepare(
    const es_real_tiles *real, const es_digit_tiles *digits, const Operand *a, ptrdiff_t step,
    es_panels *panels, double *sums, double *squares,
) noexcept nogil:
    """Pack a block of rows from `step`, and set those of their sums and squares that are wanted."""
    cdef es_panels some = panels[0]
    cdef ptrdiff_t lane = 0, size = 8 * round_up(a.block.lanes, WIDEST)
    if sums != NULL:
        memset(sums, 0, size)
    if squares != NULL:
        memset(squares, 0, size)
    while lane < a.block.lanes:
        some.data = panels.data + lane // real.width * panels.stride
        pack(real, a, lane, PREPARED, step, DEPTH, &some)
        if sums != NULL:
            real.sum(
                &some, a.depth_scale + step * real.size if a.depth_scale else NULL, sums + lane,
                squares + lane if squares else NULL,
            )
        if digits:
            digits.split(&some, ES_FLOAT32)
        lane += PREPARED
    panels.depth = some.depth


cdef bint is_wild(const double *squares, const double *limits, ptrdiff_t lanes) noexcept nogil:
    """Whether a block overflows float32, or is beyond the limits in a good share of its columns."""
    cdef ptrdiff_t beyond = 0, overflows = 0, j
    for j in range(lanes):
        beyond += squares[j] > limits[j]
        overflows += not squares[j] < LARGEST_SINGLE
    return overflows > 0 or beyond * WILD_SHARE > lanes


cdef inline void add_to(double *total, const double *more, ptrdiff_t count) noexcept nogil:
    cdef ptrdiff_t j
    for j in range(count if total else 0):
        total[j] += more[j]


def add_products(left, right, int size, out, sums, squares=None, limits=None):
    """Add `left.T @ right` to `out`, and to `sums` and `squares` those of `left`'s columns.

    The operands' shifts and scales, and the products, have `size` bytes. With `right` None it is
    `left` again, and only the lower triangle of `out` is meaningful. In `sums` a row counts its
    scale twice, as it does in the products. `squares` are summed in several short runs, so they
    carry far less rounding than the diagonal of `out`. The results are float64, padded to PADDING,
    and the last two may be None.

    `limits` is a pair of float64 vectors, for the squares of each operand's columns in a block of
    BLOCK_ROWS. The work stops before a block that `is_wild`. Returns the rows that were added.
    """
    cdef Pins pins = Pins()
    cdef const es_real_tiles *real = current_tiles().f64 if size == 8 else current_tiles().f32
    cdef bint square = right is None, limited = limits is not None
    cdef Operand a = pins.operand(left, size)
    cdef Operand b = a if square else pins.operand(right, size)
    cdef es_block target = total_for(pins, out, &a, &b)
    cdef ptrdiff_t padded = round_up(a.block.lanes, WIDEST), step = 0
    cdef double *all_sums = <double *>pins.vector(sums, padded, 8, True)
    cdef double *all_squares = <double *>pins.vector(squares, padded, 8, True)
    a_limits, b_limits = limits or (None, None)
    cdef const double *a_limit = <double *>pins.vector(a_limits, a.block.lanes, 8)
    cdef const double *b_limit = <double *>pins.vector(b_limits, b.block.lanes, 8)

    cdef ptrdiff_t depth = min(<ptrdiff_t>DEPTH, a.block.depth)
    cdef const es_digit_tiles *digits = digit_tiles(&a, &b) if size == 4 else NULL
    cdef ptrdiff_t room = round_up(depth, ES_DIGIT_DEPTH) if digits else depth
    cdef es_panels a_panels = pins.panels(real, a.block.lanes, room)
    cdef es_panels b_panels = a_panels if square else pins.panels(real, b.block.lanes, room)
    cdef const es_panels *right_panels = &a_panels if square else &b_panels
    cdef char *strip_space = pins.space(2 * a_panels.stride) if digits else NULL
    padded = max(padded, round_up(b.block.lanes, WIDEST))
    cdef double *space = <double *>pins.space(16 * padded)
    cdef double *block_sums = space if limited or all_sums else NULL
    cdef double *block_squares = space + padded if limited or all_squares else NULL
    cdef es_lookahead ahead
    with nogil:
        while step < a.block.depth:
            if not square:
                prepare(
                    real, digits, &b, step, &b_panels, space if limited else NULL, block_squares
                )
                if limited and is_wild(block_squares, b_limit, b.block.lanes):
                    break
            prepare(real, digits, &a, step, &a_panels, block_sums, block_squares)
            if limited and is_wild(block_squares, a_limit, a.block.lanes):
                break
            add_to(all_sums, block_sums, a.block.lanes)
            add_to(all_squares, block_squares, a.block.lanes)
            ahead = next_block(&a, &b, square, step, depth)
            if digits:
                multiply_digits(
                    digits, ES_FLOAT32, &a_panels, a.block.lanes, right_panels, strip_space,
                    &target, &ahead,
                )
            else:
                multiply_panels(
                    real, NULL, &a_panels, a.block.lanes, right_panels, NULL, &target, &ahead
                )
            step += depth
    return min(step, a.block.depth)


cdef void prepare_whole(
    const es_whole_tiles *whole, const Operand *a, ptrdiff_t step, ptrdiff_t depth,
    es_panels *panels, double *sums,
) noexcept nogil:
    cdef es_block block = part(&a.block, 0, a.block.lanes, step, depth)
    whole.pack(
        &block, <const float *>a.lane_shift,
        <const float *>a.depth_shift + step if a.depth_shift else NULL, panels, sums,
    )


def add_whole_products(left, right, ptrdiff_t largest, out, sums):
    """The same, exactly, for unscaled operands whose values are at most `largest` in size.

    Either both are uint8, with float32 shifts that are bytes too and, where they shift rows, the
    same; or both are int16, with no shifts.
    """
    cdef Pins pins = Pins()
    cdef const es_tiles *tiles = current_tiles()
    cdef bint square = right is None
    cdef Operand a = pins.operand(left, 4)
    cdef Operand b = a if square else pins.operand(right, 4)
    cdef es_block target = total_for(pins, out, &a, &b)
    cdef double *totals = <double *>pins.vector(sums, round_up(a.block.lanes, WIDEST), 8, True)
    if a.block.type != b.block.type or es_type_size(a.block.type) > 2:
        raise ValueError("Exact products need uint8 or int16.")

    cdef const es_whole_tiles *whole = tiles.bytes if a.block.type == ES_UINT8 else tiles.shorts
    cdef const es_digit_tiles *digits = digit_tiles(&a, &b)
    cdef int type = ES_UINT8 if a.block.type == ES_UINT8 else ES_INT16
    cdef ptrdiff_t steps = INT32_MAX // max(largest * largest, 1) // whole.group, step = 0
    steps = digits.byte_depth // 4 if digits else max(1, min(steps, <ptrdiff_t>DEPTH))
    cdef ptrdiff_t depth = min(whole.group * steps, a.block.depth)
    cdef ptrdiff_t room = round_up(depth, ES_DIGIT_DEPTH) // whole.group + ES_WHOLE_HEAD
    cdef es_panels a_panels = pins.panels(tiles.f32, a.block.lanes, room)
    cdef es_panels b_panels = a_panels if square else pins.panels(tiles.f32, b.block.lanes, room)
    cdef const es_panels *right_panels = &a_panels if square else &b_panels
    cdef char *strip_space = pins.space(whole.vectors * a_panels.stride)
    cdef es_lookahead ahead
    with nogil:
        while step < a.block.depth:
            prepare_whole(whole, &a, step, depth, &a_panels, totals)
            if not square:
                prepare_whole(whole, &b, step, depth, &b_panels, NULL)
            ahead = next_block(&a, &b, square, step, depth)
            if digits:
                digits.split(&a_panels, type)
                if not square:
                    digits.split(&b_panels, type)
                multiply_digits(
                    digits, type, &a_panels, a.block.lanes, right_panels, strip_space, &target,
                    &ahead,
                )
            else:
                multiply_panels(
                    tiles.f32, whole, &a_panels, a.block.lanes, right_panels, strip_space, &target,
                    &ahead,
                )
            step += depth


def narrow(values, double scale, offsets, out):
    """Set `out = values * scale - offsets`, and return the largest size in it.

    That is -1 if some value is not whole, or does not fit in `out`, which is uint8 or int16. All
    three have one shape. Rows are contiguous, except that the int32 `offsets` may be broadcast
    along them, as they must be for uint8. `es_narrowing` has the rest of the contract.
    """
    cdef Pins pins = Pins()
    cdef es_block source = pins.matrix(values), less = pins.matrix(offsets)
    cdef es_block target = pins.matrix(out, True)
    cdef es_narrowing job
    job.kind, job.size, job.out_size = ord(values.dtype.kind), values.itemsize, out.itemsize
    job.scale, job.count, job.each = scale, source.lanes, less.lane_stride != 0
    if not values.shape == offsets.shape == out.shape or offsets.itemsize != 4 or job.out_size > 2:
        raise ValueError("The result does not match the values.")
    cdef int largest = 0, size
    cdef ptrdiff_t row
    with nogil:
        for row in range(source.depth):
            job.source = source.data + row * source.depth_stride
            job.offsets = <const int32_t *>(less.data + row * less.depth_stride)
            job.out = target.data + row * target.depth_stride
            size = current_tiles().narrow(&job)
            largest = size if size < 0 else max(largest, size)
            if size < 0:
                break
    return largest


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
