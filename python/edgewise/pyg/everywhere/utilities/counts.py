"""PyG's utilities that hold a count or an id in half precision. They get a wider type instead.

That works on every device. Within a layer's call they stay as they are, since trained weights
depend on the layer's definition.
"""

import torch
from torch import Tensor
from torch_geometric.utils import _degree, _normalized_cut, _scatter, laplacian
from torch_geometric.utils._degree import degree as pyg_degree
from torch_geometric.utils._normalized_cut import normalized_cut as pyg_normalized_cut
from torch_geometric.utils._scatter import group_argsort as pyg_group_argsort
from torch_geometric.utils.laplacian import get_laplacian as pyg_get_laplacian

from edgewise.dispatch.dtypes import accumulator_dtype
from edgewise.pyg import scope
from edgewise.pyg.everywhere.placing import before_function
from edgewise.pyg.everywhere.utilities.accepting import is_eager

_LAST_FLOAT32_COUNT = 1 << 24


def _is_half(dtype: torch.dtype) -> bool:
    return accumulator_dtype(dtype) != dtype


def _may_widen(tensor: object) -> bool:
    return is_eager(tensor) and not scope.thread.is_inside


def degree(
    index: Tensor, num_nodes: int | None = None, dtype: torch.dtype | None = None
) -> Tensor | None:
    wanted = dtype or torch.get_default_dtype()
    is_long = (
        wanted == torch.float32 and type(index) is Tensor and index.numel() > _LAST_FLOAT32_COUNT
    )
    if not ((is_long or _is_half(wanted)) and _may_widen(index)):
        return None
    return pyg_degree(index, num_nodes, torch.int64).to(wanted)


def normalized_cut(
    edge_index: Tensor, edge_attr: Tensor, num_nodes: int | None = None
) -> Tensor | None:
    if not (_may_widen(edge_attr) and _is_half(edge_attr.dtype)):
        return None
    return pyg_normalized_cut(edge_index, edge_attr.float(), num_nodes).to(edge_attr.dtype)


def get_laplacian(
    edge_index: Tensor,
    edge_weight: Tensor | None = None,
    normalization: str | None = None,
    dtype: torch.dtype | None = None,
    num_nodes: int | None = None,
) -> tuple[Tensor, Tensor] | None:
    if not _may_widen(edge_index if edge_weight is None else edge_weight):
        return None
    wanted = (dtype or torch.get_default_dtype()) if edge_weight is None else edge_weight.dtype
    if not _is_half(wanted):
        return None
    wide = None if edge_weight is None else edge_weight.float()
    edges, weights = pyg_get_laplacian(edge_index, wide, normalization, torch.float32, num_nodes)
    return edges, weights.to(wanted)


def group_argsort(src: Tensor, *args: object, **kwargs: object) -> Tensor | None:
    """PyG sorts by the sum of each value and its group's id. An empty result is an index too."""
    if not _may_widen(src):
        return None
    if src.numel() == 0 and src.dtype != torch.int64:
        return pyg_group_argsort(src.long(), *args, **kwargs)
    if not _is_half(src.dtype):
        return None
    wide = torch.float32 if src.device.type == "mps" else torch.float64
    return pyg_group_argsort(src.to(wide), *args, **kwargs)


def hook() -> None:
    before_function(_degree, "degree", degree)
    before_function(_normalized_cut, "normalized_cut", normalized_cut)
    before_function(laplacian, "get_laplacian", get_laplacian)
    before_function(_scatter, "group_argsort", group_argsort)
