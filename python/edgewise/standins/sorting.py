"""The `index_sort` of pyg_lib and torch_sparse."""

import torch
from torch import Tensor

from edgewise.dispatch.dtypes import INDEX_DTYPES
from edgewise.ops.sorting import functions as sort
from edgewise.standins.registering import operator


@operator("edgewise::library_ops_index_sort", "pyg::index_sort")
def index_sort(inputs: Tensor, max_value: int | None = None) -> tuple[Tensor, Tensor]:
    """PyG calls it in place of `Tensor.sort`, so it takes and returns whatever that does."""
    if type(inputs) is Tensor and inputs.ndim == 1 and inputs.dtype in INDEX_DTYPES:
        return torch.return_types.sort(sort.index_sort(inputs))
    return torch.sort(inputs, stable=True)
