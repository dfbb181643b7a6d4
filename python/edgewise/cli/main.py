import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from edgewise import __version__
from edgewise.cli import link, run
from edgewise.cli.arguments import BAD_USAGE
from edgewise.cli.memory import is_out_of_memory, keep_freed_memory
from edgewise.errors import CommandError, UsageError

_INTERRUPTED, _PIPE_CLOSED = 130, 141  # as a shell reports those signals
_COMMANDS = {
    "import": ("importing", "read a graph's files into a store"),
    "train": ("train", "train and evaluate a GNN on your files, a store or a PyG data set"),
    "predict": ("predict", "write a trained model's predictions or embeddings"),
    "partition": ("partition", "split a store's features across machines"),
    "run": ("run", "run a program with the stand-ins, and every PyG layer accelerated"),
    "doctor": ("doctor", "check every op on a device against the CPU"),
}


def _parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="edgewise", description="A native engine for graph neural networks in PyTorch."
    )
    parser.add_argument("--version", action="version", version=f"edgewise {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND", dest="command")
    for name, (module, summary) in _COMMANDS.items():
        # An abbreviated flag would break as soon as a later release adds a similar one.
        command = commands.add_parser(name, help=summary, allow_abbrev=False)
        if words[:1] == [name]:  # Most of the others would import torch.
            import_module(f"edgewise.cli.{module}").add_arguments(command)
    link.add_commands(commands)
    ours, theirs = run.split_command_line(words)
    return parser.parse_args(ours, argparse.Namespace(program=theirs))


def _execute(arguments: argparse.Namespace) -> int:
    try:
        return arguments.run(arguments)
    except BrokenPipeError:
        raise
    except (CommandError, OSError, FloatingPointError) as error:
        print(f"edgewise {arguments.command}: {error}", file=sys.stderr)
        return BAD_USAGE if isinstance(error, UsageError) else 1
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        cause = str(error).partition("\n")[0].rpartition("can't allocate memory: ")[2]
        print(f"edgewise {arguments.command}: out of memory. {cause}".rstrip(), file=sys.stderr)
        return 1


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if words[:1] in (["train"], ["predict"]):
        keep_freed_memory()
    try:
        try:
            return _execute(_parse(words))
        finally:
            print(end="", flush=True)
    except KeyboardInterrupt:
        print("edgewise: interrupted", file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:
        for stream in (1, 2):  # Python's last flush would complain.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        return _PIPE_CLOSED
