"""A run's metrics, as JSON and as curves."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from edgewise.train.details import Details, Evaluation


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A reader sees the old file or the whole new one."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_metrics(run: Path, details: Details, baselines: dict[str, Evaluation]) -> None:
    metrics = {
        "task": details["settings"].task,
        "best_epoch": details["best_epoch"],
        **{part: details["scores"].get(part) for part in ("validation", "test")},
        "baselines": baselines,
        "settings": details["settings"]._asdict(),
        "epochs": details["history"],
    }
    with replacing(run / "metrics.json") as file:
        file.write_text(json.dumps(metrics, indent=1) + "\n")


def draw_curves(run: Path, details: Details) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    history, figure = details["history"], Figure((9, 3.4), layout="constrained")
    epochs, (left, right) = [row["epoch"] for row in history], figure.subplots(1, 2)
    left.plot(epochs, [row["loss"] for row in history], ".-", label="training")
    left.set_ylabel("loss")
    name = details["settings"].metric
    for part in ("validation", "test"):
        if part in history[0] and name in history[0][part]:
            right.plot(epochs, [row[part][name] for row in history], ".-", label=part)
            right.set_ylabel(name)
    for axes in (left, right):
        axes.axvline(details["best_epoch"], color="grey", linestyle=":", label="best epoch")
        axes.set_xlabel("epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend()
    with replacing(run / "curves.png") as file:
        figure.savefig(file, format="png")
