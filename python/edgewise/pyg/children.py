"""Switching Edgewise on in the Python processes that this one starts."""

import os
from collections.abc import Callable
from functools import cache

# Python runs the `sitecustomize` in it as it starts, if the folder is on PYTHONPATH.
BOOT_FOLDER = os.path.join(os.path.dirname(os.path.dirname(__file__)), "boot")


def _python_path() -> list[str]:
    text = os.environ.get("PYTHONPATH")
    return text.split(os.pathsep) if text else []


def are_switched_on() -> bool:
    return BOOT_FOLDER in _python_path()


def put_boot_folder_first() -> None:
    others = (folder for folder in _python_path() if folder != BOOT_FOLDER)
    os.environ["PYTHONPATH"] = os.pathsep.join([BOOT_FOLDER, *others])


class _Call:
    """Loading its pickle makes the call."""

    def __init__(self, function: Callable[[], None]) -> None:
        self.function = function

    def __reduce__(self) -> tuple[Callable[[], None], tuple[()]]:
        return self.function, ()


@cache
def _call_in_spawned(function: Callable[[], None]) -> None:
    from multiprocessing import spawn

    stock = spawn.get_preparation_data
    spawn.get_preparation_data = lambda name: {**stock(name), __name__: _Call(function)}


def switch_on(install: Callable[[], None]) -> None:
    put_boot_folder_first()
    _call_in_spawned(install)  # These inherit `python -I`, and then ignore PYTHONPATH.
