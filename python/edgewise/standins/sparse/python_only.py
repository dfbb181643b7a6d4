"""The methods that TorchScript cannot compile. They are attached once it has seen the classes."""

import textwrap
from typing import Any

import numpy as np
import torch
from torch import Tensor

from edgewise.standins.sparse import selection
from edgewise.standins.sparse.storage import SparseStorage, get_layout
from edgewise.standins.sparse.tensor import SparseTensor


def _tensors_of(holder: SparseStorage | SparseTensor) -> list[Tensor]:
    storage = holder.storage if isinstance(holder, SparseTensor) else holder
    return [field for field in vars(storage).values() if isinstance(field, Tensor)]


def share_memory_(self: Any) -> Any:
    for tensor in _tensors_of(self):
        tensor.share_memory_()
    return self


def is_shared(self: Any) -> bool:
    return all(tensor.is_shared() for tensor in _tensors_of(self))


def to(self: SparseTensor, *args: Any, **kwargs: Any) -> SparseTensor:
    device, dtype, non_blocking, _ = torch._C._nn._parse_to(*args, **kwargs)
    out = self if dtype is None else self.type(dtype, non_blocking)
    return out if device is None else out.to_device(device, non_blocking)


def cuda(self: SparseTensor, device: Any = None, non_blocking: bool = False) -> SparseTensor:
    return self.to_device(torch.device("cuda" if device is None else device), non_blocking)


def _indexed(src: SparseTensor, dim: int, item: Any) -> SparseTensor:
    if isinstance(item, slice):
        start, stop, step = item.indices(src.size(dim))
        if step == 1:
            return selection.narrow(src, dim, start, max(stop - start, 0))
        item = list(range(start, stop, step))
    if isinstance(item, list):
        item = torch.tensor(item, dtype=None if item else torch.int64, device=src.device())
    if not isinstance(item, (int, np.integer, np.ndarray, Tensor)):
        raise IndexError(f"a SparseTensor cannot be indexed by a {type(item).__name__}")
    item = torch.as_tensor(item, device=src.device())
    if item.ndim == 0:
        return selection.select(src, dim, int(item))
    choose = selection.masked_select if item.dtype == torch.bool else selection.index_select
    return choose(src, dim, item)


def getitem(self: SparseTensor, index: Any) -> SparseTensor:
    """Each index selects along its own dimension, and none is dropped."""
    items = list(index) if isinstance(index, tuple) else [index]
    gaps = [i for i, item in enumerate(items) if item is Ellipsis]
    if len(gaps) > 1 or len(items) - len(gaps) > self.dim():
        raise IndexError(f"too many indices for a SparseTensor of {self.dim()} dimensions")
    for gap in gaps:
        items[gap : gap + 1] = [slice(None)] * (self.dim() + 1 - len(items))
    out = self
    for dim, item in enumerate(items):
        if not (isinstance(item, slice) and item == slice(None)):
            out = _indexed(out, dim, item)
    return out


def describe(self: SparseTensor) -> str:
    fields = zip(("row", "col", "val"), self.coo(), strict=True)
    lines = [
        f"{name}={textwrap.indent(repr(x), '    ')[4:]}" for name, x in fields if x is not None
    ]
    lines.append(f"size={tuple(self.sizes())}, nnz={self.nnz()}, density={self.density():.2%}")
    name = type(self).__name__
    indented = textwrap.indent(",\n".join(lines), " " * (len(name) + 1))
    return f"{name}({indented.lstrip()})"


def from_scipy(mat: Any, has_value: bool = True) -> SparseTensor:
    mat = mat.tocsr()
    rowptr, col = (torch.tensor(index, device="cpu") for index in (mat.indptr, mat.indices))
    value = torch.tensor(mat.data, device="cpu") if has_value else None
    return SparseTensor(None, rowptr, col, value, mat.shape)


def to_scipy(
    self: SparseTensor, layout: str | None = None, dtype: torch.dtype | None = None
) -> Any:
    import scipy.sparse

    if self.dim() != 2:
        raise ValueError("to_scipy: each entry must be a single number")
    layout = get_layout(layout)
    major, minor, value = getattr(self, layout)()
    value = self._values(dtype) if value is None else value
    major, minor, value = (part.numpy(force=True) for part in (major, minor, value))
    parts = (value, (major, minor)) if layout == "coo" else (value, minor, major)
    return getattr(scipy.sparse, f"{layout}_matrix")(parts, self.sparse_sizes())


def is_scalar(other: Any) -> bool:
    return isinstance(other, (int, float))


METHODS = {
    "share_memory_": share_memory_,
    "is_shared": is_shared,
    "to": to,
    "cuda": cuda,
    "__getitem__": getitem,
    "__repr__": describe,
    "from_scipy": staticmethod(from_scipy),
    "to_scipy": to_scipy,
}
