"""The packages' `rowptr` and `col`, as the ops take them."""

import torch
from torch import Tensor

from edgewise.dispatch.checks import as_index, check_device
from edgewise.dispatch.dtypes import cast
from edgewise.ops.sparse.pattern import Pattern


def pattern_of(op: str, rowptr: Tensor, col: Tensor, width: int | None = None) -> Pattern:
    """By default it is square."""
    rowptr, col = as_index(op, "rowptr", rowptr, 1), as_index(op, "col", col, 1)
    check_device(op, "rowptr", rowptr, "col", col)
    return Pattern(cast(rowptr, torch.int64), col, rowptr.shape[0] - 1 if width is None else width)
