"""PyG's reductions, where torch_scatter's conventions are not those of PyG's own code."""

from collections.abc import Callable
from math import inf

import torch
import torch_geometric.typing
from torch import Tensor
from torch_geometric.nn import Aggregation
from torch_geometric.utils import _scatter, _segment

from edgewise.dispatch import tuning
from edgewise.ops.reduce.rows import with_size
from edgewise.pyg.corrections.placing import precede, precede_hook, pyg_function

_BY_TORCH = pyg_function(_segment, "_torch_segment")
_IDENTITIES = {"max": -inf, "amax": -inf, "min": inf, "amin": inf}


def _calls_torch_scatter(src: object) -> bool:
    return (
        isinstance(src, Tensor)
        and torch_geometric.typing.WITH_TORCH_SCATTER
        and not torch.compiler.is_compiling()
    )


def _is_better_left(src: Tensor, ptr: Tensor) -> bool:
    """On CUDA, to torch's own reduction of segments."""
    if not (src.is_cuda and src.is_floating_point() and src.ndim > 0 and ptr.ndim == 1):
        return False
    sizes = src.shape[0], ptr.shape[0] - 1
    return bool(tuning.objection_to_rows("segment", "reduce", src, 0, *sizes))


def _without_torch_scatter(
    stock: object,
    src: Tensor,
    index: Tensor,
    dim: int = 0,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor | None:
    """On CUDA, PyG would bring the stand-in even those extremes that do not repay its sort."""
    if reduce not in _IDENTITIES:  # Every scatter on the CPU passes here too.
        return None
    if not (_calls_torch_scatter(src) and src.is_cuda and src.requires_grad):
        return None
    if not (-src.ndim <= dim < src.ndim and index.shape == (src.shape[dim],)):
        return None
    hook, dim = tuning.hook_of_scatter(reduce, src), dim % src.ndim
    if not tuning.objection_to_rows(hook, "reduce", src, dim, len(index), dim_size):
        return None
    if dim_size is None:
        dim_size = int(index.max()) + 1 if len(index) > 0 else 0
    out, spread = src.new_zeros(with_size(src, dim, dim_size)), _scatter.broadcast(index, src, dim)
    return out.scatter_reduce_(dim, spread, src, f"a{reduce[-3:]}", include_self=False)


def _segments(
    stock: Callable[..., Tensor], src: Tensor, ptr: Tensor, reduce: str = "sum"
) -> Tensor | None:
    """The max of a segment that was all masked with -inf is 0, as for an empty one."""
    if _calls_torch_scatter(src) and _BY_TORCH is not None and _is_better_left(src, ptr):
        return _BY_TORCH(src, ptr, reduce)
    if not (reduce in _IDENTITIES and _calls_torch_scatter(src) and src.is_floating_point()):
        return None
    out = stock(src, ptr, reduce)
    return out.masked_fill(out == _IDENTITIES[reduce], 0)


def _last_of_ties(
    stock: Callable[..., Tensor],
    src: Tensor,
    index: Tensor,
    dim: int = 0,
    dim_size: int | None = None,
) -> Tensor | None:
    """TGN keeps the last of a node's messages that share a time. torch_scatter names the first."""
    if not (_calls_torch_scatter(src) and src.ndim == 1) or torch.onnx.is_in_onnx_export():
        return None
    count, from_end = len(src), stock(src.flip(0), index.flip(0), dim, dim_size)
    return torch.where(from_end < count, count - 1 - from_end, from_end).to(index.dtype)


def _by_index(
    stock: Callable[..., Tensor],
    aggregation: Aggregation,
    x: Tensor,
    index: Tensor | None = None,
    ptr: Tensor | None = None,
    *args: object,
    **kwargs: object,
) -> Tensor | None:
    if index is None or ptr is None:
        return None
    return stock(aggregation, x, index, None, *args, **kwargs)


def correct() -> None:
    precede(_segment, "segment", _segments)
    precede_hook(_scatter, "scatter", _without_torch_scatter)
    precede(_scatter, "scatter_argmax", _last_of_ties)
    # PyG 2.5 aggregates by `ptr` only with torch_scatter.
    reduce = pyg_function(Aggregation, "reduce")
    if reduce is not None and "WITH_TORCH_SCATTER" in reduce.__code__.co_names:
        precede(Aggregation, "reduce", _by_index)
