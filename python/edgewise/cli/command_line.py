"""The command that the words after `edgewise run` stand for."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from itertools import takewhile

from edgewise.errors import UsageError

_OWN_PYTHON = ("python", "python3", f"python3.{sys.version_info.minor}")
_PYTHON = re.compile(r"python[\d.]*")
# Python's flags, then perhaps an option that takes a value, then that value if it is attached.
_OPTION = re.compile(r"-([^-cmWX]*)([cmWX]?)(.*)", re.DOTALL)


def _own_options() -> list[str]:
    """The options in `python -u -m edgewise run`, as torchrun writes it."""
    before = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv)]
    return before[:-1] if before[-1:] == ["-m"] else []


def _check_options(arguments: list[str]) -> None:
    words = iter(arguments)
    for word in takewhile(lambda word: word.startswith("-") and word not in ("-", "--"), words):
        flags, valued, value = _OPTION.findall(word)[0]
        for flag in set(flags) & set("EIS"):
            raise UsageError(
                f"Python's -{flag} would leave Edgewise off; leave it out, or call "
                "edgewise.install() in the program"
            )
        if valued in ("c", "m"):
            return
        if valued and not value:
            next(words, None)


def _is_for_python(path: str) -> bool:
    """Whether it is Python source, bytecode or an archive, and not a binary or a shell script."""
    if os.path.isdir(path) or path.endswith(".py"):
        return True
    with open(path, "rb") as file:
        line = file.readline(256)
    return not line.startswith((b"\x7fELF", b"#!")) or (line[:2] == b"#!" and b"python" in line)


def _find_command(name: str) -> str | None:
    return shutil.which(
        name, path=os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    )


def _check_has_edgewise(python: str) -> None:
    # From the root folder, or a checkout's `edgewise` folder would pass for the package.
    probe = [os.path.abspath(python), "-c", "import edgewise.pyg.linked"]
    if subprocess.run(probe, capture_output=True, cwd="/").returncode:
        raise UsageError(f"Edgewise is not installed for {python}")


def _with_own_python(arguments: list[str]) -> list[str]:
    arguments = [*_own_options(), *arguments]
    _check_options(arguments)
    return [sys.executable, *arguments]


def command_for(words: list[str]) -> list[str]:
    if not words:
        raise UsageError("give a script, -m MODULE, -c CODE or a command")
    name, *arguments = words
    if name.startswith("-"):
        return _with_own_python(words)
    is_here = os.path.isfile(name) or os.path.isfile(os.path.join(name, "__main__.py"))
    if name in _OWN_PYTHON and not is_here:
        return _with_own_python(arguments)
    path = name if is_here else _find_command(name)
    if path is None and not os.path.isdir(name):
        raise UsageError(f"{name} does not exist")
    if is_here and not os.access(name, os.R_OK):
        raise UsageError(f"{name} cannot be read")
    if path is None or (is_here and _is_for_python(name)):
        return _with_own_python(words)
    if not os.access(path, os.X_OK):
        raise UsageError(f"{name} is neither a Python program nor executable")
    if _PYTHON.fullmatch(os.path.basename(path)):
        _check_options(arguments)
        _check_has_edgewise(path)
    return [path, *arguments]
