"""The four stand-ins, switched on for this process."""

import importlib

from edgewise import standins

standins.switch_on(quietly=True)
torch_scatter, torch_sparse, torch_cluster, pyg_lib = map(importlib.import_module, standins.NAMES)
SparseTensor = torch_sparse.SparseTensor
