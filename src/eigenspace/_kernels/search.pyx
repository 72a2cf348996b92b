"""The filtered search: boxes, then heads, then stages, then whole rows, then exact distances.

Each step drops a pair only if a lower bound on its distance, with the margins of
neighbors/_index/_margins.py, is beyond the query's *reach*: an upper bound on the distance of its
k-th neighbour. The last filter bounds distances from above as well, so the reach tightens with no
exact distance taken, and only the pairs still within it at the end need one.
"""

cimport cython
from libc.math cimport INFINITY, NAN, sqrt
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy

from eigenspace._kernels.dispatch cimport current_tiles
from eigenspace._kernels.operand cimport Pins
from eigenspace._kernels.ranking cimport Judge, Ranking
from eigenspace._kernels.sketch cimport Margins, Probes, Query, Sketches, Wide
from eigenspace._kernels.split cimport select, sort_key
from eigenspace._kernels.tiles cimport (
    ES_CACHE_LINE,
    ES_FAN,
    ES_LEAF,
    ES_STAGE,
    es_candidate,
    es_leaf,
    es_probe,
    es_search_tiles,
    lowest_bit,
    prefetch,
)

cdef enum:
    # Queries that walk together, and share each leaf while it is in the cache; one bit each.
    GROUP = 64
    # Candidates gathered before the stages run, so that their loads overlap.
    BATCH = 192
    # Rows between a prefetch and its use, and the most bytes of one that are worth asking for.
    AHEAD = 4
    PREFETCHED = 1024
    # This few upper bounds are quicker to keep in order than to select from.
    SHORT = 40
    # Bytes of upper bounds and waiting lists that a group may take; a large k makes groups smaller.
    GROUP_BYTES = 1048576
    # Columns of candidates between checkpoints, a tenth of a second if all need exact distances.
    # Handling a candidate at all counts as OVERHEAD more.
    EFFORT = 268435456
    OVERHEAD = 256

GROUP_SIZE = GROUP

# Rounds a positive float32 up, or down when it divides.
cdef double ROOM = 1 + 2.0 ** -20


# A point that has passed every filter so far. It is dropped if `key` exceeds the query's `cut`.
cdef struct Waiting:
    uint32_t slot
    float key


cdef struct Member:
    ptrdiff_t number
    const Query *query
    const float *place
    double reach
    float cut
    bint bounded   # whether upper bounds hold: a zero row's cosine distance is not its geometry's
    float upper    # the k-th smallest upper bound, or a little more
    void *uppers   # the smallest ones; see `note_upper`
    ptrdiff_t upper_count
    Waiting *waiting
    ptrdiff_t waiting_count


cdef inline bint note_upper(Member *member, ptrdiff_t k, float value) noexcept nogil:
    """Take an upper bound below `member.upper`, and return whether that has changed."""
    cdef float *ordered = <float *>member.uppers
    cdef uint64_t *keys = <uint64_t *>member.uppers
    cdef ptrdiff_t at
    cdef float lesser
    cdef uint32_t bits
    if k <= SHORT:  # descending and ended by -inf, so that inserting takes no branch
        for at in range(k):
            lesser = ordered[at] if ordered[at] < value else value
            ordered[at] = ordered[at + 1] if ordered[at + 1] > lesser else lesser
        member.upper = ordered[0]
        return True
    # In no order, and cut back to k now and then. The count, which only grows, makes keys distinct.
    at = member.upper_count if member.upper_count < k else k + (member.upper_count - k) % (k // 4)
    keys[at] = sort_key(value, member.upper_count)
    member.upper_count += 1
    if at != k - 1 and at != k + k // 4 - 1:
        return False
    select(keys, at + 1, k)
    bits = 0
    for at in range(k):
        bits = max(bits, <uint32_t>(keys[at] >> 32) & 0x7fffffff)
    memcpy(&member.upper, &bits, 4)
    return True


cdef inline void prefetch_row(const void *row, ptrdiff_t size) noexcept nogil:
    cdef ptrdiff_t at = 0
    while at < min(size, <ptrdiff_t>PREFETCHED):
        prefetch(<const char *>row + at)
        at += ES_CACHE_LINE


@cython.final
cdef class Walk:
    """One thread's search of some sketches for the queries of `probes`.

    Ties can take every pair to an exact distance, so a long search calls `checkpoint` as it goes.
    """

    cdef Pins pins
    cdef Sketches sketches
    cdef Probes source
    cdef Ranking ranking
    cdef Judge judge
    cdef const es_search_tiles *tiles
    cdef object checkpoint
    cdef ptrdiff_t k, group, room, candidate_count, first_leaf, last_leaf, effort
    cdef ptrdiff_t own_level  # each query walks its own subtree of this level alone, first
    cdef uint64_t changed     # a bit for each member whose limits are behind its upper bounds
    cdef Member members[GROUP]
    cdef es_probe probes[GROUP]
    cdef float box_limits[GROUP]
    cdef es_candidate *candidates
    cdef es_candidate *spare
    cdef uint64_t *keys

    def __cinit__(self, Ranking ranking, Probes probes, ptrdiff_t queries, bint alone, checkpoint):
        cdef Sketches sketches = probes.sketches
        cdef ptrdiff_t k = ranking.k, i, size
        self.pins, self.sketches, self.source, self.ranking = Pins(), sketches, probes, ranking
        self.judge, self.tiles = Judge(ranking, sketches.points), current_tiles().search
        self.k, self.room, self.checkpoint = k, 3 * k + ES_LEAF, checkpoint
        size = self.room * sizeof(Waiting) + 8 * (k + k // 4 + 1)
        self.group = 1 if alone else max(1, min(queries, <ptrdiff_t>GROUP, GROUP_BYTES // size))
        cdef char *lists = self.pins.space(self.group * size)
        for i in range(self.group):
            self.members[i].waiting = <Waiting *>(lists + i * size)
            self.members[i].uppers = self.members[i].waiting + self.room
        size = BATCH + self.group * ES_LEAF
        self.candidates = <es_candidate *>self.pins.space(size * sizeof(es_candidate))
        self.spare = <es_candidate *>self.pins.space((BATCH + ES_LEAF) * (sizeof(es_candidate) + 8))
        self.keys = <uint64_t *>(self.spare + BATCH + ES_LEAF)
        size = ES_LEAF * ES_FAN
        while self.own_level < sketches.levels - 1 and (self.group == 1 or size < 8 * k):
            self.own_level += 1
            size *= ES_FAN

    def search(self, numbers, ptrdiff_t first=0, ptrdiff_t last=-1):
        """Search for those queries, given as int64; ones with nearby homes should be adjacent.

        Without a tree, the search can be held to leaves `first:last`.
        """
        self.first_leaf = first
        self.last_leaf = self.sketches.slots // ES_LEAF if last < 0 else last
        cdef Pins pins = Pins()
        cdef ptrdiff_t count = len(numbers), at = 0
        cdef const ptrdiff_t *chosen = <ptrdiff_t *>pins.vector(numbers, count, sizeof(ptrdiff_t))
        with nogil:
            while at < count:
                self.search_group(chosen + at, min(self.group, count - at))
                at += self.group
        self.judge.hand_over()

    cdef int search_group(self, const ptrdiff_t *numbers, ptrdiff_t count) except -1 nogil:
        cdef uint32_t everyone[GROUP]
        cdef ptrdiff_t i, levels = self.sketches.levels
        for i in range(count):
            everyone[i] = i
            self.admit(i, numbers[i])
        if not levels:
            for i in range(self.first_leaf, self.last_leaf):
                self.visit(i, i + 1 if i + 1 < self.last_leaf else -1, everyone, count)
        else:
            for i in range(count):
                self.walk_alone(i, self.own_level, self.own_node(i))
                self.flush()
            if self.own_level < levels - 1:
                self.walk_together(everyone, count, levels - 1, 0)
        self.flush()
        for i in range(count):
            self.settle(i, 0)
        return 0

    cdef void admit(self, ptrdiff_t i, ptrdiff_t number) noexcept nogil:
        cdef Member *member = self.members + i
        cdef ptrdiff_t j
        member.number, member.query = number, self.source.queries + number
        member.place = self.source.places + number * self.sketches.box_axes
        member.waiting_count = 0
        member.bounded = self.k and not (
            member.query.blind or self.sketches.points.has_zeros or self.ranking.queries.has_zeros
        )
        member.upper, member.upper_count = INFINITY, 0
        for j in range(self.k + 1 if self.k <= SHORT else 0):
            (<float *>member.uppers)[j] = INFINITY if j < self.k else -INFINITY
        self.probes[i].code = self.source.codes + number * self.sketches.coded
        self.probes[i].tails = self.source.tails + number * (self.sketches.stages + 1)
        self.probes[i].step = member.query.step
        self.set_limits(i)

    cdef inline ptrdiff_t own_node(self, ptrdiff_t i) noexcept nogil:
        return <ptrdiff_t>self.source.homes[self.members[i].number] >> 4 * (self.own_level + 1)

    cdef void set_limits(self, ptrdiff_t i) noexcept nogil:
        """Derive the reach from the exact results and the upper bounds, and each limit from it."""
        cdef Member *member = self.members + i
        cdef const Query *query = member.query
        cdef const Margins *m = &self.sketches.margins
        cdef double slip = 2 * m.sketch * query.length + m.floor, upper = member.upper, far
        if not self.sketches.coarse:
            upper = (sqrt(upper) + slip) / (1 - m.stretch - m.sketch)
        member.reach = (1 + m.stretch) * min(
            upper, sqrt(self.ranking.worst(member.number)) * self.sketches.unit
        )
        if query.blind or member.reach > 1e18:
            member.reach = INFINITY
        far = (1 + m.stretch + m.box) * member.reach + 2 * m.box * query.length + m.floor
        self.box_limits[i] = <float>(far * far * ROOM * ROOM)
        far = (1 + m.stretch + m.sketch) * member.reach + slip
        self.probes[i].limit = INFINITY if far == INFINITY else <float>(
            far * far + m.products * (8 * query.norm + 2 * far * far) - query.norm
        )
        member.cut = <float>(member.reach * ROOM) if self.sketches.coarse else self.probes[i].limit
        self.changed &= ~(<uint64_t>1 << i)

    cdef int walk_alone(self, uint32_t i, ptrdiff_t level, ptrdiff_t node) except -1 nogil:
        """Visit the node's children, nearest first, until one is out of reach."""
        cdef float distances[ES_FAN]
        cdef int keys[ES_FAN]
        cdef ptrdiff_t child
        self.measure_boxes(i, level, node, distances)
        self.rank_children(level, node, distances, keys)
        while True:
            child = next_child(keys)
            if child < 0 or distances[child] > self.box_limits[i] * ROOM * ROOM * ROOM:
                return 0
            if level:
                self.walk_alone(i, level - 1, node * ES_FAN + child)
            else:
                self.visit(node * ES_FAN + child, -1, &i, 1)

    cdef int walk_together(
        self, const uint32_t *active, ptrdiff_t count, ptrdiff_t level, ptrdiff_t node
    ) except -1 nogil:
        """Visit the node's children, nearest on average first, with the queries that reach each."""
        cdef float distances[GROUP][ES_FAN]
        cdef float totals[ES_FAN]
        cdef int keys[ES_FAN]
        cdef uint32_t reaching[GROUP]
        cdef ptrdiff_t i, child, found
        cdef uint64_t marks
        for child in range(ES_FAN):
            totals[child] = 0
        for i in range(count):
            self.measure_boxes(active[i], level, node, distances[i])
            for child in range(ES_FAN):
                totals[child] += distances[i][child]
            if level == self.own_level + 1 and self.own_node(active[i]) // ES_FAN == node:
                distances[i][self.own_node(active[i]) % ES_FAN] = NAN  # seen already
        self.rank_children(level, node, totals, keys)
        cdef ptrdiff_t following = next_child(keys)
        while True:
            child, following = following, next_child(keys)
            if child < 0:
                return 0
            marks = found = 0
            for i in range(count):  # marked, then listed, for the reason given in `refine`
                marks |= <uint64_t>(distances[i][child] <= self.box_limits[active[i]]) << i
            while marks:
                reaching[found] = active[lowest_bit(marks)]
                marks &= marks - 1
                found += 1
            if found and level:
                self.walk_together(reaching, found, level - 1, node * ES_FAN + child)
            elif found:
                self.visit(
                    node * ES_FAN + child, -1 if following < 0 else node * ES_FAN + following,
                    reaching, found,
                )

    cdef inline void measure_boxes(
        self, uint32_t i, ptrdiff_t level, ptrdiff_t node, float *distances
    ) noexcept nogil:
        cdef ptrdiff_t axes = self.sketches.box_axes
        self.tiles.box_distances(
            self.sketches.boxes[level] + node * axes * 2 * ES_FAN, self.members[i].place, axes,
            distances,
        )

    cdef inline void rank_children(
        self, ptrdiff_t level, ptrdiff_t node, const float *distances, int *keys
    ) noexcept nogil:
        """Keys that order as the distances do, to 2⁻¹⁹, with the child's number in the low bits."""
        cdef int child, count = min(self.sketches.children[level] - node * ES_FAN, <int>ES_FAN)
        memcpy(keys, distances, 4 * ES_FAN)
        for child in range(<int>ES_FAN):
            keys[child] = (keys[child] & -ES_FAN) | child if child < count else VISITED

    cdef inline int visit(
        self, ptrdiff_t number, ptrdiff_t following, const uint32_t *active, ptrdiff_t count
    ) except -1 nogil:
        cdef ptrdiff_t slot = number * ES_LEAF
        cdef es_leaf leaf
        leaf.head = self.sketches.heads + slot * self.sketches.head
        leaf.next_head = NULL
        if following >= 0:
            leaf.next_head = self.sketches.heads + following * ES_LEAF * self.sketches.head
        leaf.pairs = self.sketches.head // 2
        leaf.steps, leaf.norms = self.sketches.steps + slot, self.sketches.norms + slot
        leaf.tails = self.sketches.tails + slot if self.sketches.stages else NULL
        leaf.slot, leaf.points = slot, min(<ptrdiff_t>ES_LEAF, self.sketches.count - slot)
        self.candidate_count += self.tiles.sift(
            &leaf, self.probes, active, count, self.candidates + self.candidate_count
        )
        if self.candidate_count >= (BATCH if self.sketches.stages or self.sketches.coarse else 1):
            self.flush()
        return 0

    cdef int flush(self) except -1 nogil:
        """Take the candidates through the remaining filters."""
        cdef es_candidate *candidates = self.candidates
        cdef ptrdiff_t count = self.candidate_count, first = self.k + self.k // 2, i
        self.candidate_count = 0
        self.effort += count * (self.sketches.padded + OVERHEAD)
        if self.effort > EFFORT:
            self.effort = 0
            with gil:
                self.checkpoint()
        if (
            2 * first <= count <= BATCH + ES_LEAF and first
            and self.members[candidates[0].query].reach == INFINITY
        ):
            # These have passed no filter yet, so let the likeliest set a reach for the rest.
            for i in range(count):
                self.keys[i] = sort_key(candidates[i].partial, i)
            select(self.keys, count, first)
            for i in range(count):
                self.spare[i] = candidates[<uint32_t>self.keys[i]]
            self.filter(self.spare, first)
            return self.filter(self.spare + first, count - first)
        return self.filter(candidates, count)

    cdef int filter(self, es_candidate *candidates, ptrdiff_t count) except -1 nogil:
        cdef ptrdiff_t stage, i, slots = self.sketches.slots, padded = self.sketches.padded
        for stage in range(self.sketches.stages):
            count = self.tiles.refine(
                candidates, count, self.probes, self.sketches.codes + stage * slots * ES_STAGE,
                self.sketches.tails + (stage + 1) * slots, stage,
                self.sketches.head + stage * ES_STAGE,
            )
        if self.sketches.coarse:
            for i in range(-AHEAD, count):
                if i + AHEAD < count:
                    prefetch(self.sketches.wides + candidates[i + AHEAD].slot)
                    prefetch_row(self.sketches.coarse + candidates[i + AHEAD].slot * padded, padded)
                if i >= 0:
                    self.bound_by_row(candidates + i)
        else:
            for i in range(count):
                self.bound_by_sketch(candidates + i)
        while self.changed:
            self.set_limits(lowest_bit(self.changed))
        return 0

    cdef inline int bound_by_sketch(self, const es_candidate *candidate) except -1 nogil:
        """The sketches hold whole rows. The upper bound is on their own squared distance."""
        cdef const Member *member = self.members + candidate.query
        cdef double norm = member.query.norm
        if candidate.partial > member.cut:
            return 0
        return self.hold(
            candidate, candidate.partial, candidate.partial + norm
            + 2 * self.sketches.margins.products * (norm + self.sketches.norms[candidate.slot]),
        )

    cdef inline int bound_by_row(self, const es_candidate *candidate) except -1 nogil:
        """The triangle inequality on the distance between the rows' wide codes."""
        cdef const Member *member = self.members + candidate.query
        cdef const Wide *query = &member.query.wide
        cdef const Wide *point = self.sketches.wides + candidate.slot
        cdef ptrdiff_t padded = self.sketches.padded
        cdef double dot = self.tiles.coarse_dot(
            self.source.wide_codes + member.number * padded,
            self.sketches.coarse + candidate.slot * padded, padded,
        )
        cdef double squared = query.norm + point.norm - 2 * dot * query.step * point.step
        cdef double error = <double>query.error + point.error
        if squared > (member.reach + error) * (member.reach + error):
            return 0
        squared = sqrt(max(squared, 0.0))
        return self.hold(candidate, <float>(squared - error), squared + error)

    cdef inline int hold(
        self, const es_candidate *candidate, float key, double upper
    ) except -1 nogil:
        cdef Member *member = self.members + candidate.query
        if member.bounded and upper < member.upper:
            if note_upper(member, self.k, <float>(max(upper, 1e-37) * ROOM)):
                self.changed |= <uint64_t>1 << candidate.query
        member.waiting[member.waiting_count] = Waiting(candidate.slot, key)
        member.waiting_count += 1
        if member.waiting_count == self.room:
            self.settle(candidate.query, self.room * 2 // 3 if member.bounded else 0)
        return 0

    cdef int settle(self, ptrdiff_t i, ptrdiff_t most) except -1 nogil:
        """Drop the waiting points that are now out of reach; judge them if over `most` remain."""
        cdef Member *member = self.members + i
        cdef Waiting *waiting = member.waiting
        cdef ptrdiff_t count = 0, j, size = self.sketches.points.rows.depth_stride
        if self.changed >> i & 1:
            self.set_limits(i)
        for j in range(member.waiting_count):
            waiting[count] = waiting[j]
            count += waiting[j].key <= member.cut
        member.waiting_count = count
        if count <= most:
            return 0
        for j in range(count if self.sketches.order else 0):
            waiting[j].slot = self.sketches.order[waiting[j].slot]
        self.judge.take(member.number)
        for j in range(-AHEAD, count):
            if j + AHEAD < count:
                prefetch_row(self.sketches.points.rows.data + waiting[j + AHEAD].slot * size, size)
            if j >= 0:
                self.judge.judge(waiting[j].slot)
        member.waiting_count = 0
        if most or not member.bounded:
            self.set_limits(i)
        return 0


cdef enum:
    VISITED = 0x7fffffff


cdef inline ptrdiff_t next_child(int *keys) noexcept nogil:
    """The nearest child not visited yet, or -1."""
    cdef int child, best = VISITED
    for child in range(<int>ES_FAN):
        best = min(best, keys[child])
    if best == VISITED:
        return -1
    keys[best & (ES_FAN - 1)] = VISITED
    return best & (ES_FAN - 1)
