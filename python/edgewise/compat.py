"""What differs between versions of torch and PyG. Importing this imports neither."""

import importlib
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from types import FunctionType, MethodType
from typing import TypeVar

PYG = "torch_geometric"

Function = TypeVar("Function", bound=Callable[..., object])


def _unscripted(code: object, **_: object) -> object:
    return code


def forget_failed_pyg_import() -> None:
    """It leaves the submodules that it had finished, and every later attempt trips over them."""
    remains = [name for name in list(sys.modules) if name.startswith(f"{PYG}.")]
    if not remains:
        return
    from torch.utils.data import IterDataPipe

    for name in remains:
        del sys.modules[name]
    # PyG registers its transforms here, and torch refuses a name that is taken.
    for name, function in list(IterDataPipe.functions.items()):
        if any(kind.__module__ in remains for kind in getattr(function, "args", ())[:1]):
            del IterDataPipe.functions[name]


@contextmanager
def importing_pyg() -> Iterator[None]:
    """PyG 2.8 scripts two helper classes as it is imported, and torch 2.16 has no `jit.script`.

    The classes work as plain Python, so the name is lent for the length of the import.
    """
    import torch

    forget_failed_pyg_import()
    lends_script = not hasattr(torch.jit, "script")
    if lends_script:
        vars(torch.jit)["script"] = _unscripted
    try:
        yield
    finally:
        if lends_script:
            del vars(torch.jit)["script"]


def import_pyg() -> None:
    """Its import may set the hooks, so it must come before that of any module that they need."""
    importlib.import_module(PYG)


@cache
def pyg_folder() -> str:
    """With a separator at its end. PyG must have been imported."""
    return os.path.join(os.path.dirname(sys.modules[PYG].__file__ or ""), "")


def is_pygs(value: object) -> bool:
    """Whether a function or method is PyG's own. Not by `__module__`, which a wrapper copies."""
    function = value.__func__ if isinstance(value, MethodType) else value
    return (
        isinstance(function, FunctionType)
        and function.__globals__.get("__name__", "").startswith("torch_geometric.")
        and function.__code__.co_filename.startswith(pyg_folder())
    )


def constant_when_compiled(function: Function) -> Function:
    """This is `assume_constant_result`, less its import."""
    vars(function)["_dynamo_marked_constant"] = True
    return function
