"""A two-layer GAT on CiteSeer, with dropout on the input and on the attention."""

import torch
import torch.nn.functional as F
from common import data, loop
from torch_geometric.nn import GATConv
from torch_geometric.transforms import NormalizeFeatures


class GAT(torch.nn.Module):
    def __init__(self, features, hidden, heads, classes):
        super().__init__()
        self.dropout = torch.nn.Dropout(0.6)
        self.first = GATConv(features, hidden, heads=heads, dropout=0.6)
        self.second = GATConv(hidden * heads, classes, dropout=0.6)

    def forward(self, x, edge_index):
        x = F.elu(self.first(self.dropout(x), edge_index))
        return self.second(self.dropout(x), edge_index)


epochs, device = loop.start(epochs=20)
graph = NormalizeFeatures()(data.citations("CiteSeer")).to(device)
model = GAT(graph.num_features, 8, 8, int(graph.y.max()) + 1).to(device)
optimizer = torch.optim.Adam(model.parameters(), lr=0.005, weight_decay=5e-4)
loop.fit_whole_graph(epochs, model, optimizer, graph, graph.edge_index)
