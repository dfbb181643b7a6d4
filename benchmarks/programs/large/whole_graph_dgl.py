"""The models of whole_graph.py in DGL, with 32-bit indices and prebuilt formats."""

from functools import partial
from itertools import pairwise

import dgl
import harness
import torch
import torch.nn.functional as F
from dgl.nn import GraphConv, SAGEConv


class NormalisedOnce(GraphConv):
    """GraphConv finds the degrees at every call, and makes more passes over the rows than this."""

    def forward(self, graph, x):
        scale = graph.ndata["scale"]
        total = dgl.ops.copy_u_sum(graph, (x @ self.weight).mul_(scale))
        return torch.addcmul(self.bias, total, scale)


class Network(torch.nn.Module):
    def __init__(self, layer, widths, dropout):
        super().__init__()
        self.convs = torch.nn.ModuleList(layer(*pair) for pair in pairwise(widths))
        self.dropout = dropout

    def forward(self, graph, x):
        for conv in self.convs[:-1]:
            x = conv(graph, x).relu()
            if self.dropout:
                x = F.dropout(x, self.dropout, self.training)
        return self.convs[-1](graph, x)


options, dataset = harness.start(layer="gcn", hidden=64, dropout=0.0, normalise="always")
is_gcn = options.layer == "gcn"
graph = dgl.graph(tuple(dataset.edge_index.int()), num_nodes=len(dataset.y))
if is_gcn:
    graph = graph.remove_self_loop().add_self_loop()
    graph.ndata["scale"] = graph.in_degrees().float().rsqrt()[:, None]
graph.create_formats_()
layers = {
    "gcn": {"always": GraphConv, "once": NormalisedOnce}[options.normalise],
    "sage": partial(SAGEConv, aggregator_type="mean"),
}
widths = dataset.x.size(1), options.hidden, options.hidden, dataset.classes
model = Network(layers[options.layer], widths, options.dropout)
harness.set_weights(model, transposed=is_gcn)
harness.fit_whole_graph(options, dataset, model, lambda: model(graph, dataset.x))
