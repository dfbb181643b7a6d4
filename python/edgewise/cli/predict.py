"""`edgewise predict`"""

import argparse
from collections import deque
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from edgewise.cli.arguments import UsageError, add_machine_options
from edgewise.cli.importing import add_text_options, options_of
from edgewise.distributed.placement import Placement
from edgewise.distributed.ranks import joined


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="RUN", help="the --output of `edgewise train`")
    add("out", type=Path, metavar="OUT", help="a .csv or .parquet file")
    add("--store", type=Path, metavar="DIR", help="the graph (default: the one it was trained on)")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--embeddings", action="store_true", help="write each node's embedding")
    add("--pairs", type=Path, metavar="FILE", help="links to score, in any format of --edges")
    add_text_options(parser)
    add_machine_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    out, pairs = arguments.out, arguments.pairs
    if out.suffix.lower() not in (".csv", ".parquet"):
        raise UsageError(f"{out} must end in .csv or .parquet")
    from edgewise.train.checkpoint import Checkpoint
    from edgewise.train.predicting import Predictor
    from edgewise.train.writing import write_tables

    torch.set_num_threads(arguments.threads)
    with joined(arguments.timeout) as ranks, TemporaryDirectory() as scratch:
        saved = ranks.from_first(lambda: Checkpoint.load(arguments.folder))
        is_link = saved.details["task"] == "link"
        if is_link and not (pairs or arguments.embeddings):
            raise UsageError("this model predicts links, so it needs --pairs or --embeddings")
        if pairs and not is_link:
            raise UsageError("--pairs needs a model that was trained with --task link")
        path = arguments.store or arguments.folder / saved.details["store"]
        placement = Placement(path, ranks, arguments.verify)
        predictor = Predictor(saved, placement, arguments.device, arguments.device_cache)
        if pairs:
            tables = predictor.of_pairs(pairs, options_of(arguments), Path(scratch).joinpath)
        else:
            tables = predictor.embeddings() if arguments.embeddings else predictor.of_nodes()
        if ranks.rank > 0:
            deque(tables, 0)
            return 0
        classes = "".join(saved.details["objective"].get("classes", ()))
        is_ascii = classes.isascii() and placement.store._arrays["id_text"].max() < 0x80
        out.parent.mkdir(parents=True, exist_ok=True)
        print(write_tables(out, tables, is_ascii))
    return 0
