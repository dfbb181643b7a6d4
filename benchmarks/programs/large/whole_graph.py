"""Three GCN or GraphSAGE layers on a whole graph, given as a plain `edge_index`."""

from itertools import pairwise

import harness
import torch
import torch.nn.functional as F
from torch_geometric.nn import GCNConv, SAGEConv


class Network(torch.nn.Module):
    def __init__(self, layer, widths, dropout):
        super().__init__()
        self.convs = torch.nn.ModuleList(layer(*pair) for pair in pairwise(widths))
        self.dropout = dropout

    def forward(self, x, edge_index):
        for conv in self.convs[:-1]:
            x = conv(x, edge_index).relu()
            if self.dropout:
                x = F.dropout(x, self.dropout, self.training)
        return self.convs[-1](x, edge_index)


options, dataset = harness.start(layer="gcn", hidden=64, dropout=0.0)
widths = dataset.x.size(1), options.hidden, options.hidden, dataset.classes
model = Network({"gcn": GCNConv, "sage": SAGEConv}[options.layer], widths, options.dropout)
harness.set_weights(model)
harness.fit_whole_graph(options, dataset, model, lambda: model(dataset.x, dataset.edge_index))
