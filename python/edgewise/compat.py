"""What differs between versions of torch and PyG. Importing this imports neither."""

import importlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

PYG = "torch_geometric"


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


def constant_when_compiled(function: Callable[..., object]) -> None:
    """This is `assume_constant_result`, less its import."""
    vars(function)["_dynamo_marked_constant"] = True
