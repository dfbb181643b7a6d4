"""A layer with its own `message`, in which both ends of an edge decide how much passes."""

import torch
import torch.nn.functional as F
from common import data, loop
from torch import nn
from torch_geometric.nn import MessagePassing


class GatedConv(MessagePassing):
    def __init__(self, width):
        super().__init__(aggr="mean")
        self.gate = nn.Linear(2 * width, width)
        self.value = nn.Linear(width, width)
        self.norm = nn.LayerNorm(width)

    def forward(self, x, edge_index):
        return self.norm(x + self.propagate(edge_index, x=x))

    def message(self, x_i, x_j):
        return torch.sigmoid(self.gate(torch.cat([x_i, x_j], dim=-1))) * self.value(x_j)


class Classifier(nn.Module):
    def __init__(self, features, hidden, classes):
        super().__init__()
        self.embed = nn.Linear(features, hidden)
        self.convs = nn.ModuleList(GatedConv(hidden) for _ in range(2))
        self.head = nn.Linear(hidden, classes)

    def forward(self, x, edge_index):
        x = self.embed(x)
        for conv in self.convs:
            x = F.dropout(conv(x, edge_index).relu(), 0.2, self.training)
        return self.head(x)


epochs, device = loop.start(epochs=10)
graph = data.like_arxiv(nodes=6000).to(device)
model = Classifier(graph.num_features, 64, int(graph.y.max()) + 1).to(device)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
loop.fit_whole_graph(epochs, model, optimizer, graph, graph.edge_index, evaluate_every=5)
