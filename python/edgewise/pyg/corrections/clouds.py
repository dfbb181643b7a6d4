"""PyG's wrappers for point clouds, so that they keep what the stand-ins promise."""

import torch
from torch import Tensor
from torch_geometric.nn import pool
from torch_geometric.nn.conv import edge_conv, gravnet_conv, x_conv
from torch_geometric.utils.repeat import repeat

from edgewise.ops.spatial.downsampling import Numbers
from edgewise.pyg.corrections.placing import precede, pyg_function
from edgewise.pyg.patching import preceded
from edgewise.standins.cluster import clouds
from edgewise.standins.points import voxel_grid

_FLOWS = ("source_to_target", "target_to_source")


def _as_column(index: Tensor, size: int | None = None) -> Tensor:
    return index.unsqueeze(-1)


def _pass_batches_on() -> None:
    """Since PyG 2.8 these modules turn `batch` into a ptr, which takes it to be sorted.

    Only `torch.ops.pyg` gets that ptr, and the stand-in takes the batch as a column instead.
    """
    for module in (pool, edge_conv, gravnet_conv, x_conv):
        stock = pyg_function(module, "index2ptr")
        if stock is not None:
            vars(module)["index2ptr"] = passing = preceded(stock, _as_column)
            vars(passing)["__prepare_scriptable__"] = lambda: _as_column


def _exactly_k(
    stock: object,
    x: Tensor,
    k: int,
    batch: Tensor | None = None,
    loop: bool = False,
    flow: str = "source_to_target",
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor | None:
    """PyG finds k + 1 and drops the point itself, which may not be among coincident ones."""
    if not isinstance(x, Tensor) or loop or flow not in _FLOWS:
        return None
    batch = None if batch is None else batch.to(x.device)
    return clouds.knn_graph(x, k, batch, loop, flow, cosine, num_workers, batch_size)


def _clouds_apart(
    stock: object,
    pos: Tensor,
    size: Numbers,
    batch: Tensor | None = None,
    start: Numbers | None = None,
    end: Numbers | None = None,
) -> Tensor | None:
    """PyG makes the cloud one more coordinate, and bfloat16 counts only to 256."""
    is_narrow = isinstance(pos, Tensor) and pos.dtype in (torch.float16, torch.bfloat16)
    if not is_narrow or batch is None or batch.numel() == 0:
        return None
    size, first, last = (repeat(v, pos[0].numel()) for v in (size, start, end))
    return voxel_grid(pos, size, batch - batch.min() if start is None else batch, first, last)


def correct() -> None:
    _pass_batches_on()
    precede(pool, "knn_graph", _exactly_k)
    precede(pool, "voxel_grid", _clouds_apart)
