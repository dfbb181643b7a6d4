"""The functions that find, remove and add self-loops."""

import torch
from torch import Tensor
from torch_geometric.utils import loop

from edgewise import _native
from edgewise.ops.structure.edges import EdgesByLoops
from edgewise.pyg.everywhere.placing import before_function
from edgewise.pyg.everywhere.utilities.accepting import check_size, count_edges, result_of, rows_at
from edgewise.pyg.refusal import require

Edges = tuple[Tensor, Tensor | None]
Fill = float | Tensor | str | None


def _kept(
    edge_index: Tensor, edge_attr: Tensor | None, kept: str, added: int | None = None
) -> Edges:
    """PyG's new loops are int64, and make the others so."""
    is_wide = added is not None or edge_index.dtype == torch.int64
    edges, positions = result_of(
        EdgesByLoops("self_loops", edge_index, kept, added or 0, is_wide, edge_attr is not None)
    )
    return edges, rows_at(edge_attr, positions)


def _node_count(edge_index: Tensor, num_nodes: int | None) -> int:
    check_size(num_nodes)
    if num_nodes is not None:
        return num_nodes
    return 1 + int(edge_index.max()) if edge_index.shape[1] else 0


def _put_loops(rows: Tensor, edge_index: Tensor, edge_attr: Tensor | None) -> Tensor:
    """Writes each self-loop's attribute, or else 1, into the row of its node."""
    is_learned = edge_attr is not None and edge_attr.requires_grad
    if not (is_learned or _native.has_self_loop(edge_index)):
        return rows
    loops, values = _kept(edge_index, edge_attr, "only")
    rows[loops[0]] = 1 if values is None else values
    return rows


def contains_self_loops(edge_index: Tensor) -> bool:
    count_edges(edge_index)
    return _native.has_self_loop(edge_index)


def remove_self_loops(edge_index: Tensor, edge_attr: Tensor | None = None) -> Edges:
    count_edges(edge_index, edge_attr)
    return _kept(edge_index, edge_attr, "none")


def segregate_self_loops(
    edge_index: Tensor, edge_attr: Tensor | None = None
) -> tuple[Tensor, Tensor | None, Tensor, Tensor | None]:
    count_edges(edge_index, edge_attr)
    return *_kept(edge_index, edge_attr, "none"), *_kept(edge_index, edge_attr, "only")


def add_self_loops(
    edge_index: Tensor,
    edge_attr: Tensor | None = None,
    fill_value: Fill = None,
    num_nodes: int | tuple[int, int] | None = None,
) -> Edges:
    count_edges(edge_index, edge_attr)
    if isinstance(num_nodes, (list, tuple)):
        require([*map(type, num_nodes)] == [int, int], "its size is not a pair of ints")
        num_nodes = min(num_nodes)
    nodes = _node_count(edge_index, num_nodes)
    edges, _ = _kept(edge_index, None, "all", nodes)
    if edge_attr is None:
        return edges, None
    filled = loop.compute_loop_attr(edge_index, edge_attr, nodes, False, fill_value)
    return edges, torch.cat((edge_attr, filled))


def add_remaining_self_loops(
    edge_index: Tensor,
    edge_attr: Tensor | None = None,
    fill_value: Fill = None,
    num_nodes: int | None = None,
) -> Edges:
    count = count_edges(edge_index, edge_attr)
    nodes = _node_count(edge_index, num_nodes)
    edges, positions = result_of(
        EdgesByLoops("self_loops", edge_index, "none", nodes, True, edge_attr is not None)
    )
    if edge_attr is None or positions is None:
        return edges, None
    filled = loop.compute_loop_attr(edge_index, edge_attr, nodes, False, fill_value)
    if positions.shape[0] == count:
        return edges, torch.cat((edge_attr, filled))
    filled = _put_loops(filled, edge_index, edge_attr)
    return edges, torch.cat((edge_attr.index_select(0, positions), filled))


def get_self_loop_attr(
    edge_index: Tensor, edge_attr: Tensor | None = None, num_nodes: int | None = None
) -> Tensor:
    count_edges(edge_index, edge_attr)
    nodes = _node_count(edge_index, num_nodes)
    if edge_attr is None:
        return _put_loops(torch.zeros(nodes), edge_index, None)
    return _put_loops(edge_attr.new_zeros(nodes, *edge_attr.shape[1:]), edge_index, edge_attr)


def hook() -> None:
    for attempt in (
        contains_self_loops,
        remove_self_loops,
        segregate_self_loops,
        add_self_loops,
        add_remaining_self_loops,
        get_self_loop_attr,
    ):
        before_function(loop, attempt.__name__, attempt)
