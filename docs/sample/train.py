"""A plain PyG script that trains a GCN on a random graph, and times its steps."""

import edgewise  # noqa: F401  Speeds up nothing; PyG 2.8.1 needs it to import under torch 2.16.

# isort: split
from statistics import median
from time import perf_counter

import torch
from torch_geometric.nn import GCN

nodes, edges, classes = 20_000, 400_000, 10
torch.manual_seed(0)
x, y = torch.randn(nodes, 64), torch.randint(classes, (nodes,))
edge_index = torch.randint(nodes, (2, edges))

model = GCN(64, 64, num_layers=2, out_channels=classes)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
seconds = []
for _ in range(10):
    start = perf_counter()
    optimizer.zero_grad()
    loss = torch.nn.functional.cross_entropy(model(x, edge_index), y)
    loss.backward()
    optimizer.step()
    seconds.append(perf_counter() - start)
print(f"loss {loss.item():.4f}, {median(seconds) * 1e3:.0f} ms a step")
