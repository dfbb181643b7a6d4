"""What the backward pass keeps of a combination: only the tensors that it will read."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from edgewise.graph.edges import Edges
from edgewise.ops.combination.passes import Kept
from edgewise.ops.combination.terms import Activation, Drops, Neighbours, Term

_TENSORS_OF_A_TERM = 9
_TENSORS_OF_A_TAIL = 4


class TermOutline(NamedTuple):
    """A term without its tensors. The slots are among the Function's inputs."""

    x_slot: int
    x_shape: torch.Size
    matrix_slot: int | None
    graph: tuple[int, int, bool, str] | None
    maps_first: bool
    # Whether the backward pass multiplies at the targets and then walks, or the other way round.
    multiplies_at_targets: bool


class Outline(NamedTuple):
    terms: Sequence[TermOutline]  # and last the residual, if there is one
    has_residual: bool
    activation: Activation
    slope: float
    drops: tuple[float, float] | None


class SavedTerm(NamedTuple):
    outline: TermOutline
    x: Tensor | None
    matrix: Tensor | None
    places: Tensor | None
    aggregate: Tensor | None  # Its rows without edges were never written.
    has_edges: Tensor | None
    neighbours: Neighbours | None


class Saved(NamedTuple):
    outline: Outline
    terms: list[SavedTerm]
    residual: SavedTerm | None
    bias: Tensor | None
    trace: Tensor | None
    drops: Drops | None


def tensors_to_save(term: Term, kept: Kept | None, saves_all: bool) -> tuple[Tensor | None, ...]:
    """Those that `restored` finds for a term."""
    x, matrix, neighbours, places, _ = term
    reads_x = saves_all or (matrix is not None and matrix.requires_grad)
    return (
        # A second derivative reaches x through the aggregate.
        x if reads_x and (kept is None or x.requires_grad) else None,
        matrix if saves_all or x.requires_grad else None,
        places,
        *(kept or (None, None)),
        *((neighbours.edges.edge_index, *neighbours[2:]) if neighbours else (None,) * 4),
    )


def restored(outline: Outline, tensors: Sequence[Tensor]) -> Saved:
    bias, trace, seed, rows = tensors[:_TENSORS_OF_A_TAIL]
    terms, end = [], _TENSORS_OF_A_TAIL
    for term in outline.terms:
        own = tensors[end : (end := end + _TENSORS_OF_A_TERM)]
        x, matrix, places, aggregate, has_edges, edge_index, weight, source_scale, target_scale = (
            own
        )
        neighbours = None
        if term.graph is not None:
            num_rows, num_columns, reverse, how = term.graph
            edges = Edges(edge_index, num_rows, num_columns, reverse)
            neighbours = Neighbours(edges, how, weight, source_scale, target_scale)
        terms.append(SavedTerm(term, x, matrix, places, aggregate, has_edges, neighbours))
    residual = terms.pop() if outline.has_residual else None
    drops = None if outline.drops is None else Drops(seed, *outline.drops, rows)
    return Saved(outline, terms, residual, bias, trace, drops)
