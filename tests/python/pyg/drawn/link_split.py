"""Draws of `RandomLinkSplit`. With one seed, all but the negatives must equal PyG's."""

import random
import warnings
from itertools import product

import torch
from drawn.negatives import as_given, ending, pairs_in
from switching import outcomes_of, switched_on
from torch_geometric.data import Data, HeteroData
from torch_geometric.transforms import RandomLinkSplit

from edgewise.pyg.records import FUSED

RATES, RATED = ("user", "rates", "item"), ("item", "rated", "user")
KNOWS, KNOWN = ("user", "knows", "user"), ("user", "known", "user")
TYPES = [
    (RATES, RATED),
    (RATES, None),
    (KNOWS, KNOWS),
    (KNOWS, KNOWN),
    ("knows", None),
    ([RATES, KNOWS], [RATED, None]),
    ([KNOWS, RATES], None),
    (None, None),
]


class Stamping(RandomLinkSplit):
    def _split(self, store, index, *args):
        super()._split(store, index, *args)
        store.stamp = index.sum()


def fill(draw, store, height, width, key):
    every = list(product(range(height), range(width)))
    pairs = draw.sample(every, int(draw.choice([0, 0.1, 0.1, 0.2, 0.2, 0.7]) * len(every)))
    if height == width and draw.random() < 0.6:
        pairs = sorted({*pairs, *((j, i) for i, j in pairs)})
    store.edge_index = as_given(draw, pairs)
    if draw.random() < 0.5:
        store.edge_attr = torch.rand(len(pairs), 2, requires_grad=draw.random() < 0.3)
    if draw.random() < 0.3:
        store[key] = torch.randint(1, 4, (len(pairs),))  # so that 0 is always a negative


def draw_split(draw):
    options = {
        "num_val": draw.choice([0.1, 0.25, 0, 3]),
        "num_test": draw.choice([0.2, 0.2, 0.0, 2, 2, 0.9]),
        "is_undirected": draw.random() < 0.5,
        "key": draw.choice(["edge_label", "edge_y"]),
        "split_labels": draw.random() < 0.5,
        "add_negative_train_samples": draw.random() < 0.6,
        "neg_sampling_ratio": draw.choice([1.0, 1.0, 0.0, 0.5, 2]),
        "disjoint_train_ratio": draw.choice([0.0, 0.0, 0.3, 2]),
    }
    users, items = draw.randint(8, 16), draw.randint(17, 20)
    if draw.random() < 0.5:
        data = Data(x=torch.rand(users, 2))
        fill(draw, data, users, users, options["key"])
    else:
        data = HeteroData(user={"num_nodes": users}, item={"x": torch.rand(items, 1)})
        for name, reverse, width in ((RATES, RATED, items), (KNOWS, KNOWN, users)):
            fill(draw, data[name], users, width, options["key"])
            data[reverse].edge_index = data[name].edge_index.flip(0)
        options["edge_types"], options["rev_edge_types"] = draw.choice(TYPES)
    return (Stamping if draw.random() < 0.2 else RandomLinkSplit)(**options), data


def take_negatives(store, key):
    """Leaves the store with its positives only."""
    if f"neg_{key}" in store:
        assert not store.pop(f"neg_{key}").any()
        return pairs_in(store.pop(f"neg_{key}_index"))
    if f"{key}_index" not in store or f"pos_{key}" in store:
        return []
    ends, labels = store[f"{key}_index"], store[key]
    store[f"{key}_index"], store[key] = ends[:, labels > 0], labels[labels > 0]
    return pairs_in(ends[:, labels == 0])


def is_undirected(split, store):
    is_own_reverse = split.rev_edge_types != KNOWN
    return split.is_undirected and is_own_reverse and not store.is_bipartite()


def assert_kept_apart(negatives, split, whole):
    name = frozenset if is_undirected(split, whole) else tuple
    assert len(set(map(name, negatives))) == len(negatives)
    assert not set(map(name, negatives)) & set(map(name, pairs_in(whole.edge_index)))
    height, width = whole.size()
    assert all(0 <= i < height and 0 <= j < width for i, j in negatives)
    assert whole.is_bipartite() or all(i != j for i, j in negatives)


def outcome(split, data, seed):
    """The splits or the error, and whether negatives ran short."""
    torch.default_generator.manual_seed(seed)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        found = ending(split, data)
    return found, any("not enough negative edges" in str(each.message) for each in caught)


def check(seed):
    torch.default_generator.manual_seed(seed)
    split, data = draw_split(random.Random(seed))
    theirs, they_ran_short = outcome(split, data, seed)
    with switched_on(), outcomes_of("RandomLinkSplit.forward") as outcomes:
        ours, we_ran_short = outcome(split, data, seed)
    assert type(ours) is type(theirs), (ours, theirs)
    if isinstance(theirs, Exception):
        assert str(ours) == str(theirs)
        return False
    for number, whole in enumerate(data.edge_stores):
        negatives = []
        for mine, stock in zip(ours, theirs, strict=True):
            assert type(mine) is type(data)
            mine, stock = mine.edge_stores[number], stock.edge_stores[number]
            keys, found = list(mine), take_negatives(mine, split.key)
            negatives += found
            if they_ran_short or we_ran_short:  # Labels are shifted only where there are negatives.
                assert mine.edge_index.equal(stock.edge_index)
                continue
            assert keys == list(stock)
            assert len(found) == len(take_negatives(stock, split.key))
            torch.testing.assert_close(dict(mine), dict(stock), rtol=0, atol=0)
            assert [v.requires_grad for v in mine.values()] == [
                v.requires_grad for v in stock.values()
            ]
        assert_kept_apart(negatives, split, whole)
    return bool(outcomes[FUSED])
