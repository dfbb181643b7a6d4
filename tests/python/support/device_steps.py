"""A step of each fused layer and hooked function, on graphs of the benchmarks' sizes."""

import copy
from functools import cache

import torch
from torch_geometric import EdgeIndex, nn, utils

from edgewise.dispatch.tuning import Least

# Nodes and edges. No hook takes a graph that is sparser than the last two.
SIZES = {
    "tiny": (60, 700),
    "molecules": (2_300, 5_000),
    "cora": (2_708, 10_556),
    "small": (169_343, 2_315_598),
    "sparse": (6_000, 4_500),
    "sparse in half": (2_000, 6_000),
}
ATTRIBUTES = 4
# From these, each hook pays by its counts. Timings on a GPU may give the shipped table others.
COUNTED_WIDTHS = {
    "APPNP": 3,
    "ChebConv": 16,
    "GATConv": 2,
    "GATv2Conv": 2,
    "GCN2Conv": 3,
    "GCNConv": 3,
    "GINConv": 16,
    "GINEConv": 16,
    "GraphConv": 16,
    "LGConv": 8,
    "SAGEConv": 16,
    "SGConv": 3,
    "TAGConv": 8,
    "TransformerConv": 2,
    "cached": 4,
    "scatter/max": 4,
    "softmax": 4,
}


@cache
def edges_of(size):
    nodes, count = SIZES[size]
    generator = torch.Generator().manual_seed(0)
    if size == "tiny":  # One loop at most on a node: CUDA does not say which of several it keeps.
        pairs = torch.randperm(nodes * nodes, generator=generator)[:count]
        return torch.stack([pairs // nodes, pairs % nodes])
    if size != "molecules":
        return (torch.rand(2, count, generator=generator) ** 2 * nodes).long()
    sources = torch.arange(count) * nodes // count
    return torch.stack(
        [sources, sources // 20 * 20 + torch.randint(20, (count,), generator=generator)]
    )


def _identity(width):
    identity = torch.nn.Identity()
    identity.in_features = width  # GINEConv asks.
    return identity


def _attention(kind, heads=2, **options):
    return lambda width: kind(width, max(width // heads, 1), min(heads, width), **options)


def _square(kind, **options):
    return lambda width: kind(width, width, **options)


# Each takes the width of its messages. What follows says what else its call takes.
LAYERS = {
    "APPNP": (lambda width: nn.APPNP(10, 0.1), None),
    "ChebConv": (_square(nn.ChebConv, K=2), None),
    "GATConv": (_attention(nn.GATConv), None),
    "GATv2Conv": (_attention(nn.GATv2Conv), None),
    "GCN2Conv": (lambda width: nn.GCN2Conv(width, 0.1, 0.5, 1), "initial"),
    "GCNConv": (_square(nn.GCNConv), None),
    "GINConv": (lambda width: nn.GINConv(_identity(width)), None),
    "GINEConv": (lambda width: nn.GINEConv(_identity(width), edge_dim=ATTRIBUTES), "attributes"),
    "GraphConv": (_square(nn.GraphConv), None),
    "LGConv": (lambda width: nn.LGConv(), None),
    "SAGEConv": (_square(nn.SAGEConv), None),
    "SGConv": (_square(nn.SGConv), None),
    "TAGConv": (_square(nn.TAGConv, K=1), None),
    "TransformerConv": (_attention(nn.TransformerConv), None),
}
VARIANTS = {
    "APPNP/one hop": (lambda width: nn.APPNP(1, 0.1), None),
    "APPNP/cached": (lambda width: nn.APPNP(3, 0.1, cached=True), None),
    "APPNP/dropout": (lambda width: nn.APPNP(2, 0.1, dropout=0.5), None),
    "APPNP/weights": (lambda width: nn.APPNP(3, 0.1), "weights"),
    "ChebConv/weights": (_square(nn.ChebConv, K=4), "weights"),
    "GATConv/dropout": (_attention(nn.GATConv, 8, dropout=0.6), None),
    "GATConv/one head": (_attention(nn.GATConv, 1, concat=False, add_self_loops=False), None),
    "GATConv/edges": (_attention(nn.GATConv, edge_dim=ATTRIBUTES), "attributes"),
    "GATConv/reported": (_attention(nn.GATConv), "reported"),
    "GATv2Conv/EdgeIndex": (_attention(nn.GATv2Conv), "reported EdgeIndex"),
    "GATv2Conv/edges": (_attention(nn.GATv2Conv, edge_dim=ATTRIBUTES), "attributes"),
    "GATv2Conv/no loops": (_attention(nn.GATv2Conv, add_self_loops=False), None),
    "GCN2Conv/cached": (lambda width: nn.GCN2Conv(width, 0.1, 0.5, 1, False, True), "initial"),
    "GCNConv/back": (_square(nn.GCNConv, flow="target_to_source"), None),
    "GCNConv/cached": (_square(nn.GCNConv, cached=True), None),
    "GCNConv/improved": (_square(nn.GCNConv, improved=True), None),
    "GCNConv/weights": (_square(nn.GCNConv), "weights"),
    "GCNConv/learned weights": (_square(nn.GCNConv), "learned weights"),
    "GCNConv/no loops": (_square(nn.GCNConv, add_self_loops=False), "weights"),
    "GCNConv/mean": (_square(nn.GCNConv, aggr="mean"), None),
    "GCNConv/raw": (_square(nn.GCNConv, normalize=False), None),
    "GINConv/eps": (lambda width: nn.GINConv(_identity(width), train_eps=True), None),
    "GINEConv/wide": (lambda width: nn.GINEConv(_identity(width)), "rows"),
    "GraphConv/learned weights": (_square(nn.GraphConv, aggr="mean"), "learned weights"),
    "GraphConv/max": (_square(nn.GraphConv, aggr="max"), "weights"),
    "LGConv/raw": (lambda width: nn.LGConv(normalize=False), None),
    "LGConv/weights": (lambda width: nn.LGConv(), "weights"),
    "SAGEConv/max": (_square(nn.SAGEConv, aggr="max"), None),
    "SAGEConv/sum": (_square(nn.SAGEConv, aggr="sum"), None),
    "TransformerConv/edges": (_attention(nn.TransformerConv, edge_dim=ATTRIBUTES), "attributes"),
}


class Call(torch.nn.Module):
    """A module, so that `accelerate` covers the function."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, rows, index, groups):
        return self.function(rows, index, groups)


FUNCTIONS = {
    "scatter/max": lambda rows, index, groups: utils.scatter(rows, index, 0, groups, "max"),
    "softmax": lambda rows, index, groups: utils.softmax(rows, index, None, groups),
}


def arguments_for(takes, size, width, device, dtype=torch.float32):
    """A layer's, with edges that it has not seen."""
    nodes, count = SIZES[size]

    def floats(*shape):
        return (torch.rand(shape) + 0.5).to(dtype).to(device)

    x, edges = floats(nodes, width).requires_grad_(), edges_of(size).to(device, copy=True)
    if takes == "initial":
        return x, floats(nodes, width), edges
    if takes == "reported EdgeIndex":
        return x, EdgeIndex(edges), None, True
    others = {
        None: lambda: (),
        "weights": lambda: (floats(count),),
        "learned weights": lambda: (floats(count).requires_grad_(),),
        "attributes": lambda: (floats(count, ATTRIBUTES),),
        "rows": lambda: (floats(count, width).requires_grad_(),),
        "reported": lambda: (None, None, True),
    }
    return x, edges, *others[takes]()


def counted_hooks():
    """For `tuning.hooks`, at any number of edges."""
    return {name: Least(width, 0) for name, width in COUNTED_WIDTHS.items()}


def moved(module, device, dtype=torch.float32):
    return copy.deepcopy(module).to(dtype).to(device)
