"""Short integer stand-ins for points and queries, from which distances can be bounded.

A row is centred and scaled into float32's range, rotated or not, and quantised with a step of its
own, so one far-off row costs the others no precision. simd/search_tiles.h has the terms.
"""

from libc.math cimport sqrt
from libc.string cimport memcpy, memset

from eigenspace._kernels.dispatch cimport current_tiles
from eigenspace._kernels.ranking cimport read_point
from eigenspace._kernels.tiles cimport (
    ES_FAN,
    ES_LEAF,
    ES_STAGE,
    ES_STRIP,
    es_search_tiles,
    round_up,
)

LEAF, FAN, STAGE = ES_LEAF, ES_FAN, ES_STAGE

# The norm of a code before rounding; rounding adds at most half the root of its length.
cdef double code_norm = 32000
# The product of two steps must be a normal float32.
cdef float least_step = 2.0 ** -60
# A query longer than this could overflow float32 when squared.
cdef double longest = 2.0 ** 56
CODE_NORM, LEAST_STEP = code_norm, least_step
WIDE_BYTES = sizeof(Wide)


def centre(Points points, ptrdiff_t start, order, origin, double unit, out):
    """Fill the float32 `out`, whose rows are padded to STAGE with zeros, with
    `(row - origin) * unit` for rows `start:`, or for those in the uint32 `order` if it is given."""
    cdef Pins pins = Pins()
    cdef ptrdiff_t count = len(out), d = points.rows.lanes, padded = round_up(d, ES_STAGE), i, j
    cdef const uint32_t *rows = <uint32_t *>pins.vector(order, count, 4)
    cdef const double *shift = <double *>pins.vector(origin, d, 8)
    cdef float *target = <float *>pins.vector(out, count * padded, 4, True)
    cdef double *line = <double *>pins.space(8 * padded)
    with nogil:
        for i in range(count):
            read_point(points, rows[i] if rows else start + i, line)
            for j in range(d):
                target[j] = <float>((line[j] - shift[j]) * unit)
            memset(target + d, 0, 4 * (padded - d))
            target += padded


cdef inline double length_of(const float *values, ptrdiff_t count) noexcept nogil:
    cdef float largest
    cdef double squares
    current_tiles().search.measure(values, count, &largest, &squares)
    return sqrt(squares)


cdef inline double encode(
    const float *values, ptrdiff_t count, double length, int16_t *code, float *step
) noexcept nogil:
    """Quantise a row of that length, and return the squared norm of its sketch."""
    step[0] = max(<float>(length / code_norm), least_step)
    return current_tiles().search.quantise(values, count, step[0], code) * step[0] * step[0]


cdef void write_tails(
    Sketches sketches, const int16_t *code, float step, float *tails, ptrdiff_t stride
) noexcept nogil:
    cdef ptrdiff_t stage, j
    cdef int squares = 0
    for stage in range(sketches.stages - 1, -1, -1):
        for j in range(sketches.head + stage * ES_STAGE, sketches.head + (stage + 1) * ES_STAGE):
            squares += code[j] * code[j]
        tails[stage * stride] = <float>(sqrt(squares) * step)


cdef class Sketches:
    """The sketches of some points, in leaves. `arrays` is a `_layout.Arrays` that `fill` fills."""

    def __cinit__(self, Points points, origin, double unit, layout, margins, order, arrays):
        cdef Pins pins = Pins()
        cdef ptrdiff_t slots = round_up(points.rows.depth, ES_LEAF), stages = layout.stages
        self.pins, self.points, self.unit = pins, points, unit
        self.count, self.slots, self.stages = points.rows.depth, slots, stages
        self.head, self.box_axes = layout.head, layout.box_axes
        self.coded = round_up(self.head + stages * ES_STAGE, ES_STAGE)
        self.padded = round_up(points.rows.lanes, ES_STAGE)
        self.margins = margins._asdict()
        self.origin = <double *>pins.vector(origin, points.rows.lanes, 8)
        self.order = <uint32_t *>pins.vector(order, self.count, 4)
        self.heads = <int16_t *>pins.vector(arrays.heads, slots * self.head, 2, True)
        self.codes = <int16_t *>pins.vector(arrays.codes, stages * slots * ES_STAGE, 2, True)
        self.steps = <float *>pins.vector(arrays.steps, slots, 4, True)
        self.norms = <float *>pins.vector(arrays.norms, slots, 4, True)
        self.tails = <float *>pins.vector(arrays.tails, (stages + (stages > 0)) * slots, 4, True)
        self.coarse = <int8_t *>pins.vector(arrays.coarse, slots * self.padded, 1, True)
        self.wides = <Wide *>pins.vector(arrays.wides, slots * sizeof(Wide), 1, True)

    def fill(self, ptrdiff_t start, centred, rotated, lows, highs):
        """Fill whole leaves from slot `start`, from rows padded to STAGE, and give their boxes."""
        cdef Pins pins = Pins()
        cdef ptrdiff_t count = len(centred), axes = self.box_axes, i, j, slot
        cdef ptrdiff_t leaves = (count + ES_LEAF - 1) // ES_LEAF
        cdef const float *rows = <float *>pins.vector(centred, count * self.padded, 4)
        cdef const float *turned = <float *>pins.vector(rotated, count * self.coded, 4)
        cdef float *low = <float *>pins.vector(lows, leaves * axes, 4, True)
        cdef float *high = <float *>pins.vector(highs, leaves * axes, 4, True)
        cdef int16_t *code = <int16_t *>pins.space(2 * self.coded)
        cdef int16_t *strip
        cdef const float *values
        with nogil:
            for i in range(count):
                slot, values = start + i, turned + i * self.coded
                self.norms[slot] = <float>encode(
                    values, self.coded, length_of(values, self.coded), code, self.steps + slot
                )
                strip = self.heads + (slot - slot % ES_STRIP) * self.head + 2 * (slot % ES_STRIP)
                for j in range(self.head // 2):
                    memcpy(strip + 2 * ES_STRIP * j, code + 2 * j, 4)
                for j in range(self.stages):
                    memcpy(
                        self.codes + (j * self.slots + slot) * ES_STAGE,
                        code + self.head + j * ES_STAGE, 2 * ES_STAGE,
                    )
                write_tails(self, code, self.steps[slot], self.tails + slot, self.slots)
                if self.coarse:
                    coarsen(self, rows + i * self.padded, slot)
                widen(low + i // ES_LEAF * axes, high + i // ES_LEAF * axes, values, axes, i)

    def set_boxes(self, levels):
        """Take the boxes of each level, from those of the leaves up to the root's children."""
        cdef ptrdiff_t count = self.slots // ES_LEAF
        for boxes in levels:
            self.children[self.levels] = count
            count = (count + ES_FAN - 1) // ES_FAN
            self.boxes[self.levels] = <float *>self.pins.vector(
                boxes, count * self.box_axes * 2 * ES_FAN, 4
            )
            self.levels += 1


cdef inline void widen(
    float *low, float *high, const float *values, ptrdiff_t axes, ptrdiff_t row
) noexcept nogil:
    cdef ptrdiff_t j
    if row % ES_LEAF == 0 and axes:
        memcpy(low, values, 4 * axes)
        memcpy(high, values, 4 * axes)
    for j in range(axes):
        low[j], high[j] = min(low[j], values[j]), max(high[j], values[j])


cdef void coarsen(Sketches sketches, const float *row, ptrdiff_t slot) noexcept nogil:
    cdef const es_search_tiles *tiles = current_tiles().search
    cdef Wide *wide = sketches.wides + slot
    cdef float largest, error
    cdef double squares
    tiles.measure(row, sketches.padded, &largest, &squares)
    wide.step = max(largest / 127, least_step)
    wide.norm = tiles.coarsen(
        row, sketches.padded, wide.step, sketches.coarse + slot * sketches.padded, &error
    ) * wide.step * wide.step
    # The error was measured, to 1%, on the row as float32.
    wide.error = <float>(1.01 * sqrt(error) * wide.step + 1e-6 * sqrt(squares))


cdef class Probes:
    """The sketches of some queries. `homes`, uint32, receives the leaf that each falls nearest."""

    def __cinit__(self, Sketches sketches, homes):
        cdef ptrdiff_t count = len(homes)
        self.pins, self.sketches = Pins(), sketches
        self.homes = <uint32_t *>self.pins.vector(homes, count, 4, True)
        self.queries = <Query *>self.pins.space(count * sizeof(Query))
        self.codes = <int16_t *>self.pins.space(2 * count * sketches.coded)
        self.tails = <float *>self.pins.space(4 * count * (sketches.stages + 1))
        self.places = <float *>self.pins.space(4 * count * sketches.box_axes)
        if sketches.coarse:
            self.wide_codes = <int16_t *>self.pins.space(2 * count * sketches.padded)

    def fill(self, ptrdiff_t start, centred, rotated):
        """Fill those from `start`, from rows padded to STAGE, which may be overwritten."""
        cdef Pins pins = Pins()
        cdef Sketches sketches = self.sketches
        cdef ptrdiff_t count = len(centred), padded = sketches.padded, coded = sketches.coded, i
        cdef float *row = <float *>pins.vector(centred, count * padded, 4, True)
        cdef float *turned = <float *>pins.vector(rotated, count * coded, 4, True)
        cdef Query *query
        cdef float *tails
        with nogil:
            for i in range(start, start + count):
                query, tails = self.queries + i, self.tails + i * (sketches.stages + 1)
                query.length = length_of(row, padded)
                query.blind = not query.length < longest
                if query.blind:
                    query.length = 0
                    memset(row, 0, 4 * padded)
                    memset(turned, 0, 4 * coded)
                query.norm = encode(
                    turned, coded, length_of(turned, coded), self.codes + i * coded, &query.step
                )
                write_tails(sketches, self.codes + i * coded, query.step, tails, 1)
                tails[sketches.stages] = 0
                if sketches.coarse:
                    query.wide.norm = encode(
                        row, padded, query.length, self.wide_codes + i * padded, &query.wide.step
                    )
                    query.wide.error = <float>(
                        sketches.margins.wide * query.length + sketches.margins.floor
                    )
                memcpy(self.places + i * sketches.box_axes, turned, 4 * sketches.box_axes)
                self.homes[i] = home_of(sketches, turned)
                row += padded
                turned += coded


cdef uint32_t home_of(Sketches sketches, const float *place) noexcept nogil:
    """The leaf reached by always taking the nearest box."""
    cdef float distances[ES_FAN]
    cdef ptrdiff_t level, node = 0, child, best
    for level in range(sketches.levels - 1, -1, -1):
        current_tiles().search.box_distances(
            sketches.boxes[level] + node * sketches.box_axes * 2 * ES_FAN, place,
            sketches.box_axes, distances,
        )
        best = 0
        for child in range(min(<ptrdiff_t>ES_FAN, sketches.children[level] - node * ES_FAN)):
            best = child if distances[child] < distances[best] else best
        node = node * ES_FAN + best
    return node
