"""A graph convolutional network from scratch, which tells the topic of papers in Cora."""

# %% [markdown]
# # GCN from scratch
# Cora has 2,708 papers, each a bag of words, joined by citations. We know the topics of only 140.
# That is too few to learn from words alone, but papers mostly cite their own topic, so averaging
# over neighbours cancels much of the noise. A GCN layer (Kipf and Welling, 2017) does just that:
#
# $$x_i' = \sum_{j \in N(i) \cup \{i\}} \frac{1}{\sqrt{d_i d_j}}\, W x_j + b$$
#
# A loop from each node to itself keeps its own words in the mix. Dividing by the degrees $d$, which
# count that loop, keeps a node with many neighbours from growing huge, and from drowning out
# everyone it speaks to. These weights depend on the graph alone, so we compute them once.

# %%
import torch
from common import Lesson
from common.data import cora
from common.draw import draw_embedding, panels
from torch import nn
from torch_geometric.nn import GCNConv

import edgewise as ew

lesson = Lesson(__doc__, epochs=200, quick_epochs=25)
data = cora(lesson).to(lesson.device)
nodes, classes = data.num_nodes, int(data.y.max()) + 1

loops = torch.arange(nodes, device=lesson.device).repeat(2, 1)
sources, targets = edges = torch.cat([data.edge_index, loops], dim=1)
degree = ew.scatter(torch.ones_like(targets), targets, dim_size=nodes).float()
weight = (degree[sources] * degree[targets]).rsqrt()
graph = ew.Graph(edges, nodes)  # Sorts the edges once, for every later pass.

# %% [markdown]
# In matrices the layer is $\hat A X W$. We multiply by $W$ first, so that 16 numbers cross each
# edge instead of 1,433. Two layers let a paper hear from two citations away. Many more would blur
# all papers into one average, which is known as oversmoothing.


# %%
class Convolution(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.matrix = nn.Parameter(nn.init.xavier_uniform_(torch.empty(inputs, outputs)))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x):
        return ew.spmm(graph, x @ self.matrix, weight) + self.bias


first, last = Convolution(data.num_features, 16), Convolution(16, classes)
model = nn.Sequential(first, nn.ReLU(), nn.Dropout(0.5), last).to(lesson.device)

# %% [markdown]
# ## Training
# Every node takes part in the forward pass, but only the labelled ones are in the loss. The words
# of the others still shape the weights, through their edges. `lesson.step` is the usual
# `zero_grad`, `backward` and `step`.

# %%
optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
for _ in range(lesson.epochs):
    logits = model(data.x)
    lesson.step(nn.functional.cross_entropy(logits[data.train], data.y[data.train]), optimizer)

is_right = model.eval()(data.x).argmax(1) == data.y
figure, axes = panels("the words, coloured by topic", "after the first layer")
draw_embedding(axes[0], data.x, data.y)
draw_embedding(axes[1], first(data.x), data.y)
lesson.show(figure, "03_hidden_layer")

# %% [markdown]
# PyG's `GCNConv` is this same layer: given our parameters, it gives our output. From here on we
# use it.

# %%
theirs = GCNConv(data.num_features, 16).to(lesson.device)
theirs.load_state_dict({"lin.weight": first.matrix.t(), "bias": first.bias})
difference = (theirs(data.x, data.edge_index) - first(data.x)).detach()
lesson.report("accuracy", is_right[data.test].float().mean())
lesson.report("error against GCNConv", difference.abs().max())
