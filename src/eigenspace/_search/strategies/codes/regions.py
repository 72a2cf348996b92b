"""Clusters that lie far apart, as a sentinel or a date among ordinary columns makes them.

The margins of a frame grow with the distance from its origin, and would hide every difference
inside such a cluster. So each gets an index of its own, and the other points share one.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...._base.execution import unreported
from ...._base.sampling import fixed_generator
from ...._base.threads import run_tasks, shares
from ...._base.types import Array
from ...._kernels.search.ranking import Results
from ... import costs
from ...frame import Frame
from ...jobs import Job
from ...query import Matches
from ...store import Points
from .index import QuantisedIndex

# Rows, and values, in which clusters are sought; and the most rows that are tried as a centre.
_SAMPLE, _SAMPLE_VALUES, _SEEDS = 512, 2**19, 48
# Exact distances to all of a smaller cluster cost its queries no more than a usual search.
_LEAST_SHARE, _FEWEST_POINTS = 0.02, 512
# A cluster is far if no other row is within this many times its radius.
_GAP = 12
# Covers the rounding of the distances to a ball's centre, for any number of columns that is coded.
_ROUNDING = 1e-10


class Ball(NamedTuple):
    centre: Array
    radius: float


def cost(d: int) -> float:
    """Of `far_clusters`, in cycles."""
    return _SEEDS * (costs.FRAME_SETUP + min(_SAMPLE, _SAMPLE_VALUES / d) * costs.centring(d))


def far_clusters(points: Points, numbers: Array, frame: Frame) -> list[Ball]:
    """Those that a sample shows, or none if the frame suits them all."""
    count = min(len(numbers), _SAMPLE, _SAMPLE_VALUES // len(frame.origin))
    sample = points.subset(fixed_generator().choice(numbers, count, replace=False))
    fewest = int(max(2, count * max(_LEAST_SHARE, _FEWEST_POINTS / len(numbers))))
    if fewest >= count:
        return []
    centres = sample.as_ranked(slice(_SEEDS))
    table = np.empty((len(centres), count))

    def measure(seeds: slice) -> None:
        for seed in range(seeds.start, seeds.stop):
            sample.rows.measure(0, count, table[seed], centres[seed])

    threads = costs.threads(table.size * costs.exact(sample.rerank_width()))
    run_tasks(measure, shares(len(centres), threads), threads)
    ordered = np.sort(table)[:, fewest - 1 :]
    is_gap = (ordered[:, 1:] > _GAP * ordered[:, :-1]) & (ordered[:, :-1] > 0)
    taken, balls = np.zeros(count, bool), []
    for seed in np.flatnonzero(is_gap.any(axis=1)):
        if not taken[seed]:
            inner = float(ordered[seed, is_gap[seed].argmax()])
            balls.append(Ball(centres[seed], inner * _GAP / 4))
            taken |= table[seed] <= balls[-1].radius
    far = any(np.linalg.norm(ball.centre - frame.origin) > ball.radius for ball in balls)
    return sorted(balls, key=lambda ball: ball.radius) if far else []


def divide(points: Points, numbers: Array, balls: list[Ball]) -> Iterator[tuple[Array, Ball]]:
    """The numbers in each ball and no earlier one; then the others, in an endless ball."""
    for ball in [*balls, Ball(balls[0].centre, np.inf)]:
        inside = points.distances_from(ball.centre)[numbers] <= ball.radius
        if inside.any():
            yield numbers[inside], ball
        numbers = numbers[~inside]


class Regions:
    """Indexes of points that lie in the matching balls."""

    def __init__(self, parts: list[QuantisedIndex], balls: list[Ball]) -> None:
        self.parts, self.balls = parts, balls
        self.prunes = any(part.prunes for part in parts)
        self.nbytes = sum(part.nbytes for part in parts)

    def state(self) -> dict[str, Any]:
        parts = [part.state()["parts"][0] for part in self.parts]
        for part in parts[1:]:
            part["next_copy"] = None  # they share the first one's
        return {"kind": "codes", "parts": parts, "balls": [tuple(ball) for ball in self.balls]}

    def cost(self, queries: int) -> float:
        sizes = [len(part.arrays["order"]) for part in self.parts]
        return float(np.average([part.cost(queries) for part in self.parts], weights=sizes))

    def search(self, job: Job) -> Matches:
        return job.run(self._offer, len(self.parts[0].points))

    def _offer(self, job: Job, results: Results) -> None:
        """Each query searches the first ball that it is nearest to, and then any in its reach."""
        gaps = np.array([job.queries.distances_from(ball.centre) for ball in self.balls])
        gaps = gaps * (1 - _ROUNDING) - [[ball.radius * (1 + _ROUNDING)] for ball in self.balls]
        homes = np.maximum(gaps, 0, out=gaps).argmin(axis=0)
        for number, part in enumerate(self.parts):
            part.offer(job, results, np.flatnonzero(homes == number).astype(np.uint32))
        with unreported():
            for number, part in enumerate(self.parts):
                # A sum of squares that have underflowed is short of the true one.
                reach = np.sqrt(np.maximum(results.bounds, 0)) + 1e-150
                visiting = (homes != number) & (gaps[number] <= reach)
                part.offer(job, results, np.flatnonzero(visiting).astype(np.uint32))
