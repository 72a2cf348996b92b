"""Points as 8-bit codes in cells, and queries made ready to be compared with them.

A *head* is a row in the frame, on the leading principal axes or as it is. Each cell encodes its
heads about a centre of its own, and each head has its own step, so a far-off row or cluster costs
the others no precision. simd/code_tiles.h has the other terms.
"""

cimport cython
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from eigenspace._kernels.dispatch cimport current_tiles
from eigenspace._kernels.operand cimport Operand
from eigenspace._kernels.pca.projection cimport multiply
from eigenspace._kernels.search.rows cimport Frame, Rows, prefetch_row
from eigenspace._kernels.search.split cimport select, sort_key
from eigenspace._kernels.tiles cimport (
    ES_BLOCK,
    ES_CACHE_LINE,
    ES_CODE_BIAS,
    ES_FAN,
    ES_FLOAT32,
    ES_LINE_FLOATS,
    ES_MOST_CELL,
    ES_RUN,
    ES_STRIP,
    es_vector,
    round_up,
)

BIAS, BLOCK, FAN, RUN, STRIP = ES_CODE_BIAS, ES_BLOCK, ES_FAN, ES_RUN, ES_STRIP
LARGEST_CELL, PREFIXES, HOMES = ES_MOST_CELL, MOST_PREFIXES, MOST_HOMES

cdef enum:
    # The norm of a query's whole row in int16, before rounding adds at most 128.
    QUERY_NORM = 32000
    # Rows are fetched about this far ahead of their encoding.
    FETCHED_BYTES = 4096


def products_per_cycle():
    return current_tiles().codes.rate


def queries_per_tile():
    return current_tiles().codes.queries


cdef float least_step() noexcept nogil:
    """The product of two steps must be a normal float32."""
    return 2.0 ** -45


cdef inline float sum_of_squares(
    const float *values, const float *centre, ptrdiff_t count
) noexcept nogil:
    """Of a multiple of ES_LINE_FLOATS values, less `centre` if that is given."""
    cdef float sums[ES_LINE_FLOATS]
    cdef float gap
    cdef ptrdiff_t i, j
    memset(sums, 0, sizeof(sums))
    for i in range(count // ES_LINE_FLOATS):
        for j in range(<ptrdiff_t>ES_LINE_FLOATS):
            gap = values[i * ES_LINE_FLOATS + j] - (centre[i * ES_LINE_FLOATS + j] if centre else 0)
            sums[j] += gap * gap
    for j in range(4):
        sums[j] = (sums[j] + sums[j + 4]) + (sums[j + 8] + sums[j + 12])
    return (sums[0] + sums[1]) + (sums[2] + sums[3])


cdef void find_tails(Cells cells, const float *head, float *tails) noexcept nogil:
    cdef ptrdiff_t i, start, stop = cells.head
    cdef float total = 0
    for i in range(cells.prefix_count - 1, -1, -1):
        start = round_up(cells.prefixes[i].width, ES_LINE_FLOATS)
        if start < stop:
            total += sum_of_squares(head + start, NULL, stop - start)
        tails[i], stop = total, start


cdef void encode_tail(
    Cells cells, ptrdiff_t slot, const float *head, const float *tails
) noexcept nogil:
    cdef es_vector vector = es_vector(head + cells.prefixes[0].width, cells.zeros, least_step())
    cdef float norm, slack, beyond = 0
    cdef ptrdiff_t i, at
    cells.tail_steps[slot] = cells.tiles.encode_point(
        &vector, &cells.tail, &beyond, 1, cells.tail_codes + slot * cells.tail_stride,
        &norm, &slack, 0,
    )
    for i in range(cells.prefix_count):
        at = i * cells.slots + slot
        cells.tail_margins[at] = tail_margin(cells.slacks[at], tails[i], slack)


cdef void round_row(
    Cells cells, const float *row, float step, int size, void *code, WholeRow *terms
) noexcept nogil:
    cdef float error
    terms.step = step = max(step, least_step())
    cdef double squares = cells.tiles.round_row(row, cells.padded, step, size, code, &error)
    terms.norm = <float>(squares * step * step * (1 - cells.rounding))
    terms.error = <float>((cells.row_margin * sqrt(error) + cells.rounding * sqrt(squares)) * step)


cdef void find_mean(
    const float *heads, ptrdiff_t width, const uint64_t *keys, ptrdiff_t count, float *mean
) noexcept nogil:
    cdef ptrdiff_t i, j
    cdef const float *head
    memset(mean, 0, 4 * width)
    for i in range(count):
        head = heads + <uint32_t>keys[i] * width
        for j in range(width):
            mean[j] += head[j]
    for j in range(width):
        mean[j] /= count


cdef void find_centre(
    const float *heads, ptrdiff_t width, ptrdiff_t count, float *centre
) noexcept nogil:
    """The mean of the heads, leaving out the eighth that are furthest from that of all."""
    cdef uint64_t keys[ES_MOST_CELL]
    cdef ptrdiff_t i
    for i in range(count):
        keys[i] = i
    find_mean(heads, width, keys, count, centre)
    for i in range(count):
        keys[i] = sort_key(sum_of_squares(heads + i * width, centre, width), i)
    select(keys, count, count - count // 8)
    find_mean(heads, width, keys, count - count // 8, centre)


cdef void enclose(
    Cells cells, ptrdiff_t slot, const float *heads, ptrdiff_t count, float *boxes
) noexcept nogil:
    """Find the box of the block that starts at `slot`, and widen its cell's to hold it."""
    cdef float low[ES_LINE_FLOATS]
    cdef float high[ES_LINE_FLOATS]
    cdef ptrdiff_t axes = cells.box_axes, cell = slot // cells.size, i, j
    cdef ptrdiff_t block = slot % cells.size // ES_BLOCK
    cdef float *whole = boxes + cell * 2 * axes
    memcpy(low, heads, sizeof(low))
    memcpy(high, heads, sizeof(high))
    for i in range(count):
        for j in range(<ptrdiff_t>ES_LINE_FLOATS):
            low[j] = min(low[j], heads[i * cells.head + j])
            high[j] = max(high[j], heads[i * cells.head + j])
    for j in range(axes):
        whole[j] = min(whole[j], low[j]) if block else low[j]
        whole[axes + j] = max(whole[axes + j], high[j]) if block else high[j]
        if cells.block_boxes:
            i = (cell * axes + j) * 2 * ES_FAN + block
            cells.block_boxes[i], cells.block_boxes[i + ES_FAN] = low[j], high[j]


@cython.final
cdef class Cells:
    """`arrays` are those of `layout.shapes`; `fill` writes them unless they are loaded."""

    def __cinit__(self, layout, ptrdiff_t count, dict arrays, margins):
        cdef Pins pins = Pins()
        cdef ptrdiff_t i, slots = round_up(count, ES_BLOCK)
        self.pins, self.tiles, self.count, self.slots = pins, current_tiles().codes, count, slots
        self.size, self.cells = layout.cell, (count + layout.cell - 1) // layout.cell
        self.head, self.padded, self.stride = layout.head, layout.padded, layout.stride
        self.prefix_count, self.first_prefix = len(layout.widths), layout.first
        for i in range(self.prefix_count):
            self.prefixes[i].width = layout.widths[i]
            self.prefixes[i].error_weight, self.prefixes[i].norm_weight = margins.weights[i]
            self.prefixes[i].shrink = 1 - margins.rounding
            self.lengthen[i], self.shorten[i] = layout.lengthen[i], layout.shorten[i]
        self.row_margin, self.rounding = margins.row, margins.rounding
        self.order = <uint32_t *>pins.vector(arrays["order"], count, 4)
        self.codes = <uint8_t *>pins.vector(arrays["codes"], slots // ES_STRIP * self.stride, 1)
        self.steps = <float *>pins.vector(arrays["steps"], slots, 4)
        self.norms = <float *>pins.vector(arrays["norms"], self.prefix_count * slots, 4)
        self.slacks = <float *>pins.vector(arrays["slacks"], self.prefix_count * slots, 4)
        self.centres = <float *>pins.vector(arrays["centres"], self.cells * self.head, 4)
        if layout.tail:
            self.tail.width, self.tail_stride = layout.tail, layout.tail_stride
            self.tail.error_weight, self.tail.norm_weight = margins.weights[self.prefix_count]
            self.tail_codes = <uint8_t *>pins.vector(
                arrays["tail_codes"], (count + 1) * self.tail_stride, 1
            )
            self.tail_steps = <float *>pins.vector(arrays["tail_steps"], count, 4)
            self.tail_margins = <float *>pins.vector(
                arrays["tail_margins"], self.prefix_count * slots, 4
            )
            self.zeros = <float *>memset(pins.space(4 * ES_RUN), 0, 4 * ES_RUN)
        self.rows = <int8_t *>pins.vector(arrays.get("rows"), count * self.padded, 1)
        self.row_terms = <WholeRow *>pins.vector(arrays.get("row_terms"), 4 * count, 4)
        if "axes" in arrays:
            self.axes = pins.matrix(arrays["axes"])
        self.box_axes, self.centre_axes = layout.box_axes, layout.centre_axes
        self.block_boxes = <float *>pins.vector(
            arrays.get("block_boxes"), self.cells * self.box_axes * 2 * ES_FAN, 4
        )

    def set_tree(self, boxes, middles):
        """Each is a list of one float32 array for each level."""
        cdef ptrdiff_t children = self.cells, nodes, i
        for i in range(len(boxes)):
            nodes = (children + ES_FAN - 1) // ES_FAN
            self.boxes[i] = <float *>self.pins.vector(
                boxes[i], nodes * self.box_axes * 2 * ES_FAN, 4
            )
            self.middles[i] = <float *>self.pins.vector(
                middles[i], nodes * self.centre_axes * ES_FAN, 4
            )
            self.children[i], children = children, nodes
        self.levels = len(boxes)

    def fill_flat(self, Frame frame, Rows points, ptrdiff_t start, ptrdiff_t stop):
        """Encode the points of those slots as they are. The next are fetched meanwhile."""
        cdef Pins pins = Pins()
        cdef float *row = <float *>memset(pins.space(4 * self.padded), 0, 4 * self.padded)
        cdef int32_t *work = <int32_t *>pins.space(self.head)
        cdef ptrdiff_t ahead = 1 + FETCHED_BYTES // points.stride, half = points.stride // 2, slot
        cdef const char *later
        cdef double squares
        with nogil:
            for slot in range(start, stop):
                later = points.data + self.order[min(slot + ahead, stop - 1)] * points.stride
                prefetch_row(later, half)
                squares = frame.centre(points, self.order[slot], False, 0, points.width, row)
                prefetch_row(later + half, points.stride - half)
                encode(self, slot, row, row, frame.offset(points, self.order[slot], squares), work)

    def fill(self, ptrdiff_t start, centred, rotated, offsets, bounds):
        """Encode whole cells from slot `start`, given their rows in the frame and their heads.

        They get centres, and boxes in `bounds`, (cells, 2, box_axes).
        """
        cdef Pins pins = Pins()
        cdef ptrdiff_t count = len(centred), width = rotated.shape[1], axes = self.box_axes, i, slot
        cdef const float *rows = <float *>pins.vector(centred, count * self.padded, 4)
        cdef const float *heads = <float *>pins.vector(rotated, count * width, 4)
        cdef const float *extra = <float *>pins.vector(offsets, count, 4)
        cdef float *boxes = <float *>pins.vector(bounds, self.cells * 2 * axes, 4, True)
        cdef int32_t *work = <int32_t *>pins.space(self.head)
        cdef const float *head
        with nogil:
            for i in range(count):
                slot, head = start + i, heads + i * width
                if slot % self.size == 0:
                    find_centre(
                        head, width, min(self.size, count - i),
                        self.centres + slot // self.size * self.head,
                    )
                if slot % ES_BLOCK == 0:
                    enclose(self, slot, head, min(<ptrdiff_t>ES_BLOCK, count - i), boxes)
                encode(self, slot, rows + i * self.padded, head, extra[i], work)


cdef void encode(
    Cells cells, ptrdiff_t slot, const float *row, const float *head, float offset, int32_t *work
) noexcept nogil:
    """One point. After the last, the slots that are left get norms that no bound passes."""
    cdef float tails[MOST_PREFIXES]
    cdef const float *centre = cells.centres + slot // cells.size * cells.head
    cdef es_vector vector = es_vector(head, centre, least_step())
    cdef int32_t *words = <int32_t *>(cells.codes + slot // ES_STRIP * cells.stride)
    cdef ptrdiff_t j, empty
    find_tails(cells, head, tails)
    cells.steps[slot] = cells.tiles.encode_point(
        &vector, cells.prefixes, tails, cells.prefix_count, <uint8_t *>work, cells.norms + slot,
        cells.slacks + slot, cells.slots,
    )
    words += slot % ES_STRIP
    for j in range(cells.prefixes[cells.prefix_count - 1].width // 4):
        words[j * ES_STRIP] = work[j]
    if cells.tail_codes:
        encode_tail(cells, slot, head, tails)
    for j in range(cells.prefix_count):
        cells.norms[j * cells.slots + slot] += offset
    if cells.rows:
        round_row(
            cells, row, cells.tiles.largest(row, cells.padded) / 127, 1,
            cells.rows + slot * cells.padded, cells.row_terms + slot,
        )
        cells.row_terms[slot].offset = offset
    for empty in range(cells.count, cells.slots if slot + 1 == cells.count else 0):
        for j in range(cells.prefix_count):
            cells.norms[j * cells.slots + empty] = INFINITY


@cython.final
cdef class Probes:
    """The queries with these uint32 numbers. `homes` is uint32, (count, at most MOST_HOMES)."""

    def __cinit__(self, Cells cells, numbers, homes):
        cdef Pins pins = Pins()
        cdef ptrdiff_t count = len(numbers)
        self.pins, self.cells, self.count, self.home_count = pins, cells, count, homes.shape[1]
        self.numbers = <uint32_t *>pins.vector(numbers, count, 4)
        self.reaches = <Reach *>pins.space(count * sizeof(Reach))
        self.homes = <uint32_t *>pins.vector(homes, count * self.home_count, 4, True)
        self.heads = <float *>pins.space(4 * count * cells.head)
        self.tails = <float *>pins.space(4 * count * cells.prefix_count)
        if cells.tail_codes:
            self.tail_stride = 1 + (cells.tail_stride + ES_CACHE_LINE) // 4
            self.tail_words = <int32_t *>pins.space(4 * count * self.tail_stride)
            self.tail_terms = <es_probe *>pins.space(count * sizeof(es_probe))
        if cells.rows:
            self.rows = <int16_t *>pins.space(2 * count * cells.padded)
            self.row_terms = <WholeRow *>pins.space(count * sizeof(WholeRow))

    def fill(self, Frame frame, Rows queries, ptrdiff_t start, ptrdiff_t stop, bint find_homes):
        """Make ready the probes `start:stop`."""
        cdef Pins pins = Pins()
        cdef Cells cells = self.cells
        cdef ptrdiff_t count = stop - start, at
        cdef float *rows = <float *>pins.space(4 * count * cells.padded)
        cdef float *head = self.heads + start * cells.head
        cdef const float *row
        cdef int32_t *words
        cdef float step
        cdef es_vector vector = es_vector(NULL, cells.zeros, least_step())
        with nogil:
            frame.place(
                queries, self.numbers + start, count, rows, cells.padded, self.reaches + start
            )
        if cells.axes.data:
            rotate(cells, pins, rows, count, head)
        with nogil:
            for at in range(start, stop):
                row, head = rows + (at - start) * cells.padded, self.heads + at * cells.head
                if not cells.axes.data:
                    memcpy(head, row, 4 * cells.head)
                find_tails(cells, head, self.tails + at * cells.prefix_count)
                if self.tail_words:
                    vector.values = head + cells.prefixes[0].width
                    words = self.tail_words + at * self.tail_stride
                    memset(words, 0, 4 * self.tail_stride)
                    cells.tiles.encode_queries(
                        &vector, cells.zeros, 1, &cells.tail, words, self.tail_terms + at
                    )
                if self.rows:
                    step = <float>sqrt(sum_of_squares(row, NULL, cells.padded)) / <int>QUERY_NORM
                    round_row(
                        cells, row, step, 2, self.rows + at * cells.padded, self.row_terms + at
                    )
                if find_homes and cells.levels and self.home_count:
                    nearest_cells(cells, head, self.home_count, self.homes + at * self.home_count)

    def take(self, Probes source, positions):
        """In place of `fill`, copy the queries at these uint32 positions of another batch."""
        cdef Pins pins = Pins()
        cdef const uint32_t *at = <uint32_t *>pins.vector(positions, self.count, 4)
        cdef ptrdiff_t count = self.count
        with nogil:
            gather(self.reaches, source.reaches, sizeof(Reach), at, count)
            gather(self.heads, source.heads, 4 * self.cells.head, at, count)
            gather(self.tails, source.tails, 4 * self.cells.prefix_count, at, count)
            gather(self.tail_words, source.tail_words, 4 * self.tail_stride, at, count)
            gather(self.tail_terms, source.tail_terms, sizeof(es_probe), at, count)
            gather(self.rows, source.rows, 2 * self.cells.padded, at, count)
            gather(self.row_terms, source.row_terms, sizeof(WholeRow), at, count)


cdef int rotate(Cells cells, Pins pins, float *rows, ptrdiff_t count, float *heads) except -1:
    """The padded heads of so many padded rows."""
    cdef es_block given = floats(rows, count, cells.axes.lanes, cells.padded)
    cdef es_block out = floats(heads, count, cells.axes.depth, cells.head)
    memset(heads, 0, 4 * count * cells.head)
    multiply(pins, Operand(given, NULL, NULL, NULL, NULL), cells.axes, out, NULL, NULL, False)
    return 0


cdef es_block floats(float *rows, ptrdiff_t count, ptrdiff_t width, ptrdiff_t stride) noexcept:
    return es_block(
        data=<char *>rows, end=<char *>(rows + count * stride), lanes=width, depth=count,
        lane_stride=4, depth_stride=4 * stride, type=ES_FLOAT32,
    )


cdef void gather(
    void *out, const void *items, ptrdiff_t size, const uint32_t *at, ptrdiff_t count
) noexcept nogil:
    cdef ptrdiff_t i
    for i in range(count if out else 0):
        prefetch_row(<const char *>items + at[min(i + 4, count - 1)] * size, size)
        memcpy(<char *>out + i * size, <const char *>items + at[i] * size, size)


cdef void nearest_cells(
    Cells cells, const float *head, ptrdiff_t count, uint32_t *out
) noexcept nogil:
    """The `count` cells whose centres are nearest, as a beam search down the tree finds them."""
    cdef uint64_t best[2 * MOST_HOMES + 4]
    cdef uint32_t beam[2 * MOST_HOMES + 4]
    cdef float distances[ES_FAN]
    cdef ptrdiff_t width = 1, level, room, found, i, j, at
    cdef uint64_t key
    beam[0] = 0
    for level in range(cells.levels - 1, -1, -1):
        room, found = 2 * count + 2 if level else count, 0
        for i in range(width):
            cells.tiles.centre_distances(
                cells.middles[level] + beam[i] * cells.centre_axes * ES_FAN, head,
                cells.centre_axes, distances,
            )
            for j in range(min(<ptrdiff_t>ES_FAN, cells.children[level] - beam[i] * ES_FAN)):
                key = sort_key(distances[j], beam[i] * ES_FAN + j)
                if found < room or key < best[room - 1]:
                    found += found < room
                    at = found - 1
                    while at and best[at - 1] > key:
                        best[at] = best[at - 1]
                        at -= 1
                    best[at] = key
        width = found
        for i in range(found):
            beam[i] = <uint32_t>best[i]
    memcpy(out, beam, 4 * count)
