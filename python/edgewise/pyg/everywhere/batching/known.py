"""The methods of PyG's graphs, stores and data sets that batching does not call, but follows."""

from functools import lru_cache
from inspect import getattr_static

from torch_geometric.data import Batch, Data, HeteroData, InMemoryDataset
from torch_geometric.data.data import BaseData
from torch_geometric.data.storage import BaseStorage, EdgeStorage, GlobalStorage, NodeStorage
from torch_geometric.loader.dataloader import Collater

from edgewise.pyg.guarding import watched
from edgewise.pyg.guards import Binding, Guard
from edgewise.pyg.patching import stock_of

GRAPH_METHODS = ("__inc__", "__cat_dim__", "stores_as")
DATASET_METHODS = ("__getitem__", "get", "len", "indices")


class _Member(Binding):
    """A method, or the function behind a property or a class method."""

    def value(self) -> object:
        found = getattr_static(self.owner, self.name, None)
        if type(found) is property:
            return found.fget
        return stock_of(found.__func__ if type(found) is classmethod else found)


def _members(stock: type, *names: str, kind: type | None = None) -> list[Binding]:
    # The keys are not those of methods, which other guards would follow.
    return [_Member(f"class {stock.__name__}.{name}", kind or stock, name) for name in names]


def _of_stores(stock: type, *names: str) -> list[Binding]:
    return _members(stock, "_key", "keys", "items", "__getitem__", *names)


_OF_NODES = ("num_nodes", "can_infer_num_nodes")


def _joining(kind: type) -> list[Binding]:
    shared = (*GRAPH_METHODS, "stores", "node_stores")
    if issubclass(kind, HeteroData):
        return [
            *_members(HeteroData, *shared, "edge_stores", "__getitem__", kind=kind),
            *_of_stores(BaseStorage),
            *_of_stores(NodeStorage, *_OF_NODES),
            *_of_stores(EdgeStorage, "size"),
        ]
    return [
        *_members(Data, *shared, "num_nodes", kind=kind),
        *_members(BaseData, "num_nodes"),
        *_of_stores(GlobalStorage, *_OF_NODES),
    ]


@lru_cache(maxsize=256)
def joining_guard(kind: type) -> Guard:
    """For how graphs of this class are joined."""
    return (watched if kind in (Data, HeteroData) else Guard)(*_joining(kind))


@lru_cache(maxsize=256)
def dataset_guard(kind: type) -> Guard:
    """For the way from a loader's indices to `collate`."""
    return (watched if kind is InMemoryDataset else Guard)(
        *_members(InMemoryDataset, *DATASET_METHODS, kind=kind),
        *_members(Collater, "__call__"),
        *_members(Batch, "from_data_list"),
    )


def _making(kind: type, *stores: type) -> Guard:
    return watched(
        *_members(kind, "__init__", "__copy__"),
        *_members(type(Batch), "__call__"),
        *(each for store in stores for each in _members(store, "__copy__", "__setitem__")),
    )


# For how an empty batch is made, and a graph of a data set.
MAKING_GUARDS: dict[type, Guard] = {
    Data: _making(Data, GlobalStorage),
    HeteroData: _making(HeteroData, BaseStorage, NodeStorage, EdgeStorage),
}
for _kind in MAKING_GUARDS:
    joining_guard(_kind)
dataset_guard(InMemoryDataset)
