"""The time that some tasks would take on their threads."""

import heapq
import math
from collections import deque

import numpy as np

# A region with less work than this for each thread is over before the threads are awake.
WAKING_SECONDS = 1e-4
# As in `tridiagonal.pyx`: the entries that pay for a part, and the reflections that wait.
PART_ENTRIES = 40_000
ROWS_PER_WAITING, LEAST_WAITING, MOST_WAITING = 80, 8, 32
# As in `thin.pyx`; and what is assumed in `lanczos_span`.
COLUMN_UNIT, LEADER_COLUMNS = 48, 12
# Assumed for offering a sweep to spinning helpers and hearing back: a few trips between caches.
HANDOVER_SECONDS = 1e-6


def makespan(tasks, threads):
    """Each task is the times of its steps. As in `run_tasks`, it queues again after each."""
    queue = deque(deque(steps) for steps in tasks)
    running = []
    now = 0.0
    while queue or running:
        while queue and len(running) < threads:
            steps = queue.popleft()
            heapq.heappush(running, (now + steps.popleft(), id(steps), steps))
        now, _, steps = heapq.heappop(running)
        if steps:
            queue.append(steps)
    return now


def reduction_parts(sizes, threads):
    return np.clip(np.square(sizes) // (2 * PART_ENTRIES), 1, threads)


def reduction_span(seconds, before, after, threads):
    """Of a round of the tridiagonal reduction, which left `after` of `before` rows.

    It is one kernel call, so its time is divided by counting multiply-adds. For a row of `size`,
    helpers share a sweep and an update of `size²` each. The leader alone passes three times over
    the waiting reflections, adds up the parts, and makes about eight passes of its own.
    """
    sizes = np.arange(after, before, dtype=float)
    parts = reduction_parts(sizes, threads)
    waiting = np.clip(before // ROWS_PER_WAITING, LEAST_WAITING, MOST_WAITING)
    shared = 2 * sizes**2
    alone = sizes * (3 * waiting + parts + 8)
    share = (alone + shared / parts).sum() / (alone + shared).sum()
    return float(seconds * share + HANDOVER_SECONDS * np.count_nonzero(parts > 1))


def lanczos_span(seconds, parts, length, threads):
    """Of a Lanczos step's four sweeps, on vectors of that length. It too is one kernel call.

    Each part has whole units of columns. Adding up a part's products costs the leader as much as
    about a dozen columns.
    """
    widest = math.ceil(length / (COLUMN_UNIT * parts)) * COLUMN_UNIT
    alone = LEADER_COLUMNS * parts
    share = (alone + widest * math.ceil(parts / threads)) / (alone + length)
    return seconds * min(share, 1) + 4 * HANDOVER_SECONDS


def realistic(region, held):
    """A region's span, allowing for waking its threads and for the share `held` of the GIL."""
    if region.seconds < WAKING_SECONDS * region.threads:
        return region.seconds
    return held * region.seconds + (1 - held) * region.span
