"""The rows of a matrix that are worth a product."""

from torch import Tensor

from edgewise import _native
from edgewise.graph.rows import Rows

# The first rows need no copy, which is worth this many of them for each that is needed.
_PREFIX_SLACK = 1.25


def spread_product(rows: Rows, part: Tensor, matrix: Tensor) -> Tensor:
    """`rows.spread(part @ matrix)`, which records no gradient."""
    if rows.ids is not None:
        return rows.spread(product(part, matrix))
    out = part.new_empty(rows.total, matrix.shape[1])
    out[: rows.size].addmm_(part, matrix, beta=0)
    out[rows.size :].zero_()
    return out


def add_product(rows: Rows, out: Tensor, part: Tensor, matrix: Tensor) -> Tensor:
    if rows.ids is not None:
        return out.index_add_(0, rows.ids, product(part, matrix))
    out[: rows.size].addmm_(part, matrix)
    return out


def product(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right`, but for the hook on that, which would keep the entries of a sparse `left`."""
    return left.new_empty(left.shape[0], right.shape[1]).addmm_(left, right, beta=0)


def rows_covering(index: Tensor, total: int) -> Rows:
    """Those of an ascending `index`, and perhaps a few more."""
    count = index.shape[0]
    end = int(index[-1]) + 1 if count else 0
    return Rows(end, total) if end <= count * _PREFIX_SLACK else Rows(count, total, index)


def most_share(weight: Tensor) -> float:
    """The share of rows up to which copying them out costs less than multiplying all by this."""
    outputs, inputs = weight.shape
    whole, copies = inputs * outputs / 20 + (inputs + outputs) / 4, inputs + outputs / 2
    return 0.8 * whole / (whole + copies)


def live_rows(grad: Tensor, share: float) -> Rows | None:
    """The rows that are not all zero, unless they seem to be more than this share."""
    (index,) = _native.find_live_rows(grad, share)
    return None if index is None else rows_covering(index, grad.shape[0])
