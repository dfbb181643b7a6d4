"""Drawn graphs and data sets, and a batch as a plain value that can be compared."""

import numpy as np
import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.data import Data, HeteroData, InMemoryDataset
from torch_geometric.data.data import BaseData


class Stored(InMemoryDataset):
    def __init__(self, graphs, transform=None):
        super().__init__(transform=transform)
        self.data, self.slices = self.collate(graphs)


class OwnGet(Stored):
    def get(self, idx):
        return super().get(self.len() - 1 - idx)


class OwnLen(Stored):
    def len(self):
        return super().len() - 1


class OwnItems(Stored):
    def __getitem__(self, idx):
        return super().__getitem__(0 if isinstance(idx, int) else idx)


class OwnRules(Data):
    def __inc__(self, key, value, *args, **kwargs):
        if key == "edge_index":
            return torch.tensor([[self.num_nodes], [2]])
        return 3 if key in ("y", "label") else super().__inc__(key, value, *args, **kwargs)

    def __cat_dim__(self, key, value, *args, **kwargs):
        return None if key in ("y", "image") else super().__cat_dim__(key, value, *args, **kwargs)


class OwnCount(Data):
    @property
    def num_nodes(self):
        return 9


class OwnStart(Data):
    def __init__(self, **attributes):
        super().__init__(**{"origin": 5, **attributes})


def _ints(*shape, dtype=torch.int64):
    return torch.randint(4, shape).to(dtype)


# Each takes the numbers of nodes and edges.
ATTRIBUTES = {
    "pos": lambda n, e: torch.randn(3, n, dtype=torch.float64).t(),
    "edge_attr": lambda n, e: torch.randn(e, 2, 2).half(),
    "edge_mask": lambda n, e: _ints(e) > 1,
    "node_kind": lambda n, e: _ints(2 * n, dtype=torch.int16)[::2],
    "y": lambda n, e: _ints(1),
    "label": lambda n, e: n,
    "score": lambda n, e: n / 2 if n % 2 else n,
    "flag": lambda n, e: n > 1,
    "scalar": lambda n, e: torch.tensor(n * 1.5),
    "name": lambda n, e: f"graph {n}",
    "words": lambda n, e: ["a"] * n,
    "array": lambda n, e: np.arange(n),
    "face": lambda n, e: _ints(3, e, dtype=torch.int32),
    "root_index": lambda n, e: torch.tensor(n // 2),
    "centre_index": lambda n, e: n // 2,
    "image": lambda n, e: torch.randn(1, 2, 2, 3),
    "num_nodes": lambda n, e: n + 1,
}
RARE_ATTRIBUTES = {
    "refractive_index": lambda n, e: torch.randn(1),
    "flag_index": lambda n, e: _ints(2, e) > 1,
    "sub_batch": lambda n, e: _ints(n + 1),
    "ptr": lambda n, e: _ints(2),
    "nested": lambda n, e: {"a": torch.randn(n), "b_index": _ints(2, e), "c": "text"},
    "levels": lambda n, e: [torch.randn(n), _ints(e)],
    "learned": lambda n, e: torch.randn(n, requires_grad=True),
    "phase": lambda n, e: torch.randn(n, dtype=torch.complex64).conj(),
    "negated": lambda n, e: torch.randn(n, dtype=torch.complex64).conj().imag,
    "mixed": lambda n, e: torch.ones(n, dtype=torch.int64 if n % 2 else torch.float32),
    "ragged": lambda n, e: torch.ones(1, n),
    "photo": lambda n, e: torch.randn(1, 2, 2, 3).contiguous(memory_format=torch.channels_last),
    "adj": lambda n, e: torch.eye(n).to_sparse(),
    "typed_index": lambda n, e: EdgeIndex(_ints(2, e), sparse_size=(4, 4)),
    "batch": lambda n, e: _ints(n + 1),
}
_MAKERS = {
    **ATTRIBUTES,
    **RARE_ATTRIBUTES,
    "x": lambda n, e: torch.randn(n, 5)[:, 1:4],
    "edge_index": lambda n, e: _ints(e, 2).t(),
}


def _names(rng, *usual):
    names = [name for name in usual if rng.random() < 0.9]
    names += rng.sample(list(ATTRIBUTES), rng.randrange(3))
    names += rng.sample(list(RARE_ATTRIBUTES), rng.random() < 0.15)
    return rng.sample(names, len(names))


def _attributes(rng, names):
    nodes, edges = rng.randrange(4), rng.randrange(4)
    return {name: _MAKERS[name](nodes, edges) for name in names}


def draw_graphs(rng, count):
    if rng.random() < 0.8:
        kind = rng.choice([*[Data] * 9, OwnRules, OwnRules, OwnCount, OwnStart])
        names = _names(rng, "x", "edge_index")
        return [kind(**_attributes(rng, names)) for _ in range(count)]
    stores = {
        "user": _names(rng, "x"),
        "item": _names(rng, "x"),
        ("user", "buys", "item"): _names(rng, "edge_index"),
    }
    whole = rng.sample(["y", "name", "label"], rng.randrange(2))
    return [
        HeteroData(
            {key: _attributes(rng, names) for key, names in stores.items()},
            **_attributes(rng, whole),
        )
        for _ in range(count)
    ]


def described(value):
    """All that a program could see of it, with the order of keys."""
    if isinstance(value, BaseData):
        stores = [
            (type(store), store._parent() is value, described({**vars(store), "_parent": None}))
            for store in value.stores
        ]
        return type(value), list(vars(value)), stores
    if isinstance(value, Tensor):
        dense = value.detach().to_dense() if value.is_sparse else value.detach()
        dense = dense.as_tensor() if type(dense) is not Tensor else dense
        form = type(value), value.dtype, value.shape, value.layout, value.requires_grad
        return *form, dense.is_contiguous(), dense.tolist()
    if isinstance(value, dict):
        return [(key, described(item)) for key, item in value.items() if key != "_cached_attr"]
    if isinstance(value, (list, tuple)):
        return type(value), [described(item) for item in value]
    return type(value), value.tolist() if isinstance(value, np.ndarray) else value
