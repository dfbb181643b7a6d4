"""Graph attention from scratch: each node learns how much to listen to each neighbour."""

# %% [markdown]
# # Attention
# GCN weighs a neighbour by its degree, whatever it has to say. GAT (Veličković et al., 2018)
# scores each edge from the features $h = Wx$ at its ends, and turns the scores of the edges into
# a node into weights that sum to 1:
#
# $$e_{ij} = \mathrm{LeakyReLU}(a \cdot h_j + b \cdot h_i), \qquad
# \alpha_{ij} = \frac{\exp e_{ij}}{\sum_{k \to i} \exp e_{ik}}, \qquad
# x_i' = \sum_{j \to i} \alpha_{ij} h_j$$
#
# Without the LeakyReLU, $b \cdot h_i$ would be the same for all of a node's edges, and cancel.
# Several *heads* do all this side by side, each free to attend to something else.

# %%
import torch
from common import Lesson
from common.data import cora
from common.draw import panels
from common.scores import fit_and_test
from torch import nn
from torch.nn.functional import dropout, elu, leaky_relu
from torch_geometric.utils import add_self_loops

import edgewise as ew

lesson = Lesson(__doc__, epochs=120, quick_epochs=20)
data = cora(lesson)
data.edge_index, _ = add_self_loops(data.edge_index)  # So that a node can attend to itself.
data = data.to(lesson.device)

# %% [markdown]
# The three formulas are three ops. `sddmm` combines the two ends of every edge, `softmax`
# normalises within each target, and `spmm` takes the weighted sum.


# %%
def attend(edge_index, h, source_score, target_score):
    scores = leaky_relu(ew.sddmm(edge_index, source_score, target_score, "add"), 0.2)
    alpha = ew.softmax(scores, edge_index[1], num_nodes=len(h))
    return ew.spmm(edge_index, h, alpha), alpha


# %% [markdown]
# That keeps several numbers for each edge and head until the backward pass. `gat_attention` does
# the same in one kernel, which keeps none, so we train with it. Its `dropout` hides random edges,
# so that no node comes to rely on one neighbour.


# %%
class Attention(nn.Module):
    def __init__(self, inputs, heads, width):
        super().__init__()
        self.linear = nn.Linear(inputs, heads * width, bias=False)
        nn.init.xavier_uniform_(self.linear.weight)
        self.a, self.b = (nn.Parameter(torch.randn(heads, width) / width**0.5) for _ in range(2))

    def project(self, x):
        h = self.linear(x).view(len(x), *self.a.shape)
        return h, (h * self.a).sum(-1), (h * self.b).sum(-1)

    def forward(self, x, edge_index):
        return ew.gat_attention(edge_index, *self.project(x), dropout=0.6 * self.training)


class GAT(nn.Module):
    def __init__(self, inputs, classes):
        super().__init__()
        self.first, self.last = Attention(inputs, 8, 8), Attention(64, 1, classes)

    def forward(self, x, edge_index):
        x = elu(self.first(x, edge_index).flatten(1))
        return self.last(dropout(x, 0.6, self.training), edge_index)[:, 0]


model = GAT(data.num_features, int(data.y.max()) + 1).to(lesson.device)
accuracy = fit_and_test(lesson, model, data)

# %% [markdown]
# ## What did it attend to?
# A plain mean would give each edge $1 / d_i$, so we plot $\alpha_{ij} d_i$. On Cora it stays close
# to 1: most neighbours share the topic, and there is little to choose between them. Attention
# earns its cost on graphs where only some neighbours matter.

# %%
with torch.no_grad():
    in_steps, alpha = attend(data.edge_index, *model.first.project(data.x))
    error = (in_steps - model.first(data.x, data.edge_index)).abs().max()
targets = data.edge_index[1].cpu()
relative = alpha.cpu() * targets.bincount()[targets, None]
figure, (axes,) = panels("attention, relative to a plain mean")
axes.hist(relative.flatten().numpy(), bins=40, log=True)
axes.set(xlabel="weight × degree", ylabel="edges and heads")
lesson.show(figure, "04_attention")

lesson.report("accuracy", accuracy)
lesson.report("error of the fused kernel", error)
