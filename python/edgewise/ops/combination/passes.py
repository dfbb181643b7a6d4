"""The arguments of the core's pass over blocks of rows. See include/edgewise/combination.h."""

from typing import NamedTuple

from torch import Tensor

from edgewise import _native
from edgewise.ops.combination.terms import Activation, Drops, Neighbours
from edgewise.ops.spmm.degrees import inverse_degrees

Walk = tuple[_native.Plan, bool, bool, Tensor | None, Tensor | None, Tensor | None]
Kept = tuple[Tensor, Tensor]  # rows, and a flag for each that was written
Pairing = tuple[Tensor, Tensor | None, Tensor]  # rows, their places, and where the product goes


class Step(NamedTuple):
    """A `Term` of the core."""

    x: Tensor
    matrix: Tensor | None
    walk: Walk | None = None
    places: Tensor | None = None
    kept: Kept | None = None
    is_backward: bool = False  # Then the matrix is not transposed, and the places spread rows.
    live: Tensor | None = None
    pairing: Pairing | None = None


def walk_along(neighbours: Neighbours) -> Walk:
    edges, how, weight, source_scale, target_scale = neighbours
    return edges.plan(), edges.reverse, how == "mean", weight, source_scale, target_scale


def walk_against(neighbours: Neighbours, like: Tensor) -> Walk:
    """The transpose."""
    edges, how, weight, source_scale, target_scale = neighbours
    if how == "mean":
        inverse = inverse_degrees(edges, like.dtype)
        target_scale = inverse if target_scale is None else inverse * target_scale
    return edges.plan(), not edges.reverse, False, weight, target_scale, source_scale


def backward_step(
    grad: Tensor,
    matrix: Tensor | None,
    live: Tensor | None,
    pairing: Pairing | None = None,
    walk: Walk | None = None,
    places: Tensor | None = None,
) -> Step:
    return Step(grad, matrix, walk, places, None, True, live, pairing)


def tail_of(activation: Activation, slope: float, drops: Drops | None) -> tuple[object, ...]:
    return activation, slope, None if drops is None else (int(drops.seed), *drops[1:])
