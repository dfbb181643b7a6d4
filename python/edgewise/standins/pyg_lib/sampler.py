"""The functions of `pyg_lib.sampler` that no other package has."""

from collections.abc import Mapping
from typing import TypeVar, overload

from torch import Tensor

from edgewise.dispatch.dtypes import cast
from edgewise.standins import samplers, traversal
from edgewise.standins.registering import operator
from edgewise.standins.samplers import Counts, EdgeType, Tensors

Value = TypeVar("Value")
TypedTensors = dict[EdgeType, Tensor]


@overload
def remap_keys(mapping: Mapping[EdgeType, Value]) -> dict[str, Value]: ...
@overload
def remap_keys(mapping: None) -> None: ...
def remap_keys(mapping: Mapping[EdgeType, Value] | None) -> dict[str, Value] | None:
    return None if mapping is None else {"__".join(key): value for key, value in mapping.items()}


def hetero_neighbor_sample(
    rowptr_dict: TypedTensors,
    col_dict: TypedTensors,
    seed_dict: dict[str, Tensor],
    num_neighbors_dict: dict[EdgeType, list[int]],
    node_time_dict: dict[str, Tensor] | None = None,
    edge_time_dict: TypedTensors | None = None,
    seed_time_dict: dict[str, Tensor] | None = None,
    edge_weight_dict: TypedTensors | None = None,
    csc: bool = False,
    replace: bool = False,
    directed: bool = True,
    disjoint: bool = False,
    temporal_strategy: str = "uniform",
    return_edge_id: bool = True,
) -> tuple[
    TypedTensors, TypedTensors, Tensors, TypedTensors | None, Counts, dict[EdgeType, list[int]]
]:
    """`neighbor_sample` on a graph with types; its arguments and results are dictionaries."""
    edge_types = list(rowptr_dict)
    ends = [end for source, _, target in edge_types for end in (source, target)]
    node_types = list(dict.fromkeys([*ends, *seed_dict]))
    rows, columns, nodes, ids, nodes_per_hop, edges_per_hop = samplers.hetero_neighbor_sample(
        node_types,
        edge_types,
        remap_keys(rowptr_dict),
        remap_keys(col_dict),
        seed_dict,
        remap_keys(num_neighbors_dict),
        node_time_dict,
        remap_keys(edge_time_dict),
        seed_time_dict,
        remap_keys(edge_weight_dict),
        csc,
        replace,
        directed,
        disjoint,
        temporal_strategy,
        return_edge_id,
    )

    def by_type(values: dict[str, Value]) -> dict[EdgeType, Value]:
        return dict(zip(edge_types, values.values(), strict=True))

    return (
        by_type(rows),
        by_type(columns),
        nodes,
        None if ids is None else by_type(ids),
        nodes_per_hop,
        by_type(edges_per_hop),
    )


@operator("edgewise::traversal_subgraph", "pyg::subgraph")
def subgraph(
    rowptr: Tensor, col: Tensor, nodes: Tensor, return_edge_id: bool = True
) -> tuple[Tensor, Tensor, Tensor | None]:
    """The rowptr, col and edge ids of the subgraph that `nodes` induce."""
    ptr, columns, positions = traversal.induced("subgraph", rowptr, col, nodes)
    return cast(ptr, rowptr.dtype), columns, cast(positions, col.dtype) if return_edge_id else None
