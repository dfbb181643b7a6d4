"""Dense products for typed layers, where each type of node or edge has its own weights."""

from collections.abc import Sequence

import torch
from torch import Tensor

from edgewise.dispatch.checks import as_index, check_operand
from edgewise.dispatch.dtypes import autocast_dtype, cast
from edgewise.ops.matmul.primitives import SegmentMatmul
from edgewise.ops.reduce.groups import Groups
from edgewise.ops.reduce.primitives import Gather


def segment_matmul(
    inputs: Tensor, ptr: Tensor, other: Tensor, bias: Tensor | None = None
) -> Tensor:
    """Multiplies the rows from `ptr[g]` up to `ptr[g + 1]` by `other[g]`, and adds `bias[g]`.

    Args:
        inputs: [rows, K].
        ptr: [groups + 1], ascending from 0 to the number of rows.
        other: [groups, K, M].
        bias: [groups, M].
    """
    op = "segment_matmul"
    check_operand(op, "inputs", inputs, (None, None), inputs)
    ptr = as_index(op, "ptr", ptr, 1)
    if ptr.shape[0] < 2:
        raise ValueError(f"{op}: ptr has {ptr.shape[0]} entries, but it needs at least two")
    check_operand(op, "other", other, (ptr.shape[0] - 1, inputs.shape[1], None), inputs)
    dtype = autocast_dtype(torch.promote_types(inputs.dtype, other.dtype), inputs)
    out = SegmentMatmul(cast(inputs, dtype), ptr, cast(other, dtype)).run()
    if bias is None:
        return out
    check_operand(op, "bias", bias, (other.shape[0], other.shape[2]), inputs)
    return (
        out
        + Gather(cast(bias, dtype), Groups(ptr.to(bias.device), by_ptr=True), out.shape[0]).run()
    )


def grouped_matmul(
    inputs: Sequence[Tensor], others: Sequence[Tensor], biases: Sequence[Tensor] | None = None
) -> list[Tensor]:
    """`inputs[g] @ others[g] + biases[g]` for each g. The matrices may all differ in size."""
    op = "grouped_matmul"
    for name, given in (("others", others), ("biases", biases)):
        if given is not None and len(given) != len(inputs):
            raise ValueError(f"{op}: there are {len(inputs)} inputs, but {len(given)} {name}")
    products = []
    for g, (x, other) in enumerate(zip(inputs, others, strict=True)):
        check_operand(op, f"inputs[{g}]", x, (None, None), x)
        check_operand(op, f"others[{g}]", other, (x.shape[1], None), x)
        dtype = torch.promote_types(x.dtype, other.dtype)
        x, other = cast(x, dtype), cast(other, dtype)
        if biases is None:
            products.append(x @ other)
        else:
            check_operand(op, f"biases[{g}]", biases[g], (other.shape[1],), x)
            products.append(torch.addmm(cast(biases[g], dtype), x, other))
    return products
