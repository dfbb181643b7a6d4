"""`matrix[...]`."""

import numpy as np
import torch
from torch import Tensor

from edgewise.standins.sparse import selection
from edgewise.standins.sparse.tensor import SparseTensor


def _indexed(src: SparseTensor, dim: int, item: object) -> SparseTensor:
    if isinstance(item, slice):
        start, stop, step = item.indices(src.size(dim))
        if step == 1:
            return selection.narrow(src, dim, start, max(stop - start, 0))
        item = list(range(start, stop, step))
    if isinstance(item, list):
        item = torch.tensor(item, dtype=None if item else torch.int64, device=src.device())
    if not isinstance(item, (int, np.integer, np.ndarray, Tensor)):
        raise IndexError(f"a SparseTensor cannot be indexed by a {type(item).__name__}")
    index = torch.as_tensor(item, device=src.device())
    if index.ndim == 0:
        return selection.select(src, dim, int(index))
    choose = selection.masked_select if index.dtype == torch.bool else selection.index_select
    return choose(src, dim, index)


def getitem(self: SparseTensor, index: object) -> SparseTensor:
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
