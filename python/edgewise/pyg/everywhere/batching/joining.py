"""Making a `Batch` of tables. An attribute that the kernel does not take is left to PyG's code."""

from collections.abc import Iterable, Sequence
from importlib import import_module

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import get_worker_info
from torch_geometric.data import Batch
from torch_geometric.data.data import BaseData
from torch_geometric.data.storage import BaseStorage, NodeStorage

from edgewise import _native
from edgewise.pyg.everywhere.batching.known import MAKING_GUARDS
from edgewise.pyg.everywhere.batching.tables import StoreKey, Table, is_index
from edgewise.pyg.refusal import require

pyg_collate = import_module("torch_geometric.data.collate")
_batch_classes = vars(import_module("torch_geometric.data.batch"))

# What `get_example` needs of each attribute: by its name, or by its store and then its name.
Ledger = dict[object, object]

_KEPT_AS_THEY_ARE = (str, bytes, np.ndarray)
_TELLING_NAMES = frozenset(("x", "pos", "num_nodes", "edge_index"))


def _empty(cls: type, kind: type, keys: Sequence[StoreKey]) -> BaseData:
    made = _batch_classes.get(f"{kind.__name__}Batch") if cls is Batch else None
    if made is not None and kind in MAKING_GUARDS and not MAKING_GUARDS[kind].objection():
        # PyG's metaclass would define a class and inspect a signature, for every batch.
        out = type.__call__(made)
    else:
        out = cls() if cls is kind else cls(_base_cls=kind)
    for key in keys:
        if isinstance(key, tuple):
            out.get_edge_store(*key)
        elif key is not None:
            out.get_node_store(key)
    require([store._key for store in out.stores] == keys, "its class adds stores of its own")
    return out


def _is_plain_value(value: object) -> bool:
    if type(value) is list:
        return not value or type(value[0]) in (str, int, float, list)
    return type(value) in _KEPT_AS_THEY_ARE


def _share_memory(*ledgers: Ledger) -> None:
    """Sending a tensor from a worker costs far more than joining a batch, so these go as one."""
    books = [book for ledger in ledgers for book in (ledger, *ledger.values())]
    entries = [
        (book, name, entry)
        for book in books
        if isinstance(book, dict)
        for name, entry in book.items()
        if type(entry) is Tensor and entry.is_cpu and entry.dtype == torch.int64
    ]
    if entries:
        together = torch.cat([entry.flatten() for _, _, entry in entries])
        parts = together.split([entry.numel() for _, _, entry in entries])
        for (book, name, entry), part in zip(entries, parts, strict=True):
            book[name] = part.view(entry.shape)


class Joining:
    """`graphs` are touched only for what is left to PyG, since that cuts them from the storage."""

    def __init__(
        self, kind: type, graphs: Sequence[BaseData], tables: dict[StoreKey, Table]
    ) -> None:
        self._kind, self._graphs, self._tables = kind, graphs, tables
        self._device: torch.device | None = None

    def _stores(self, table: Table) -> list[BaseStorage]:
        place = list(self._tables).index(table.key)
        return [graph.stores[place] for graph in self._graphs]

    def _node_starts(self, key: StoreKey) -> Tensor | None:
        # In a HeteroData, an attribute of the whole graph hides the nodes of its name.
        if key not in self._tables or key in self._tables[None].names:
            return None
        offsets = self._tables[key].node_offsets
        return None if offsets is None else offsets[:-1]

    def _increments(self, key: StoreKey) -> Tensor | None:
        if not isinstance(key, tuple):
            starts = self._node_starts(key)
            return None if starts is None else starts.clone()
        sources, targets = self._node_starts(key[0]), self._node_starts(key[-1])
        if sources is None or targets is None:
            return None
        return torch.stack([sources.unsqueeze(1), targets.unsqueeze(1)], dim=1)

    def _natively(self, table: Table, name: str) -> tuple[object, Tensor, Tensor | None] | None:
        count, numbers_nodes = len(self._graphs), is_index(self._kind, table.key, name)
        if not table.holds_tensors(name):
            if (values := table.values(name)) is None:
                return None
            if _is_plain_value(values[0]):
                return values, torch.arange(count + 1), None
            if numbers_nodes or not set(map(type, values)) <= {bool, int, float}:
                return None
            zeros = torch.zeros(count, dtype=torch.int64)
            return torch.tensor(values), torch.arange(count + 1), zeros
        if "batch" in name:  # Its increments depend on its values.
            return None
        if not numbers_nodes:
            found = table.joined(name, None)
            return found and (*found, torch.zeros(count, dtype=torch.int64))
        increments = self._increments(table.key)
        found = None if increments is None else table.joined(name, increments)
        return found and (*found, increments)

    def _by_pyg(self, table: Table, name: str) -> tuple[object, object, object]:
        stores = self._stores(table)
        values = [store[name] for store in stores]
        found = pyg_collate._collate(name, values, self._graphs, stores, True)
        if isinstance(found[0], Tensor) and found[0].is_cuda:
            self._device = found[0].device
        return found

    def _number_nodes(self, table: Table, out: BaseStorage) -> None:
        if not isinstance(out, NodeStorage):
            return
        offsets = table.node_offsets
        # PyG numbers the nodes only where it finds certain names, such as these.
        is_evident = offsets is not None and not _TELLING_NAMES.isdisjoint(table.names)
        if not (is_evident or self._stores(table)[0].can_infer_num_nodes):
            return
        if offsets is None or self._device is not None:
            counts = [store.num_nodes or 0 for store in self._stores(table)]
            out.batch = pyg_collate.repeat_interleave(counts, device=self._device)
            out.ptr = pyg_collate.cumsum(torch.tensor(counts, device=self._device))
        else:
            out.batch, out.ptr = _native.graph_numbers(offsets), offsets

    def _count_nodes(self, table: Table, out: BaseStorage) -> None:
        counts = table.values("num_nodes") or [each["num_nodes"] for each in self._stores(table)]
        out._num_nodes, out.num_nodes = counts, sum(counts)  # type: ignore[arg-type]

    def batch(
        self,
        cls: type,
        follow_batch: Iterable[str] | None,
        exclude_keys: Iterable[str] | None,
        add_batch: bool = True,
    ) -> tuple[BaseData, Ledger, Ledger]:
        out = _empty(cls, self._kind, list(self._tables))
        followed, excluded = set(follow_batch or ()), {"ptr", *(exclude_keys or ())}
        all_bounds: Ledger = {}
        all_increments: Ledger = {}
        for store, table in zip(out.stores, self._tables.values(), strict=True):
            bounds: Ledger = all_bounds if table.key is None else {}
            increments: Ledger = all_increments if table.key is None else {}
            for name in table.names:
                if name in excluded:
                    continue
                if name == "num_nodes":
                    self._count_nodes(table, store)
                    continue
                found = self._natively(table, name) or self._by_pyg(table, name)
                store[name], bounds[name], increments[name] = found
                if name in followed:
                    numbers = pyg_collate._batch_and_ptr(bounds[name], self._device)
                    store[f"{name}_batch"], store[f"{name}_ptr"] = numbers
            if table.key is not None and bounds:
                all_bounds[table.key], all_increments[table.key] = bounds, increments
            if add_batch:
                self._number_nodes(table, store)
        if get_worker_info() is not None:
            _share_memory(all_bounds, all_increments)
        return out, all_bounds, all_increments
