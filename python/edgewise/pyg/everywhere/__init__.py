"""The hooks on all of a program but its layers, which `accelerate` does not set.

They could not be kept to one model's calls: a checkpointed function runs again outside them, and
must then draw the same numbers. Each module here that has a `hook()` sets its own.
"""

import sys
from functools import cache
from importlib import import_module
from pkgutil import walk_packages

from edgewise.pyg.everywhere.placing import replacements
from edgewise.pyg.patching import rebind


@cache
def _place() -> None:
    for found in walk_packages(__path__, f"{__name__}."):
        if hook := getattr(import_module(found.name), "hook", None):
            hook()


def set_hooks() -> None:
    """They act while `scope.is_everywhere`, also in modules that have imported PyG's functions."""
    _place()
    for module in list(sys.modules.values()):
        rebind(module, replacements)
