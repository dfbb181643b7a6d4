"""LineGraph and AddRandomWalkPE."""

import torch
from both_ways import Dice, agree
from torch_geometric import EdgeIndex, transforms, utils
from torch_geometric.data import Data
from torch_geometric.transforms import line_graph


def _fields(transform, given):
    def call():
        data = transform(Data(**given))
        return list(data.to_dict().items())

    return call


def _is_unusual(edges):
    return edges.dtype == torch.int32 or type(edges) is EdgeIndex


def _line_graph(dice, given):
    attr = dice.rows(given["edge_index"].shape[1])
    if dice.chance(0.6):  # Only equal attributes leave a graph undirected.
        attr = torch.full_like(attr, 2).requires_grad_(attr.requires_grad)
    attr = dice.one_of(attr, None)
    call = _fields(transforms.LineGraph(dice.chance(0.3)), {**given, "edge_attr": attr})
    edges = given["edge_index"]
    with dice.patch(line_graph, "remove_self_loops", lambda edges: (edges, None)):
        is_beyond_pyg = edges.shape[1] == 0 or _is_unusual(edges)
        return agree("LineGraph.forward", call, attr, pyg_may_fail=is_beyond_pyg)


def _random_walk(dice, given):
    edges = given["edge_index"]
    weights = torch.rand(edges.shape[1]) + 0.5
    weights = dice.one_of(
        None, None, weights, (3 * weights).long(), weights.clone().requires_grad_()
    )
    if dice.chance(0.1):  # PyG then multiplies sparse matrices, where repeated edges add up.
        given = {**given, "num_nodes": 2001, "x": None}
    transform = transforms.AddRandomWalkPE(dice.randint(0, 6), dice.one_of("pe", None))
    if weights is not None and weights.requires_grad and given["num_nodes"] > 2000:
        weights = weights.detach()
    call = _fields(transform, {**given, "edge_weight": weights})
    return agree("AddRandomWalkPE.forward", call, weights, pyg_may_fail=_is_unusual(edges))


def check(seed):
    dice = Dice(seed)
    nodes = dice.one_of(1, 5, 12, 12, 30)
    edges = dice.edges(nodes, odd=False)[:, :40]
    if dice.chance(0.6):
        edges = utils.remove_self_loops(edges)[0] if dice.chance(0.7) else edges
        edges = torch.cat([edges, edges.flip(0)], 1)
    edges = utils.coalesce(edges) if dice.chance(0.5) else edges.contiguous()
    if edges.shape[1] and dice.chance(0.03):
        edges[1, -1] = 3000
    elif dice.chance(0.1):
        edges = EdgeIndex(edges, sparse_size=(nodes, nodes))
    given = {"edge_index": edges, "num_nodes": nodes, "x": dice.one_of(None, torch.rand(nodes, 2))}
    return dice.one_of(_line_graph, _random_walk)(dice, given)
