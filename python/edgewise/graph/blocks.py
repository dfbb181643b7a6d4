"""The part of a graph that some of its targets read. Each is found once, and kept with the plan."""

from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from edgewise import _native
from edgewise.graph import plans
from edgewise.graph.edges import Edges
from edgewise.graph.rows import Rows, all_rows, at_least, no_marks

Values = TypeVar("Values", Tensor, Tensor | None)

_MOST_KEPT = 16


class Block(NamedTuple):
    edges: Edges  # with each end numbered by its place among its rows
    edge_ids: Tensor | None  # in the whole graph, if they were asked for and are not the same

    def of_edges(self, values: Values) -> Values:
        if values is None or self.edge_ids is None:
            return values
        return values.index_select(0, self.edge_ids)


def count_receivers(edges: Edges) -> int:
    """The targets that have an edge."""
    return edges.derived(
        "receiver count", lambda: _native.count_receivers(edges.plan(), edges.reverse)
    )


def sources_of(edges: Edges, targets: Rows, replaces_loops: bool) -> Rows:
    """With `replaces_loops`, each target reads itself. See `include/edgewise/blocks.h`."""
    if targets.is_whole:
        return all_rows(edges.num_sources)
    plan = edges.plan()

    def find() -> tuple[Rows, Rows]:
        marks = no_marks(edges.num_sources)
        options = targets.size, targets.ids, replaces_loops
        _native.mark_sources(plan, edges.reverse, *options, marks.view(torch.uint8))
        return targets, at_least(marks)

    name = "sources", edges.reverse, replaces_loops
    return plans.recent(plan, name, lambda kept: kept[0].equals(targets), find, _MOST_KEPT)[1]


def block_of(
    edges: Edges, sources: Rows, targets: Rows, replaces_loops: bool, numbers_edges: bool
) -> Block:
    """`sources` must hold all that `sources_of` gives."""
    if sources.is_whole and targets.is_whole and not replaces_loops:
        return Block(edges, None)
    plan = edges.plan()

    def cut() -> tuple[Rows, Rows, _native.Plan, Tensor | None]:
        ends = sources.size, sources.ids, targets.size, targets.ids
        part, (ids,) = _native.block_of(plan, edges.reverse, *ends, replaces_loops, numbers_edges)
        return sources, targets, part, ids

    def is_it(kept: tuple[Rows, Rows, _native.Plan, Tensor | None]) -> bool:
        return kept[0].equals(sources) and kept[1].equals(targets)

    name = "blocks", edges.reverse, replaces_loops, numbers_edges
    _, _, part, ids = plans.recent(plan, name, is_it, cut, _MOST_KEPT)
    return Block(Edges(plans.edges_of(part), sources.size, targets.size), ids)
