"""What `edgewise train` prints."""

from pathlib import Path
from statistics import median

from edgewise.cli.process import describe_kernels
from edgewise.train.details import Epoch, Evaluation
from edgewise.train.job import Job
from edgewise.train.objectives.base import Objective
from edgewise.train.planning import Plan
from edgewise.train.settings import Duration


def _value(name: str, value: float) -> str:
    return format(value, ".1%" if name == "accuracy" else ".4g")


def opening(objective: Objective, plan: Plan, ranks: int) -> str:
    settings, sizes = plan.settings, [len(part) for part in objective.examples]
    task = "{}: {:,} to train on, {:,} to validate, {:,} to test".format(settings.task, *sizes)
    task += f" ({objective.origin})" + f"; {ranks} ranks" * (ranks > 1)
    if "positive" in objective.details:
        task += f"; the positive class is {objective.details['positive']}"
    way = "on whole graphs" if settings.batch_size else "on the whole graph"
    if settings.fanout:
        way = f"on samples of {','.join(map(str, settings.fanout))} neighbours"
    return f"{'task':10}{task}\n{'model':10}{settings.model}, {way}: {plan.reason}"


def epoch_line(row: Epoch, metric: str, duration: Duration) -> str:
    line = f"epoch {row['epoch']}/{duration.epochs}  loss {row['loss']:.4f}"
    if "validation" in row:
        line += f"  validation {metric} {_value(metric, row['validation'][metric])}"
    return line


def _table(rows: dict[str, Evaluation], metric: str) -> list[str]:
    """Of the test, or else of the validation."""
    first = next(iter(rows.values()))
    is_tested = "test" in first
    found = {name: row["test"] if is_tested else row["validation"] for name, row in rows.items()}
    names = sorted(next(iter(found.values())), key=lambda name: name != metric)
    cells = [["on test" if is_tested else "on validation", *names]]
    cells += [[row, *(_value(name, found[row][name]) for name in names)] for row in found]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join([head.ljust(widths[0]), *map(str.rjust, rest, widths[1:])])
        for head, *rest in cells
    ]


def summary(job: Job, duration: Duration, device: str, folder: Path) -> str:
    details, lines = job.details, []
    scores, settings, history = details["scores"], details["settings"], details["history"]
    metric, where = settings.metric, f"epoch {details['best_epoch']}"
    if len(history) < duration.epochs:
        lines.append(f"stopped after {duration.patience} epochs without a better one")
    if scores:
        lines += ["", *_table({settings.model: scores} | job.baselines, metric), ""]
    if "validation" in scores:
        where += f", where validation was best at {_value(metric, scores['validation'][metric])}"
    if metric in scores.get("test", ()):
        lines.append(f"{'test ' + metric:15} {_value(metric, scores['test'][metric])} ({where})")
    facts = {
        "time per epoch": f"{median(row['seconds'] for row in history) * 1e3:.1f} ms",
        "kernels": describe_kernels() if device == "cpu" else device,
        "run": folder,
    }
    return "\n".join([*lines, *(f"{name:16}{fact}" for name, fact in facts.items())])
