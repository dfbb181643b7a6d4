"""Attention on a matrix: the rule runs on its entries, and the weights go back into a matrix."""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import cast

import torch
from torch import Tensor
from torch_geometric.nn import MessagePassing

from edgewise.graph.edges import Edges
from edgewise.pyg.planning import Features, check_matrix, collected, features_among, pair
from edgewise.pyg.refusal import require
from edgewise.pyg.sparse_input import Matrix, entries_of, mark_as_pyg_does

Output = Tensor | tuple[Tensor, object]  # with the weights, beside their edges or in a matrix


def _places(sources: Tensor, targets: Tensor, width: int) -> Tensor:
    """Of the entries, when the matrix is read row by row."""
    return targets.long() * width + sources


def _distinct(edges: Edges) -> Tensor:
    width = edges.num_sources
    places = _places(edges.sources, edges.targets, width).unique()
    if places.shape[0] == edges.num_edges:
        return torch.stack([edges.sources, edges.targets])
    return torch.stack([places % width, places // width])


def _with_loops(home: ModuleType, layer: MessagePassing, matrix: Matrix) -> Matrix:
    if not isinstance(matrix, Tensor):
        return home.torch_sparse.set_diag(matrix)
    others, _ = home.remove_self_loops(matrix.detach())
    return home.add_self_loops(others, None, layer.fill_value)[0]


def _in_order_of(matrix: Matrix, edge_index: Tensor, weights: Tensor) -> Tensor:
    edges = entries_of(matrix).edges
    ranks = _places(edges.sources, edges.targets, edges.num_sources).argsort(stable=True).argsort()
    order = _places(edge_index[0], edge_index[1], edges.num_sources).argsort(stable=True)
    return weights.index_select(0, order[ranks])


def on_matrix(
    rule: Callable[..., Output],
    home: ModuleType | None,
    layer: MessagePassing,
    x: Features,
    matrix: Matrix,
    attr: Tensor | None,
    asks_for_weights: bool | None,
    is_sized: bool = False,
) -> Output:
    """`home` is the module of a GAT layer. `is_sized` says that the rule takes a `size`."""
    size = check_matrix(layer, *pair(x), matrix)
    is_torchs, adds_loops = isinstance(matrix, Tensor), home is not None and layer.add_self_loops
    if adds_loops and isinstance(matrix, Tensor):
        require(attr is None, "it adds loops to a matrix, and has edge features beside it")
        mark_as_pyg_does(matrix)
        matrix = matrix.coalesce() if matrix.is_sparse and matrix.ndim == 2 else matrix
    elif adds_loops:
        require(layer.edge_dim is None, "it adds loops to a SparseTensor, and has an `edge_dim`")
    edges, values = collected(matrix)
    step = layer.propagate if home is None else layer.edge_updater
    attr = features_among(matrix, values, step) if attr is None else attr
    edge_index = edges.edge_index
    if adds_loops and is_torchs:  # PyG then merges repeated entries.
        edge_index = edges.derived("distinct", partial(_distinct, edges))
        require(attr is None or edge_index.shape[1] == edges.num_edges, "its entries repeat")
    elif edges.reverse:
        edge_index = edges.derived("flipped", partial(edge_index.flip, 0))
    sizes = (size,) if is_sized else ()
    out = rule(layer, x, edge_index, attr, *sizes, asks_for_weights)
    if isinstance(out, Tensor):
        return out
    out, (edge_index, weights) = cast(tuple[Tensor, tuple[Tensor, Tensor]], out)
    if home is not None and adds_loops:
        matrix = _with_loops(home, layer, matrix)
        weights = _in_order_of(matrix, edge_index, weights)
    if not isinstance(matrix, Tensor):
        return out, matrix.set_value(weights, layout="coo")
    return out, (matrix if home is None else home.set_sparse_value(matrix, weights), weights)
