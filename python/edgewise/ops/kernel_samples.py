"""What the CUDA kernels must get right at first use. The ops' own samples would fit one tile.

Each calls only forms that have a kernel, so that no fault of torch's takes a kernel out of use.
"""

import torch
from torch import Tensor

from edgewise.dispatch.samples import kernel_sample_of
from edgewise.graph.edges import Edges
from edgewise.ops.attention.head_scores import HeadScores
from edgewise.ops.attention.primitives import Attention
from edgewise.ops.reduce.groups import Groups
from edgewise.ops.reduce.normalizing import Softmax
from edgewise.ops.reduce.primitives import Gather, Reduce, ReduceArg, both_groupings
from edgewise.ops.spmm.loopless import SpmmWithoutLoops
from edgewise.ops.spmm.primitives import Sddmm, Spmm
from edgewise.ops.spmm.rectified import RectifiedSum

# The sort takes two passes in three blocks, a hub spans several tiles, and some rows are empty.
_NODES, _EDGES = 300, 2100
# A warp scans narrow rows. A thread walks wide ones, by packs of columns if they divide evenly.
_WIDTHS = 1, 16, 9
_OF_EDGES, _OF_NODES = ([(rows, width) for width in _WIDTHS] for rows in (_EDGES, _NODES))
_HEADS = _NODES, 2, 8


def _edge_index() -> Tensor:
    drawn = torch.rand(2, _EDGES, generator=torch.Generator().manual_seed(0), device="cpu")
    return (drawn.double() ** 6 * _NODES).long()


def _index() -> Tensor:
    return _edge_index()[1].clone()


def _ptr() -> Tensor:
    return torch.searchsorted(_index().sort().values, torch.arange(_NODES + 1, device="cpu"))


@kernel_sample_of(Reduce, _index, _ptr, *_OF_EDGES)
def _reductions(index: Tensor, ptr: Tensor, *sources: Tensor) -> list[Tensor]:
    found = [
        Reduce(x, groups, _NODES, how).run()
        for groups in both_groupings(index, ptr)
        for x, how in zip(sources, ("mean", "sum", "max"), strict=True)
    ]
    # A plan must notice that its index has changed.
    changing, x = index.clone(), sources[0].detach()
    for contents in (index, index.flip(0), index.sort().values):
        found.append(Reduce(x, Groups(changing.copy_(contents)), _NODES).run())
    return found


@kernel_sample_of(ReduceArg, _index, *_OF_EDGES[:2])
def _extremes(index: Tensor, *sources: Tensor) -> list[Tensor]:
    return [part for x in sources for part in ReduceArg(x, Groups(index), _NODES, "min").run()]


@kernel_sample_of(Gather, _index, _ptr, *_OF_NODES[1:])
def _gatherings(index: Tensor, ptr: Tensor, *sources: Tensor) -> list[Tensor]:
    pairs = zip(sources, both_groupings(index, ptr), strict=True)
    return [Gather(x, groups, _EDGES).run() for x, groups in pairs]


@kernel_sample_of(Softmax, _index, _ptr, *_OF_EDGES[:2])
def _softmaxes(index: Tensor, ptr: Tensor, *sources: Tensor) -> list[Tensor]:
    pairs = zip(sources, both_groupings(index, ptr), strict=True)
    return [Softmax(x, groups, _NODES).run() for x, groups in pairs]


@kernel_sample_of(Spmm, _edge_index, (_EDGES,), *_OF_NODES)
def _products(edge_index: Tensor, weight: Tensor, *sources: Tensor) -> list[Tensor]:
    edges, wide = Edges(edge_index, _NODES, _NODES), sources[1]
    pairs = zip(sources, ("sum", "mean", "max"), strict=True)
    scale = wide.detach()[:, 0].contiguous()
    looped = SpmmWithoutLoops(edges, wide, None, "sum", scale, scale, scale, wide, wide[0]).run()
    return [looped, *(Spmm(edges, x, weight, how).run() for x, how in pairs)]


@kernel_sample_of(Sddmm, _edge_index, *_OF_NODES[1:])
def _pairings(edge_index: Tensor, even: Tensor, odd: Tensor) -> list[Tensor]:
    edges = Edges(edge_index, _NODES, _NODES)
    return [Sddmm(edges, even, even, "dot", 1).run(), Sddmm(edges, odd, odd, "sub", 2).run()]


@kernel_sample_of(RectifiedSum, _edge_index, _OF_NODES[1], _OF_EDGES[1])
def _rectified_sum(edge_index: Tensor, x: Tensor, edge: Tensor) -> Tensor:
    return RectifiedSum(Edges(edge_index, _NODES, _NODES), x + 0.1, edge).run()


@kernel_sample_of(HeadScores, _HEADS, (2, *_HEADS[1:]))
def _head_scores(x: Tensor, vectors: Tensor) -> Tensor:
    return HeadScores(x, vectors).run()


@kernel_sample_of(Attention, _edge_index, _HEADS, _HEADS, (_EDGES, *_HEADS[1:]), (1, *_HEADS[1:]))
def _attention(
    edge_index: Tensor, query: Tensor, key: Tensor, edge: Tensor, vector: Tensor
) -> list[Tensor]:
    edges, shifted = Edges(edge_index, _NODES, _NODES), query + 0.1  # off the leaky ReLU's kink
    gat = Attention(edges, shifted[..., 0], key[..., 0], key, score="gat", factor=0.25)
    gat.dropout, gat.seed = 0.5, edge_index[0, 0]
    gatv2 = Attention(edges, shifted, key, key, vector=vector, score="gatv2", factor=0.25)
    return [call.run()[0] for call in (gat, gatv2, Attention(edges, query, key, key, edge))]
