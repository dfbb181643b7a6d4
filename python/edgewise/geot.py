"""The interface of GeoT (Yu et al., arXiv:2404.03019), with every reduction and with gradients.

As in GeoT, a result has one more row than the largest target index.
"""

import torch
from torch import Tensor

from edgewise.dispatch.checks import as_dim, as_index, check_values, count_from, readable_range
from edgewise.ops.reduce.scatter import scatter
from edgewise.ops.spmm.functions import spmm

__all__ = ["gather_scatter", "gather_weight_scatter", "index_scatter"]


def index_scatter(
    dim: int, index: Tensor, src: Tensor, reduce: str = "sum", sorted: bool = True
) -> Tensor:
    """Reduces the first `len(index)` rows of `src` along `dim` into the rows that `index` names.

    With `sorted`, an index that decreases raises ValueError.
    """
    index = as_index("index_scatter", "index", index, 1)
    check_values("index_scatter", "src", src)
    dim = as_dim("index_scatter", dim, src.ndim)
    steps = readable_range(index[1:] - index[:-1]) if sorted else None
    if steps is not None and steps[0] < 0:
        at = int((index[1:] < index[:-1]).nonzero()[0]) + 1
        raise ValueError(
            f"index_scatter: index[{at}] is {int(index[at])} after {int(index[at - 1])}, but with "
            "sorted=True it must not decrease"
        )
    if index.shape[0] < src.shape[dim]:
        src = src.narrow(dim, 0, index.shape[0])
    return scatter(src, index, dim, reduce=reduce)


def _pass_messages(
    op: str, src_index: Tensor, dst_index: Tensor, weight: Tensor | None, src: Tensor, reduce: str
) -> Tensor:
    sources, targets = (
        as_index(op, "src_index", src_index, 1),
        as_index(op, "dst_index", dst_index, 1),
    )
    check_values(op, "src", src)
    if sources.shape != targets.shape:
        raise ValueError(
            f"{op}: src_index has {sources.shape[0]} entries, but dst_index has {targets.shape[0]}"
        )
    size = src.shape[0], count_from(targets)
    return spmm(torch.stack([sources, targets]), src, weight, reduce, size=size)


def gather_scatter(
    src_index: Tensor, dst_index: Tensor, src: Tensor, reduce: str = "sum"
) -> Tensor:
    """Reduces `src[src_index[e]]` into row `dst_index[e]`. The edges may come in any order."""
    return _pass_messages("gather_scatter", src_index, dst_index, None, src, reduce)


def gather_weight_scatter(
    src_index: Tensor, dst_index: Tensor, weight: Tensor, src: Tensor, reduce: str = "sum"
) -> Tensor:
    """Reduces `weight[e] * src[src_index[e]]` into row `dst_index[e]`."""
    return _pass_messages("gather_weight_scatter", src_index, dst_index, weight, src, reduce)
