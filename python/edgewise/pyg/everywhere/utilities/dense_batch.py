"""`to_dense_batch`."""

import torch
from torch import Tensor
from torch_geometric.experimental import is_experimental_mode_enabled
from torch_geometric.utils import _to_dense_batch
from torch_geometric.utils._to_dense_batch import to_dense_batch as pyg_to_dense_batch

from edgewise.dispatch.dtypes import VALUE_DTYPES
from edgewise.ops.structure.padding import PaddedLayout, PadRows
from edgewise.pyg.everywhere.placing import before_function
from edgewise.pyg.everywhere.utilities.accepting import (
    check_size,
    is_eager,
    is_index,
    is_plain,
    result_of,
)
from edgewise.pyg.refusal import Unfused, require


def _fill_for(x: Tensor, value: float) -> Tensor | None:
    """None for bytes that are all zero."""
    require(isinstance(value, (int, float)), "its fill_value is not a plain number")
    if str(value) in ("0", "0.0"):
        return None
    try:
        return torch.as_tensor(value, dtype=x.dtype)
    except (OverflowError, RuntimeError, ValueError):
        raise Unfused("its fill_value does not fit its dtype") from None


def to_dense_batch(
    x: Tensor,
    batch: Tensor | None = None,
    fill_value: float = 0.0,
    max_num_nodes: int | None = None,
    batch_size: int | None = None,
) -> tuple[Tensor, Tensor] | None:
    if batch is None and max_num_nodes is None:  # That is only a view.
        return None
    require(is_eager(x) and x.ndim > 0, "its x is not a plain tensor")
    require(not is_experimental_mode_enabled("disable_dynamic_shapes"), "dynamic shapes are off")
    if is_eager(batch):
        if batch.dtype == torch.int32:  # PyG numbers the padded rows in this dtype.
            return pyg_to_dense_batch(x, batch.long(), fill_value, max_num_nodes, batch_size)
        if batch.numel() == 0 and batch_size is None:
            return pyg_to_dense_batch(x, batch, fill_value, max_num_nodes or 0, 0)
    require(is_plain(x) and x.dtype in VALUE_DTYPES, "its x is not real, and on the CPU")
    graphs = torch.zeros(x.shape[0], dtype=torch.int64) if batch is None else batch
    require(is_index(graphs) and graphs.shape[0] == x.shape[0], "its batch is not a plain list")
    check_size(max_num_nodes)
    check_size(batch_size)
    fill = _fill_for(x, fill_value)
    ptr, mask = result_of(PaddedLayout("to_dense_batch", graphs, batch_size, max_num_nodes))
    return PadRows(x, ptr, mask.shape[1], fill).run(), mask


def hook() -> None:
    before_function(_to_dense_batch, "to_dense_batch", to_dense_batch)
