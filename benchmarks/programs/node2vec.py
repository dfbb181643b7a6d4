"""node2vec on Cora with sparse gradients. A test node gets the class whose centre is nearest."""

import torch
import torch.nn.functional as F
from common import data, loop, metrics
from torch_geometric.nn import Node2Vec

epochs, device = loop.start(epochs=3)
graph = data.citations("Cora")
labels = graph.y.to(device)
model = Node2Vec(
    graph.edge_index,
    embedding_dim=128,
    walk_length=20,
    context_size=10,
    walks_per_node=5,
    num_nodes=graph.num_nodes,
    sparse=True,
).to(device)
loader = model.loader(batch_size=128, shuffle=True)
optimizer = torch.optim.SparseAdam(model.parameters(), lr=0.025)


def train():
    return loop.train_on_batches(model, optimizer, loader, lambda walks: model.loss(*walks))


@torch.no_grad()
def evaluate():
    z, known = F.normalize(model()), ~graph.test_mask
    centres = F.normalize(F.one_hot(labels[known]).float().t() @ z[known])
    return metrics.accuracy(z[graph.test_mask] @ centres.t(), labels[graph.test_mask])


loop.fit(epochs, train, evaluate, "accuracy")
