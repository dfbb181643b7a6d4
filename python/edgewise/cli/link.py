"""`edgewise link` and `unlink`: what `edgewise run` does, for every program of an environment."""

import argparse
import sys
import sysconfig
from pathlib import Path

from edgewise.pyg.children import BOOT_FOLDER

_MODULE = "_edgewise_link"
_FAILURE = 1


def add_commands(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    texts = {
        link: "make `edgewise run` permanent in this environment",
        unlink: "undo `edgewise link`",
    }
    for command, text in texts.items():
        commands.add_parser(command.__name__, help=text, description=text).set_defaults(run=command)


def _files() -> tuple[Path, Path]:
    folder = Path(sysconfig.get_path("purelib"))
    return folder / f"{_MODULE}.py", folder / f"{_MODULE}.pth"


def _failed(command: str, error: OSError) -> int:
    print(f"edgewise {command}: {error.filename}: {error.strerror}", file=sys.stderr)
    return _FAILURE


def link(_: argparse.Namespace) -> int:
    module, starter = _files()
    try:
        module.write_bytes(Path(BOOT_FOLDER, module.name).read_bytes())
        starter.write_text(f"import {_MODULE}; {_MODULE}.watch()\n")
    except OSError as error:
        return _failed("link", error)
    print(f"Linked {sys.prefix}. `edgewise unlink` undoes it.")
    return 0


def unlink(_: argparse.Namespace) -> int:
    module, starter = _files()
    was_linked = starter.exists()
    try:
        for file in (starter, module, *module.parent.glob(f"__pycache__/{_MODULE}.*")):
            file.unlink(missing_ok=True)
    except OSError as error:
        return _failed("unlink", error)
    print(f"Unlinked {sys.prefix}." if was_linked else f"{sys.prefix} was not linked.")
    return 0
