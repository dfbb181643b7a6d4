"""Cluster-GCN: each batch is the subgraph of a few of METIS's parts."""

from copy import copy

import torch
import torch.nn.functional as F
from common import data, loop
from torch_geometric.loader import ClusterData, ClusterLoader
from torch_geometric.nn import GraphSAGE

epochs, device = loop.start(epochs=6)
graph = data.like_products(nodes=25_000)
loader = ClusterLoader(ClusterData(graph, num_parts=160, log=False), batch_size=20, shuffle=True)
model = GraphSAGE(graph.num_features, 128, 3, int(graph.y.max()) + 1, dropout=0.5).to(device)
whole = copy(graph).to(device)  # The loader reads the host's.
optimizer = torch.optim.Adam(model.parameters(), lr=0.005)


def loss_of(batch):
    scores = model(batch.x, batch.edge_index)
    return F.cross_entropy(scores[batch.train_mask], batch.y[batch.train_mask])


def train():
    return loop.train_on_batches(model, optimizer, loader, loss_of)


def evaluate():
    return loop.accuracy_on_test_nodes(model, whole, whole.edge_index)


loop.fit(epochs, train, evaluate, "accuracy", evaluate_every=10)
