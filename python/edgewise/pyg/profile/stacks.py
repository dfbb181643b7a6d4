"""A stack of the program's, and whose code each of its frames runs."""

import os
import re
import sys
import sysconfig
from collections.abc import Iterable, Mapping
from enum import Enum, auto
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

import torch
from torch_geometric.nn import MessagePassing

from edgewise.pyg import guarding, hooks, patching, records

# The extension gives each frame's code, globals, offset and line, and the layer of `LAYER_CALL`.
RawFrame = tuple[CodeType, Mapping[str, object], int, int, object]

LAYER_CALL = MessagePassing.__call__.__code__

_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep
_PROFILE = os.path.dirname(__file__) + os.sep
_HOOKS = (guarding.__file__, hooks.__file__, patching.__file__)
_LIBRARIES = (sysconfig.get_path("stdlib") + os.sep, torch.__file__.rpartition("torch")[0])
_INSTALLED = re.compile(r"/(site|dist)-packages/")
_WRITTEN_BY_PYG = re.compile(r"_(propagate|edge_updater)$")  # from a template, for each layer


class Owner(Enum):
    USER = auto()
    EDGEWISE = auto()
    HOOK = auto()  # also ours, but it only passes a call on
    PROFILE = auto()
    TORCH = auto()
    PYG = auto()
    IMPORTER = auto()
    LIBRARY = auto()


class Frame(NamedTuple):
    owner: Owner
    module: str
    code: CodeType
    offset: int
    line: int
    # In a layer's call. The layer itself would be kept alive.
    layer: str = ""
    outcome: str = ""


Stack = list[Frame]  # innermost first


def _is_the_program(module: str) -> bool:
    """`-m` may name a package that is installed."""
    package = getattr(sys.modules.get("__main__"), "__package__", None) or "__main__"
    return module.partition(".")[0] in ("__main__", package.partition(".")[0])


@lru_cache(maxsize=4096)
def _owner_of(file: str, module: str) -> Owner:
    package = module.partition(".")[0]
    if file.startswith(_PROFILE):
        return Owner.PROFILE
    if file.startswith(_PACKAGE) or package == "edgewise":
        return Owner.HOOK if file in _HOOKS else Owner.EDGEWISE
    if file.startswith("<frozen importlib"):
        return Owner.IMPORTER
    if package == "torch":
        return Owner.TORCH
    if package == "torch_geometric" or _WRITTEN_BY_PYG.search(module):
        return Owner.PYG
    is_foreign = file.startswith(("<", *_LIBRARIES)) or _INSTALLED.search(file)
    return Owner.USER if not is_foreign or _is_the_program(module) else Owner.LIBRARY


def stack_of(frames: Iterable[RawFrame]) -> Stack:
    stack = []
    for code, names, offset, line, layer in frames:
        module = str(names.get("__name__", ""))
        call = () if layer is None else (type(layer).__name__, records.latest_outcome_of(layer))
        stack.append(Frame(_owner_of(code.co_filename, module), module, code, offset, line, *call))
    return stack


def within_users_code(stack: Stack) -> Stack:
    """The frames that the user's innermost line has called."""
    for depth, frame in enumerate(stack):
        if frame.owner is Owner.USER:
            return stack[:depth]
    return stack


def users_line(stack: Stack) -> tuple[str, int]:
    for frame in stack:
        if frame.owner is Owner.USER:
            return frame.code.co_filename, frame.line
    return "", 0
