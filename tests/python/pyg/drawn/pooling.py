"""`topk`, `filter_adj`, the layers that pool with them, and `to_dense_batch`."""

from unittest import mock

import torch
from both_ways import Dice, agree
from torch_geometric import utils
from torch_geometric.nn import SAGPooling, TopKPooling
from torch_geometric.nn.pool.connect import filter_edges
from torch_geometric.nn.pool.select import topk as selecting
from torch_geometric.utils import _to_dense_batch

from edgewise.pyg.everywhere.utilities import pooling

RATIOS = 0.1, 0.3, 0.5, 0.6, 0.8, 1, 1.0, 2.5, 3, 1000


def _topk(dice, nodes, batch):
    """Scores are distinct, since torch's sort leaves ties in any order."""
    scores = (torch.randperm(nodes) / 64 - 0.3).to(dice.one_of(torch.float32, torch.float64))
    if nodes and dice.chance(0.2):
        scores[0] = dice.one_of(torch.nan, torch.inf, -torch.inf)
    least = dice.one_of(None, None, 0.1, 50)
    scores = scores[:, None] if least is None and dice.chance(0.2) else scores
    ratio = dice.one_of(*RATIOS, 0, None)
    with dice.patch(selecting, "cumsum", lambda sizes: utils.cumsum(sizes) + 1):
        return agree(
            "nn.pool.select.topk.topk", lambda: selecting.topk(scores, ratio, batch, least)
        )


def _filter_adj(dice, nodes, batch):
    edges, kept = dice.edges(nodes), torch.randperm(nodes)[: dice.randint(0, nodes)]
    attr, clusters = dice.attributes(edges), dice.one_of(None, torch.randint(-1, 5, kept.shape))
    if clusters is not None and dice.chance(0.2):
        kept, clusters = kept.int(), clusters.int()
    given = edges, attr, kept, clusters, dice.one_of(nodes, nodes, None)
    key = "nn.pool.connect.filter_edges.filter_adj"
    return agree(key, lambda: filter_edges.filter_adj(*given), attr)


def _each_twice(select, inputs, out):
    doubled = {name: getattr(out, name).repeat(2) for name in ("node_index", "weight")}
    count = 2 * out.num_clusters
    clusters = {"cluster_index": torch.arange(count), "num_clusters": count}
    return type(out)(num_nodes=out.num_nodes, **doubled, **clusters)


def _layer(dice, nodes, batch):
    kind, width = dice.one_of(TopKPooling, TopKPooling, SAGPooling), dice.one_of(2, 5, 17)
    options = {"min_score": dice.one_of(None, None, 0.1), "multiplier": dice.one_of(1, 2.5)}
    act = dice.one_of("sigmoid", torch.nn.functional.softsign)
    pool = kind(width, dice.one_of(*RATIOS), nonlinearity=act, **options).double()
    if dice.chance(0.15):
        pool.select.register_forward_hook(_each_twice)
    if dice.chance(0.1):
        torch.nn.utils.parametrize.register_parametrization(pool.select, "weight", torch.nn.Tanh())
    x, attn = (torch.randn(2, nodes, width, dtype=torch.float64) / 20).unbind()
    x, attn = x.requires_grad_(dice.chance(0.8)), dice.one_of(None, None, attn.requires_grad_())
    edges = dice.edges(nodes, odd=False)[:, :60].long()
    attr, graphs = dice.attributes(edges), dice.one_of(batch, batch, None)
    with mock.patch.object(pooling, "_LEAST_FEATURES", dice.one_of(0, 0, 0, 1000)):
        return agree(
            f"{kind.__name__}.forward",
            lambda: pool(x, edges, attr, graphs, attn),
            *(x, attn, attr, *pool.parameters()),
        )


def _dense(dice, nodes, batch):
    x, graphs = dice.rows(nodes), dice.one_of(batch, batch, batch, batch.int(), None)
    fill = dice.one_of(0.0, 0.0, 1, -2.0, torch.tensor(3.0))
    sizes = dice.one_of(None, None, 0, 2, 400), dice.one_of(None, None, 2, 9)
    with dice.patch(_to_dense_batch, "cumsum", lambda sizes: utils.cumsum(sizes) * 1):
        return agree(
            "utils._to_dense_batch.to_dense_batch",
            lambda: utils.to_dense_batch(x, graphs, fill, *sizes),
            x,
            pyg_may_fail=nodes == 0 or (graphs is not None and graphs.dtype == torch.int32),
        )


def check(seed):
    dice = Dice(seed)
    nodes = dice.one_of(0, 1, 9, 50, 50, 300)
    batch = torch.randint(dice.one_of(1, 2, 6), (nodes,))
    batch = batch.sort().values if dice.chance(0.8) else batch
    return dice.one_of(_topk, _filter_adj, _layer, _dense)(dice, nodes, batch)
