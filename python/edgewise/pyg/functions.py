"""What stands in front of PyG's own functions. Each gives None to leave a call to PyG.

That includes bad input, so that a program which expects PyG's error still gets it.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from edgewise.dispatch.dtypes import FLOAT_DTYPES
from edgewise.dispatch.modes import has_plain_memory, is_eager_cpu, is_intercepted
from edgewise.ops.reduce import scatter as scattering
from edgewise.ops.reduce.softmax import softmax as fused_softmax
from edgewise.ops.summary.functions import multi_scatter
from edgewise.pyg.sublayers import summaries_of, takes_one_pass

_REDUCTIONS = ("sum", "add", "mean", "min", "max", "amin", "amax", "mul")
_LEAST_VARIANCE = 1e-5


def _is_eager_elsewhere(src: Any) -> bool:
    return isinstance(src, Tensor) and not (src.is_cpu or is_intercepted())


def _applies(src: Any, groups: Any) -> bool:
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


def _unless_refused(op: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    try:
        return op(*args, **kwargs)
    except (IndexError, TypeError, ValueError):
        return None


def scatter(src: Any, index: Any, dim: Any = 0, dim_size: Any = None, reduce: Any = "sum") -> Any:
    if not (_applies(src, index) and reduce in _REDUCTIONS):
        return None
    return _unless_refused(scattering.scatter, src, index, dim, dim_size, reduce)


def gather(layer: Any, src: Any, index: Any) -> Any:
    if not _applies(src, index):
        return None
    return _unless_refused(scattering.gather, src, index, layer.node_dim)


def softmax(
    src: Any, index: Any = None, ptr: Any = None, num_nodes: Any = None, dim: Any = 0
) -> Any:
    if not _applies(src, index if ptr is None else ptr):
        return None
    return _unless_refused(fused_softmax, src, index, ptr, num_nodes, dim)


def combine_summaries(
    multi: Any, names: Sequence[str], reduce: Callable[[list[str]], Sequence[Tensor] | None]
) -> Any:
    """A MultiAggregation's output, given a function for the population's statistics."""
    results = reduce(["var" if name == "std" else name for name in names])
    if results is None:
        return None
    parts = list(results)
    for i, name in enumerate(names):
        if name == "std":  # PyG counts a small deviation as none.
            root = parts[i].clamp(min=_LEAST_VARIANCE).sqrt()
            parts[i] = root.masked_fill(root <= math.sqrt(_LEAST_VARIANCE), 0)
    return multi.combine(parts)


def multi_aggregate(
    multi: Any, x: Any, index: Any = None, ptr: Any = None, dim_size: Any = None, dim: Any = -2
) -> Any:
    if not (_applies(x, index) and takes_one_pass(multi)):
        return None
    names = summaries_of(multi)
    options = {"dim": dim, "dim_size": dim_size, "correction": 0}
    return combine_summaries(
        multi, names, lambda wanted: _unless_refused(multi_scatter, x, index, wanted, **options)
    )
