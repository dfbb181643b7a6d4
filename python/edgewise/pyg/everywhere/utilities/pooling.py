"""`topk` and `filter_adj`, and the rest of TopKPooling and SAGPooling."""

from math import isfinite

import torch
from torch import Tensor
from torch.nn import Parameter
from torch_geometric.nn import SAGPooling, TopKPooling
from torch_geometric.nn.pool.connect import filter_edges
from torch_geometric.nn.pool.select import SelectTopK
from torch_geometric.nn.pool.select import topk as selecting
from torch_geometric.nn.pool.select.topk import topk as pyg_topk

from edgewise.dispatch.dtypes import FLOAT_DTYPES, full_precision
from edgewise.ops.structure.edges import NO_NODES, Chosen, EdgesBetween
from edgewise.ops.structure.pooling import ScaledRows, TopNodes
from edgewise.pyg.everywhere.placing import before_function, before_method
from edgewise.pyg.everywhere.utilities.accepting import (
    check_size,
    count_edges,
    is_eager,
    is_index,
    is_plain,
    result_of,
    rows_at,
)
from edgewise.pyg.refusal import require

Pooled = tuple[Tensor, Tensor, Tensor | None, Tensor | None, Tensor, Tensor]

_FULL_PRECISION = (torch.float32, torch.float64)
# On fewer numbers, torch's few ops take no longer than an op of ours with a gradient.
_LEAST_FEATURES = 1 << 15


def _is_number(value: object) -> bool:
    return isinstance(value, (int, float)) and isfinite(value)


def topk(
    x: Tensor,
    ratio: float | None,
    batch: Tensor,
    min_score: float | None = None,
    tol: float = 1e-7,
) -> Tensor | None:
    require(is_eager(x) and x.dtype in FLOAT_DTYPES, "its scores are not plain floats")
    if x.dtype not in _FULL_PRECISION:  # PyG would round each graph's size, and `tol`, to it.
        return pyg_topk(full_precision(x.detach()), ratio, batch, min_score, tol)
    require(x.is_cpu and is_index(batch), "its tensors are not plain ones on the CPU")
    if min_score is None:
        require(_is_number(ratio), "its ratio is not a plain number")
        return result_of(TopNodes("topk", x, batch, ratio))
    require(x.ndim == 1, "its scores are not a vector")
    require(_is_number(min_score) and _is_number(tol), "its min_score is not a plain number")
    return result_of(TopNodes("topk", x, batch, None, min_score, tol))


def filter_adj(
    edge_index: Tensor,
    edge_attr: Tensor | None,
    node_index: Tensor,
    cluster_index: Tensor | None = None,
    num_nodes: int | None = None,
) -> tuple[Tensor, Tensor | None]:
    count_edges(edge_index, edge_attr)
    check_size(num_nodes)
    require(is_index(node_index), "its nodes are not a plain list")
    require(
        cluster_index is None
        or (is_index(cluster_index) and cluster_index.dtype == node_index.dtype),
        "its clusters are not a list like its nodes",
    )
    edges, _, positions = result_of(
        EdgesBetween(
            "filter_adj",
            edge_index,
            Chosen(node_index, num_nodes),
            NO_NODES,
            cluster_index,
            relabel=True,
            is_wide=node_index.dtype == torch.int64,
            with_mask=False,
            with_positions=edge_attr is not None,
        )
    )
    return edges, rows_at(edge_attr, positions)


def _are_many_features(x: object) -> bool:
    return (
        is_eager(x)
        and x.is_cpu
        and x.ndim == 2
        and x.numel() >= _LEAST_FEATURES
        and x.dtype in _FULL_PRECISION
    )


def select_top(select: SelectTopK, x: Tensor, batch: Tensor | None = None) -> object:
    """The projection is one pass over x, with no product of its size in either direction."""
    if not _are_many_features(x) or x.shape[1] == 1:
        return None
    weight = select._parameters.get("weight")  # A parametrization is not there, and must not run.
    require(
        type(weight) is Parameter
        and weight is select.weight
        and is_plain(weight)
        and (weight.dtype, weight.shape) == (x.dtype, (1, x.shape[1])),
        "its weight is not a plain row like those of x",
    )
    require(not torch.is_autocast_enabled("cpu"), "autocast could round its projection")
    nodes = x.shape[0]
    graphs = torch.zeros(nodes, dtype=torch.int64) if batch is None else batch
    projected = x.mv(weight.squeeze(0))
    if select.min_score is not None:
        scores = selecting.softmax(projected, graphs)
    else:
        scores = select.act(projected / weight.norm(p=2, dim=-1))
    best = selecting.topk(scores, select.ratio, graphs, select.min_score)
    count = best.shape[0]
    return selecting.SelectOutput(best, nodes, torch.arange(count), count, scores[best])


def _scaled_rows(x: Tensor, nodes: Tensor, scores: Tensor) -> Tensor:
    """It cannot decline any more, and a user's own selector may have given anything."""
    is_usual = is_index(nodes) and is_plain(scores) and scores.shape == nodes.shape
    if is_usual and scores.dtype == x.dtype:
        try:
            return ScaledRows(x, nodes, scores).run()
        except IndexError:
            pass
    return scores.view(-1, 1) * x[nodes]


def _pooled(
    pool: TopKPooling | SAGPooling,
    x: Tensor,
    edge_index: Tensor,
    edge_attr: Tensor | None,
    batch: Tensor | None,
    evidence: Tensor,
) -> Pooled:
    graphs = edge_index.new_zeros(x.shape[0]) if batch is None else batch
    selection = pool.select(evidence, graphs)
    nodes, scores = selection.node_index, selection.weight
    assert scores is not None
    rows = _scaled_rows(x, nodes, scores)
    if pool.multiplier != 1:
        rows = pool.multiplier * rows
    coarse = pool.connect(selection, edge_index, edge_attr, graphs)
    return rows, coarse.edge_index, coarse.edge_attr, coarse.batch, nodes, scores


def pool_top(
    pool: TopKPooling,
    x: Tensor,
    edge_index: Tensor,
    edge_attr: Tensor | None = None,
    batch: Tensor | None = None,
    attn: Tensor | None = None,
) -> Pooled | None:
    if not _are_many_features(x):
        return None
    return _pooled(pool, x, edge_index, edge_attr, batch, x if attn is None else attn)


def pool_by_attention(
    pool: SAGPooling,
    x: Tensor,
    edge_index: Tensor,
    edge_attr: Tensor | None = None,
    batch: Tensor | None = None,
    attn: Tensor | None = None,
) -> Pooled | None:
    if not _are_many_features(x):
        return None
    evidence = x if attn is None else attn
    columns = evidence.view(-1, 1) if evidence.ndim == 1 else evidence
    return _pooled(pool, x, edge_index, edge_attr, batch, pool.gnn(columns, edge_index))


def hook() -> None:
    before_function(selecting, "topk", topk)
    before_function(filter_edges, "filter_adj", filter_adj)
    before_method(SelectTopK, "forward", select_top)
    before_method(TopKPooling, "forward", pool_top)
    before_method(SAGPooling, "forward", pool_by_attention)
