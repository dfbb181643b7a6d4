"""What a SparseTensor takes over from torch's sparse tensors.

PyG's ToSparseTensor makes one of those where torch_sparse is missing, and programs are written so.
"""

from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor

from edgewise.standins.layouts import lacks_sparse_layouts
from edgewise.standins.sparse.multiplying import spmm, spspmm
from edgewise.standins.sparse.selection import t
from edgewise.standins.sparse.tensor import SparseTensor

_PRODUCTS = (torch.mm, torch.spmm, torch.matmul, torch.sparse.mm)


def _product(
    left: SparseTensor | Tensor, right: SparseTensor | Tensor, reduce: str = "sum"
) -> SparseTensor | Tensor:
    if isinstance(left, SparseTensor):
        if isinstance(right, SparseTensor):
            return spspmm(left, right, reduce)
        if right.ndim == 1:
            return spmm(left, right.unsqueeze(1), reduce).squeeze(1)
        return spmm(left, right, reduce)
    assert isinstance(right, SparseTensor)
    if left.ndim == 1:
        return spmm(t(right), left.unsqueeze(1), reduce).squeeze(1)
    return spmm(t(right), left.mT, reduce).mT


def _torch_function(
    kind: type,
    function: Callable[..., object],
    types: object,
    args: Sequence[object] = (),
    kwargs: Mapping[str, object] | None = None,
) -> object:
    if function not in _PRODUCTS:  # A scripted module, for one, takes the matrix as it is.
        with torch._C.DisableTorchFunctionSubclass():
            return function(*args, **kwargs or {})
    if any(isinstance(x, SparseTensor) and lacks_sparse_layouts(x.storage.col()) for x in args):
        return _product(*args, **kwargs or {})  # type: ignore[arg-type]
    operands = (x.to_torch_sparse_csr_tensor() if isinstance(x, SparseTensor) else x for x in args)
    return function(*operands, **kwargs or {})


def _size(self: SparseTensor, dim: int | None = None) -> int | torch.Size:
    return torch.Size(self.sizes()) if dim is None else self.sizes()[dim]


def _to_coo(self: SparseTensor) -> Tensor:
    return self.to_torch_sparse_coo_tensor().coalesce()


METHODS = {
    "__torch_function__": classmethod(_torch_function),
    "size": _size,
    "shape": property(_size),
    "crow_indices": lambda self: self.storage.rowptr(),
    "col_indices": lambda self: self.storage.col(),
    "values": lambda self: self._values(None),
    "_nnz": SparseTensor.nnz,
    "to_sparse": _to_coo,
    "to_sparse_coo": _to_coo,
    "to_sparse_csr": SparseTensor.to_torch_sparse_csr_tensor,
    "to_sparse_csc": SparseTensor.to_torch_sparse_csc_tensor,
}
