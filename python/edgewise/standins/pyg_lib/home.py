"""The folder in which pyg_lib would keep data."""

import os

_home: list[str] = []


def set_home_dir(path: str) -> None:
    _home[:] = [path]


def get_home_dir() -> str:
    path = _home[0] if _home else os.getenv("PYG_LIB_HOME", "~/.cache/pyg_lib")
    path = os.path.expanduser(path)
    os.makedirs(path, exist_ok=True)
    return path
