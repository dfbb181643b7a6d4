"""Graphs as tensors, and message passing: which side did each member of a karate club take?"""

# %% [markdown]
# # Graphs and message passing
# In the 1970s a karate club of 34 members split in two, around its instructor (node 0) and its
# president (node 33). Knowing only who was friends with whom, we will tell who went where.
#
# A graph is stored as `edge_index`, with a column for each edge: its source above, its target
# below. A friendship goes both ways, so it takes two columns. An adjacency matrix would hold the
# same in $N^2$ numbers, nearly all zero, which rules it out for a large graph.

# %%
import networkx as nx
import torch
from common import Lesson
from common.draw import draw_graph, panels
from torch_geometric.nn import MessagePassing

import edgewise as ew

lesson = Lesson(__doc__, epochs=30, quick_epochs=30)
club = nx.karate_club_graph()
nodes = len(club)
friends = torch.tensor(list(club.edges)).t()
edge_index = torch.cat([friends, friends.flip(0)], dim=1).to(lesson.device)
print(edge_index[:, :8].cpu())

# %% [markdown]
# ## One round
# Nodes have no natural order, and differ in how many neighbours they have. So a layer on a graph
# applies one rule at every node, and combines the neighbours in a way that ignores their order:
#
# $$x_i' = \mathrm{update}\big(x_i,\ \bigoplus_{j \to i} \mathrm{message}(x_j)\big)$$
#
# With the mean as $\bigoplus$, that takes two steps: *gather* each edge's source, and *scatter*
# those messages to the targets.

# %%
x = torch.randn(nodes, 4).to(lesson.device)
sources, targets = edge_index
messages = ew.gather(x, sources)
in_two_steps = ew.scatter(messages, targets, dim_size=nodes, reduce="mean")

# %% [markdown]
# `messages` has a row for each edge, and real graphs have many more edges than nodes. `spmm`, a
# sparse matrix times a dense one, does both steps without storing it. PyG's layers say the same
# as a class. All three equal $D^{-1} A X$, where $A$ is the adjacency matrix and $D$ holds the
# degrees.


# %%
class MeanOfNeighbours(MessagePassing):
    def forward(self, x, edge_index):
        return self.propagate(edge_index, x=x)

    def message(self, x_j):  # The suffix _j asks for the source's row, and _i for the other end's.
        return x_j


fused = ew.spmm(edge_index, x, reduce="mean")
by_layer = MeanOfNeighbours(aggr="mean")(x, edge_index)
adjacency = torch.tensor(nx.to_numpy_array(club, weight=None)).float()
expected = adjacency @ x.cpu() / adjacency.sum(1, keepdim=True)
error = (torch.stack([in_two_steps, fused, by_layer]).cpu() - expected).abs().max()

# %% [markdown]
# ## Many rounds
# After $k$ rounds a node has heard from everything within $k$ edges. Hold the instructor's opinion
# at -1 and the president's at +1, and let everyone else keep taking the mean of their friends'.
# Nothing is learned here. A graph neural network adds weights to exactly this loop.

# %%
leaders = torch.zeros(nodes, 1)
leaders[0], leaders[33] = -1, 1
opinions = [leaders := leaders.to(lesson.device)]
for _ in range(lesson.epochs):
    heard = ew.spmm(edge_index, opinions[-1], reduce="mean")
    opinions.append(torch.where(leaders != 0, leaders, heard))

rounds = [0, 1, lesson.epochs]
figure, axes = panels(*(f"round {number}" for number in rounds))
for each, number in zip(axes, rounds, strict=True):
    draw_graph(each, edge_index, opinions[number][:, 0], cmap="coolwarm", vmin=-1, vmax=1)
lesson.show(figure, "01_opinions")

# %%
joined_president = torch.tensor([club.nodes[node]["club"] == "Officer" for node in club])
is_right = (opinions[-1][:, 0].cpu() > 0) == joined_president
lesson.report("accuracy", is_right[1:33].float().mean())
lesson.report("error against the dense product", error)
