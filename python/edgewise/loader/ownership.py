"""Whether an attribute belongs to nodes or edges. Where they are as many, PyG guesses by name."""

import copy
from collections.abc import Collection

from torch_geometric.data import Data
from torch_geometric.data.storage import AttrType

from edgewise.loader.options import Options
from edgewise.loader.pyg_types import GraphData


def names_of_edges(data: Data, options: Options) -> frozenset[str]:
    """The attributes that a loader's arguments show to be the edges'."""
    names = {"e_id"} if options.weight_attr is None else {"e_id", options.weight_attr}
    links = options.edge_label_index
    if links is None or links is data.get("edge_index"):
        given = options.edge_label, options.edge_label_time
        names |= {name for name, value in data.items() if any(value is each for each in given)}
    return frozenset(names)


def assign(data: Data, names: Collection[str], owner: AttrType) -> None:
    """Tells `data`, until these attributes are set again."""
    store = data._store
    for name in names:
        store.is_node_attr(name)  # It makes PyG's table of answers.
        store._pop_cache(name)
        store._cached_attr[owner].add(name)


def settled(data: GraphData, edge_names: Collection[str]) -> GraphData:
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
