"""The attributes of the data that a batch takes rows of."""

from typing import NamedTuple

import numpy
from torch import Tensor
from torch_geometric.loader.utils import index_select

from edgewise.dispatch.dtypes import VALUE_DTYPES
from edgewise.dispatch.modes import is_eager_cpu
from edgewise.loader.ownership import settled
from edgewise.loader.pyg_types import GraphData
from edgewise.loader.topology import Topology
from edgewise.store.mapping import read_only


class Attribute(NamedTuple):
    store: int  # as Topology numbers them
    name: str
    value: object
    dim: int


def attributes_of(data: GraphData, topology: Topology) -> list[Attribute]:
    """Those with a row for each node, or for each edge."""
    data, types = settled(data, topology.edge_names), len(topology.node_types)
    found = []
    for number, store in enumerate(topology.stores_of(data)):
        has_rows = store.is_node_attr if number < types else store.is_edge_attr
        for name, value in store._mapping.items():
            if name not in ("num_nodes", "edge_index") and has_rows(name):
                found.append(Attribute(number, name, value, data.__cat_dim__(name, value, store)))
    return found


def as_column(attribute: Attribute) -> Tensor | None:
    """The value as rows that the core can copy, if it is that plain."""
    value = attribute.value
    if isinstance(value, numpy.ndarray) and value.flags.c_contiguous and value.dtype.isnative:
        if value.dtype.kind not in "biuf" or value.itemsize > 8:
            return None
        value = read_only(value)
    if not isinstance(value, Tensor):
        return None
    is_plain = (
        not value.requires_grad
        and is_eager_cpu(value)
        and value.dtype in VALUE_DTYPES
        and attribute.dim % value.ndim == 0
        and value.is_contiguous()
    )
    return value if is_plain else None


def rows_of(attribute: Attribute, ids: Tensor) -> object:
    value = attribute.value
    if isinstance(value, (list, tuple)):
        return [value[i] for i in ids.tolist()]
    if isinstance(value, numpy.ndarray) and value.dtype.kind not in "biufc":
        return value.take(ids.numpy(), attribute.dim)
    return index_select(value, ids.to(getattr(value, "device", "cpu")), attribute.dim)
