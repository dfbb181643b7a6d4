"""Methods for moving, sharing and printing, which TorchScript cannot compile."""

import textwrap
from typing import Any, TypeVar

import torch
from torch import Tensor

from edgewise.standins.sparse.storage import SparseStorage
from edgewise.standins.sparse.tensor import SparseTensor

Holder = TypeVar("Holder", SparseStorage, SparseTensor)


def _tensors_of(holder: SparseStorage | SparseTensor) -> list[Tensor]:
    storage = holder.storage if isinstance(holder, SparseTensor) else holder
    return [field for field in vars(storage).values() if isinstance(field, Tensor)]


def share_memory_(self: Holder) -> Holder:
    for tensor in _tensors_of(self):
        tensor.share_memory_()
    return self


def is_shared(self: SparseStorage | SparseTensor) -> bool:
    return all(tensor.is_shared() for tensor in _tensors_of(self))


def to(self: SparseTensor, *args: Any, **kwargs: Any) -> SparseTensor:
    device, dtype, non_blocking, _ = torch._C._nn._parse_to(*args, **kwargs)
    out = self if dtype is None else self.type(dtype, non_blocking)
    return out if device is None else out.to_device(device, non_blocking)


def cuda(
    self: SparseTensor, device: torch.device | str | int | None = None, non_blocking: bool = False
) -> SparseTensor:
    return self.to_device(torch.device("cuda" if device is None else device), non_blocking)


def describe(self: SparseTensor) -> str:
    fields = zip(("row", "col", "val"), self.coo(), strict=True)
    lines = [
        f"{name}={textwrap.indent(repr(x), '    ')[4:]}" for name, x in fields if x is not None
    ]
    lines.append(f"size={tuple(self.sizes())}, nnz={self.nnz()}, density={self.density():.2%}")
    name = type(self).__name__
    indented = textwrap.indent(",\n".join(lines), " " * (len(name) + 1))
    return f"{name}({indented.lstrip()})"


def is_scalar(other: Any) -> bool:  # TorchScript has no `object`.
    return isinstance(other, (int, float))
