"""The targets that have edges. In a sampled batch, the nodes of the last hop have none."""

from typing import NamedTuple

import torch
from torch import Tensor

from edgewise import _native
from edgewise.graph import plans
from edgewise.graph.blocks import count_receivers
from edgewise.graph.edges import Edges
from edgewise.graph.rows import Rows
from edgewise.ops.spmm.degrees import in_degrees
from edgewise.ops.zeros.rows import rows_covering

_MOST_SHARE = 0.7


class Receivers(NamedTuple):
    rows: Rows  # among the targets
    edges: Edges  # the same ones, into only those rows


def _renumbered(edges: Edges) -> tuple[Rows, _native.Plan, Tensor] | None:
    if count_receivers(edges) > _MOST_SHARE * edges.num_targets:
        return None
    rows = rows_covering(in_degrees(edges).nonzero().view(-1), edges.num_targets)
    if not 0 < rows.size <= _MOST_SHARE * rows.total:
        return None
    edge_index, sizes = edges.edge_index, (edges.num_sources, rows.size)
    if rows.ids is not None:
        places = rows.spread(torch.arange(rows.size, dtype=edge_index.dtype, device="cpu"))
        ends = edges.sources, places.index_select(0, edges.targets)
        edge_index = torch.stack(ends[::-1] if edges.reverse else ends)
    return rows, *plans.build(edge_index, *(sizes[::-1] if edges.reverse else sizes))


def receivers_of(edges: Edges) -> Receivers | None:
    """For eager code on the CPU. None if most targets have edges."""
    found = edges.derived("receivers", lambda: _renumbered(edges))
    if found is None:
        return None
    rows, plan, edge_index = found
    return Receivers(rows, Edges(edge_index, plan.num_sources, plan.num_targets, edges.reverse))
