"""Whether an attribute belongs to nodes or edges. Where they are as many, PyG guesses by name."""

import copy
from collections.abc import Collection, Mapping
from typing import Any

from torch_geometric.data import Data
from torch_geometric.data.storage import AttrType


def names_of_edges(data: Data, options: Mapping[str, Any]) -> frozenset[str]:
    """The attributes that a loader's arguments show to be the edges'."""
    names = {"e_id", options["weight_attr"]} - {None}
    links = options.get("edge_label_index")
    if links is None or links is data.get("edge_index"):
        given = options.get("edge_label"), options.get("edge_label_time")
        names |= {name for name, value in data.items() if any(value is each for each in given)}
    return frozenset(names)


def assign(data: Data, names: Collection[str], owner: AttrType) -> None:
    """Tells `data`, until these attributes are set again."""
    store = data._store
    for name in names:
        store.is_node_attr(name)  # It makes PyG's table of answers.
        store._pop_cache(name)
        store._cached_attr[owner].add(name)


def settled(data: Any, edge_names: Collection[str]) -> Any:
    """`data`, or a shallow copy that knows better what belongs to its edges."""
    if not isinstance(data, Data):
        return data
    store = data._store
    mistaken = [name for name in edge_names if name in store._mapping and store.is_node_attr(name)]
    if not mistaken or data.num_nodes != data.num_edges:
        return data
    data = copy.copy(data)
    assign(data, mistaken, AttrType.EDGE)
    return data
