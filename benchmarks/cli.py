"""Time eigenspace beside its peers and print the results as Markdown."""

import argparse
import fnmatch
import traceback

from . import publish, report
from .data import Data
from .race import run
from .workloads import WORKLOADS


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("patterns", nargs="*", metavar="NAME", help="names or globs; default all")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--list", action="store_true", help="print the names and stop")
    mode.add_argument("--prepare", action="store_true", help="only cache data and true answers")
    mode.add_argument("--ours", action="store_true", help="skip other libraries")
    mode.add_argument("--write", action="store_true", help="put these rows in the docs and chart")
    parser.add_argument(
        "--shrink", type=int, default=1, metavar="N", help="check the code on 1/N of the rows"
    )
    args = parser.parse_args()
    if args.shrink < 1 or (args.write and args.shrink > 1):
        parser.error("--shrink must be at least 1, and shrunken results cannot be written")
    chosen = set()
    for pattern in args.patterns or ["*"]:
        chosen.update(
            fnmatch.filter(WORKLOADS, pattern)
            or parser.error(f"no workload matches {pattern!r}; see --list")
        )
    args.names = [name for name in WORKLOADS if name in chosen]
    return args


def main():
    args = parse_arguments()
    if args.list:
        print(*args.names, sep="\n")
        return 0
    data = Data(args.shrink)
    if args.prepare:
        for name in args.names:
            print(name, WORKLOADS[name].set_up(data).about, sep=": ", flush=True)
        return 0

    machine = report.machine()
    print(machine, report.versions(), report.heading(report.SUMMARY), sep="\n\n", flush=True)
    details, failed = [], []
    for name in args.names:
        workload = WORKLOADS[name]
        try:
            race = workload.set_up(data)
            outcome = run(race, others=not args.ours, repeat=args.shrink == 1)
        except Exception:  # one broken row must not cost the rest of a long run
            traceback.print_exc()
            failed.append(name)
            continue
        summary = report.summary(name, workload, race, outcome)
        details.append(report.detail(name, race, outcome))
        print(summary, flush=True)
        if args.write:
            publish.record(machine, summary, details[-1], order=list(WORKLOADS))
    print("", report.heading(report.DETAIL), *details, sep="\n")
    if args.write and details:
        publish.illustrate()
    return f"Not run: {', '.join(failed)}" if failed else 0
