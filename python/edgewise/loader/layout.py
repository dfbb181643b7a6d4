"""Putting a batch together from a sample, and from what the data holds at that moment."""

import copy
from typing import NamedTuple

from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.data.storage import AttrType

from edgewise import _native
from edgewise.graph import plans
from edgewise.loader.ahead import Ahead
from edgewise.loader.attributes import as_column, attributes_of, rows_of
from edgewise.loader.buffers import Buffers
from edgewise.loader.metadata import Metadata, OfLinks, OfNodes
from edgewise.loader.ownership import assign
from edgewise.loader.prepared import Prepared
from edgewise.loader.pyg_types import EdgeType, GraphData, Inputs, NodeType
from edgewise.loader.sampler import Sampler
from edgewise.loader.topology import Topology


def can_assemble(data: GraphData, topology: Topology) -> bool:
    """Whether the data has the types that are sampled, and its edges in `edge_index`."""
    if not topology.is_hetero:
        return isinstance(data, Data) and "adj_t" not in data._store._mapping
    return (
        isinstance(data, HeteroData)
        and data.metadata() == (topology.node_types, topology.edge_types)
        and not any("adj_t" in store._mapping for store in data.edge_stores)
    )


class Slicing(NamedTuple):
    ahead: Ahead
    buffers: Buffers
    helpers: _native.Pipeline | None  # Without them, torch's threads do it.


class Outline:
    """All of a batch that needs no sample, and so can be made while threads draw that."""

    def __init__(self, data: GraphData, topology: Topology) -> None:
        self.batch, self.attributes = copy.copy(data), attributes_of(data, topology)
        self.columns = [as_column(attribute) for attribute in self.attributes]
        self.stores = [store._mapping for store in topology.stores_of(self.batch)]


def _rows(
    outline: Outline,
    ids: list[Tensor | None],
    prepared: Prepared,
    slicing: Slicing,
) -> tuple[list[object], list[tuple[Tensor, Tensor, Tensor]]]:
    """Each attribute's rows, or None where edges have no ids; and the copies that fill them."""
    found: list[object] = []
    gathers = []
    for attribute, column in zip(outline.attributes, outline.columns, strict=True):
        own_ids = ids[attribute.store]
        if own_ids is None:
            rows = None
        elif column is None:
            rows = rows_of(attribute, own_ids)
        elif (rows := slicing.ahead.rows_of(attribute, column, prepared)) is None:
            shape = own_ids.shape[0], *column.shape[1:]
            rows = slicing.buffers.empty((attribute.store, attribute.name), shape, column.dtype)
            gathers.append((column, own_ids, rows))
        found.append(rows)
    return found, gathers


def _put(values: dict[str, object], name: str, value: object) -> None:
    """As a store does, without the time that it spends on a cache which a new copy lacks."""
    if value is None:
        values.pop(name, None)
    else:
        values[name] = value


def assemble(
    outline: Outline,
    sampler: Sampler,
    prepared: Prepared,
    slicing: Slicing,
    inputs: Inputs,
    metadata: Metadata,
) -> GraphData:
    topology, is_directional = sampler.topology, sampler.is_directional
    nodes = [prepared.nodes(number) for number in range(len(topology.node_types))]
    edges = [prepared.edges(number) for number in range(len(topology.edge_types))]
    ids: list[Tensor | None] = [each.ids for each in nodes]
    ids += [
        each.ids if has else None for each, has in zip(edges, sampler.has_edge_ids(), strict=True)
    ]
    batch, attributes, stores = outline.batch, outline.attributes, outline.stores
    found, gathers = _rows(outline, ids, prepared, slicing)
    for attribute, rows in zip(attributes, found, strict=True):
        _put(stores[attribute.store], attribute.name, rows)
    for store, own, counts in zip(stores, nodes, prepared.nodes_per_hop, strict=False):
        if "num_nodes" in store:
            store["num_nodes"] = own.ids.shape[0]
        store.setdefault("n_id", own.ids)
        if sampler.disjoint or not topology.is_hetero:
            _put(store, "batch", own.trees if sampler.disjoint else None)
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
    _describe_seeds(batch, inputs, metadata)
    if not topology.is_hetero and nodes[0].ids.shape == edges[0].ids.shape:
        assign(batch, [each.name for each in attributes if each.store] + ["e_id"], AttrType.EDGE)
        assign(batch, [each.name for each in attributes if not each.store], AttrType.NODE)
    for relation, plan in prepared.plans:
        plans.adopt(edges[relation].edge_index, plan)
    # Last, since it flushes the caches that the steps above run in.
    _native.gather_columns(gathers, slicing.helpers)
    return batch


def _describe(batch: GraphData, key: NodeType | EdgeType, **values: object) -> None:
    store = (batch._store if key is None else batch[key])._mapping
    for name, value in values.items():
        _put(store, name, value)


def _describe_seeds(batch: GraphData, inputs: Inputs, about: Metadata) -> None:
    """Gives `batch` the attributes that PyG's loaders make of the metadata."""
    key = inputs.input_type
    if isinstance(about, OfNodes):
        size = about.input_id.shape[0]
        _describe(batch, key, input_id=about.input_id, seed_time=about.seed_time, batch_size=size)
    elif isinstance(about, OfLinks):
        _describe(
            batch,
            key,
            input_id=about.input_id,
            edge_label_index=about.edge_label_index,
            edge_label=about.edge_label,
            edge_label_time=about.edge_label_time,
        )
    else:
        source, *_, target = key or (None, None)
        _describe(batch, key, input_id=about.input_id, edge_label_index=None, edge_label_time=None)
        _describe(batch, source, src_index=about.src_index, seed_time=about.seed_time)
        _describe(
            batch,
            target,
            dst_pos_index=about.dst_pos_index,
            dst_neg_index=about.dst_neg_index,
            seed_time=about.seed_time,
        )
