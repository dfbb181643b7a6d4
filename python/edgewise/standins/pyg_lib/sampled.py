"""pyg_lib's arithmetic on gathered rows."""

from collections.abc import Callable

import torch
from torch import Tensor

from edgewise.dispatch.checks import as_choice
from edgewise.ops.reduce.scatter import gather
from edgewise.standins.registering import operator

_SAMPLED: dict[str, Callable[..., Tensor]] = {
    "add": torch.add,
    "sub": torch.sub,
    "mul": torch.mul,
    "div": torch.div,
}


@operator("edgewise::library_ops_sampled_op", "pyg::sampled_op")
def sampled_op(
    left: Tensor, right: Tensor, left_index: Tensor | None, right_index: Tensor | None, op: str
) -> Tensor:
    left = left if left_index is None else gather(left, left_index)
    right = right if right_index is None else gather(right, right_index)
    if left.shape != right.shape:
        raise ValueError(
            f"sampled_{op}: the two sides are {list(left.shape)} and {list(right.shape)}"
        )
    return _SAMPLED[as_choice("sampled_op", "op", op, _SAMPLED)](left, right)


def sampled_add(
    left: Tensor, right: Tensor, left_index: Tensor | None = None, right_index: Tensor | None = None
) -> Tensor:
    return sampled_op(left, right, left_index, right_index, "add")


def sampled_sub(
    left: Tensor, right: Tensor, left_index: Tensor | None = None, right_index: Tensor | None = None
) -> Tensor:
    return sampled_op(left, right, left_index, right_index, "sub")


def sampled_mul(
    left: Tensor, right: Tensor, left_index: Tensor | None = None, right_index: Tensor | None = None
) -> Tensor:
    return sampled_op(left, right, left_index, right_index, "mul")


def sampled_div(
    left: Tensor, right: Tensor, left_index: Tensor | None = None, right_index: Tensor | None = None
) -> Tensor:
    return sampled_op(left, right, left_index, right_index, "div")
