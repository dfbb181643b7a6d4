"""`edgewise predict`"""

import argparse
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np
import torch

from edgewise.cli.arguments import add_machine_options, count
from edgewise.cli.importing import add_text_options, options_of
from edgewise.dispatch.devices import set_up
from edgewise.distributed.placement import Placement
from edgewise.distributed.ranks import joined
from edgewise.errors import CommandError, UsageError

if TYPE_CHECKING:
    from pyarrow import Table

    from edgewise.train.predictor import Predictor


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="RUN", help="the --output of `edgewise train`")
    add("out", type=Path, metavar="OUT", help="a .csv or .parquet file")
    add("--store", type=Path, metavar="DIR", help="the graph (default: the one it was trained on)")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--embeddings", action="store_true", help="write each node's embedding")
    add(
        "--pairs",
        type=Path,
        metavar="FILE",
        action="append",
        help="links to score, in any format of --edges",
    )
    add("--top", type=count, metavar="K", help="each user's K best items that are not theirs yet")
    parser.add_argument(
        "--users",
        type=Path,
        metavar="FILE",
        action="append",
        help="the ids that --top is for (default: all)",
    )
    add_text_options(parser)
    add_machine_options(parser)
    parser.set_defaults(run=run)


def _check_request(arguments: argparse.Namespace, task: str) -> None:
    is_labelled = task in ("classification", "regression")
    of_links = "--pairs" if arguments.pairs else "--top" if arguments.top else None
    if arguments.users and not arguments.top:
        raise UsageError("--users needs --top")
    if of_links and is_labelled:
        raise UsageError(
            f"{of_links} needs a model that was trained with --task link or recommendation"
        )
    if not (is_labelled or of_links or arguments.embeddings):
        raise UsageError("this model predicts links, so it needs --top, --pairs or --embeddings")


def _users(arguments: argparse.Namespace, predictor: "Predictor") -> torch.Tensor | None:
    from edgewise.ingest.edges.pairs import nodes_in

    if not arguments.users:
        return None
    with TemporaryDirectory() as folder:
        options, scratch = options_of(arguments), Path(folder).joinpath
        users = nodes_in(predictor.store, arguments.users, options, scratch)
    if len(users) == 0:
        raise CommandError(f"{arguments.users[0]} has no ids")
    return torch.from_numpy(users).long()


def _tables(arguments: argparse.Namespace, predictor: "Predictor") -> Iterator["Table"]:
    from edgewise.ingest.edges.pairs import pairs_in
    from edgewise.train import predictions, recommendations

    if arguments.embeddings:
        return predictions.embeddings(predictor)
    if arguments.top:
        return recommendations.best_for(predictor, arguments.top, _users(arguments, predictor))
    if not arguments.pairs:
        return predictions.of_labels(predictor)
    with TemporaryDirectory() as folder:
        options, scratch = options_of(arguments), Path(folder).joinpath
        batches = list(pairs_in(predictor.store, arguments.pairs, options, scratch))
    if not any(batch.size for batch in batches):
        raise CommandError(f"{arguments.pairs[0]} has no pairs")
    return predictions.of_pairs(predictor, torch.from_numpy(np.concatenate(batches, 1)).long().T)


def run(arguments: argparse.Namespace) -> int:
    out, folder = arguments.out, arguments.folder
    if out.suffix.lower() not in (".csv", ".parquet"):
        raise UsageError(f"{out} must end in .csv or .parquet")
    from edgewise.train.checkpoint import Checkpoint
    from edgewise.train.predictor import Predictor, refuse_replaced_store
    from edgewise.train.writing import write_tables

    torch.set_num_threads(arguments.threads)
    with joined(arguments.timeout) as ranks:
        saved = ranks.from_first(lambda: Checkpoint.load(folder))
        details = saved.details
        _check_request(arguments, details["settings"].task)
        placement = Placement(arguments.store or folder / details["store"], ranks, arguments.verify)
        if not arguments.store:
            refuse_replaced_store(folder, details, placement.store)
        hardware = set_up(ranks.own_device(arguments.device))
        predictor = Predictor(saved, placement, hardware, arguments.device_cache)
        tables = _tables(arguments, predictor)
        if ranks.rank > 0:
            deque(tables, 0)
            return 0
        store = placement.store
        names = store._manifest["kinds"]["names"] if "kinds" in store._manifest else []
        words = "".join([*details["objective"].get("classes", ()), *names])
        out.parent.mkdir(parents=True, exist_ok=True)
        written = write_tables(
            out, tables, words.isascii() and store._arrays["id_text"].max() < 0x80
        )
        print(*predictor.notes, written, sep="\n")
    return 0
