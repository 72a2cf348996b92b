"""Time eigenspace beside its peers and print the results as Markdown."""

import argparse
import fnmatch
import time
from functools import partial

from . import publish, race, report, results, runner
from .data import Data
from .grids import GROUPS
from .model import estimate
from .model.jobs import JOBS
from .sweeps import sweep
from .workloads import WORKLOADS


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("patterns", nargs="*", metavar="NAME", help="names or globs; default all")
    mode = parser.add_mutually_exclusive_group()
    for option, effect in {
        "--list": "print the names and stop",
        "--prepare": "only cache data and true answers",
        "--ours": "skip other libraries, and store nothing",
        "--resume": "skip the rows that have a stored result",
        "--report": "only print the stored results",
        "--publish": "only put the stored results in the docs, the chart and the README",
    }.items():
        mode.add_argument(option, action="store_true", help=effect)
    parser.add_argument(
        "--shrink", type=int, default=1, metavar="N", help="check the code on 1/N of the rows"
    )
    parser.add_argument(
        "--timeout", type=float, default=900, metavar="S", help="give up a row after S seconds"
    )
    parser.add_argument(
        "--model", action="store_true", help="model the speed-up on 16 threads, of its own jobs"
    )
    sweeps = parser.add_argument_group("random cases, in place of the named rows")
    sweeps.add_argument("--sweep", choices=sweep.DRAWS, help="check and race them, losers first")
    sweeps.add_argument(
        "--count", type=int, default=sweep.CASES, metavar="N", help=f"cases; default {sweep.CASES}"
    )
    sweeps.add_argument("--seed", type=int, default=0, metavar="N", help="default 0")
    sweeps.add_argument("--case", type=int, nargs="+", metavar="N", help="run only these")
    args = parser.parse_args()
    about_rows = [args.patterns, args.list, args.prepare, args.resume, args.report, args.publish]
    if args.sweep and any(about_rows):
        parser.error("--sweep takes no names, and of the modes only --ours")
    if args.model and any([args.sweep, args.prepare, args.ours, args.resume, args.publish]):
        parser.error("of the modes, --model takes only --list and --report")
    if args.case and not args.sweep:
        parser.error("--case needs --sweep")
    if args.count < 1 or min([args.seed, *(args.case or [])]) < 0:
        parser.error("--count must be at least 1, and --seed and --case at least 0")
    if args.shrink < 1 or args.timeout <= 0:
        parser.error("--shrink must be at least 1, and --timeout above 0")
    if args.publish and (args.patterns or args.shrink > 1):
        parser.error("--publish takes every stored result, so no names and no --shrink")
    known = JOBS if args.model else WORKLOADS
    chosen = set()
    for pattern in args.patterns or ["*"]:
        chosen.update(
            fnmatch.filter(known, pattern)
            or parser.error(f"no workload matches {pattern!r}; see --list")
        )
    args.names = [name for name in known if name in chosen]
    return args


def _prepare(name, shrink):
    return WORKLOADS[name].set_up(Data(shrink)).about


def _measured(args):
    """Yield names and outcomes, each stored as it comes if it is of the whole race."""
    keep = args.shrink == 1 and not args.ours
    done = results.stored(args.names) if args.resume else {}
    measure = partial(runner.measure, shrink=args.shrink, others=not args.ours)
    for name, outcome in runner.each(
        measure, [n for n in args.names if n not in done], args.timeout
    ):
        if keep and outcome:
            results.store(name, outcome)
        elif keep:
            results.forget(name)  # or the time of code that no longer runs would be published
        yield name, outcome


def _print(outcomes):
    """Returns the names that have no outcome."""
    print(report.hardware(), report.software(), report.heading(report.COLUMNS), sep="\n\n")
    absent = []
    present = {}
    for name, outcome in outcomes:
        if outcome:
            present[name] = outcome
            print(report.row(name, WORKLOADS[name], outcome), flush=True)
        else:
            absent.append(name)
    groups = [row for group in GROUPS if (row := report.group_row(group, present))]
    if groups:
        print("", report.heading(report.GROUP_COLUMNS), *groups, sep="\n")
    return absent


def _sweep(args):
    cases = args.case or range(args.count)
    runs = race.MOST_RUNS if args.case else sweep.RUNS
    options = {"shrink": args.shrink, "others": not args.ours, "timeout": args.timeout}
    wrong = sweep.run(args.sweep, args.seed, cases, runs=runs, **options)
    return f"Failed or wrong: {' '.join(map(str, wrong))}" if wrong else 0


def _model(args):
    """Returns the names that have no estimate."""
    if args.report:
        found = {name: own for name, own in estimate.stored().items() if name in args.names}
    else:
        found = {}
        measure = partial(estimate.measure, shrink=args.shrink)
        for name, own in runner.each(measure, args.names, args.timeout):
            if args.shrink == 1:
                estimate.store(name, own)
            if own:
                found[name] = own
    paths = [estimate.critical_path(name, own) for name, own in found.items()]
    print(estimate.LABEL, estimate.table(found, targets=True), *paths, sep="\n\n")
    return [name for name in args.names if name not in found]


def main():
    args, absent = parse_arguments(), []
    if args.sweep:
        return _sweep(args)
    if args.list:
        print(*args.names, sep="\n")
    elif args.model:
        absent = _model(args)
    elif args.prepare:
        prepare = partial(_prepare, shrink=args.shrink)
        for name, about in runner.each(prepare, args.names, args.timeout):
            print(name, about or "failed", sep=": ", flush=True)
            absent += [] if about else [name]
    elif args.publish:
        absent = publish.write(results.stored(args.names))
    elif args.report:
        stored = results.stored(args.names)
        absent = _print((name, stored.get(name)) for name in args.names)
    else:
        start = time.perf_counter()
        absent = _print(_measured(args))
        print(f"\nThe run took {time.perf_counter() - start:.0f} s.")
    return f"No result: {' '.join(absent)}" if absent else 0
