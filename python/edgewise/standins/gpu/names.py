"""Leaving the real packages' operator names free, so that their libraries can be loaded later.

A library defines its operators as it is loaded, and aborts the process if a name is taken. So
where there is a GPU build, `torch.ops.pyg.knn` is only an attribute, which holds our operator.
"""

import functools
import re
from collections.abc import Callable
from os import PathLike
from typing import IO

import torch

from edgewise.standins.gpu.libraries import NAMESPACES, gpu_libraries

# For each name, what would define it after all; None once it has.
_withheld: dict[str, Callable[[], None] | None] = {}


def is_taken(namespace: str) -> bool:
    return any(name.startswith(f"{namespace}::") for name in torch._C._dispatch_get_all_op_names())


@functools.cache
def stays_free(namespace: str) -> bool:
    package = next((name for name, own in NAMESPACES.items() if own == namespace), None)
    return package is not None and bool(gpu_libraries(package)) and not is_taken(namespace)


def lend_name(namespace: str, name: str, own: str, define: Callable[[], None]) -> None:
    if not _withheld and hasattr(torch.jit, "load"):
        torch.jit.load = _defining_on_demand(torch.jit.load)
    _withheld[f"{namespace}::{name}"] = define
    setattr(getattr(torch.ops, namespace), name, getattr(torch.ops.edgewise, own))


def _defines_for(error: RuntimeError) -> bool:
    unknown = re.search(r"Unknown builtin op: (\w+::\w+)", str(error))
    if not (unknown and (define := _withheld.get(unknown[1]))):
        return False
    _withheld[unknown[1]] = None
    define()
    return True


def _defining_on_demand(load: Callable[..., object]) -> Callable[..., object]:
    """A saved TorchScript module may name those operators, and does not look in `torch.ops`."""

    @functools.wraps(load)
    def loaded(f: str | PathLike[str] | IO[bytes], *args: object, **kwargs: object) -> object:
        file = None if isinstance(f, (str, PathLike)) else f
        start = 0 if file is None else file.tell()
        while True:
            try:
                return load(f, *args, **kwargs)
            except RuntimeError as error:
                if not _defines_for(error):
                    raise
            if file is not None:
                file.seek(start)

    return loaded
