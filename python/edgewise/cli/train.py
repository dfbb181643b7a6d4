"""`edgewise train`"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from edgewise.cli.arguments import UsageError, add_machine_options, count, fanout, number, seed
from edgewise.cli.importing import add_file_options, options_of
from edgewise.cli.process import describe_kernels
from edgewise.dispatch.devices import set_up
from edgewise.distributed.ranks import is_launched
from edgewise.ingest.options import Options

if TYPE_CHECKING:
    from edgewise.train.fit import Settings

_INFERENCE_FANOUT = 20
_LAYERS = 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--store", type=Path, metavar="DIR", help="from `edgewise import` or `edgewise partition`")
    add(
        "--task",
        choices=["classification", "regression", "link"],
        help="(default: by the labels, or link if there are none)",
    )
    add("--output", type=Path, metavar="DIR", help="for checkpoints and metrics (default: runs/N)")
    add("--resume", action="store_true", help="go on from the checkpoint there, if there is one")
    add_file_options(parser)
    add = parser.add_argument_group("the model", argument_default=argparse.SUPPRESS).add_argument
    rate = number(float, 0)
    add(
        "--model",
        choices=["gcn", "sage", "gin", "gat", "sage-ri"],
        help="the kind of layer (default: sage, or gcn on a whole data set)",
    )
    add("--epochs", type=count, help="(default: 200, or fewer on a large store)")
    add("--layers", type=count, help="rounds of message passing (default: 2, or one for each hop)")
    add("--hidden", type=count, default=64, help="features between layers (default: 64)")
    add("--dropout", type=number(float, 0, 1), help="between layers (default: 0.5; 0 for links)")
    add("--lr", type=rate, default=0.01, help="Adam's learning rate (default: 0.01)")
    add("--weight-decay", type=rate, help="Adam's L2 penalty (default: 0.0005; 0 for links)")
    add("--batch-size", type=count, help="for each rank (default: 1024 nodes, or 32 graphs)")
    add(
        "--fanout",
        type=fanout,
        metavar="N,N,...",
        help="neighbours per node at each hop, or -1 for all (default on a store: 15,10)",
    )
    add(
        "--inference",
        choices=["sampled", "exact"],
        help="after sampled training (default: sampled)",
    )
    add(
        "--inference-fanout",
        type=fanout,
        metavar="N[,N,...]",
        help=f"for sampled inference (default: {_INFERENCE_FANOUT} at each hop)",
    )
    add("--seed", type=seed, default=0, help="for the weights and any random split (default: 0)")
    add_machine_options(parser)
    parser.set_defaults(run=run)


def _needs_store(arguments: argparse.Namespace) -> bool:
    """A PyG data set trains in memory, unless something that only a store offers is asked for."""
    if (
        sum(given is not None for given in (arguments.store, arguments.edges, arguments.dataset))
        != 1
    ):
        raise UsageError("give one of --edges, --store and --dataset")
    bare = Options(dataset=arguments.dataset, root=options_of(arguments).root)
    asked = (
        arguments.store,
        arguments.output,
        arguments.task,
        arguments.resume,
        arguments.device_cache,
    )
    is_ogb = (arguments.dataset or "").lower().startswith("ogb")
    return any(asked) or options_of(arguments) != bare or is_ogb or is_launched()


def _fanout(arguments: argparse.Namespace, on_store: bool) -> tuple[int, ...] | None:
    """None if each step takes whole graphs."""
    if "fanout" in arguments:
        if getattr(arguments, "model", None) == "gcn" and not on_store:
            raise UsageError("--fanout needs --model sage, gat, gin or sage-ri")
        return arguments.fanout
    layers = getattr(arguments, "layers", _LAYERS)
    return (15, 10, *[5] * layers)[:layers] if on_store else None


def _inference_fanout(arguments: argparse.Namespace, hops: int) -> tuple[int, ...] | None:
    """None for exact inference."""
    given = getattr(arguments, "inference_fanout", None)
    if hops == 0:
        if given or "inference" in arguments:
            raise UsageError("--inference and --inference-fanout need --fanout")
        return None
    if getattr(arguments, "layers", hops) != hops or (given and len(given) not in (1, hops)):
        raise UsageError(
            f"--layers and --inference-fanout must agree with the {hops} hops of --fanout"
        )
    if getattr(arguments, "inference", None) == "exact":
        if given:
            raise UsageError("exact inference takes no --inference-fanout")
        return None
    counts = given or (_INFERENCE_FANOUT,)
    return counts * (hops // len(counts))


def _settings(arguments: argparse.Namespace, on_store: bool) -> "Settings":
    """Fills in the options whose defaults depend on the others."""
    given, counts = vars(arguments), _fanout(arguments, on_store)
    inferred = _inference_fanout(arguments, len(counts or ()))
    from edgewise.train.fit import Settings  # It imports PyG, which a mistake need not wait for.

    return Settings(
        model=given.get("model", "sage" if counts else "gcn"),
        epochs=given.get("epochs", 0 if on_store else 200),
        layers=given.get("layers", len(counts) if counts else _LAYERS),
        hidden=arguments.hidden,
        dropout=given.get("dropout", 0.5),
        lr=arguments.lr,
        weight_decay=given.get("weight_decay", 5e-4),
        batch_size=given.get("batch_size", 1024 if counts else 32),
        seed=arguments.seed,
        fanout=counts,
        inference_fanout=inferred,
        device=arguments.device,
    )


def run(arguments: argparse.Namespace) -> int:
    on_store = _needs_store(arguments)
    settings = _settings(arguments, on_store)
    from edgewise.cli import train_store
    from edgewise.train import datasets
    from edgewise.train.fit import fit

    torch.set_num_threads(arguments.threads)
    if on_store:
        return train_store.run(arguments, settings)
    set_up(settings.device)
    task = datasets.load(arguments.dataset, options_of(arguments).root, arguments.seed)
    if settings.fanout and len(task.graphs) > 1:
        raise UsageError(f"--fanout needs one graph, but {arguments.dataset} has many")
    graphs = f"{len(task.graphs):,} graphs, " if len(task.graphs) > 1 else ""
    nodes = sum(graph.num_nodes for graph in task.graphs)
    edges = sum(graph.num_edges for graph in task.graphs)
    print(
        f"{arguments.dataset}: {graphs}{nodes:,} nodes, {edges:,} edges, "
        f"{task.classes} classes, {task.split_origin}",
        flush=True,
    )
    outcome = fit(task, settings, label=settings.model)
    print(
        f"test accuracy   {outcome.test_accuracy:.1%} (epoch {outcome.best_epoch}, "
        f"where validation peaked at {outcome.validation_accuracy:.1%})\n"
        f"time per epoch  {outcome.epoch_seconds * 1e3:.1f} ms\n"
        f"kernels         {describe_kernels() if settings.device == 'cpu' else settings.device}"
    )
    return 0
