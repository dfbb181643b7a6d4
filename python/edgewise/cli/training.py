"""The course of `edgewise train`, once its options are known to be sound."""

import argparse
from contextlib import ExitStack
from pathlib import Path

from edgewise.cli import run_report
from edgewise.cli.run_store import OWN_STORE, store_for
from edgewise.dispatch.devices import set_up
from edgewise.distributed.placement import Placement
from edgewise.distributed.ranks import joined
from edgewise.errors import CommandError, UsageError
from edgewise.ingest.options import Options
from edgewise.store.splits import TRAIN
from edgewise.train import checkpoint, resuming
from edgewise.train.checkpoint import Checkpoint
from edgewise.train.identity import changes_since, listing
from edgewise.train.job import Job
from edgewise.train.objectives.tasks import default_task, objective_for
from edgewise.train.planning import Plan, Planner, duration_of
from edgewise.train.run_folder import claimed
from edgewise.train.settings import Wishes


def _open_run(
    arguments: argparse.Namespace, has_graph: bool, held: ExitStack
) -> tuple[Path, Checkpoint | None]:
    run = held.enter_context(claimed(arguments.output))
    if not checkpoint.exists(run):
        if not has_graph:
            raise UsageError(
                f"{run} holds no run yet, so give one of --edges, --store and --dataset"
            )
        return run, None
    if not arguments.resume:
        raise UsageError(f"{run} holds a run already; pass --resume, or another --output")
    return run, Checkpoint.load(run)


def train(arguments: argparse.Namespace, options: Options, wishes: Wishes) -> None:
    with joined(arguments.timeout) as ranks, ExitStack() as held:
        hardware = set_up(ranks.own_device(arguments.device))
        has_graph = bool(arguments.store or options != Options())
        run, saved = ranks.from_first(lambda: _open_run(arguments, has_graph, held))
        if saved is not None:
            resuming.refuse_other_settings(run, saved.details["settings"], wishes)
        path = store_for(run, arguments.store, options, saved and saved.details, ranks)
        placement = Placement(path, ranks, arguments.verify)
        store = placement.store
        if saved is not None:
            if changes := changes_since(saved.details, store):
                raise CommandError(f"{path} has other {listing(changes)} than {run} was trained on")
            wishes = resuming.wishes_of(saved.details["settings"], wishes)
        wishes = Wishes(task=default_task(store), seed=0) | wishes
        objective = objective_for(store, wishes)
        if len(objective.examples[TRAIN]) == 0:
            raise CommandError(f"{path} has nothing to train on: its split leaves none")
        if saved is None:
            plan = Planner(wishes, objective, placement, hardware.device).plan()
        else:
            plan = Plan(saved.details["settings"], f"resuming after epoch {saved.epochs}")
        ranks.say(run_report.opening(objective, plan, ranks.size))
        job = Job(placement, hardware, objective, plan.settings, arguments.device_cache)
        is_own = path.resolve() == (run / OWN_STORE).resolve()
        job.details["store"] = OWN_STORE if is_own else str(path.resolve())
        job.details["imported"] = resuming.recorded(options) if options != Options() else None
        if saved is not None:
            job.resume(saved)
        job.details["epochs"] = epochs = wishes.get("epochs", saved and saved.details["epochs"])
        duration = duration_of(plan.settings, objective, ranks.size, epochs)
        metric = plan.settings.metric
        job.run(run, duration, lambda row: ranks.say(run_report.epoch_line(row, metric, duration)))
        ranks.say(run_report.summary(job, duration, arguments.device, run))
