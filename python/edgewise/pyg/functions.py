"""What stands in front of PyG's own functions. Each gives None to leave a call to PyG.

That includes bad input, so that a program which expects PyG's error still gets it.
"""

import math
from collections.abc import Callable, Sequence
from typing import ParamSpec, TypeVar

from torch import Tensor
from torch_geometric.nn import MessagePassing, MultiAggregation

from edgewise.dispatch.dtypes import FLOAT_DTYPES
from edgewise.dispatch.modes import are_plain_rows, has_plain_memory, is_eager_cpu, is_intercepted
from edgewise.ops.reduce import scatter as scattering
from edgewise.ops.reduce.primitives import LINEAR
from edgewise.ops.reduce.softmax import softmax as fused_softmax
from edgewise.ops.summary.functions import multi_scatter
from edgewise.pyg.sublayers import summaries_of, takes_one_pass

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_REDUCTIONS = ("sum", "add", "mean", "min", "max", "amin", "amax", "mul")
_LEAST_VARIANCE = 1e-5
# On fewer elements, torch's sums and their gradients take less time than a call of ours.
_LEAST_ELEMENTS = 1 << 16


def _is_eager_elsewhere(src: object) -> bool:
    return isinstance(src, Tensor) and not (src.is_cpu or is_intercepted())


def _applies(src: Tensor, groups: Tensor | None) -> bool:
    return (
        (is_eager_cpu(src) or _is_eager_elsewhere(src))
        and src.dtype in FLOAT_DTYPES
        and isinstance(groups, Tensor)
        and groups.ndim == 1
        and (
            not src.is_cpu
            or has_plain_memory(groups.as_tensor() if hasattr(groups, "as_tensor") else groups)
        )
    )


def _is_better_left(src: Tensor, elements: int) -> bool:
    """In half precision ours are the more exact, so they take any size."""
    return elements < _LEAST_ELEMENTS and src.requires_grad and src.dtype.itemsize >= 4


def _unless_refused(
    op: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result | None:
    try:
        return op(*args, **kwargs)
    except (IndexError, TypeError, ValueError):
        return None


def scatter(
    src: Tensor, index: Tensor, dim: int = 0, dim_size: int | None = None, reduce: str = "sum"
) -> Tensor | None:
    is_sized = dim_size is None or (type(dim_size) is int and dim_size >= 0)
    if is_sized and reduce in scattering.BASIC_REDUCTIONS and are_plain_rows(src, index, dim):
        if reduce in LINEAR and _is_better_left(src, src.numel()):
            return None
        return _unless_refused(scattering.scatter_plain_rows, src, index, dim_size, reduce)
    if not (_applies(src, index) and reduce in _REDUCTIONS):
        return None
    return _unless_refused(scattering.scatter, src, index, dim, dim_size, reduce)


def gather(layer: MessagePassing, src: Tensor, index: Tensor) -> Tensor | None:
    if are_plain_rows(src, index, layer.node_dim):
        if _is_better_left(src, index.numel() * src.shape[1:].numel()):
            return None
        return _unless_refused(scattering.gather_plain_rows, src, index)
    if not _applies(src, index):
        return None
    return _unless_refused(scattering.gather, src, index, layer.node_dim)


def softmax(
    src: Tensor,
    index: Tensor | None = None,
    ptr: Tensor | None = None,
    num_nodes: int | None = None,
    dim: int = 0,
) -> Tensor | None:
    if not _applies(src, index if ptr is None else ptr):
        return None
    return _unless_refused(fused_softmax, src, index, ptr, num_nodes, dim)


def statistics_for(names: Sequence[str]) -> list[str]:
    return ["var" if name == "std" else name for name in names]


def combined(multi: MultiAggregation, names: Sequence[str], statistics: Sequence[Tensor]) -> Tensor:
    """A MultiAggregation's output, given the population's `statistics_for(names)`."""
    parts = list(statistics)
    for i, name in enumerate(names):
        if name == "std":  # PyG counts a small deviation as none.
            root = parts[i].clamp(min=_LEAST_VARIANCE).sqrt()
            parts[i] = root.masked_fill(root <= math.sqrt(_LEAST_VARIANCE), 0)
    return multi.combine(parts)


def multi_aggregate(
    multi: MultiAggregation,
    x: Tensor,
    index: Tensor | None = None,
    ptr: Tensor | None = None,
    dim_size: int | None = None,
    dim: int = -2,
) -> Tensor | None:
    if index is None or not (_applies(x, index) and takes_one_pass(multi)):
        return None
    names = summaries_of(multi)
    found = _unless_refused(
        multi_scatter, x, index, statistics_for(names), dim=dim, dim_size=dim_size, correction=0
    )
    return None if found is None else combined(multi, names, found)
