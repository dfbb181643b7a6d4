"""The batches of `ClusterLoader`."""

import copy

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.loader import ClusterLoader

from edgewise import _native
from edgewise.pyg.everywhere.batching.lists import is_unobserved
from edgewise.pyg.everywhere.batching.tables import joined
from edgewise.pyg.everywhere.placing import before_method
from edgewise.pyg.refusal import Unfused, require
from edgewise.pyg.scope import is_plain_torch


def _is_plain_index(value: object) -> bool:
    return is_plain_torch(value) and value.dtype == torch.int64 and value.ndim == 1


def _collate(loader: ClusterLoader, batch: list[int] | Tensor) -> Data | None:
    if not is_unobserved():
        return None
    partition, data = loader.cluster_data.partition, loader.cluster_data.data
    parts = batch if isinstance(batch, Tensor) else torch.tensor(batch)
    structure = partition.indptr, partition.index, partition.partptr, parts
    require(all(map(_is_plain_index, structure)), "its partition is not int64 on the CPU")
    try:
        edge_index, edge_ids = _native.cluster_edges(*structure, partition.sparse_format != "csr")
    except (IndexError, ValueError):
        raise Unfused("its parts are not distinct parts of the graph") from None
    require(edge_ids.numel() > 0, "its parts have no edges")
    out, listed = copy.copy(data), parts.tolist()
    for name, value in data.items():
        if name == "num_nodes":
            out.num_nodes = int((partition.partptr[parts + 1] - partition.partptr[parts]).sum())
        elif data.is_node_attr(name):
            found = joined(listed, data.__cat_dim__(name, value), stored=(value, partition.partptr))
            if found is None:
                raise Unfused("an attribute of its nodes is not a plain tensor")
            out[name] = found[0]
        elif data.is_edge_attr(name):
            require(is_plain_torch(value), "an attribute of its edges is not a plain tensor")
            out[name] = value.index_select(data.__cat_dim__(name, value), edge_ids)
    out.edge_index = edge_index.view(2, -1)
    return out


def hook() -> None:
    before_method(ClusterLoader, "_collate", _collate)
