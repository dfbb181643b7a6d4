"""`edgewise train` on files or a store: the run's folder, and what is printed."""

import argparse
import dataclasses
from itertools import count
from pathlib import Path
from statistics import median

from edgewise.cli.arguments import UsageError
from edgewise.cli.importing import import_into, options_of
from edgewise.distributed.placement import Placement
from edgewise.distributed.ranks import Ranks, joined
from edgewise.ingest.options import Options
from edgewise.train import checkpoint
from edgewise.train.details import Details, Epoch, Metrics, best_epoch, chief_metric
from edgewise.train.fit import Settings
from edgewise.train.job import Job
from edgewise.train.objectives import default_task

_OWN_STORE = "store"


def _open_run(arguments: argparse.Namespace) -> tuple[Path, checkpoint.Checkpoint | None]:
    if arguments.resume and not arguments.output:
        raise UsageError("--resume needs the run's --output")
    unused = (path for number in count(1) if not (path := Path("runs", str(number))).exists())
    run = arguments.output or next(unused)
    if not checkpoint.exists(run):
        return run, None
    if not arguments.resume:
        raise UsageError(f"{run} holds a run already; pass --resume, or another --output")
    return run, checkpoint.Checkpoint.load(run)


def _store_for(arguments: argparse.Namespace, run: Path, is_resumed: bool, ranks: Ranks) -> Path:
    options = options_of(arguments)
    if arguments.store:
        if options != Options():
            raise UsageError("a --store is imported already, so it takes no options about files")
        return arguments.store
    path = run / _OWN_STORE
    imports = ranks.local_rank == 0 and not (is_resumed and path.exists())
    if not ranks.together(lambda: import_into(path, options), imports):
        ranks.say(f"{'store':10}{path}, as it was imported at the start")
    return path


def _chief_value(metrics: Metrics) -> str:
    name = chief_metric(metrics)
    return format(metrics[name], ".1%" if name == "accuracy" else ".4g")


def _summary(details: Details) -> str:
    best, lines = best_epoch(details), []
    where = f"epoch {best['epoch']}"
    if "validation" in best:
        where += f", where validation was best at {_chief_value(best['validation'])}"
    if "test" in best:
        name, value = chief_metric(best["test"]), _chief_value(best["test"])
        lines.append(f"{'test ' + name:16}{value} ({where})")
    seconds = median(row["seconds"] for row in details["history"])
    return "\n".join([*lines, f"time per epoch  {seconds * 1e3:.1f} ms"])


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    with joined(arguments.timeout) as ranks:
        folder, saved = ranks.from_first(lambda: _open_run(arguments))
        path = _store_for(arguments, folder, saved is not None, ranks)
        placement = Placement(path, ranks, arguments.verify)
        task = arguments.task or default_task(placement.store)
        if task == "link":  # Either would wear away the embeddings that a score is made of.
            settings = dataclasses.replace(
                settings,
                dropout=getattr(arguments, "dropout", 0.0),
                weight_decay=getattr(arguments, "weight_decay", 0.0),
            )
        store_path = str(path.resolve()) if arguments.store else _OWN_STORE
        job = Job(placement, task, settings, arguments.device_cache, store_path)
        sizes = "{:,} to train on, {:,} to validate, {:,} to test".format(*job.split_sizes)
        ranks.say(f"{'task':10}{task}: {sizes}" + f"; {ranks.size} ranks" * (ranks.size > 1))
        if saved is not None:
            job.resume(saved, folder)
            ranks.say(f"resuming after epoch {len(saved.details['history'])}")

        def report(row: Epoch) -> None:
            line = f"epoch {row['epoch']}/{job.epochs}  loss {row['loss']:.4f}"
            if metrics := row.get("validation"):
                line += f"  validation {chief_metric(metrics)} {_chief_value(metrics)}"
            ranks.say(line)

        job.run(folder, report)
        ranks.say(f"{_summary(job.details)}\n{'run':16}{folder}")
    return 0
