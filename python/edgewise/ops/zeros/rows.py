"""The rows of a matrix that are worth a product."""

from typing import NamedTuple

from torch import Tensor

from edgewise import _native

# The first rows need no copy, which is worth this many of them for each that is needed.
_PREFIX_SLACK = 1.25


class SomeRows(NamedTuple):
    """`size` of a matrix's `total` rows: those `listed`, which ascend, or else the first."""

    size: int
    total: int
    listed: Tensor | None = None

    def of(self, matrix: Tensor) -> Tensor:
        index = self.listed
        return matrix[: self.size] if index is None else matrix.index_select(0, index)

    def spread(self, part: Tensor) -> Tensor:
        """The matrix that has `part` in these rows, and zeros in the others."""
        out = part.new_zeros(self.total, *part.shape[1:])
        if self.listed is not None:
            return out.index_copy_(0, self.listed, part)
        out[: self.size] = part
        return out

    def spread_product(self, part: Tensor, matrix: Tensor) -> Tensor:
        """`spread(part @ matrix)`, which records no gradient."""
        if self.listed is not None:
            return self.spread(product(part, matrix))
        out = part.new_empty(self.total, matrix.shape[1])
        out[: self.size].addmm_(part, matrix, beta=0)
        out[self.size :].zero_()
        return out

    def add_product(self, out: Tensor, part: Tensor, matrix: Tensor) -> Tensor:
        if self.listed is not None:
            return out.index_add_(0, self.listed, product(part, matrix))
        out[: self.size].addmm_(part, matrix)
        return out


def product(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right`, but for the hook on that, which would keep the entries of a sparse `left`."""
    return left.new_empty(left.shape[0], right.shape[1]).addmm_(left, right, beta=0)


def rows_covering(index: Tensor, total: int) -> SomeRows:
    """Those of an ascending `index`, and perhaps a few more."""
    count = index.shape[0]
    end = int(index[-1]) + 1 if count else 0
    return SomeRows(end, total) if end <= count * _PREFIX_SLACK else SomeRows(count, total, index)


def most_share(weight: Tensor) -> float:
    """The share of rows up to which copying them out costs less than multiplying all by this."""
    outputs, inputs = weight.shape
    whole, copies = inputs * outputs / 20 + (inputs + outputs) / 4, inputs + outputs / 2
    return 0.8 * whole / (whole + copies)


def live_rows(grad: Tensor, share: float) -> SomeRows | None:
    """The rows that are not all zero, unless they seem to be more than this share."""
    (index,) = _native.find_live_rows(grad, share)
    return None if index is None else rows_covering(index, grad.shape[0])
