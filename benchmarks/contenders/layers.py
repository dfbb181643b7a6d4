"""One PyG layer's forward and backward pass, 64 features in and out."""

from math import gcd

import torch
from case import random_values
from stock_pyg import import_pyg

import_pyg()

from torch_geometric import nn  # noqa: E402

WIDTH, HEADS, EDGE_WIDTH, RELATIONS, POOLED_NODES = 64, 4, 8, 8, 50
SUMMARIES = ["mean", "min", "max", "std"]


class Pool(torch.nn.Module):
    def __init__(self, pool):
        super().__init__()
        self.pool = pool

    def forward(self, x, batch):
        return self.pool(x, batch)


def layers_of(width):
    """Each layer, and the names of its arguments after x."""
    heads = gcd(width, HEADS)

    def attention(kind, **options):
        return lambda: kind(width, width // heads, heads, **options)

    def linear(inputs=width):
        return torch.nn.Linear(inputs, width)

    return {
        "GCNConv": (lambda: nn.GCNConv(width, width), "edges"),
        "SAGEConv": (lambda: nn.SAGEConv(width, width), "edges"),
        "SAGEConv-multi": (lambda: nn.SAGEConv(width, width, SUMMARIES), "edges"),
        "GINConv": (lambda: nn.GINConv(linear()), "edges"),
        "GINEConv": (lambda: nn.GINEConv(linear(), edge_dim=EDGE_WIDTH), "edges attr"),
        "GraphConv": (lambda: nn.GraphConv(width, width), "edges"),
        "GATConv": (attention(nn.GATConv), "edges"),
        "GATv2Conv": (attention(nn.GATv2Conv), "edges"),
        "TransformerConv": (attention(nn.TransformerConv), "edges"),
        "TransformerConv-edges": (attention(nn.TransformerConv, edge_dim=EDGE_WIDTH), "edges attr"),
        "LGConv": (nn.LGConv, "edges"),
        "APPNP": (lambda: nn.APPNP(3, 0.1), "edges"),
        "SGConv": (lambda: nn.SGConv(width, width, 2), "edges"),
        "TAGConv": (lambda: nn.TAGConv(width, width), "edges"),
        "ChebConv": (lambda: nn.ChebConv(width, width, 3), "edges"),
        "GCN2Conv": (lambda: nn.GCN2Conv(width, 0.1, 0.5, 1), "initial edges"),
        "GatedGraphConv": (lambda: nn.GatedGraphConv(width, 2), "edges"),
        "RGCNConv": (lambda: nn.RGCNConv(width, width, RELATIONS), "edges types"),
        "PNAConv": (
            lambda: nn.PNAConv(width, width, SUMMARIES, ["identity"], torch.ones(9)),
            "edges",
        ),
        "EdgeConv": (lambda: nn.EdgeConv(linear(2 * width)), "edges"),
        "global_add_pool": (lambda: Pool(nn.global_add_pool), "batch"),
        "global_mean_pool": (lambda: Pool(nn.global_mean_pool), "batch"),
        "global_max_pool": (lambda: Pool(nn.global_max_pool), "batch"),
    }


LAYERS = layers_of(WIDTH)


def one_pass(case, adapt=lambda layer: layer):
    make, names = LAYERS[case.variant]
    torch.manual_seed(0)
    layer, nodes, edges = adapt(make()), case.graph.nodes, case.graph.edges
    x = random_values(nodes, WIDTH).requires_grad_()
    given = {
        "edges": edges,
        "attr": random_values(edges.shape[1], EDGE_WIDTH, seed=1),
        "initial": x.detach(),
        "types": torch.randint(RELATIONS, edges.shape[1:]),
        "batch": torch.arange(nodes) // POOLED_NODES,
    }
    arguments, leaves = [given[name] for name in names.split()], [x, *layer.parameters()]
    grad = random_values(nodes, WIDTH, seed=2)

    def run():
        out = layer(x, *arguments)
        torch.autograd.grad(out, leaves, grad[: len(out)])
        return out.detach()

    return run
