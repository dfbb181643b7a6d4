"""The four stand-ins, switched on for this process, and small inputs for them."""

import importlib

import torch

from edgewise import standins

standins.switch_on(quietly=True)
torch_scatter, torch_sparse, torch_cluster, pyg_lib = map(importlib.import_module, standins.NAMES)
SparseTensor = torch_sparse.SparseTensor

SRC, INDEX, PTR = torch.tensor([1.0, 5, 2]), torch.tensor([0, 0, 2]), torch.tensor([0, 2, 2, 3])


def random_pair(height, width):
    dense = torch.randint(1, 9, (height, width)).double() * (torch.rand(height, width) < 0.4)
    index = dense.nonzero()[torch.randperm(int(dense.count_nonzero()))].t()
    return SparseTensor.from_edge_index(index, dense[tuple(index)], (height, width)), dense
