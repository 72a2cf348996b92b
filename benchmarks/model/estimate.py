"""A job's modelled speed-up, and where its critical path lies."""

import json
import time
from collections import defaultdict
from dataclasses import asdict, dataclass

from threadpoolctl import threadpool_limits

from .. import cache, report
from ..data import Data
from ..race import MOST_RUNS, MOST_SECONDS
from . import gil, schedule
from .jobs import JOBS, THREADS
from .trace import Trace

# Stretches and regions that are listed for a job.
LISTED = 8
LABEL = f"Modelled, not measured: the speed-up of {THREADS} threads over one."


@dataclass
class Estimate:
    seconds: float  # on one thread
    ceiling: float  # the speed-up if threads woke at once, and there were no GIL
    speed_up: float
    longest: list  # of the critical path: its seconds, the times that it is passed, and the place
    hardware: str = ""

    @classmethod
    def of(cls, trace, held):
        """`held` is the share of each site's time that holds the GIL, where that is known."""
        places = defaultdict(list)
        for after, before, seconds in trace.stretches:
            places[f"serial, from {after} to {before}"].append(seconds)
        sites = defaultdict(list)
        for region in trace.regions:
            sites[region.site].append(region)
        for site, regions in sites.items():
            spans = [schedule.realistic(region, held.get(site, 0)) for region in regions]
            gain = sum(region.seconds for region in regions) / sum(spans)
            threads = max(region.threads for region in regions)
            share = f"{held[site]:.0%}" if site in held else "not sampled"
            places[f"tasks at {site}: {gain:.1f}× on up to {threads}, GIL {share}"] = spans
        path = sorted(([sum(own), len(own), place] for place, own in places.items()), reverse=True)
        ideal = sum(part.seconds for part in trace.stretches) + sum(r.span for r in trace.regions)
        realistic = sum(seconds for seconds, _, _ in path)
        return cls(trace.seconds, trace.seconds / ideal, trace.seconds / realistic, path[:LISTED])


def _traces(call, runs, **options):
    traces = []
    while len(traces) < runs and sum(trace.seconds for trace in traces) < MOST_SECONDS:
        trace = Trace(**options)
        with trace.recording():
            call()
        traces.append(trace)
    return traces


def measure(name, shrink):
    """The GIL is sampled in runs of its own, as that slows them. They also warm the job up."""
    runs = MOST_RUNS if shrink == 1 else 1
    call = JOBS[name].set_up(Data(shrink))
    sampler = gil.Sampler()
    with threadpool_limits(1, "blas"):  # or its time would be on other threads' clocks
        with sampler.running():
            # The CPU clock is a system call, which would be sampled as holding the GIL.
            _traces(call, runs, clock=time.perf_counter, around=sampler.counting)
        traces = _traces(call, runs)
    quickest = min(traces, key=lambda trace: trace.seconds)
    quickest.take_medians([trace for trace in traces if trace.outline == quickest.outline])
    estimate = Estimate.of(quickest, sampler.shares())
    estimate.hardware = report.hardware()
    return estimate


def _path(name):
    return cache.folder() / "model" / f"{name}.json"


def store(name, estimate):
    """With no estimate, forget the old one."""
    _path(name).unlink(missing_ok=True)
    if estimate:
        _path(name).parent.mkdir(parents=True, exist_ok=True)
        _path(name).write_text(json.dumps(asdict(estimate), indent=1))


def stored():
    paths = {name: _path(name) for name in JOBS if _path(name).exists()}
    return {name: Estimate(**json.loads(path.read_text())) for name, path in paths.items()}


def table(estimates, *, targets=False):
    columns = ["Job", "Input", "One thread, measured", "Ceiling, modelled", "Speed-up, modelled"]
    lines = [report.heading(columns + ["Required ceiling", "Met"] * targets)]
    for name, estimate in estimates.items():
        about, _, required = JOBS[name]
        cells = [name, about, report.duration(estimate.seconds)]
        cells += [f"{estimate.ceiling:.1f}", f"{estimate.speed_up:.1f}"]
        if targets and required:
            cells += [f"{required:g}", "yes" if estimate.ceiling >= required else "**no**"]
        elif targets:
            cells += ["", ""]
        lines.append(report.line(cells))
    return "\n".join(lines)


def critical_path(name, estimate):
    whole = estimate.seconds / estimate.speed_up
    lines = [f"{name}: the longest parts of a critical path of {report.duration(whole)}", ""]
    lines.append(report.heading(["Time", "Share", "Times passed", "Place"]))
    for seconds, count, place in estimate.longest:
        cells = [report.duration(seconds), f"{seconds / whole:.0%}", str(count), place]
        lines.append(report.line(cells))
    return "\n".join(lines)
