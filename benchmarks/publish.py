"""Writing results into the manual, whose tables are the only store of them."""

import re
from pathlib import Path

from . import report
from .race import OURS

ROOT = Path(__file__).parents[1]
PAGE = "docs/benchmarks.md"
CHART = "docs/speedups.svg"
# The rows that the README shows: the daily jobs, and the one where we gain least.
HEADLINE = {
    "knn-784": "10 neighbours of 10,000 pictures among 60,000",
    "knn-50": "The same on 50 principal components",
    "knn-isotropic": "Search where nothing can be pruned",
    "fit-fashion-u8": "PCA of 60,000 × 784 bytes",
    "fit-embeddings": "PCA of 200,000 × 384 floats",
    "fit-square": "PCA of 6,000 × 4,000 floats",
    "fit-stream": "PCA of a stream of batches",
}


def _block(path, marker):
    text = path.read_text(encoding="utf-8")
    return text, re.search(rf"<!-- {marker} -->\n(.*?)<!-- end -->", text, re.DOTALL)


def _replace(path, marker, *paragraphs):
    text, block = _block(path, marker)
    body = "\n" + "\n\n".join(paragraphs) + "\n\n"
    path.write_text(text[: block.start(1)] + body + text[block.end(1) :], encoding="utf-8")


def _rows(block):
    """The table's lines by workload."""
    lines = [line for line in block[1].splitlines() if line.startswith("|")]
    return {report.cells(line)[0]: line for line in lines[2:]}


def _table(columns, lines):
    return "\n".join([report.heading(columns), *lines])


def record(machine, summary, detail, *, order, root=ROOT):
    """Put one workload's rows into the page. Rows from other hardware are dropped."""
    page = root / PAGE
    same_machine = machine in _block(page, "machine")[1][1]
    _replace(page, "machine", machine, report.versions())
    for marker, columns, new in [
        ("summary", report.SUMMARY, summary),
        ("detail", report.DETAIL, detail),
    ]:
        rows = _rows(_block(page, marker)[1]) if same_machine else {}
        rows[report.cells(new)[0]] = new
        _replace(page, marker, _table(columns, [rows[name] for name in order if name in rows]))


def illustrate(root=ROOT):
    """Redraw the chart and the README's headline from the page's table."""
    page = root / PAGE
    rows = {
        name: dict(zip(report.SUMMARY, report.cells(line), strict=True))
        for name, line in _rows(_block(page, "summary")[1]).items()
    }
    rows = {
        name: row
        for name, row in rows.items()
        if row["Ratio"] and not row["Fastest accurate peer"].startswith(OURS)
    }
    if not rows:
        return
    machine = _block(page, "machine")[1][1].strip().splitlines()[0]
    _draw(rows, root / CHART)
    _replace(page, "chart", f"![Speed-up of each workload]({Path(CHART).name})")
    headline = [
        [job, row["Ours"], f"{row['Fastest accurate peer']}, {row['Its time']}", row["Ratio"]]
        for name, job in HEADLINE.items()
        if (row := rows.get(name))
    ]
    columns = ["Job", "eigenspace", "Fastest accurate peer", "Times faster"]
    table = _table(columns, map(report.line, headline))
    _replace(root / "README.md", "headline", table, machine, f"![Speed-ups]({CHART})")


def _draw(rows, path):
    import matplotlib
    from matplotlib.figure import Figure

    ratios = [max(0.01, float(row["Ratio"])) for row in rows.values()]
    figure = Figure(figsize=(8, 1 + 0.24 * len(rows)), layout="constrained")
    axes = figure.subplots()
    colours = ["#2a6fb0" if ratio >= 1 else "#c8501e" for ratio in ratios]
    axes.barh(list(rows), [ratio - 1 for ratio in ratios], left=1, color=colours)
    for at, (ratio, row) in enumerate(zip(ratios, rows.values(), strict=True)):
        label = f" {ratio:.3g}× {row['Fastest accurate peer']}"
        axes.text(max(ratio, 1), at, label, va="center", fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(
        xscale="log",
        xlim=(min(0.7, 0.8 * min(ratios)), 4 * max(1, *ratios)),
        ylim=(len(rows) - 0.4, -0.6),
        xlabel="Time of the fastest accurate peer over ours (below 1, we are slower)",
    )
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.tick_params(axis="x", which="minor", labelbottom=False)
    axes.spines[["top", "right"]].set_visible(False)
    # Text stays text and ids are fixed, so that an unchanged chart is an unchanged file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "eigenspace"}):
        figure.savefig(path, metadata={"Date": None})
