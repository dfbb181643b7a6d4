"""What stands in front of PyG's own functions. Each gives None to leave a call to PyG.

That includes bad input, so that a program which expects PyG's error still gets it.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import ParamSpec, TypeVar

import torch
from torch import Tensor
from torch_geometric.nn import MessagePassing, MultiAggregation

from edgewise.dispatch.dtypes import FLOAT_DTYPES
from edgewise.dispatch.modes import are_plain_rows, has_plain_memory, is_eager_cpu, is_intercepted
from edgewise.dispatch.tuning import hook_of_scatter
from edgewise.fusion.deferred import scatters
from edgewise.fusion.deferred.gathers import gathered
from edgewise.fusion.deferred.tensor import force_all, is_deferred
from edgewise.ops.reduce import scatter as scattering
from edgewise.ops.reduce.primitives import LINEAR
from edgewise.ops.reduce.softmax import softmax as fused_softmax
from edgewise.ops.summary.functions import multi_scatter
from edgewise.pyg import paying, records
from edgewise.pyg.guarding import takes_deferred
from edgewise.pyg.sublayers import summaries_of, takes_one_pass

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Indexed = TypeVar("Indexed", bound=Tensor | None)

_REDUCTIONS = ("sum", "add", "mean", "min", "max", "amin", "amax", "mul")
_LEAST_VARIANCE = 1e-5
# On fewer elements, torch's sums and their gradients take less time than a call of ours.
_LEAST_ELEMENTS = 1 << 16


def _is_eager_elsewhere(src: object) -> bool:
    return isinstance(src, Tensor) and not (src.is_cpu or is_intercepted())


def _plain_index(index: Indexed) -> Indexed:
    """Without the cache that PyG's `Index` keeps."""
    unwrap = getattr(index, "as_tensor", None)
    return index if unwrap is None else unwrap()


def _applies(src: Tensor, groups: Tensor | None) -> bool:
    return (
        (is_eager_cpu(src) or _is_eager_elsewhere(src))
        and src.dtype in FLOAT_DTYPES
        and src.ndim > 0
        and isinstance(groups, Tensor)
        and groups.ndim == 1
        and (not src.is_cpu or has_plain_memory(_plain_index(groups)))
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


@takes_deferred
def scatter(
    src: Tensor, index: Tensor, dim: int = 0, dim_size: int | None = None, reduce: str = "sum"
) -> Tensor | None:
    if (
        is_deferred(src)
        and (out := scatters.scattered(src, _plain_index(index), dim, dim_size, reduce)) is not None
    ):
        return out
    force_all((src, index), "`scatter`")
    is_sized = dim_size is None or (type(dim_size) is int and dim_size >= 0)
    if is_sized and reduce in scattering.BASIC_REDUCTIONS and are_plain_rows(src, index, dim):
        if reduce in LINEAR and _is_better_left(src, src.numel()):
            return None
        return _unless_refused(scattering.scatter_plain_rows, src, index, dim_size, reduce)
    if not (_applies(src, index) and reduce in _REDUCTIONS):
        return None
    paying.check_rows(hook_of_scatter(reduce, src), "reduce", src, dim, index.shape[0], dim_size)
    return _unless_refused(scattering.scatter, src, index, dim, dim_size, reduce)


@takes_deferred
def gather(layer: MessagePassing, src: Tensor, index: Tensor) -> Tensor | None:
    if layer.node_dim in (0, -src.ndim):
        out = gathered(src, _plain_index(index), lambda: records.ledger_of(layer).messages)
        if out is not None:
            return out
    force_all((src, index), "`propagate`")
    if are_plain_rows(src, index, layer.node_dim):
        if _is_better_left(src, index.numel() * src.shape[1:].numel()):
            return None
        return _unless_refused(scattering.gather_plain_rows, src, index)
    if not _applies(src, index):
        return None
    paying.check_rows("gather", "gather", src, layer.node_dim, index.shape[0], src.shape[0])
    return _unless_refused(scattering.gather, src, index, layer.node_dim)


@takes_deferred
def softmax(
    src: Tensor,
    index: Tensor | None = None,
    ptr: Tensor | None = None,
    num_nodes: int | None = None,
    dim: int = 0,
) -> Tensor | None:
    if (
        is_deferred(src)
        and ptr is None
        and (out := scatters.softmaxed(src, _plain_index(index), dim, num_nodes)) is not None
    ):
        return out
    force_all((src, index, ptr), "`softmax`")
    if not _applies(src, index if ptr is None else ptr):
        return None
    paying.check_rows("softmax", "softmax", src, dim, src.shape[0], num_nodes)
    return _unless_refused(fused_softmax, src, index, ptr, num_nodes, dim)


def statistics_for(names: Sequence[str]) -> list[str]:
    return ["var" if name == "std" else name for name in names]


def _parts_from(names: Sequence[str], statistics: Sequence[Tensor]) -> list[Tensor]:
    parts = list(statistics)
    for i, name in enumerate(names):
        if name == "std":  # PyG counts a small deviation as none.
            root = parts[i].clamp(min=_LEAST_VARIANCE).sqrt()
            parts[i] = root.masked_fill(root <= math.sqrt(_LEAST_VARIANCE), 0)
    return parts


def combined(multi: MultiAggregation, names: Sequence[str], statistics: Sequence[Tensor]) -> Tensor:
    """A MultiAggregation's output, given the population's `statistics_for(names)`."""
    return multi.combine(_parts_from(names, statistics))


def _side_by_side(names: Sequence[str], statistics: Sequence[Tensor]) -> Tensor:
    return torch.cat(_parts_from(names, statistics), -1)


def _of_deferred(
    multi: MultiAggregation, x: Tensor, index: Tensor, dim_size: int | None, dim: int
) -> Tensor | None:
    names = summaries_of(multi)
    out = scatters.summarized(
        x, index, dim, dim_size, statistics_for(names), partial(_side_by_side, names)
    )
    if out is None or multi.mode == "cat":
        return out
    return multi.combine(list(out.chunk(len(names), -1)))


@takes_deferred
def multi_aggregate(
    multi: MultiAggregation,
    x: Tensor,
    index: Tensor | None = None,
    ptr: Tensor | None = None,
    dim_size: int | None = None,
    dim: int = -2,
) -> Tensor | None:
    if index is None or not takes_one_pass(multi):
        return None
    if (
        is_deferred(x)
        and (out := _of_deferred(multi, x, _plain_index(index), dim_size, dim)) is not None
    ):
        return out
    force_all((x, index), "`MultiAggregation`")
    if not _applies(x, index):
        return None
    paying.check_rows("MultiAggregation", "reduce", x, dim, index.shape[0], dim_size)
    names = summaries_of(multi)
    found = _unless_refused(
        multi_scatter, x, index, statistics_for(names), dim=dim, dim_size=dim_size, correction=0
    )
    return None if found is None else combined(multi, names, found)
