"""Scatter, segment and their gradients: reducing rows by group."""

# %% [markdown]
# # Scatter, segment and their gradients
# Summing a node's messages and averaging a molecule's atoms are one operation: reduce the rows of
# a tensor by group, where groups differ in size. `index` names each row's group:
#
# $$\mathrm{out}_g = \bigoplus_{r:\ \mathrm{index}_r = g} \mathrm{src}_r$$
#
# Group 2 below has no rows, like a node with no neighbours, and gets 0. Always give `dim_size`:
# without it an empty last group would vanish, and an accelerator would have to stop and tell the
# host its largest index.

# %%
import torch
from common import Lesson
from common.draw import panels

import edgewise as ew

lesson = Lesson(__doc__)
src = torch.tensor([5.0, 1.0, 7.0, 2.0, 7.0, 3.0]).to(lesson.device)
index = torch.tensor([0, 1, 0, 3, 0, 1]).to(lesson.device)
REDUCTIONS = {"sum": torch.sum, "mean": torch.mean, "max": torch.amax}
for reduce in REDUCTIONS:
    print(reduce, ew.scatter(src, index, dim_size=4, reduce=reduce).tolist())

# %% [markdown]
# ## Sorted rows need only boundaries
# Once the rows are sorted by group, group $g$ is the slice `ptr[g]:ptr[g + 1]`. This *segment* form
# reads memory in order, and no two threads ever write to the same group. A graph whose edges are
# sorted by target in this way is a CSR (compressed sparse row) matrix.

# %%
_, order = ew.index_sort(index)
sizes = ew.scatter(torch.ones_like(index), index, dim_size=4)
ptr = torch.cat([sizes.new_zeros(1), sizes.cumsum(0)])
print("ptr", ptr.tolist(), "sums", ew.segment(src[order], ptr).tolist())

# %% [markdown]
# ## Gradients run the other way
# A row counts once in its group's sum, so it receives that group's gradient unchanged:
# $\partial L / \partial \mathrm{src}_r = \partial L / \partial \mathrm{out}_{\mathrm{index}_r}$.
# The backward pass of a scatter is therefore a gather, and that of a gather is a scatter.
#
# A mean divides the gradient by the group's size. A maximum gives all of it to the winner, so the
# other rows learn nothing from that step; the two sevens tie, and share it.

# %%
figure, axes = panels(*(f"gradient of {reduce}" for reduce in REDUCTIONS))
src.requires_grad_()
for each, reduce in zip(axes, REDUCTIONS, strict=True):
    out = ew.scatter(src, index, dim_size=4, reduce=reduce)
    (gradient,) = torch.autograd.grad(out.sum(), src)
    colors, values = [f"C{group}" for group in index.tolist()], src.tolist()
    each.bar(range(6), gradient.tolist(), color=colors, tick_label=values)
    each.set(xlabel="rows, coloured by group", ylim=(0, 1.05))
lesson.show(figure, "02_gradients")

# %% [markdown]
# ## Check it
# A loop over the groups is slow, but plainly right. Comparing values and gradients with one is a
# good habit for any layer that you write.

# %%
rows, groups = torch.randn(200, 8, requires_grad=True), torch.randperm(200) % 12
upstream, errors = torch.randn(12, 8), []
for reduce, plain in REDUCTIONS.items():
    slow = torch.stack([plain(rows[groups == group], 0) for group in range(12)])
    (slow_gradient,) = torch.autograd.grad(slow, rows, upstream)
    moved = rows.detach().to(lesson.device).requires_grad_()
    fast = ew.scatter(moved, groups.to(lesson.device), dim_size=12, reduce=reduce)
    (gradient,) = torch.autograd.grad(fast, moved, upstream.to(lesson.device))
    errors += [fast.detach().cpu() - slow.detach(), gradient.cpu() - slow_gradient]
lesson.report("error against a loop", torch.cat(errors).abs().max())
