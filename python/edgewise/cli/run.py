"""`edgewise run`: this process becomes the program, in an environment that switches Edgewise on."""

import argparse
import os
import signal
import sys

from edgewise import standins
from edgewise.cli.command_line import command_for
from edgewise.cli.memory import pool_library
from edgewise.pyg import children
from edgewise.pyg.linked import REPORT_VARIABLE, RUN_VARIABLE

_USAGE = """%(prog)s [--report] [python] [OPTION ...] (SCRIPT | -m MODULE | -c CODE) [ARGUMENT ...]
       %(prog)s [--report] COMMAND [ARGUMENT ...]"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = _USAGE
    parser.description = "Runs what would follow `python`, or a command such as pytest or torchrun."
    parser.add_argument(
        "--report",
        action="store_true",
        help="at the end, print what was fused and where the time went to standard error",
    )
    parser.set_defaults(run=run)


def split_command_line(argv: list[str]) -> tuple[list[str], list[str]]:
    """Our arguments and the program's. argparse would alter the program's, for example a `--`."""
    if argv[:1] == ["run"]:
        for position, word in enumerate(argv[1:], 1):
            if word == "--":
                return argv[:position], argv[position + 1 :]
            if word != "-h" and not word.startswith("--"):
                return argv[:position], argv[position:]
    return argv, []


def run(arguments: argparse.Namespace) -> int:
    command = command_for(arguments.program)
    if not children.are_switched_on():
        standins.announce_shadowed()
    children.put_boot_folder_first()
    os.environ[RUN_VARIABLE] = str(os.getpid())
    os.environ["EDGEWISE_RUN_POOL"] = pool_library() or ""
    if arguments.report:
        os.environ[REPORT_VARIABLE] = "1"
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    sys.stderr.flush()
    os.execv(command[0], command)
