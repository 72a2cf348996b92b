"""Running a sweep, and printing its losers first."""

import json
import math
import statistics
from functools import partial
from typing import NamedTuple

import numpy as np

from .. import cache, race, report, runner
from . import pca, search

DRAWS = {"pca": pca.draw, "search": search.draw}
COLUMNS = ["Case", "Ratio", "Ours", "Error", "Against", "Its time", "Call"]
# Runs of each library on a case of a whole sweep. The first may be cold.
RUNS = 2
# The sweep that is published has seed 0, and so many cases.
CASES = 100


def draw(kind, seed, case, shrink=1):
    """The race of one case, which does not depend on the cases before it."""
    return DRAWS[kind](np.random.default_rng([seed, case]), shrink)


def _measure(case, kind, seed, shrink, others, runs):
    return race.run(draw(kind, seed, case, shrink), others=others, runs=runs)


def _is_right(outcome):
    return outcome is not None and outcome.ours.verdict.exact


def _rank(outcome):
    if not _is_right(outcome):
        return -math.inf
    return outcome.ratio(outcome.best) if outcome.best else math.inf


def _row(case, outcome):
    if outcome is None:
        return report.line([str(case), "", "", "**failed**", "", "", ""])
    ours, best = outcome.ours, outcome.best
    ratio = f"{outcome.ratio(best):.2f}" if best else ""
    error = ours.verdict.text if ours.verdict.exact else f"**{ours.verdict.text}**"
    against = [best.name, report.time_of(best)] if best else ["", ""]
    return report.line([str(case), ratio, report.time_of(ours), error, *against, outcome.about])


class Totals(NamedTuple):
    cases: int
    wrong: int  # or failed
    slower: int
    mean: float | None  # of the ratios, geometric

    @classmethod
    def of(cls, outcomes):
        ratios = [rank for rank in map(_rank, outcomes.values()) if math.isfinite(rank)]
        wrong = sum(not _is_right(outcome) for outcome in outcomes.values())
        slower = sum(ratio < 1 for ratio in ratios)
        mean = statistics.geometric_mean(ratios) if ratios else None
        return cls(len(outcomes), wrong, slower, mean)


def _path(kind):
    return cache.folder() / "sweeps" / f"{kind}.json"


def store(kind, totals):
    _path(kind).parent.mkdir(parents=True, exist_ok=True)
    _path(kind).write_text(json.dumps(totals))


def stored():
    kinds = [kind for kind in DRAWS if _path(kind).exists()]
    return {kind: Totals(*json.loads(_path(kind).read_text())) for kind in kinds}


def summary(outcomes):
    """Lines for the outcomes by case: the wrong ones, and then the others by rising ratio."""
    rows = [_row(*pair) for pair in sorted(outcomes.items(), key=lambda pair: _rank(pair[1]))]
    cases, wrong, slower, mean = Totals.of(outcomes)
    total = f"Of {cases} cases, {wrong} failed or were wrong, and {slower} were slower."
    if mean:
        total += f" The geometric mean ratio is {mean:.2f}."
    return [report.heading(COLUMNS), *rows, "", total]


def run(kind, seed, cases, *, shrink, others, runs, timeout):
    """Print the sweep. Returns the cases that failed or were wrong."""
    measure = partial(_measure, kind=kind, seed=seed, shrink=shrink, others=others, runs=runs)
    outcomes = dict(runner.each(measure, cases, timeout))
    if others and (seed, shrink, cases) == (0, 1, range(CASES)):
        store(kind, Totals.of(outcomes))
    print(report.hardware(), "", *summary(outcomes), sep="\n")
    options = f"--sweep {kind} --seed {seed}" + f" --shrink {shrink}" * (shrink > 1)
    print(f"To rerun one: python -m benchmarks {options} --case N")
    return [case for case, outcome in outcomes.items() if not _is_right(outcome)]
