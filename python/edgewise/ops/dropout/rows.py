"""Dropout of some of a matrix's rows, with the mask that they have in the whole."""

from torch import Tensor

from edgewise.ops.dropout.primitives import Dropout


def dropped_rows(
    x: Tensor, seed: Tensor, chance: float, scale: float, rows: Tensor | None
) -> Tensor:
    """`rows` increase. With None, `x` holds the first ones."""
    if rows is None or not len(rows):
        return Dropout(x, seed, chance, scale).run()
    ones = x.new_ones(int(rows[-1]) + 1, *x.shape[1:])
    return x * Dropout(ones, seed, chance, scale).run()[rows]
