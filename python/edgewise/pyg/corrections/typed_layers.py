"""Layers with a weight for each type, whose branches for pyg_lib differ from their plain ones."""

import torch
import torch_geometric.typing
from torch import Tensor
from torch.nn import functional
from torch.nn.parameter import is_lazy
from torch_geometric import backend
from torch_geometric.nn.conv import rgcn_conv
from torch_geometric.nn.dense import linear
from torch_geometric.nn.dense.linear import HeteroLinear
from torch_geometric.nn.to_hetero_module import ToHeteroLinear

from edgewise.dispatch.dtypes import autocast_dtype
from edgewise.pyg.corrections.placing import precede, pyg_function, show_to, view_of

_LOOP = pyg_function(HeteroLinear, "forward_naive")


def _never(num_segments: int, max_segment_size: int, in_channels: int, out_channels: int) -> bool:
    return False


def _keep_relations_apart() -> None:
    """With `segment_matmul`, RGCNConv reduces all relations as one, and after their weights.

    That is right only for a plain sum of PyG's own messages, which the fused rule serves.
    """
    setting = property(lambda _: None if backend.use_segment_matmul is None else False)
    changed = {"use_segment_matmul": setting, "use_segment_matmul_heuristic": staticmethod(_never)}
    show_to(rgcn_conv, backend=view_of(backend, **changed))
    # for the copies of that layer that programs hold
    precede(backend, "use_segment_matmul_heuristic", lambda *args, **kwargs: False)


def _without_rows(stock: object, layer: HeteroLinear, x: object, type_vec: Tensor) -> Tensor | None:
    """PyG takes the logarithm of the number of rows, to look up its timings."""
    if not isinstance(x, Tensor) or torch.compiler.is_compiling() or x.shape[:1] != (0,):
        return None
    out: Tensor = layer.forward_naive(x, type_vec.new_zeros(layer.num_types + 1))
    return out if layer.bias is None else out.add_(layer.bias[type_vec])


def _untimed(stock: object, layer: HeteroLinear, x: Tensor, type_ptr: Tensor, key: int) -> bool:
    """A race between the two branches would start CUDA, and let the last bits vary by run."""
    layer._timing_cache[key] = 0.0, 1.0
    return True


def _as_the_loop_does(
    stock: object, layer: HeteroLinear, x: Tensor, type_ptr: Tensor
) -> Tensor | None:
    """The loop keeps the dtype of `x` under autocast, and a subclass may have its own."""
    is_same = (
        getattr(layer.forward_naive, "__func__", layer) is _LOOP
        and x.dtype == layer.weight.dtype == autocast_dtype(x.dtype, x)
        and x.is_floating_point()
        and layer.num_types > 0
    )
    return None if is_same else layer.forward_naive(x, type_ptr)


def _type_by_type(
    stock: object, layer: ToHeteroLinear, x_dict: dict[object, Tensor]
) -> dict[object, Tensor] | None:
    """With pyg_lib PyG joins the inputs, which must then be matrices, and returns views."""
    weight, bias = layer.hetero_module.weight, layer.hetero_module.bias
    if is_lazy(weight):
        return None
    products = {k: functional.linear(x_dict[k], weight[i].t()) for i, k in enumerate(layer.types)}
    if bias is None:
        return products
    return {key: products[key] + bias[i] for i, key in enumerate(layer.types)}


def correct() -> None:
    _keep_relations_apart()
    # With `grouped_matmul`, HeteroDictLinear mixes up the types unless they come in its own order.
    show_to(linear, typing=view_of(torch_geometric.typing, WITH_GMM=False))
    if torch_geometric.typing.WITH_PYG_LIB:
        precede(HeteroLinear, "forward", _without_rows)
        precede(HeteroLinear, "_update_timing_cache", _untimed)
        precede(HeteroLinear, "forward_segmm", _as_the_loop_does)
        precede(ToHeteroLinear, "dict_forward", _type_by_type)
