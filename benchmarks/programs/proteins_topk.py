"""Three rounds of convolution and TopK pooling that classify PROTEINS."""

import torch
from common import data, loop
from torch import nn
from torch_geometric.loader import DataLoader
from torch_geometric.nn import MLP, GraphConv, TopKPooling, global_max_pool, global_mean_pool


class Hierarchy(nn.Module):
    def __init__(self, features, hidden, classes):
        super().__init__()
        self.convs = nn.ModuleList(GraphConv(width, hidden) for width in (features, hidden, hidden))
        self.pools = nn.ModuleList(TopKPooling(hidden, ratio=0.8) for _ in self.convs)
        self.head = MLP([2 * hidden, hidden, classes], dropout=0.5, norm=None)

    def forward(self, graphs):
        x, edge_index, batch = graphs.x, graphs.edge_index, graphs.batch
        summary = 0
        for conv, pool in zip(self.convs, self.pools, strict=True):
            x = conv(x, edge_index).relu()
            x, edge_index, _, batch, _, _ = pool(x, edge_index, batch=batch)
            pooled = [global_mean_pool(x, batch), global_max_pool(x, batch)]
            summary = summary + torch.cat(pooled, dim=1)
        return self.head(summary)


epochs, device = loop.start(epochs=6)
dataset = data.small_graphs("PROTEINS").shuffle()
held_out = len(dataset) // 10
train_loader = DataLoader(dataset[held_out:], batch_size=64, shuffle=True)
test_loader = DataLoader(dataset[:held_out], batch_size=64)
model = Hierarchy(dataset.num_features, 128, dataset.num_classes).to(device)
optimizer = torch.optim.Adam(model.parameters(), lr=0.001)
loop.fit_graph_classifier(epochs, model, optimizer, train_loader, test_loader)
