"""GraphSAINT: subgraphs of random walks, with the loss weighted against the sampler's bias."""

from copy import copy

import torch
import torch.nn.functional as F
from common import data, loop
from torch_geometric.loader import GraphSAINTRandomWalkSampler
from torch_geometric.nn import SAGEConv


class Classifier(torch.nn.Module):
    def __init__(self, features, hidden, classes):
        super().__init__()
        self.convs = torch.nn.ModuleList([SAGEConv(features, hidden), SAGEConv(hidden, hidden)])
        self.head = torch.nn.Linear(2 * hidden, classes)

    def forward(self, x, edge_index):
        layers = []
        for conv in self.convs:
            x = F.dropout(conv(x, edge_index).relu(), 0.2, self.training)
            layers.append(x)
        return self.head(torch.cat(layers, dim=1))


epochs, device = loop.start(epochs=4)
graph = data.like_flickr(nodes=20_000)
loader = GraphSAINTRandomWalkSampler(
    graph, batch_size=1500, walk_length=2, num_steps=5, sample_coverage=50, log=False
)
model = Classifier(graph.num_features, 256, int(graph.y.max()) + 1).to(device)
whole = copy(graph).to(device)  # The loader reads the host's.
optimizer = torch.optim.Adam(model.parameters(), lr=0.001)


def loss_of(batch):
    losses = F.cross_entropy(model(batch.x, batch.edge_index), batch.y, reduction="none")
    return (losses * batch.node_norm)[batch.train_mask].sum()


def train():
    return loop.train_on_batches(model, optimizer, loader, loss_of)


def evaluate():
    return loop.accuracy_on_test_nodes(model, whole, whole.edge_index)


loop.fit(epochs, train, evaluate, "accuracy", evaluate_every=5)
