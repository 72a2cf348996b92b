"""The chart of ratios."""


def draw(rows, path):
    """`rows` holds, by workload, outcomes that have an accurate peer."""
    import matplotlib
    from matplotlib.figure import Figure

    ratios = [row.ratio(row.best) for row in rows.values()]
    figure = Figure(figsize=(8, 1 + 0.2 * len(rows)), layout="constrained")
    axes = figure.subplots()
    colours = ["#2a6fb0" if ratio >= 1 else "#c8501e" for ratio in ratios]
    axes.barh(list(rows), [ratio - 1 for ratio in ratios], left=1, color=colours)
    for at, (ratio, row) in enumerate(zip(ratios, rows.values(), strict=True)):
        label = f" {ratio:.3g}× {row.best.name}"
        axes.text(max(ratio, 1), at, label, va="center", fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(
        xscale="log",
        xlim=(min(0.7, 0.8 * min(ratios)), 8 * max(1, *ratios)),
        ylim=(len(rows) - 0.4, -0.6),
        xlabel="Time of the fastest accurate peer over ours (below 1, we are slower)",
    )
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.tick_params(axis="x", which="minor", labelbottom=False)
    axes.spines[["top", "right"]].set_visible(False)
    # Text stays text and ids are fixed, so that an unchanged chart is an unchanged file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "eigenspace"}):
        figure.savefig(path, metadata={"Date": None})
