"""Three GCN layers with batch norm and dropout, on a SparseTensor whose normalisation is cached."""

import torch
import torch.nn.functional as F
from common import data, loop
from torch_geometric.nn import GCNConv
from torch_sparse import SparseTensor


class DeepGCN(torch.nn.Module):
    def __init__(self, features, hidden, classes):
        super().__init__()
        self.convs = torch.nn.ModuleList(
            GCNConv(width, hidden, cached=True) for width in (features, hidden)
        )
        self.norms = torch.nn.ModuleList(torch.nn.BatchNorm1d(hidden) for _ in self.convs)
        self.last = GCNConv(hidden, classes, cached=True)

    def forward(self, x, adjacency):
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = F.relu(norm(conv(x, adjacency)))
            x = F.dropout(x, 0.5, self.training)
        return self.last(x, adjacency)


epochs, device = loop.start(epochs=12)
graph = data.like_arxiv(nodes=20_000)
adjacency = SparseTensor.from_edge_index(graph.edge_index, sparse_sizes=graph.size()).t()
graph, adjacency = graph.to(device), adjacency.to(device)
model = DeepGCN(graph.num_features, 256, int(graph.y.max()) + 1).to(device)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
loop.fit_whole_graph(epochs, model, optimizer, graph, adjacency, evaluate_every=3)
