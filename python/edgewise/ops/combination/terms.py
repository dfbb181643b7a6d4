"""What a combination adds up, and what then happens to the sum.

All floats of one call are float32, or all float64, and are plain CPU tensors.
"""

from typing import Literal, NamedTuple

from torch import Tensor

from edgewise.graph.edges import Edges


class Neighbours(NamedTuple):
    """A sum or mean of `weight * source_scale * target_scale * x[source]` at each target."""

    edges: Edges
    reduce: str = "sum"
    weight: Tensor | None = None  # one for each edge
    source_scale: Tensor | None = None  # The scales are constants.
    target_scale: Tensor | None = None


class Term(NamedTuple):
    """`x` [rows, inputs], aggregated or else picked from, and times `matrix.T`.

    Without `neighbours`, row i of the term is row `places[i]` of `x`, or with no `places` row i.
    Several terms may have the same `x`, which may have more rows than they read.
    """

    x: Tensor
    matrix: Tensor | None = None  # [outputs, inputs]
    neighbours: Neighbours | None = None
    places: Tensor | None = None  # int64, increasing
    maps_first: bool = False  # whether the product comes before the aggregation


class Drops(NamedTuple):
    """The mask that `Dropout` gives a whole matrix, at some of its rows."""

    seed: Tensor
    chance: float
    scale: float
    rows: Tensor | None = None  # int64, increasing; None for the first rows


Activation = Literal["none", "relu", "leaky_relu", "elu"]


class Combination(NamedTuple):
    """dropout(activation(the sum of the terms + bias)) + residual"""

    num_rows: int
    terms: tuple[Term, ...]
    bias: Tensor | None = None
    activation: Activation = "none"
    slope: float = 0.0  # of the leaky ReLU, or the ELU's alpha
    drops: Drops | None = None
    residual: Term | None = None  # with neither a matrix nor neighbours
