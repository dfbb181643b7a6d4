"""Padding batches to a few sizes, so that a device which compiles each shape soon stops."""

from collections.abc import Hashable

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.data.storage import BaseStorage

from edgewise.loader.pyg_types import GraphData

_HEADROOM = 1.25
_STEP = 64


def _extend(
    data: GraphData, whole: BaseStorage, store: BaseStorage, names: list[str], count: int
) -> None:
    for name in names:
        value = store.get(name)
        if isinstance(value, Tensor):
            dim = data.__cat_dim__(name, value, whole)
            shape = list(value.shape)
            shape[dim] = count - shape[dim]
            store[name] = torch.cat([value, value.new_zeros(shape)], dim)


class Padding:
    """Sizes only grow, and by a margin, so a run of similar batches shares one shape."""

    def __init__(self) -> None:
        self._sizes: dict[Hashable, int] = {}

    def _size_for(self, key: Hashable, needed: int) -> int:
        if needed > self._sizes.get(key, -1):
            self._sizes[key] = _STEP * (int(needed * _HEADROOM) // _STEP + 1)
        return self._sizes[key]

    def __call__(self, data: GraphData, batch: object) -> GraphData:
        if not isinstance(batch, (Data, HeteroData)) or any(
            "edge_index" not in s for s in batch.edge_stores
        ):
            raise TypeError("pad: a batch must be a Data or HeteroData with edge_index")
        last_nodes = {}
        for whole, store in zip(data.node_stores, batch.node_stores, strict=True):
            real = store.n_id.shape[0]
            count = self._size_for(("nodes", store._key), real + 1)
            names = [name for name in whole.keys() if whole.is_node_attr(name)]  # noqa: SIM118
            _extend(data, whole, store, list({*names, "n_id", "batch"}), count)
            store.num_nodes, store.pad_node_mask = count, torch.arange(count, device="cpu") < real
            last_nodes[store._key] = count - 1
        for whole, store in zip(data.edge_stores, batch.edge_stores, strict=True):
            real = store.edge_index.shape[1]
            count = self._size_for(("edges", store._key), real)
            names = [name for name in whole.keys() if whole.is_edge_attr(name)]  # noqa: SIM118
            _extend(data, whole, store, list({*names, "e_id"} - {"edge_index"}), count)
            # Between the last dummy nodes, which keeps the edges sorted by target.
            source_type, *_, target_type = store._key or (None, None)
            ends = [[last_nodes[source_type]], [last_nodes[target_type]]]
            dummies = store.edge_index.new_tensor(ends).expand(2, count - real)
            store.edge_index = torch.cat([store.edge_index, dummies], 1)
            store.pad_edge_mask = torch.arange(count, device="cpu") < real
        return batch
