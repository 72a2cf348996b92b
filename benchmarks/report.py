"""Results as rows of Markdown tables."""

import importlib.metadata
import platform
import re
from pathlib import Path

from .race import meets

SUMMARY = [
    "Workload",
    "Ours",
    "Error",
    "Extra MB (limit)",
    "Fastest accurate peer",
    "Its time",
    "Ratio",
    "Required",
    "Aim",
    "Met",
]
DETAIL = ["Workload", "Input", "Peers: time (error, extra memory)"]
PACKAGES = [
    "numpy",
    "scipy",
    "scikit-learn",
    "scikit-learn-intelex",
    "faiss-cpu",
    "pynndescent",
    "dask-ml",
    "opencv-contrib-python-headless",
]


def machine():
    from eigenspace._base.threads import allowed_cores
    from eigenspace._kernels import isa

    cpuinfo = Path("/proc/cpuinfo")
    model = cpuinfo.exists() and re.search(r"model name\s*: (.*)", cpuinfo.read_text())
    processor = model[1] if model else platform.processor()
    return (
        f"Hardware: {processor} ({platform.machine()}, {platform.system()}), "
        f"{allowed_cores()} cores, {isa()} kernels."
    )


def versions():
    found = [f"Python {platform.python_version()}"]
    for package in PACKAGES:
        try:
            found.append(f"{package} {importlib.metadata.version(package)}")
        except importlib.metadata.PackageNotFoundError:
            found.append(f"{package} missing")
    return f"Software: {', '.join(found)}."


def line(cells):
    return f"| {' | '.join(cells)} |"


def cells(line):
    return [cell.strip() for cell in line.split("|")[1:-1]]


def heading(columns):
    return f"{line(columns)}\n|{'---|' * len(columns)}"


def duration(seconds):
    seconds = float(f"{seconds:.3g}")
    unit, size = next(
        ((unit, size) for unit, size in [("s", 1), ("ms", 1e-3)] if seconds >= size), ("µs", 1e-6)
    )
    return f"{seconds / size:.3g} {unit}"


def summary(name, workload, race, outcome):
    ours, best = outcome.ours, outcome.best
    memory = "" if ours.memory is None else f"{ours.memory / 1e6:.0f}"
    if memory and race.memory_limit:
        memory += f" ({race.memory_limit / 1e6:.0f})"
    required = "" if workload.required is None else f"{round(workload.required, 2):g}"
    if workload.allowance:
        required = f"+{duration(workload.allowance)}"
    met = "yes" if best and required else ""
    return line(
        [
            name,
            duration(ours.seconds / race.calls),
            ours.verdict.text,
            memory,
            best.name if best else "none",
            duration(best.seconds / race.calls) if best else "",
            f"{best.seconds / ours.seconds:.2f}" if best else "",
            required,
            f"{workload.aim or ''}",
            met if meets(workload, race, outcome) else "**no**",
        ]
    )


def _peer(peer, calls):
    if peer.absence:
        return f"{peer.name}: {peer.absence}"
    if peer.estimate:
        return f"{peer.name}: about {duration(peer.estimate / calls)}"
    notes = [peer.verdict.text]
    notes += [] if peer.verdict.accurate else ["inaccurate"]
    notes += [] if peer.memory is None else [f"{peer.memory / 1e6:.0f} MB"]
    return f"{peer.name}: {duration(peer.seconds / calls)} ({', '.join(notes)})"


def detail(name, race, outcome):
    return line([name, race.about, "; ".join(_peer(peer, race.calls) for peer in outcome.peers)])
