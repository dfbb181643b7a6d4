"""Speed-ups, drawn on a logarithmic axis."""

from statistics import geometric_mean, median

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


def draw_programs(groups, file):
    """A bar for each program, from `groups` of speed-ups by name. The worst comes last."""
    bars = sorted(
        ((gain, name, label) for label, group in groups.items() for name, gain in group.items()),
        reverse=True,
    )
    gains, names, _ = zip(*bars, strict=True)
    figure = Figure(figsize=(10, 4.8), layout="constrained")
    axes = figure.subplots()
    for label, colour in zip(groups, ("#1f5c99", "#8fbce6"), strict=False):
        own = [place for place, bar in enumerate(bars) if bar[2] == label]
        heights = [gains[place] - 1 for place in own]
        axes.bar(own, heights, 0.8, bottom=1, color=colour, label=label)
    last, middle, marks = len(bars) - 1, median(gains), {"color": "#b3400f", "weight": "bold"}
    for place, gain in enumerate(gains):
        axes.text(place, max(gain, 1) * 1.02, f"{gain:.1f}", ha="center", va="bottom", size=7)
    axes.axhline(middle, color=marks["color"], linewidth=1, linestyle="--", zorder=0)
    axes.text(last + 0.9, middle, f"median\n{middle:.1f}×", va="center", **marks)
    axes.text(last + 0.9, gains[-1], f"worst\n{gains[-1]:.2f}×", va="center", **marks)
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set(yscale="log", xlim=(-0.7, last + 0.7), ylim=(min(gains[-1], 1) / 1.1, gains[0] * 1.3))
    axes.set_ylabel("speed-up of a training epoch")
    axes.set_title(f"{len(bars)} unedited programs under edgewise run, against stock PyG")
    axes.set_xticks(
        range(len(bars)), names, rotation=55, ha="right", rotation_mode="anchor", size=8
    )
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper right")
    _label_ratios(axes.yaxis)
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
