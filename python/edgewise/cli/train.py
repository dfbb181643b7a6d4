"""The options of `edgewise train`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, cast

import torch

from edgewise.cli.arguments import add_machine_options, count, fanout, number, seed
from edgewise.cli.importing import add_file_options, options_of
from edgewise.errors import UsageError
from edgewise.ingest.options import Options

if TYPE_CHECKING:
    from edgewise.train.settings import Wishes

_TASKS = ["classification", "regression", "link", "recommendation"]
_MODELS = ["gcn", "sage", "gin", "gat", "sage-ri", "lightgcn"]


def _add_wishes(parser: argparse.ArgumentParser) -> list[argparse.Action]:
    """Their defaults depend on the task and on the graph."""
    add = parser.add_argument_group("the model", argument_default=argparse.SUPPRESS).add_argument
    rate = number(float, 0)
    return [
        add(
            "--task",
            choices=_TASKS,
            help="(default: by the labels; without any, recommendation if --bipartite, else link)",
        ),
        add(
            "--model",
            choices=_MODELS,
            help="(default: sage; gin for many graphs; lightgcn to recommend, or for bare links)",
        ),
        add("--metric", type=str.lower, help="what picks the best epoch (default: the first)"),
        add("--k", type=count, help="how many recommendations the metrics judge (default: 20)"),
        add("--epochs", type=count, help="(default: up to 200, until validation stops improving)"),
        add("--layers", type=count, help="rounds of message passing (default: 2, or the hops)"),
        add("--hidden", type=count, help="features between layers (default: 64)"),
        add("--dropout", type=number(float, 0, 1), help="(default: 0.5 for nodes, else 0)"),
        add(
            "--lr",
            type=rate,
            help="Adam's rate (default: 0.01; 0.05 to recommend by lightgcn; 0.001 for graphs)",
        ),
        add("--weight-decay", type=rate, help="(default: 0.0005; 0 for links)"),
        add("--seed", type=seed, help="for the weights and any random split (default: 0)"),
        add("--whole-graph", action="store_true", help="never sample"),
        add(
            "--fanout",
            type=fanout,
            metavar="N,N,...",
            help="sample: neighbours per node at each hop, or -1 for all (default: 15,10)",
        ),
        add("--batch-size", type=count, help="for each rank (default: 1024 nodes, or 32 graphs)"),
        add("--inference", choices=["sampled", "exact"], help="after sampled training"),
        add(
            "--inference-fanout",
            type=fanout,
            metavar="N[,N,...]",
            help="for sampled inference (default: 20 at each hop)",
        ),
    ]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--store", type=Path, metavar="DIR", help="from `edgewise import` or `edgewise partition`")
    add("--output", type=Path, metavar="DIR", help="for checkpoints and metrics (default: runs/N)")
    add("--resume", action="store_true", help="go on from the checkpoint there, if there is one")
    add_file_options(parser)
    wished = [action.dest for action in _add_wishes(parser)]
    add_machine_options(parser)
    parser.set_defaults(run=run, wished=wished)


def _wishes(arguments: argparse.Namespace) -> "Wishes":
    given = {name: getattr(arguments, name) for name in arguments.wished if name in arguments}
    sampling = {"fanout", "batch_size", "inference_fanout"} & given.keys()
    inference = given.pop("inference", None)
    if given.get("whole_graph") and (sampling or inference == "sampled"):
        raise UsageError(
            "--whole-graph takes no --fanout, no --batch-size and no sampled inference"
        )
    if inference == "exact":
        if "inference_fanout" in given:
            raise UsageError("exact inference takes no --inference-fanout")
        given["inference_fanout"] = (-1,)
    if "fanout" in given:
        hops = given.setdefault("layers", len(given["fanout"]))
        if hops != len(given["fanout"]):
            raise UsageError(
                f"--layers must agree with the {len(given['fanout'])} hops of --fanout"
            )
    if inference == "sampled":
        given["samples_inference"] = True
    return cast("Wishes", given)


def _check_graph(arguments: argparse.Namespace, options: Options) -> None:
    graphs = sum(map(bool, (arguments.store, options.edges, options.dataset)))
    if graphs > 1 or (graphs == 0 and not (arguments.resume and options == Options())):
        raise UsageError("give one of --edges, --store and --dataset")
    if arguments.store and options != Options():
        raise UsageError("a --store is imported already, so it takes no options about files")
    if arguments.resume and not arguments.output:
        raise UsageError("--resume needs the run's --output")


def run(arguments: argparse.Namespace) -> int:
    options, wishes = options_of(arguments), _wishes(arguments)
    _check_graph(arguments, options)
    from edgewise.cli.training import train  # A mistake need not wait for its imports.

    torch.set_num_threads(arguments.threads)
    train(arguments, options, wishes)
    return 0
