"""A two-layer GCN on Cora, with dropout on the input."""

import torch
import torch.nn.functional as F
from common import data, loop
from torch_geometric.nn import GCNConv
from torch_geometric.transforms import NormalizeFeatures


class GCN(torch.nn.Module):
    def __init__(self, features, hidden, classes):
        super().__init__()
        self.first = GCNConv(features, hidden)
        self.second = GCNConv(hidden, classes)

    def forward(self, x, edge_index):
        x = F.dropout(x, 0.5, self.training)
        x = F.relu(self.first(x, edge_index))
        x = F.dropout(x, 0.5, self.training)
        return self.second(x, edge_index)


epochs, device = loop.start(epochs=60)
graph = NormalizeFeatures()(data.citations("Cora")).to(device)
model = GCN(graph.num_features, 16, int(graph.y.max()) + 1).to(device)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
loop.fit_whole_graph(epochs, model, optimizer, graph, graph.edge_index)
