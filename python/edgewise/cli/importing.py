"""`edgewise import`"""

import argparse
import codecs
import dataclasses
from functools import partial
from pathlib import Path

from edgewise.errors import UsageError
from edgewise.ingest.options import Options


def _names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",") if name.strip())


def _delimiter(text: str) -> str:
    letter = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(letter) != 1 or not letter.isascii() or letter in '"\r\n':
        raise argparse.ArgumentTypeError(f"{text!r} is not one character, `tab` or `space`")
    return letter


def _encoding(text: str) -> str:
    try:
        b"a".decode(text, "ignore")
    except LookupError:
        raise argparse.ArgumentTypeError(f"{text} is not a known encoding") from None
    return codecs.lookup(text).name


def add_text_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("text files, where they are ambiguous").add_argument
    add("--header", choices=["auto", "yes", "no"], help="whether a list of edges has one")
    add("--delimiter", type=_delimiter, help="one character, `tab` or `space`")
    add("--comments", choices=["yes", "no"], help="whether #, % or // makes a line a comment")
    add("--quotes", choices=["yes", "no"], help="whether quotes enclose cells, or are their text")
    add("--sheet", metavar="NAME", help="of a workbook that has several")
    add("--encoding", type=_encoding, help="such as cp1252 (default: UTF-8, or UTF-16 with a BOM)")
    add("--source", metavar="COLUMN", help="where an edge starts; a name, or a number from 1")
    add("--target", metavar="COLUMN", help="where it ends")


def add_file_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the graph").add_argument
    add_files = partial(add, type=Path, metavar="FILE", action="append")
    add_files(
        "--edges", help="a table, a matrix or an array; repeat it, or give a folder, for parts"
    )
    add_files("--nodes", help="a table with a row for each node")
    add_files("--features", help="an array, a table, or JSON lists")
    add("--dataset", metavar="NAME", help="PyG's or OGB's, such as Cora or ogbn-arxiv")
    add("--root", metavar="DIR", help="where the data set is (default: data)")
    add("--directed", action="store_true", help="do not add the reverse of each edge")
    add(
        "--bipartite",
        action=argparse.BooleanOptionalAction,
        help="whether the two ends are two kinds of node, each with ids of its own",
    )
    add(
        "--node-kind",
        action="append",
        metavar="END",
        help="source or target: whose table each --nodes is, in a bipartite graph",
    )
    add("--feature-kind", metavar="END", help="likewise for --features")
    add("--adjacency", action="store_true", help="--edges is a matrix, not a list of edges")
    add("--time", metavar="COLUMN", help="of the edges, the nodes or both: numbers or dates")
    add("--weight", metavar="COLUMN", help="of the edges")
    add("--edge-split", metavar="COLUMN", help="of the edges: train, validation or test")
    add(
        "--duplicates",
        choices=["mean", "sum", "min", "max"],
        help="how a repeated edge's weights merge (default: mean)",
    )
    add("--id", metavar="COLUMN", help="of the nodes (default: id, or the first)")
    add("--label", metavar="COLUMN", help="of the nodes: what to predict")
    add("--split", metavar="COLUMN", help="of the nodes: train, validation or test")
    add("--columns", type=_names, metavar="A,B,...", help="the features (default: all the others)")
    add("--categorical", type=_names, metavar="A,B,...", help="numbers that are categories")
    add("--add-nodes", action="store_true", help="accept ends that have no row of their own")
    add("--feature-rows", choices=["id", "table"], help="the order of an array's rows")
    add("--float16", action="store_true", help="store the features in half the space")
    add("--node-header", choices=["auto", "yes", "no"], help="whether a table of nodes has one")
    add("--node-sheet", metavar="NAME", help="the nodes' sheet, if it is not --sheet")
    add("--decimal", choices=[".", ","], help="the decimal mark, where it is ambiguous")
    add("--dates", choices=["dmy", "mdy"], help="whether 01/02/2024 has its day or month first")
    add("--missing", metavar="TEXT", action="append", help="a cell that means no value, such as -1")
    add_text_options(parser)


def options_of(arguments: argparse.Namespace) -> Options:
    names = (field.name for field in dataclasses.fields(Options))
    given = {name: getattr(arguments, name, None) for name in names}
    given = {name: tuple(each) if isinstance(each, list) else each for name, each in given.items()}
    return Options(**{name: value for name, value in given.items() if value is not None})


def import_into(out: Path, options: Options) -> None:
    from edgewise.ingest.importer import import_graph

    if bool(options.edges) == bool(options.dataset):
        raise UsageError("give either --edges or --dataset")
    for topic, finding in import_graph(options, out):
        print(f"{topic:10}{finding}", flush=True)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("out", type=Path, metavar="OUT", help="the store's folder")
    add_file_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    import_into(arguments.out, options_of(arguments))
    print(f"{'store':10}{arguments.out}")
    return 0
