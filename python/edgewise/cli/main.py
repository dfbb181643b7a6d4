import argparse
import sys
from collections.abc import Sequence

from edgewise import __version__
from edgewise.cli import train

_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="edgewise", description="A native engine for graph neural networks in PyTorch."
    )
    parser.add_argument("--version", action="version", version=f"edgewise {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    # An abbreviated flag would break as soon as a later release adds a similar one.
    train.add_arguments(
        commands.add_parser(
            "train",
            help="train and evaluate a GNN on a PyG data set",
            formatter_class=argparse.ArgumentDefaultsHelpFormatter,
            allow_abbrev=False,
        )
    )
    arguments = parser.parse_args(argv)
    try:
        return arguments.run(arguments)
    except KeyboardInterrupt:
        print("edgewise: interrupted", file=sys.stderr)
        return _INTERRUPTED
