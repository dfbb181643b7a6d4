"""Speed-ups, drawn on a logarithmic axis."""

from statistics import geometric_mean

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

mpl.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "edgewise", "font.size": 10})


def _label_ratios(axis):
    axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}×"))
    axis.set_minor_formatter(NullFormatter())


def _save(figure, file):
    figure.savefig(
        file, **({"metadata": {"Date": None, "Creator": None}} if file.suffix == ".svg" else {})
    )


def draw_summary(lines, file):
    """A bar to each comparison's geometric mean, and a dot for each of its cases."""
    if not lines:
        return
    figure = Figure(figsize=(9, 0.9 + 0.27 * len(lines)), layout="constrained")
    axes = figure.subplots()
    for row, (_, ratios) in enumerate(lines):
        mean = geometric_mean(ratios)
        axes.barh(row, mean - 1, 0.7, left=1, color="#5b9bd5")
        axes.plot(ratios, [row] * len(ratios), ".", color="#1f3550", markersize=3, alpha=0.6)
        axes.text(
            1.01,
            row,
            f"{mean:.1f}×",
            va="center",
            weight="bold",
            transform=axes.get_yaxis_transform(),
        )
    axes.set(xscale="log", ylim=(len(lines) - 0.5, -0.5))
    axes.set_xlabel(
        "Edgewise's speed-up over the fastest peer, or the one named (dots: single cases)"
    )
    axes.set_yticks(range(len(lines)), [label for label, _ in lines])
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right"]].set_visible(False)
    _label_ratios(axes.xaxis)
    _save(figure, file)


def draw_suite(title, points, file):
    """One line for each graph, through its (graph, variant, speed-up) points."""
    if not points:
        return
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for graph in dict.fromkeys(point[0] for point in points):
        own = [point for point in points if point[0] == graph]
        axes.plot([str(point[1]) for point in own], [point[2] for point in own], "o-", label=graph)
    axes.set(yscale="log", title=title, ylabel="speed-up over the fastest peer")
    axes.axhline(1, color="black", linewidth=0.8)
    _label_ratios(axes.yaxis)
    figure.legend(loc="outside right")
    _save(figure, file)
