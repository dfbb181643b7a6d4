"""Graphs whose attributes tell which node or edge they belong to, and a check of a batch."""

import torch
from torch_geometric.data import Data, HeteroData

RATES, RATED, FOLLOWS = (
    ("user", "rates", "item"),
    ("item", "rev_rates", "user"),
    ("user", "follows", "user"),
)


def one_type(nodes=60, edges=500, **attributes):
    ids = torch.arange(nodes)
    return Data(
        x=ids[:, None] + torch.arange(5) / 8,
        y=ids % 7,
        edge_index=torch.randint(nodes, (2, edges)),
        edge_attr=torch.arange(edges)[:, None].repeat(1, 3).float(),
        **attributes,
    )


def two_types(users=40, items=25, edges=300):
    data = HeteroData()
    data["user"].x = torch.arange(users)[:, None].float()
    data["item"].num_nodes = items
    rates = torch.stack([torch.randint(users, (edges,)), torch.randint(items, (edges,))])
    follows = torch.randint(users, (2, edges))
    for key, edge_index in {RATES: rates, RATED: rates.flip(0), FOLLOWS: follows}.items():
        data[key].edge_index, data[key].edge_attr = edge_index, torch.arange(edges) * 2
    return data


def stores(data, key=None):
    """The stores of an edge type's sources, its edges and its targets."""
    return (data, data, data) if key is None else (data[key[0]], data[key], data[key[2]])


def edge_types(data):
    return data.edge_types if isinstance(data, HeteroData) else [None]


def check_batch(batch, data):
    """Every edge is real and sorted by target, and every attribute has its own rows."""
    assert type(batch) is type(data)
    for key in edge_types(data):
        (sources, edges, targets), whole = stores(batch, key), stores(data, key)
        ends = torch.stack([sources.n_id[edges.edge_index[0]], targets.n_id[edges.edge_index[1]]])
        assert torch.equal(ends, whole[1].edge_index[:, edges.e_id].long())
        assert (edges.edge_index[1].diff() >= 0).all()
        assert torch.equal(edges.edge_attr, whole[1].edge_attr[edges.e_id])
        assert targets.num_nodes == len(targets.n_id)
        for name in {"x", "y"} & set(whole[2].keys()):
            assert torch.equal(targets[name], whole[2][name][targets.n_id])


def contents(batch):
    def plain(value):
        return (value.dtype, value.tolist()) if isinstance(value, torch.Tensor) else value

    return {
        (store._key, name): plain(value) for store in batch.stores for name, value in store.items()
    }


def epoch(loader, seed=0):
    torch.manual_seed(seed)
    return [contents(batch) for batch in loader]


def at_least_one(batches):
    """So that a loop of checks cannot pass on an empty loader."""
    is_empty = True
    for batch in batches:
        is_empty = False
        yield batch
        del batch  # Tests of memory count who holds it.
    assert not is_empty, "there was no batch"
