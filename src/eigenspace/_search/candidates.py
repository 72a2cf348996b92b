"""What can be built on a set of points: for each, when it suits, its price, and how it is tried.

All costs are in cycles. What a built strategy costs is counted on a few *pilot* queries, and the
cheapest is kept.
"""

import contextlib
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._base.memory import require_memory
from .._base.types import Array
from .._kernels.search.rows import ABSOLUTES, SQUARES
from . import costs
from .frame import Frame
from .jobs import Job, NearestJob, Strategy
from .store import Points
from .strategies.codes import build, plan, regions
from .strategies.codes.duplicates import distinct_rows
from .strategies.codes.index import QuantisedIndex, flat_cost
from .strategies.codes.layout import MOST_COLUMNS, Layout
from .strategies.kdtree.narrow import NARROW, NarrowTree, has_few_wide_columns
from .strategies.scan import FullScan

# What trying a candidate returns when no amount of work would make it worth another try.
CLOSED = math.inf
# So many queries that the cost of a call is nothing beside theirs.
MANY = 2**40
# Up to this many columns a k-d tree is tried on any data.
_WIDEST_KD_TREE = 16
# Beyond this many columns, 8-bit codes of unrotated rows tell near from far too seldom.
_WIDEST_FLAT = 4096
# Queries of a pilot run, whose work is counted.
_PILOTS = 24
# The neighbours that they may hold between them.
_PILOT_RESULTS = 2**20
# Finding that nothing better can be built may take this share of the work done meanwhile.
_PLANNING_SHARE = 0.07
# If a full plan takes at most this share more than a rough one, it is made without one first.
_THOROUGH_SHARE = 0.13
# A change must promise to save this share of the time, as its estimate is rough.
_LEAST_GAIN = 0.1
# After a tree was found not to help, the work must grow this many times before another look.
_PATIENCE = 8
# Codes that cost this many times the guess may be blurred by far clusters.
_SURPRISE = 1.5
# A pilot whose neighbours' sums are this many times the median would leave any tree.
_WILD = 1e4
# Up to this share of the pilots, such outliers are not allowed to decide its plan.
_WILD_SHARE = 0.1
# Axes that a tree is guessed to have before it is planned.
_USUAL_AXES = 200
# A far cluster with fewer points than this gets flat codes.
_SMALL_REGION = 4096


class Ledger:
    """Some points, the best strategy so far, and what has been asked of them."""

    def __init__(self, points: Points, trees: bool) -> None:
        self.points = points
        self.shape = points.values.shape
        self.trees = trees  # whether anything but flat codes may be built
        self.scan = FullScan(points)
        self.strategy: Strategy = self.scan
        self.queries = 0  # answered, or about to be
        self.results = 0  # that real queries among those have asked for
        self.work = 0.0  # cycles that they took, or would have with the present strategy
        self.distinct: tuple[Array, Array | None] | None = None

    def each(self) -> float:
        """The cycles of one query among many."""
        return self.strategy.cost(MANY) / MANY

    def adopt_if_quicker(self, strategy: Strategy) -> None:
        if strategy.cost(MANY) < self.strategy.cost(MANY):
            self.strategy = strategy
        self.work = self.each() * self.queries

    def pilots(self, job: Job) -> Job:
        """A spread of the job's queries; if it has too few, of the points in their place."""
        n = len(self.points)
        count = min(_PILOTS, 1 + _PILOT_RESULTS // job.k)
        if len(job) >= count:
            pilots = job.subset(np.arange(count) * len(job) // count)
        else:
            pilots = job.subset(np.zeros(min(n, count), int))
            pilots.queries = self.points.subset(np.arange(len(pilots)) * n // len(pilots))
        zeros = pilots.queries.without_direction()
        if zeros is not None and not zeros.all():
            pilots = pilots.subset(~zeros)  # a segment answers those without a search
        pilots.allowed = None
        if isinstance(pilots, NearestJob):
            pilots.k = min(n, job.k + (len(job) < count))
            pilots.bounds = np.full(len(pilots), np.inf)
        return pilots

    def distinct_rows(self) -> Array:
        self.distinct = self.distinct or distinct_rows(self.points.values)
        return self.distinct[0]

    def codes(
        self, numbers: Array, frame: Frame, layout: Layout, axes: Array | None = None
    ) -> QuantisedIndex:
        """Of these among the `distinct_rows`."""
        assert self.distinct is not None
        self.require(len(self.points) * layout.point_bytes)
        return QuantisedIndex.built(self.points, (numbers, self.distinct[1]), frame, layout, axes)

    def require(self, size: float) -> None:
        require_memory(self.points.values.nbytes + size, "The search index")


class Candidate(NamedTuple):
    suits: Callable[[Ledger], bool]
    price: Callable[[Ledger], float]  # the work from which it is worth trying
    # Adopts it if it pays. Returns the work at which to try again, or `CLOSED`.
    attempt: Callable[[Ledger, Job], float]


def least_price(d: int) -> float:
    """No candidate's is lower."""
    return costs.KD_SETUP if d <= _WIDEST_KD_TREE else costs.CODES_SETUP + costs.FRAME_SETUP


def least_cost(ledger: Ledger, queries: int) -> float:
    """Of a call with so many queries, if flat codes may be built for it."""
    cycles = ledger.strategy.cost(queries)
    if not _suits_flat_codes(ledger):
        return cycles
    n, d = ledger.shape
    return min(cycles, _flat_price(ledger) + queries * flat_cost(n, d, d))


# A k-d tree


def _suits_kd_tree(ledger: Ledger) -> bool:
    is_new = not isinstance(ledger.strategy, NarrowTree)
    return ledger.trees and is_new and NarrowTree.suits(ledger.points)


def _suits_narrow_kd_tree(ledger: Ledger) -> bool:
    is_first = ledger.strategy is ledger.scan
    return ledger.shape[1] <= _WIDEST_KD_TREE and is_first and _suits_kd_tree(ledger)


def _suits_wide_kd_tree(ledger: Ledger) -> bool:
    return ledger.shape[1] > _WIDEST_KD_TREE and _suits_kd_tree(ledger)


def _kd_tree_price(ledger: Ledger) -> float:
    return 1.5 * costs.kd_tree(*ledger.shape)


def _spreads_price(ledger: Ledger) -> float:
    return min(_kd_tree_price(ledger), costs.column_spreads(ledger.shape[1]) / _PLANNING_SHARE)


def _try_kd_tree(ledger: Ledger, job: Job) -> float:
    ledger.require(NarrowTree.bytes_needed(ledger.points))
    tree = NarrowTree(ledger.points)
    if ledger.shape[1] <= NARROW:
        ledger.strategy = tree
    else:
        tree.measure(ledger.pilots(job))
        ledger.adopt_if_quicker(tree)
    return CLOSED


def _try_wide_kd_tree(ledger: Ledger, job: Job) -> float:
    if not has_few_wide_columns(ledger.points):
        return CLOSED
    if ledger.strategy is not ledger.scan:  # such columns blur codes, which the guess left out
        _count(ledger, ledger.pilots(job))
    price = _kd_tree_price(ledger)
    return price if ledger.work < price else _try_kd_tree(ledger, job)


# Flat codes


def _suits_codes(ledger: Ledger) -> bool:
    d = ledger.shape[1]
    is_unbeaten = d <= NARROW and isinstance(ledger.strategy, NarrowTree)
    return ledger.points.metric.term != ABSOLUTES and d <= MOST_COLUMNS and not is_unbeaten


def _suits_flat_codes(ledger: Ledger) -> bool:
    is_new = isinstance(ledger.strategy, FullScan | NarrowTree)
    return is_new and ledger.shape[1] <= _WIDEST_FLAT and _suits_codes(ledger)


def _flat_price(ledger: Ledger) -> float:
    n, d = ledger.shape
    return build.cost(Layout.flat(d), n)


def _try_flat_codes(ledger: Ledger, job: Job) -> float:
    n, d = ledger.shape
    coded = ledger.queries * flat_cost(n, d, d)
    if coded >= ledger.work and ledger.strategy is not ledger.scan:
        return CLOSED
    if ledger.work - coded < _flat_price(ledger):
        return ledger.work
    layout = Layout.flat(d)
    if _rows_pay(ledger):
        layout = layout._replace(whole_rows=True)
    ledger.strategy = ledger.codes(ledger.distinct_rows(), ledger.scan.frame(), layout)
    ledger.work = coded
    return CLOSED


def _rows_pay(ledger: Ledger) -> bool:
    """Whether int8 rows would save more exact distances than they cost: about two a result."""
    n, d = ledger.shape
    saved = costs.rerank(ledger.points.rerank_width()) / 2 - costs.whole_row(d)
    return bool(2 * ledger.results * saved > n * costs.rounding_row(d))


def _first_flat_price(ledger: Ledger) -> float:
    """Beside a k-d tree the question is settled at once, so that it holds up no other."""
    return _flat_price(ledger) if ledger.strategy is ledger.scan else 0


# Codes of their own for far clusters


def _suits_regions(ledger: Ledger) -> bool:
    return isinstance(ledger.strategy, QuantisedIndex) and not ledger.strategy.prunes


def _pilots_price(ledger: Ledger) -> float:
    return (costs.PILOT_SETUP + ledger.strategy.cost(_PILOTS)) / _PLANNING_SHARE


def _try_regions(ledger: Ledger, job: Job) -> float:
    """Count what flat codes cost, and look for a cause if that is far above the guess."""
    if ledger.trees and ledger.work >= _cells_price(ledger):
        return CLOSED  # trying cells does both
    pilots = ledger.pilots(job)
    _count(ledger, pilots)
    d = ledger.shape[1]
    if ledger.each() < _SURPRISE * flat_cost(len(ledger.distinct_rows()), d, d):
        return CLOSED
    price = regions.cost(d) / _PLANNING_SHARE
    if ledger.work < price:
        return price
    _divide(ledger, Frame.fitted(ledger.points, ledger.distinct_rows()), pilots.k)
    return CLOSED


def _count(ledger: Ledger, pilots: Job) -> Array:
    """Find what the present strategy costs. Return the sum that each pilot had to cover."""
    if isinstance(ledger.strategy, QuantisedIndex):
        found = ledger.strategy.measure(pilots)
        _try_scan(ledger, pilots)
    else:
        found = ledger.strategy.search(pilots)
    ledger.work = max(ledger.work, ledger.each() * ledger.queries)
    return found.table()[0][:, -1] if isinstance(pilots, NearestJob) else pilots.bounds


def _try_scan(ledger: Ledger, pilots: Job) -> None:
    """It is quicker if rounding lets much through the codes, but not if ties do."""
    saved = ledger.each() - ledger.scan.cost(MANY) / MANY
    if saved > costs.selection(pilots.k, ledger.shape[1]):
        ledger.scan.measure(pilots)
        if ledger.scan.cost(MANY) < (1 - _LEAST_GAIN) * ledger.strategy.cost(MANY):
            ledger.strategy = ledger.scan


def _divide(ledger: Ledger, frame: Frame, k: int) -> float | None:
    """Index far clusters apart, and return when to try again; or None if there are none."""
    n, d = ledger.shape
    is_narrow = d <= _WIDEST_KD_TREE and isinstance(ledger.strategy, NarrowTree)
    if ledger.points.metric.term != SQUARES or is_narrow:  # that tree does not mind them
        return None
    clusters = regions.far_clusters(ledger.points, ledger.distinct_rows(), frame)
    if not clusters:
        return None
    price = len(clusters) * plan.cost(n, d, False) + _rotating(n, d)
    trees = ledger.trees and ledger.queries * flat_cost(n, d, d) > 2 * price
    if trees or not isinstance(ledger.strategy, regions.Regions):
        divided = list(regions.divide(ledger.points, ledger.distinct_rows(), clusters))
        parts = [_region(ledger, members, k, trees) for members, _ in divided]
        ledger.adopt_if_quicker(regions.Regions(parts, [ball for _, ball in divided]))
    return CLOSED if trees else 2 * ledger.work


def _region(ledger: Ledger, members: Array, k: int, trees: bool) -> QuantisedIndex:
    frame = Frame.fitted(ledger.points, members)
    part = ledger.codes(members, frame, Layout.flat(ledger.shape[1]))
    if trees and len(members) >= _SMALL_REGION:
        own = ledger.points.subset(members[:: len(members) // _PILOTS][:_PILOTS])
        job = NearestJob(own, np.full(len(own), np.inf), None, min(k + 1, _SMALL_REGION))
        pilot = plan.Pilot(own, part.measure(job).table()[0][:, -1])
        best = plan.plan(ledger.points, members, frame, pilot, rough=False)
        if best.cost < part.query_cost:
            part = ledger.codes(members, frame, best.layout, best.axes)
            part.measure(job)
    return part


# Codes in a tree of cells


def _suits_cells(ledger: Ledger) -> bool:
    return ledger.trees and _suits_codes(ledger)


def _rotating(n: int, d: int) -> float:
    """A guess at what a tree of cells takes to build, before it is planned."""
    head = min(d, _USUAL_AXES)
    return build.cost(Layout.flat(d)._replace(widths=(head,), homes=1), n)


def _cells_price(ledger: Ledger) -> float:
    n, d = ledger.shape
    looking = plan.cost(n, d, True) + _PILOTS * min(ledger.each(), flat_cost(n, d, d))
    return max(looking / _PLANNING_SHARE, looking + plan.cost(n, d, False) + _rotating(n, d))


def _try_cells(ledger: Ledger, job: Job) -> float:
    """Build them if a rough plan says that they would pay, or if they cost little."""
    pilots = ledger.pilots(job)
    worst = _count(ledger, pilots)
    wild = worst > _WILD * np.median(worst)
    if ledger.points.metric.term == SQUARES and 0 < wild.sum() <= _WILD_SHARE * len(wild):
        pilots = pilots.subset(~wild)
        worst = _count(ledger, pilots)
    pilot = plan.Pilot(pilots.queries, worst)
    numbers = ledger.distinct_rows()
    frame = Frame.fitted(ledger.points, numbers)
    again = _divide(ledger, frame, pilots.k)
    if again is not None:
        return again
    n, d = ledger.shape
    planning = plan.cost(n, d, False)
    rough = planning - plan.cost(n, d, True) > _THOROUGH_SHARE * ledger.work
    best = plan.plan(ledger.points, numbers, frame, pilot, rough=rough)
    price = planning * rough + build.cost(best.layout, len(numbers))
    to_beat = ledger.each()
    gain = 1 - best.cost / to_beat
    had_kd_tree = isinstance(ledger.strategy, NarrowTree)
    if gain < _LEAST_GAIN and (had_kd_tree or ledger.work * _PLANNING_SHARE < price):
        return ledger.work * _PATIENCE
    if gain >= _LEAST_GAIN and gain * ledger.work < price:
        return max(price / gain, 1.5 * ledger.work)
    if rough:
        best = plan.plan(ledger.points, numbers, frame, pilot, rough=False)
    ledger.require(n * best.layout.point_bytes)
    if had_kd_tree:  # memory need not hold both, and it is quick to build again
        ledger.strategy = ledger.scan
    with contextlib.suppress(MemoryError):
        _adopt_cells(ledger, frame, best, pilots, to_beat)
    if had_kd_tree and ledger.strategy is ledger.scan:
        _try_kd_tree(ledger, pilots)
    return CLOSED


def _adopt_cells(
    ledger: Ledger, frame: Frame, best: plan.Plan, pilots: Job, to_beat: float
) -> None:
    tree = ledger.codes(ledger.distinct_rows(), frame, best.layout, best.axes)
    tree.measure(pilots)
    if tree.query_cost < to_beat:
        ledger.strategy = tree


# In the order in which they are tried. Each waits until those before it are closed.
CANDIDATES: tuple[Candidate, ...] = (
    Candidate(_suits_narrow_kd_tree, _kd_tree_price, _try_kd_tree),
    Candidate(_suits_flat_codes, _first_flat_price, _try_flat_codes),
    Candidate(_suits_wide_kd_tree, _spreads_price, _try_wide_kd_tree),
    Candidate(_suits_regions, _pilots_price, _try_regions),
    Candidate(_suits_cells, _cells_price, _try_cells),
)
