"""The search through cells: boxes, prefixes of heads, their tails, int8 rows, and exact distances.

Each step drops a pair only if a lower bound on its distance is beyond the query's limit, which
falls as better points are found. So a query first visits its *homes*, the cells most likely to hold
its neighbours, and then all the others. Queries go in groups, which share a cell while it is in
the cache.
"""

cimport cython
from libc.math cimport sqrtf
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int8_t, int32_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memset

from eigenspace._kernels.cells cimport (
    MOST_PREFIXES,
    TAIL_WORDS,
    Cells,
    Probes,
    WholeRow,
    least_step,
    tail_margin,
)
from eigenspace._kernels.operand cimport Pins
from eigenspace._kernels.rerank cimport AHEAD, Reranker, is_wanted, prefetch_point, prefetch_row
from eigenspace._kernels.rows cimport Frame, Reach
from eigenspace._kernels.split cimport sort_key
from eigenspace._kernels.tiles cimport (
    ES_BLOCK,
    ES_BOUNDS,
    ES_FAN,
    ES_MOST_CELL,
    ES_PRODUCTS,
    ES_RUN,
    ES_RUN_WORDS,
    ES_SIFTED,
    ES_STRIP,
    es_cell,
    es_code_tiles,
    es_probe,
    es_tails,
    es_vector,
    lowest_bit,
    prefetch,
)


cdef extern from * nogil:
    uint8_t test_and_set "__sync_lock_test_and_set"(uint8_t *, uint8_t)

cdef enum:
    # Candidates gathered before their rows are read, so that the loads overlap.
    BATCH = 64
    # Points over which a query's rate of candidates is averaged.
    MEMORY = 8192
    # Candidates more or fewer than expected that are put down to chance.
    CHANCE = 6

# A limit above this is that of a query that has not yet found its k points.
cdef float UNLIMITED = 1e36


cdef struct Member:
    uint32_t probe, query
    float limit
    int prefix
    float scanned, passed  # at this prefix


cdef struct Candidate:
    uint32_t member, slot


cdef int compare_keys(const void *a, const void *b) noexcept nogil:
    return ((<uint64_t *>a)[0] > (<uint64_t *>b)[0]) - ((<uint64_t *>a)[0] < (<uint64_t *>b)[0])


cdef inline bint is_among(uint32_t cell, const uint32_t *homes, ptrdiff_t count) noexcept nogil:
    cdef bint found = False
    cdef ptrdiff_t i
    for i in range(count):
        found |= homes[i] == cell
    return found


@cython.final
cdef class Walk:
    """One thread's search for the probes at these uint32 positions, which should be alike."""

    cdef Pins pins
    cdef Cells cells
    cdef Probes probes
    cdef Frame frame
    cdef Reranker reranker
    cdef const es_code_tiles *tiles
    cdef ptrdiff_t count, waiting
    cdef bint at_home
    cdef Member *members
    cdef uint32_t *lists        # of members: two for `visit`, and one for each level and the root
    cdef float *box_distances   # [level][member][ES_FAN]
    cdef Candidate *candidates
    cdef uint8_t *claimed       # by cell, if several threads share the cells out
    # What a tile takes and gives.
    cdef int32_t *words
    cdef es_probe sides[ES_SIFTED]
    cdef uint64_t marks[ES_SIFTED][ES_MOST_CELL >> 6]
    cdef float *bounds
    # When the queries are the points and each pair is taken once: by slot, the points as queries.
    cdef float *point_limits
    cdef const Reach *point_reaches
    cdef const uint32_t *point_homes
    cdef ptrdiff_t own_cell
    # Pairs that met in a tile, the sum of their widths, those refined, and those that passed.
    cdef readonly ptrdiff_t pairs, products, refined, passed

    def __cinit__(self, Reranker reranker, Frame frame, Probes probes, positions):
        cdef Pins pins = Pins()
        cdef Cells cells = probes.cells
        cdef ptrdiff_t count = len(positions), i
        cdef const uint32_t *chosen = <uint32_t *>pins.vector(positions, count, 4)
        self.pins, self.cells, self.probes, self.frame = pins, cells, probes, frame
        self.reranker, self.tiles, self.count = reranker, cells.tiles, count
        self.members = <Member *>pins.space(count * sizeof(Member))
        self.lists = <uint32_t *>pins.space(4 * count * (cells.levels + 3))
        self.box_distances = <float *>pins.space(4 * count * cells.levels * ES_FAN)
        self.candidates = <Candidate *>pins.space((BATCH + ES_SIFTED * cells.size) * sizeof(Candidate))
        self.bounds = <float *>pins.space(4 * ES_SIFTED * ES_BOUNDS)
        i = 4 * ES_SIFTED * ES_RUN_WORDS * ((cells.head + ES_RUN - 1) // ES_RUN)
        self.words = <int32_t *>memset(pins.space(i), 0, i)
        for i in range(count):
            self.members[i] = Member(chosen[i], probes.numbers[chosen[i]], 0, cells.first_prefix, 0, 0)
            self.set_limit(self.members + i)
            self.lists[2 * count + i] = i

    def visit_homes(self):
        """In a few rounds, the nearest first."""
        cdef Pins pins = Pins()
        cdef ptrdiff_t homes = self.probes.home_count, start = 0
        cdef uint64_t *keys = <uint64_t *>pins.space(8 * self.count * homes)
        self.at_home = True
        with nogil:
            while start < homes:
                self.visit_some_homes(keys, start, min(3 * start + 1, homes))
                start = 3 * start + 1
        self.at_home = False

    def visit_others(self, claimed=None):
        """Threads with the same queries and the same `claimed`, a byte a cell, share the cells."""
        cdef ptrdiff_t cells = self.cells.cells, gap, i, cell = 0
        self.claimed = <uint8_t *>self.pins.vector(claimed, cells, 1, True)
        # Points in no tree may be in an order that approaches a query step by step, each then the
        # best so far. So their cells are taken in a scattered order.
        gap = 1 if cells < 3 else coprime(cells, cells * 8 // 13)
        with nogil:
            if self.cells.levels:
                self.descend(self.cells.levels - 1, 0, self.lists + 2 * self.count, self.count)
            for i in range(0 if self.cells.levels else cells):
                self.visit(cell, self.lists + 2 * self.count, self.count)
                cell = (cell + gap) % cells
            self.flush()

    def visit_later(self, ptrdiff_t own_cell, limits, reaches, homes):
        """The queries are points of one cell. Take each pair with a later cell's points once,
        for both sides. The arrays describe all the points as queries, by slot."""
        cdef ptrdiff_t slots = self.cells.slots, count = self.cells.count, cell
        self.point_limits = <float *>self.pins.vector(limits, slots, 4, True)
        self.point_reaches = <Reach *>self.pins.vector(reaches, 2 * count, 8)
        self.point_homes = <uint32_t *>self.pins.vector(homes, count * self.probes.home_count, 4)
        self.own_cell = own_cell
        with nogil:
            for cell in range(own_cell + 1, self.cells.cells):
                self.visit(cell, self.lists + 2 * self.count, self.count)
            self.flush()

    def limits(self, out):
        """Write each query's limit, as float32."""
        cdef Pins pins = Pins()
        cdef float *limits = <float *>pins.vector(out, self.count, 4, True)
        cdef ptrdiff_t i
        for i in range(self.count):
            limits[i] = self.members[i].limit

    cdef inline void set_limit(self, Member *member) noexcept nogil:
        member.limit = self.frame.limit(
            self.probes.reaches + member.probe, self.reranker.results.worst[member.query]
        )

    cdef inline bint is_home(self, const Member *member, ptrdiff_t cell) noexcept nogil:
        cdef ptrdiff_t homes = self.probes.home_count
        return is_among(cell, self.probes.homes + member.probe * homes, homes)

    cdef int visit_some_homes(self, uint64_t *keys, ptrdiff_t start, ptrdiff_t stop) except -1 nogil:
        cdef uint32_t *guests = self.lists + self.count
        cdef const uint32_t *homes
        cdef ptrdiff_t total = 0, found = 0, i, j
        for i in range(self.count):
            homes = self.probes.homes + self.members[i].probe * self.probes.home_count
            for j in range(start, stop):
                keys[total] = <uint64_t>homes[j] << 32 | i
                total += 1
        qsort(keys, total, 8, compare_keys)
        for i in range(total):
            guests[found] = <uint32_t>keys[i]
            found += 1
            if i + 1 == total or keys[i + 1] >> 32 != keys[i] >> 32:
                self.sift_all(keys[i] >> 32, guests, found)
                self.flush()
                found = 0
        return 0

    cdef int descend(
        self, ptrdiff_t level, ptrdiff_t node, const uint32_t *active, ptrdiff_t count
    ) except -1 nogil:
        """Visit the node's children, nearest on average first, with the queries that reach each."""
        cdef ptrdiff_t axes = self.cells.box_axes, i, j, child, found
        cdef ptrdiff_t children = min(<ptrdiff_t>ES_FAN, self.cells.children[level] - node * ES_FAN)
        cdef float *distances = self.box_distances + level * self.count * ES_FAN
        cdef uint32_t *reaching = self.lists + (3 + level) * self.count
        cdef float totals[ES_FAN]
        cdef uint64_t keys[ES_FAN]
        cdef uint64_t key
        cdef bint everywhere = self.frame.term == ES_PRODUCTS  # boxes know nothing of offsets
        memset(totals, 0, sizeof(totals))
        for i in range(count):
            self.tiles.box_distances(
                self.cells.boxes[level] + node * axes * 2 * ES_FAN,
                self.probes.heads + self.members[active[i]].probe * self.cells.head, axes,
                distances + i * ES_FAN,
            )
            for child in range(<ptrdiff_t>ES_FAN):
                totals[child] += distances[i * ES_FAN + child]
        for child in range(children):
            key, j = sort_key(totals[child], child), child
            while j and keys[j - 1] > key:
                keys[j] = keys[j - 1]
                j -= 1
            keys[j] = key
        for j in range(children):
            child, found = <uint32_t>keys[j], 0
            for i in range(count):
                reaching[found] = active[i]
                found += everywhere | (distances[i * ES_FAN + child] <= self.members[active[i]].limit)
            if found and level:
                self.descend(level - 1, node * ES_FAN + child, reaching, found)
            elif found:
                self.visit(node * ES_FAN + child, reaching, found)
        return 0

    cdef int visit(self, ptrdiff_t cell, const uint32_t *active, ptrdiff_t count) except -1 nogil:
        """Sift a cell for those queries that have not seen it, longer prefixes first."""
        cdef ptrdiff_t starts[MOST_PREFIXES + 1]
        cdef uint32_t *unseen = self.lists
        cdef uint32_t *ordered = self.lists + self.count
        cdef ptrdiff_t found = 0, last = self.cells.prefix_count - 1, i, rank
        cdef Member *member
        if self.claimed and test_and_set(self.claimed + cell, 1):
            return 0
        memset(starts, 0, sizeof(starts))
        for i in range(count):
            member = self.members + active[i]
            if self.point_limits or not self.is_home(member, cell):
                unseen[found] = active[i]
                found += 1
                starts[last - member.prefix + 1] += 1
                if self.reranker.results.shared:
                    self.set_limit(member)
        for i in range(last):
            starts[i + 1] += starts[i]
        for i in range(found):
            rank = last - self.members[unseen[i]].prefix
            ordered[starts[rank]] = unseen[i]
            starts[rank] += 1
        return self.sift_all(cell, ordered, found)

    cdef int sift_all(self, ptrdiff_t number, const uint32_t *active, ptrdiff_t count) except -1 nogil:
        cdef ptrdiff_t first = number * self.cells.size, at = 0, prefix, together
        cdef es_cell cell
        cell.codes = self.cells.codes + first // ES_STRIP * self.cells.stride
        cell.stride, cell.points = self.cells.stride, min(self.cells.size, self.cells.slots - first)
        cell.steps = self.cells.steps + first
        cell.limits = self.point_limits + first if self.point_limits else NULL
        while at < count:
            # Near a query, and before its limit has settled, only the longest prefix is worth having.
            prefix = self.cells.prefix_count - 1 if self.at_home else self.members[active[at]].prefix
            cell.width = self.cells.prefixes[prefix].width
            cell.norms = self.cells.norms + prefix * self.cells.slots + first
            cell.slacks = self.cells.slacks + prefix * self.cells.slots + first
            together = min(<ptrdiff_t>ES_SIFTED, count - at)
            self.sift(&cell, number, prefix, active + at, together)
            at += together
            self.pairs += together * cell.points
            self.products += together * cell.points * cell.width
            self.reranker.spend(together * cell.points * cell.width // 16)
            if self.waiting >= BATCH:
                self.flush()
        return 0

    cdef int sift(
        self, const es_cell *cell, ptrdiff_t number, ptrdiff_t prefix, const uint32_t *active,
        ptrdiff_t count,
    ) except -1 nogil:
        """List the cell's points that pass for up to a tile of queries."""
        cdef es_vector vector = es_vector(NULL, self.cells.centres + number * self.cells.head, least_step())
        cdef ptrdiff_t first = number * self.cells.size, before, i
        cdef ptrdiff_t wanted = 0 if self.point_limits else self.reranker.results.wanted()
        cdef Member *member
        for i in range(count):
            member = self.members + active[i]
            vector.values = self.probes.heads + member.probe * self.cells.head
            self.tiles.encode_query(
                &vector, self.cells.prefixes + prefix,
                self.probes.tails[member.probe * self.cells.prefix_count + prefix],
                self.words + i * ES_RUN_WORDS, self.sides + i,
            )
            self.sides[i].limit = member.limit
        self.tiles.sift(cell, self.words, self.sides, count, self.marks, self.bounds)
        for i in range(count):
            member, before = self.members + active[i], self.waiting
            if not self.at_home:
                self.adapt(member, prefix, cell.points, self.sides[i].marked)
            if not self.sides[i].marked:
                continue
            if not (wanted and member.limit > UNLIMITED):
                self.list_passing(i, active[i], prefix, first, cell)
                # If most of a cell passes, the limit may be far too loose.
                if not wanted or self.waiting - before <= max(cell.points // 2, 8 * wanted):
                    continue
                self.waiting = before
            self.seed(i, member, first, cell.points)
            self.list_passing(i, active[i], prefix, first, cell)
        return 0

    cdef inline void refine(
        self, ptrdiff_t i, const Member *member, ptrdiff_t prefix, ptrdiff_t first, const es_cell *cell
    ) noexcept nogil:
        """Unmark the points that their tails rule out."""
        cdef ptrdiff_t skipped = cell.width - self.cells.prefixes[0].width
        cdef const es_probe *coded = self.probes.tail_terms + member.probe
        cdef es_tails tails
        tails.query = <int8_t *>(self.probes.tail_words + member.probe * TAIL_WORDS + 1) + skipped
        tails.stride, tails.width = self.cells.tail_stride, self.cells.tail.width - skipped
        tails.codes = self.cells.tail_codes + first * tails.stride + skipped
        tails.steps, tails.slacks = self.cells.tail_steps + first, cell.slacks
        tails.margins = self.cells.tail_margins + prefix * self.cells.slots + first
        tails.bounds = self.bounds + i * ES_BOUNDS
        tails.step, tails.slack = coded.step, self.sides[i].slack
        tails.margin = tail_margin(
            tails.slack, self.probes.tails[member.probe * self.cells.prefix_count + prefix], coded.slack
        )
        tails.threshold = (0 if cell.limits else member.limit) - self.sides[i].norm
        self.tiles.refine(&tails, self.marks[i], cell.points // ES_BLOCK)

    cdef void seed(self, ptrdiff_t i, Member *member, ptrdiff_t first, ptrdiff_t count) noexcept nogil:
        """Let the likeliest points set a limit, and mark the others that are within it."""
        cdef float *bounds = self.bounds + i * ES_BOUNDS
        self.reranker.seed(member.query, bounds, count, self.cells.order, first)
        self.set_limit(member)
        self.sides[i].marked = self.reranker.tiles.mark(
            bounds, count, member.limit - self.sides[i].norm, self.marks[i]
        )

    cdef void list_passing(
        self, ptrdiff_t i, uint32_t member, ptrdiff_t prefix, ptrdiff_t first, const es_cell *cell
    ) noexcept nogil:
        cdef Candidate *out = self.candidates + self.waiting
        cdef ptrdiff_t block
        cdef uint64_t bits
        if self.cells.tail_codes:
            self.refined += self.sides[i].marked
            self.refine(i, self.members + member, prefix, first, cell)
        for block in range(cell.points // ES_BLOCK):
            bits = self.marks[i][block]
            while bits:
                out[0] = Candidate(member, first + block * ES_BLOCK + lowest_bit(bits))
                out += 1
                bits &= bits - 1
        self.waiting = out - self.candidates

    cdef inline void adapt(
        self, Member *member, ptrdiff_t prefix, ptrdiff_t scanned, ptrdiff_t passed
    ) noexcept nogil:
        """Queries differ widely in how many points pass, so each finds its own best prefix."""
        if prefix != member.prefix:
            return
        member.scanned += scanned
        member.passed += passed
        if member.passed > self.cells.lengthen[prefix] * member.scanned + <int>CHANCE:
            member.prefix += 1
        elif member.passed + <int>CHANCE < self.cells.shorten[prefix] * member.scanned:
            member.prefix -= 1
        elif member.scanned > <int>MEMORY:
            member.scanned /= 2
            member.passed /= 2
        if member.prefix != prefix:
            member.prefix = max(0, min(member.prefix, <int>self.cells.prefix_count - 1))
            member.scanned = member.passed = 0

    cdef int flush(self) except -1 nogil:
        """Take the candidates through the remaining steps."""
        cdef Candidate *candidates = self.candidates
        cdef const uint32_t *order = self.cells.order
        cdef ptrdiff_t count = self.waiting, padded = self.cells.padded, kept = 0, i
        self.waiting = 0
        if self.reranker.allowed:
            for i in range(count):
                candidates[kept] = candidates[i]
                kept += is_wanted(self.reranker, order[candidates[i].slot])
            count, kept = kept, 0
        self.passed += count
        if self.cells.rows:
            for i in range(-AHEAD, count):
                if i + AHEAD < count:
                    prefetch(self.cells.row_terms + candidates[i + AHEAD].slot)
                    prefetch_row(self.cells.rows + candidates[i + AHEAD].slot * padded, padded)
                if i >= 0 and self.row_passes(candidates[i]):
                    prefetch(order + candidates[i].slot)
                    candidates[kept] = candidates[i]
                    kept += 1
            self.reranker.spend(count * padded // 4)
            count = kept
        for i in range(-AHEAD, count):
            if i + AHEAD < count:
                prefetch_point(self.reranker, order[candidates[i + AHEAD].slot])
            if i >= 0:
                self.rerank(self.members + candidates[i].member, candidates[i].slot)
        return self.reranker.spend(0)

    cdef inline bint row_passes(self, Candidate candidate) noexcept nogil:
        """The triangle inequality on the distance between the whole rows' codes."""
        cdef const Member *member = self.members + candidate.member
        cdef const WholeRow *query = self.probes.row_terms + member.probe
        cdef const WholeRow *point = self.cells.row_terms + candidate.slot
        cdef ptrdiff_t padded = self.cells.padded
        cdef float limit = member.limit
        if self.point_limits:
            limit = max(limit, self.point_limits[candidate.slot])
        cdef float far = sqrtf(limit - point.offset) + query.error + point.error
        cdef float dot = self.tiles.row_dot(
            self.probes.rows + member.probe * padded, self.cells.rows + candidate.slot * padded, padded
        )
        return query.norm + point.norm - 2 * dot * query.step * point.step <= far * far

    cdef inline void rerank(self, Member *member, ptrdiff_t slot) noexcept nogil:
        cdef ptrdiff_t row = self.cells.order[slot], homes = self.probes.home_count
        cdef bint for_query = True, for_point = False
        if self.point_limits:
            for_query = not self.is_home(member, slot // self.cells.size)
            for_point = not is_among(self.own_cell, self.point_homes + slot * homes, homes)
            if not (for_query or for_point):
                return
        cdef double distance = self.reranker.measure(member.query, row)
        if for_query and self.reranker.offer(member.query, distance, row):
            self.set_limit(member)
        if for_point and self.reranker.offer(row, distance, member.query):
            # A limit that another thread's overwrites is only looser than it might be.
            self.point_limits[slot] = self.frame.limit(
                self.point_reaches + slot, self.reranker.results.worst[row]
            )


cdef ptrdiff_t coprime(ptrdiff_t count, ptrdiff_t start) noexcept:
    """The first number from `start` on that has no factor in common with `count`."""
    cdef ptrdiff_t a = count, b = start
    while b:
        a, b = b, a % b
    return start if a == 1 else coprime(count, start + 1)
