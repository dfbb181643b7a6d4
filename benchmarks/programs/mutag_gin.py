"""A five-layer GIN that classifies the small molecules of MUTAG."""

import torch
from common import data, loop
from torch import nn
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GINConv, global_add_pool


def gin_layer(features, hidden):
    return GINConv(
        nn.Sequential(
            nn.Linear(features, hidden),
            nn.BatchNorm1d(hidden),
            nn.ReLU(),
            nn.Linear(hidden, hidden),
        )
    )


class GIN(nn.Module):
    def __init__(self, features, hidden, classes):
        super().__init__()
        self.convs = nn.ModuleList(gin_layer(width, hidden) for width in [features] + [hidden] * 4)
        self.head = nn.Sequential(
            nn.Linear(hidden, hidden), nn.ReLU(), nn.Dropout(0.5), nn.Linear(hidden, classes)
        )

    def forward(self, graphs):
        x = graphs.x
        for conv in self.convs:
            x = conv(x, graphs.edge_index).relu()
        return self.head(global_add_pool(x, graphs.batch))


epochs, device = loop.start(epochs=40)
dataset = data.small_graphs("MUTAG").shuffle()
held_out = len(dataset) // 5
train_loader = DataLoader(dataset[held_out:], batch_size=32, shuffle=True)
test_loader = DataLoader(dataset[:held_out], batch_size=32)
model = GIN(dataset.num_features, 32, dataset.num_classes).to(device)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
loop.fit_graph_classifier(epochs, model, optimizer, train_loader, test_loader)
