"""Three sampled GAT layers of four heads, each with a linear skip connection."""

from functools import partial

import harness
import torch
import torch.nn.functional as F
from loading import neighbor_loader
from torch_geometric.nn import GATConv


class Layer(torch.nn.Module):
    def __init__(self, inputs, outputs, heads, concat=True):
        super().__init__()
        self.conv = GATConv(inputs, outputs // heads if concat else outputs, heads, concat)
        self.skip = torch.nn.Linear(inputs, outputs)

    def forward(self, x, edge_index):
        return self.conv(x, edge_index) + self.skip(x)


class GAT(torch.nn.Module):
    def __init__(self, features, hidden, classes, heads):
        super().__init__()
        self.layers = torch.nn.ModuleList(Layer(each, hidden, heads) for each in (features, hidden))
        self.last = Layer(hidden, classes, heads, concat=False)

    def forward(self, x, edge_index):
        for layer in self.layers:
            x = F.dropout(F.elu(layer(x, edge_index)), 0.5, self.training)
        return self.last(x, edge_index)


def predict(batch):
    return model(batch.x, batch.edge_index)[: batch.batch_size], batch.y[: batch.batch_size]


options, dataset = harness.start()
model = GAT(dataset.x.size(1), 256, dataset.classes, heads=4)
make_loader = partial(neighbor_loader, batch_size=512)
harness.fit_sampled(options, dataset, model, make_loader, [10, 10, 5], predict)
