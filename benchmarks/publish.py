"""Writing stored results into the manual and the README, between their markers."""

import re
from pathlib import Path

from . import chart
from .grids import GROUPS, PCA_GROUPS, Standing
from .model import estimate
from .report import duration, heading, line, time_of
from .results import Role
from .sweeps import sweep
from .workloads import PUBLISHED

ROOT = Path(__file__).parents[1]
PAGE = "docs/benchmarks.md"
CHART = "docs/speedups.svg"
# The data that is not simulated, as a race's description names it.
REAL = re.compile(r"(?<!Flattened )\b(Text|TF-IDF|Places|Fashion|Faces)\b(?! with)")
# The README's rows, all of real data. The one where we gain least is added to them.
HEADLINE = {
    "knn-text": "10 neighbours of 2,000 sentence embeddings among 115,659",
    "knn-text-build": "The same, from a cold start",
    "graph-text": "15 neighbours of each of 117,659 embeddings",
    "knn-784": "10 neighbours of 10,000 pictures among 60,000",
    "knn-tfidf": "10 neighbours of 10,000 TF-IDF rows among 117,659",
    "graph-places": "10 neighbours of each of 234,908 places",
    "fit-text": "PCA of 117,659 × 384 embeddings",
    "fit-fashion-u8": "PCA of 60,000 × 784 bytes",
    "fit-tfidf": "100 singular vectors of 117,659 TF-IDF rows",
    "live-load-mapped": "Map a saved index and ask one query; only we verify checksums",
}


def _replace(path, marker, *paragraphs):
    text = path.read_text(encoding="utf-8")
    block = re.search(rf"<!-- {marker} -->\n(.*?)<!-- end -->", text, re.DOTALL)
    if block is None:
        raise ValueError(f"{path} lacks <!-- {marker} --> and its <!-- end -->.")
    body = "\n" + "\n\n".join(paragraphs) + "\n\n"
    path.write_text(text[: block.start(1)] + body + text[block.end(1) :], encoding="utf-8")


def _table(rows):
    """From a dictionary for each row. A column that is empty throughout is left out."""
    columns = [column for column in rows[0] if any(row[column] for row in rows)] if rows else []
    lines = [line([row[column] for column in columns]) for row in rows]
    return "\n".join([heading(columns), *lines]) if rows else "Not measured."


def _figure(ratio):
    return f"{ratio:.{0 if ratio >= 10 else 1 if ratio >= 2 else 2}f}"


def _ratio(outcome, peer):
    return _figure(outcome.ratio(peer))


def _counted(outcome):
    return {True: "yes", False: "no", None: ""}[outcome.counts_build]


def _against_best(outcome):
    best = outcome.best
    return {
        "Fastest accurate peer": f"{best.name}, {time_of(best)}" if best else "none",
        "Times faster": _ratio(outcome, best) if best else "",
    }


def _row(name, outcome):
    ours, usual = outcome.ours, outcome.peer("scikit-learn")
    inaccurate = bool(usual and usual.verdict and not usual.verdict.accurate)
    return {
        "Workload": name,
        "Input": outcome.about,
        "Build counted": _counted(outcome),
        "eigenspace": time_of(ours),
        "Error": ours.verdict.text,
        "Extra MB": "" if ours.memory is None else f"{ours.memory / 1e6:.0f}",
        **_against_best(outcome),
        "scikit-learn": time_of(usual) + ", inaccurate" * inaccurate if usual else "",
    }


def _approximate_rows(outcomes):
    return [
        {
            "Workload": name,
            "eigenspace": time_of(outcome.ours),
            "Approximate index": f"{peer.name}, {time_of(peer)}",
            "Its build": duration(peer.build) if peer.build else "counted",
            "Its recall": peer.verdict.text.removeprefix("recall "),
            "Times faster": _ratio(outcome, peer),
        }
        for name, outcome in outcomes.items()
        for peer in outcome.peers
        if peer.role is Role.APPROXIMATE and peer.verdict
    ]


def _headline(raced):
    """The README's table, and a sentence if some row of simulated data is weaker still."""

    def weakest(names):
        return min(names, key=lambda name: raced[name].ratio(raced[name].best), default=None)

    jobs = {name: job for name, job in HEADLINE.items() if name in raced}
    if real := weakest(name for name in raced if REAL.search(raced[name].about)):
        job = jobs.pop(real, f"`{real}`: {raced[real].about}")
        jobs[real] = f"{job} (our weakest)"
    rows = [
        {
            "Job": job,
            "Build counted": _counted(raced[name]),
            "eigenspace": time_of(raced[name].ours),
            **_against_best(raced[name]),
        }
        for name, job in jobs.items()
    ]
    name = weakest(raced)
    if name == real:
        return [_table(rows)]
    ratio = _ratio(raced[name], raced[name].best)
    return [_table(rows), f"On simulated data the weakest ratio is {ratio}, for `{name}`."]


def _group(group, outcomes):
    """A group's table, and its figures."""
    rows = [_row(name, outcomes[name]) for name in group.rows if name in outcomes]
    standing = Standing.of([group], outcomes)
    if not standing.ratios:
        return [_table(rows)]
    figures = f"Geometric mean {_figure(standing.mean)}; least {_figure(standing.least)}."
    return [_table(rows), figures]


def _pca_grid(outcomes):
    """The README's sentence, if there is anything to say."""
    standing = Standing.of(PCA_GROUPS, outcomes)
    if not standing.ratios:
        return []
    return [
        f"Over a [grid of {len(standing.ratios)} PCA calls]({PAGE}#grids) the geometric mean is "
        f"{_figure(standing.mean)} times faster. The worst is {_figure(standing.least)}, on "
        f"{outcomes[standing.worst].about}."
    ]


def _model():
    estimates = estimate.stored()
    if not estimates:
        return ["Not modelled."]
    machines = sorted({own.hardware for own in estimates.values()})
    return [estimate.LABEL, estimate.table(estimates), *machines]


def _sweeps():
    return _table(
        [
            {
                "Sweep": f"`{kind}`",
                "Calls": str(totals.cases),
                "Wrong or failed": str(totals.wrong),
                "Slower than the best peer": str(totals.slower),
                "Geometric mean": _figure(totals.mean) if totals.mean else "",
            }
            for kind, totals in sweep.stored().items()
        ]
    )


def write(outcomes, root=ROOT):
    """Replace every table and the chart. Returns the published rows that have no outcome."""
    names = [name for section in PUBLISHED.values() for name in section]
    names += [name for group in GROUPS for name in group.rows]
    outcomes = {name: outcomes[name] for name in names if name in outcomes}
    raced = {name: outcome for name, outcome in outcomes.items() if outcome.best}
    if not raced:
        raise SystemExit("There is no stored result to publish: run the benchmarks first.")
    setups = {(outcome.hardware, outcome.software) for outcome in outcomes.values()}
    if len(setups) > 1:
        raise SystemExit(f"The results are from different set-ups; rerun the old ones: {setups}")
    hardware, software = setups.pop()

    page = root / PAGE
    _replace(page, "machine", hardware, software)
    for marker, section in PUBLISHED.items():
        _replace(page, marker, _table([_row(n, outcomes[n]) for n in section if n in outcomes]))
    _replace(page, "approximate", _table(_approximate_rows(outcomes)))
    for group in GROUPS:
        _replace(page, f"grid-{group.name}", *_group(group, outcomes))
    _replace(page, "sweeps", _sweeps())
    _replace(page, "model", *_model())
    chart.draw(raced, root / CHART)
    _replace(root / "README.md", "headline", *_headline(raced), *_pca_grid(outcomes), hardware)
    return [name for name in names if name not in outcomes]
