"""Subgraphs, self-loops and `dropout_edge`."""

import os
from unittest import mock

import torch
from both_ways import Dice, agree
from torch_geometric import utils
from torch_geometric.utils import _subgraph, loop


def _subset(dice, nodes):
    chosen = torch.randperm(nodes)[: dice.randint(0, nodes)]
    mask = torch.zeros(nodes, dtype=torch.bool).index_fill(0, chosen, True)
    if dice.chance(0.05):
        return [*chosen.tolist(), dice.one_of(-1, nodes)]
    return dice.one_of(chosen, chosen.int(), chosen.tolist(), mask, chosen.repeat(2))


def _relabels(dice, edges, *subsets):
    """With a negative id, PyG would read memory that it has not written."""
    has_negative = any((torch.as_tensor(ids) < 0).any() for ids in (edges, *subsets))
    return dice.chance(0.6) and not has_negative


def _induced(dice, nodes, edges, attr):
    subset, with_mask = _subset(dice, nodes), dice.chance(0.5)
    given = subset, edges, attr, _relabels(dice, edges, subset), dice.one_of(nodes, nodes, None)
    with dice.patch(_subgraph, "map_index", lambda ids, *_, **__: (ids + 1, None)):
        return agree(
            "utils._subgraph.subgraph",
            lambda: utils.subgraph(*given, return_edge_mask=with_mask),
            attr,
        )


def _bipartite(dice, nodes, edges, attr):
    size = nodes, dice.randint(0, 9)
    edges = dice.edges(*size)
    attr, subsets = dice.attributes(edges), [_subset(dice, each) for each in size]
    options = _relabels(dice, edges, *subsets), dice.one_of(size, size, None), dice.chance(0.5)
    return agree(
        "utils._subgraph.bipartite_subgraph",
        lambda: utils.bipartite_subgraph(subsets, edges, attr, *options),
        attr,
        pyg_may_fail=edges.shape[1] == 0,
    )


def _hops(dice, nodes, edges, attr):
    listed = torch.randint(nodes + 1, (dice.randint(1, 3),))
    seeds = dice.one_of(listed, listed.int(), listed.tolist(), int(listed[0]))
    hops, relabel = dice.one_of(0, 1, 2, 3, 40), dice.chance(0.5)
    flow = dice.one_of("source_to_target", "target_to_source")
    directed = hops > 0 and dice.chance(0.5)  # Before 2.7, PyG's mask is then not initialised.
    options = relabel, dice.one_of(nodes, None), flow, directed
    return agree(
        "utils._subgraph.k_hop_subgraph",
        lambda: utils.k_hop_subgraph(seeds, hops, edges, *options),
        pyg_may_fail=relabel and edges.dtype == torch.int32,
    )


def _loops(dice, nodes, edges, attr):
    name = dice.one_of("contains_self_loops", "remove_self_loops", "segregate_self_loops")
    given = (edges,) if name == "contains_self_loops" else (edges, attr)
    if dice.chance(0.25):
        name, given = "get_self_loop_attr", (edges, attr, dice.one_of(nodes, None))
    return agree(f"utils.loop.{name}", lambda: getattr(utils, name)(*given), attr)


def _new_loops(dice, nodes, edges, attr):
    name = dice.one_of("add_self_loops", "add_remaining_self_loops")
    size = dice.one_of(nodes, nodes + 2, None, (nodes + 1, nodes))
    fill = dice.one_of(None, 2.0, "add", torch.tensor([2.0], requires_grad=True))
    if fill == "add" and attr is not None and attr.dtype == torch.bfloat16:
        fill = 3  # Long sums round differently.
    with dice.patch(loop, "maybe_num_nodes", lambda *_: nodes + 5):
        return agree(
            f"utils.loop.{name}",
            lambda: getattr(utils, name)(edges, attr, fill, size),
            attr,
            fill if isinstance(fill, torch.Tensor) else None,
        )


def _dropout(dice, nodes, edges, attr):
    """The draws are PyG's under the switch, and where they cannot matter."""
    switch = dice.one_of("torch", "edgewise")
    p = dice.one_of(0, 1, 1e-12, -1, 0.4 if switch == "torch" else 1e-12)
    options = p, dice.chance(0.5), dice.chance(0.9)

    def call():
        torch.manual_seed(nodes)
        return utils.dropout_edge(edges, *options)

    with mock.patch.dict(os.environ, EDGEWISE_DROPOUT=switch):
        return agree("utils.dropout.dropout_edge", call)


def check(seed):
    dice = Dice(seed)
    nodes = dice.one_of(0, 1, 6, 6, 25, 25)
    edges = dice.edges(nodes)
    draw = dice.one_of(_induced, _bipartite, _hops, _loops, _new_loops, _dropout)
    return draw(dice, nodes, edges, dice.attributes(edges))
