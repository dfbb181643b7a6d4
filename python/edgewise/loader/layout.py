"""Putting a batch together from a sample, and from what the data holds at that moment."""

import copy
from typing import Any, NamedTuple

import numpy
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.data.storage import AttrType
from torch_geometric.loader.utils import index_select

from edgewise import _native
from edgewise.dispatch.dtypes import VALUE_DTYPES
from edgewise.dispatch.modes import is_eager_cpu, version_of
from edgewise.graph import plans
from edgewise.loader.buffers import Buffers
from edgewise.loader.ownership import assign, settled
from edgewise.loader.prepared import Prepared
from edgewise.loader.sampler import Sampler
from edgewise.loader.topology import Topology
from edgewise.store.mapping import is_any_store_open, read_only, stored_array_at


class _Attribute(NamedTuple):
    store: int  # as Topology numbers them
    name: str
    value: Any
    dim: int


def can_assemble(data: Any, topology: Topology) -> bool:
    """Whether the data has the types that are sampled, and its edges in `edge_index`."""
    if not topology.is_hetero:
        return isinstance(data, Data) and "adj_t" not in data._store._mapping
    return (
        isinstance(data, HeteroData)
        and data.metadata() == (topology.node_types, topology.edge_types)
        and not any("adj_t" in store._mapping for store in data.edge_stores)
    )


def _attributes(data: Any, topology: Topology) -> list[_Attribute]:
    """Those with a row for each node, or for each edge."""
    data, types = settled(data, topology.edge_names), len(topology.node_types)
    found = []
    for number, store in enumerate(topology.stores_of(data)):
        has_rows = store.is_node_attr if number < types else store.is_edge_attr
        for name, value in store._mapping.items():
            if name not in ("num_nodes", "edge_index") and has_rows(name):
                found.append(_Attribute(number, name, value, data.__cat_dim__(name, value, store)))
    return found


def _as_column(attribute: _Attribute) -> Tensor | None:
    """The value as rows that the core can copy, if it is that plain."""
    value = attribute.value
    if isinstance(value, numpy.ndarray) and value.flags.c_contiguous and value.dtype.isnative:
        if value.dtype.kind not in "biuf" or value.itemsize > 8:
            return None
        value = read_only(value)
    is_plain = (
        isinstance(value, Tensor)
        and not value.requires_grad
        and is_eager_cpu(value)
        and value.dtype in VALUE_DTYPES
        and attribute.dim % value.ndim == 0
        and value.is_contiguous()
    )
    return value if is_plain else None


def _rows_of(attribute: _Attribute, ids: Tensor) -> Any:
    value = attribute.value
    if isinstance(value, (list, tuple)):
        return [value[i] for i in ids.tolist()]
    if isinstance(value, numpy.ndarray) and value.dtype.kind not in "biufc":
        return value.take(ids.numpy(), attribute.dim)
    return index_select(value, ids.to(getattr(value, "device", "cpu")), attribute.dim)


def _signature(attribute: _Attribute, column: Tensor) -> tuple[Any, ...]:
    version = version_of(column) if isinstance(attribute.value, Tensor) else None
    return attribute.store, attribute.name, column.data_ptr(), column.shape, column.dtype, version


class Ahead:
    """The columns that threads slice before a batch is asked for.

    A tensor's memory can be freed under them, by `share_memory_` or `resize_`. So these are only
    a store's mapped arrays: those that cannot change, and the others if the user `is_willing`.
    """

    def __init__(self, data: Any, sampler: Sampler, planning: str | None, is_willing: bool) -> None:
        self.sampler, topology = sampler.native, sampler.topology
        self._signatures: list[tuple[Any, ...]] = []
        columns = []
        is_of_use = planning is not None and not topology.is_hetero and is_any_store_open()
        for attribute in _attributes(data, topology) if is_of_use else ():
            column = _as_column(attribute)
            array = None if column is None else stored_array_at(column.data_ptr())
            if column is None or array is None or (array.flags.writeable and not is_willing):
                continue
            own = read_only(array)
            rows = topology.native.num_edges(0) if attribute.store else topology.counts[0]
            if (own.shape, own.dtype) == (column.shape, column.dtype) and len(own) >= rows:
                self._signatures.append(_signature(attribute, column))
                columns.append((attribute.store > 0, 0, own))
        self.columns = _native.Columns(self.sampler, columns, planning or "none")

    def __len__(self) -> int:
        return len(self._signatures)

    def rows_of(self, attribute: _Attribute, column: Tensor, prepared: Prepared) -> Tensor | None:
        """None if it was not sliced ahead, or has been replaced or written since."""
        if (
            not self._signatures
            or (wanted := _signature(attribute, column)) not in self._signatures
        ):
            return None
        return prepared.columns[self._signatures.index(wanted)]


class Seeds(NamedTuple):
    inputs: Any
    negatives: Any
    metadata: tuple[Any, ...]


class Slicing(NamedTuple):
    ahead: Ahead
    buffers: Buffers
    helpers: _native.Pipeline | None  # Without them, torch's threads do it.


class Outline:
    """All of a batch that needs no sample, and so can be made while threads draw that."""

    def __init__(self, data: Any, topology: Topology) -> None:
        self.batch, self.attributes = copy.copy(data), _attributes(data, topology)
        self.columns = [_as_column(attribute) for attribute in self.attributes]
        self.stores = [store._mapping for store in topology.stores_of(self.batch)]


def _rows(
    outline: Outline,
    ids: list[Tensor | None],
    prepared: Prepared,
    slicing: Slicing,
) -> tuple[list[Any], list[tuple[Tensor, Tensor, Tensor]]]:
    """Each attribute's rows, or None where edges have no ids; and the copies that fill them."""
    found, gathers = [], []
    for attribute, column in zip(outline.attributes, outline.columns, strict=True):
        own_ids = ids[attribute.store]
        if own_ids is None:
            rows = None
        elif column is None:
            rows = _rows_of(attribute, own_ids)
        elif (rows := slicing.ahead.rows_of(attribute, column, prepared)) is None:
            shape = own_ids.shape[0], *column.shape[1:]
            rows = slicing.buffers.empty(attribute[:2], shape, column.dtype)
            gathers.append((column, own_ids, rows))
        found.append(rows)
    return found, gathers


def _put(values: dict[str, Any], name: str, value: Any) -> None:
    """As a store does, without the time that it spends on a cache which a new copy lacks."""
    if value is None:
        values.pop(name, None)
    else:
        values[name] = value


def assemble(
    outline: Outline, sampler: Sampler, prepared: Prepared, slicing: Slicing, seeds: Seeds
) -> Any:
    topology, is_directional = sampler.topology, sampler.is_directional
    nodes = [prepared.nodes(number) for number in range(len(topology.node_types))]
    edges = [prepared.edges(number) for number in range(len(topology.edge_types))]
    ids: list[Tensor | None] = [own for own, _ in nodes]
    ids += [
        own if has else None for (_, own), has in zip(edges, sampler.has_edge_ids(), strict=True)
    ]
    batch, attributes, stores = outline.batch, outline.attributes, outline.stores
    found, gathers = _rows(outline, ids, prepared, slicing)
    for attribute, rows in zip(attributes, found, strict=True):
        _put(stores[attribute.store], attribute.name, rows)
    for store, (own_ids, trees), counts in zip(stores, nodes, prepared.nodes_per_hop, strict=False):
        if "num_nodes" in store:
            store["num_nodes"] = own_ids.shape[0]
        store.setdefault("n_id", own_ids)
        if sampler.disjoint or not topology.is_hetero:
            _put(store, "batch", trees if sampler.disjoint else None)
        _put(store, "num_sampled_nodes", counts if is_directional else None)
    for relation, (edge_index, _) in enumerate(edges):
        store = stores[len(nodes) + relation]
        if "edge_index" in store:
            whole = store["edge_index"]
            store["edge_index"] = edge_index if whole.is_cpu else edge_index.to(whole.device)
        _put(store, "e_id", store.get("e_id", ids[len(nodes) + relation]))
        _put(
            store, "num_sampled_edges", prepared.edges_per_hop[relation] if is_directional else None
        )
    _describe_seeds(batch, seeds)
    if not topology.is_hetero and nodes[0][0].shape == edges[0][1].shape:
        assign(batch, [each.name for each in attributes if each.store] + ["e_id"], AttrType.EDGE)
        assign(batch, [each.name for each in attributes if not each.store], AttrType.NODE)
    for relation, plan in prepared.plans:
        plans.adopt(edges[relation][0], plan)
    # Last, since it flushes the caches that the steps above run in.
    _native.gather_columns(gathers, slicing.helpers)
    return batch


def _describe_seeds(batch: Any, seeds: Seeds) -> None:
    """Gives `batch` the attributes that PyG's loaders make of the metadata."""
    inputs, negatives, metadata = seeds
    kind = inputs.input_type

    def put(end: int | None, **values: Any) -> None:
        store = batch._store if kind is None else batch[kind if end is None else kind[end]]
        for name, value in values.items():
            _put(store._mapping, name, value)

    input_id, *rest = metadata
    if hasattr(inputs, "node"):
        put(None, input_id=input_id, seed_time=rest[0], batch_size=input_id.shape[0])
    elif negatives is None or negatives.is_binary():
        ends, label, time = rest
        put(None, input_id=input_id, edge_label_index=ends, edge_label=label, edge_label_time=time)
    else:
        sources, positives, others, time = rest
        put(None, input_id=input_id, edge_label_index=None, edge_label_time=None)
        put(0, src_index=sources, seed_time=time)
        put(-1, dst_pos_index=positives, dst_neg_index=others, seed_time=time)
