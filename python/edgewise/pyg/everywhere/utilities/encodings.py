"""The transforms LineGraph and AddRandomWalkPE. On any device, they are computed on the host."""

from copy import copy

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.data import Data
from torch_geometric.transforms import (
    AddRandomWalkPE,
    LineGraph,
    add_positional_encoding,
    line_graph,
)

from edgewise.dispatch.dtypes import FLOAT_DTYPES, INDEX_DTYPES
from edgewise.ops.structure.encodings import LineGraphEdges, ReturnProbabilities
from edgewise.pyg.everywhere.placing import before_method
from edgewise.pyg.everywhere.utilities.accepting import has_two_rows, is_eager, result_of
from edgewise.pyg.refusal import Unfused, require

# Up to here PyG fills in a dense matrix, where a repeated edge overwrites itself.
_MOST_DENSE_NODES = 2000
# From this size and share of all pairs, that matrix is about as small as the edges, and faster.
_LEAST_DENSE_NODES, _DENSE_SHARE = 64, 1 / 8


def _graph_of(data: object) -> tuple[Tensor, int]:
    if not isinstance(data, Data):
        raise Unfused("it is not given a Data")
    edges = data.edge_index
    edges = edges.as_tensor() if type(edges) is EdgeIndex else edges
    require(is_eager(edges) and has_two_rows(edges), "its edges are not a plain tensor")
    nodes = data.num_nodes
    require(type(nodes) is int, "its num_nodes is not a plain int")
    return edges, nodes


def _is_directed(data: Data, edges: Tensor) -> bool:
    """PyG's test overflows on int32 edges, and fails on an EdgeIndex."""
    if edges is not data.edge_index:
        data = copy(data)
        data.edge_index = edges
    return bool(data.is_directed())


def to_line_graph(transform: LineGraph, data: Data) -> Data:
    given, nodes = _graph_of(data)
    wide = given.long()
    edges, merged = line_graph.coalesce(wide, data.edge_attr, num_nodes=nodes)
    is_directed, count = bool(transform.force_directed) or _is_directed(data, wide), edges.shape[1]
    try:  # A result that no memory could hold is an error here, and hours of work in PyG.
        joined, incidences = LineGraphEdges("LineGraph", edges, nodes, is_directed).run()
    except (IndexError, ValueError):
        raise Unfused("an id is out of range") from None
    if incidences is None:
        data.edge_index, data.x, data.num_nodes = joined, data.edge_attr, count
    else:
        if merged is not None:
            require(len(incidences) == count, "PyG has no row for a self-loop's edge_attr")
            data.x = line_graph.scatter(merged, incidences, 0, count // 2, "sum")
        data.edge_index, data.num_nodes = joined, count // 2
    data.edge_attr = None
    return data


def _check_weights(weights: object, edges: Tensor) -> None:
    if not (is_eager(weights) and weights.dtype in (*FLOAT_DTYPES, *INDEX_DTYPES)):
        raise Unfused("its edge_weight is not a plain tensor of numbers")
    require(weights.shape == edges.shape[1:], "its edge_weight is not one number for each edge")
    require(not (weights.requires_grad and torch.is_grad_enabled()), "its weights are learned")


def add_return_probabilities(transform: AddRandomWalkPE, data: Data) -> Data:
    (edges, nodes), weights, dtype = _graph_of(data), data.edge_weight, torch.get_default_dtype()
    require(type(transform.walk_length) is int, "its walk_length is not a plain int")
    if weights is not None:
        _check_weights(weights, edges)
        dtype = weights.dtype if weights.is_floating_point() else dtype
        weights = weights.detach().cpu().double()
    is_small = nodes <= _MOST_DENSE_NODES
    is_dense = nodes >= _LEAST_DENSE_NODES and edges.shape[1] > _DENSE_SHARE * nodes**2
    pyg_serves = dtype == torch.get_default_dtype() and edges.dtype == torch.int64
    require(not (is_small and is_dense and pyg_serves), "a dense matrix is faster on this graph")
    steps = max(transform.walk_length, 1)
    encoding = result_of(
        ReturnProbabilities("AddRandomWalkPE", edges.cpu(), weights, nodes, steps, is_small)
    )
    return add_positional_encoding.add_node_attr(
        data, encoding.to(dtype).to(edges.device), transform.attr_name
    )


def hook() -> None:
    before_method(LineGraph, "forward", to_line_graph)
    before_method(AddRandomWalkPE, "forward", add_return_probabilities)
