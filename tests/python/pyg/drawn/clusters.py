"""`ClusterLoader` on a drawn partition."""

import random

import torch
from support.batch_cases import described
from support.switching import outcomes_of, switched_on
from torch_geometric.data import Data
from torch_geometric.loader import ClusterData, ClusterLoader

from edgewise.pyg import records


class DrawnClusters(ClusterData):
    def _metis(self, edge_index, num_nodes):
        return torch.randint(self.num_parts, (num_nodes,))


def _draw_graph(rng):
    nodes = rng.randrange(3, 12)
    # A loop at each node, since PyG cannot join parts that have no edges.
    edge_index = torch.cat([torch.arange(nodes).repeat(2, 1), torch.randint(nodes, (2, 20))], 1)
    attributes = {
        "x": torch.randn(nodes, 4, requires_grad=rng.random() < 0.1),
        "mask": torch.rand(nodes) < 0.5,
        "node_index": torch.randint(9, (2, nodes)),
        "edge_attr": torch.randn(nodes + 20, 2, dtype=torch.float64),
        "edge_kind": torch.arange(nodes + 20),
        "title": "a graph",
        "whole": torch.ones(1),
    }
    if rng.random() < 0.1:
        attributes["names"] = [str(node) for node in range(nodes)]
    chosen = {name: attributes[name] for name in rng.sample(list(attributes), 4)}
    if "x" not in chosen or rng.random() < 0.3:
        chosen["num_nodes"] = nodes
    return Data(edge_index=edge_index, **chosen)


def _batches(clusters, options, seed):
    torch.default_generator.manual_seed(seed)
    try:
        return described(list(ClusterLoader(clusters, **options)))
    except (IndexError, RuntimeError, TypeError) as error:
        return type(error), str(error)


def check(seed):
    rng = random.Random(seed)
    torch.default_generator.manual_seed(seed)
    layout = rng.choice(["csr", "csc"])
    clusters = DrawnClusters(_draw_graph(rng), 4, log=False, sparse_format=layout)
    options = {"batch_size": rng.randrange(2, 5), "shuffle": True}
    if rng.random() < 0.15:
        options = {"batch_sampler": [rng.choices(range(5), k=3)]}
    theirs = _batches(clusters, options, seed)
    with switched_on(), outcomes_of("ClusterLoader._collate") as outcomes:
        ours = _batches(clusters, options, seed)
    assert ours == theirs, f"\n{theirs}\n{ours}"
    return outcomes[records.FUSED] > 0
