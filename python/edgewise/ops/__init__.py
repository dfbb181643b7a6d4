"""The ops, in a folder for each family. Defining one registers it, so no list names them."""

from importlib import import_module
from pkgutil import walk_packages


def register_all() -> None:
    for module in walk_packages(__path__, f"{__name__}."):
        import_module(module.name)
