"""Giving classes and functions the module names that they have in the real packages."""

import sys
import types
import warnings
from collections.abc import Mapping
from importlib.machinery import ModuleSpec

import torch


def script_class(kind: type, module: str) -> None:
    """Gives a class the module that pickles know it by, and compiles it where torch can."""
    sys.modules.setdefault(module, sys.modules[kind.__module__])
    own, kind.__module__ = kind.__module__, module
    if hasattr(torch.jit, "script") and sys.modules[module] is sys.modules[own]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that TorchScript is deprecated
            torch.jit.script(kind, _frames_up=1)  # Names are looked up in our caller.


def publish(package: str, contents: Mapping[str, Mapping[str, object]]) -> None:
    """Makes the submodules of `package`. As in the real one, a function hides its namesake."""
    for name, members in contents.items():
        module = sys.modules[f"{package}.{name}"] = types.ModuleType(f"{package}.{name}")
        vars(module).update(members, __spec__=ModuleSpec(module.__name__, None), __path__=[])
        parent, _, own = module.__name__.rpartition(".")
        beside = vars(sys.modules[parent])
        if not callable(beside.get(own)):
            beside[own] = module


def named(module: types.ModuleType, names: str) -> dict[str, object]:
    return {name: getattr(module, name) for name in names.split()}
