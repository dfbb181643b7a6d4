import math

import pytest
import torch
from graphs import FOLLOWS, RATES, at_least_one, check_batch, epoch, one_type, stores, two_types
from scipy.stats import chisquare
from torch_geometric.sampler import NegativeSampling

import edgewise as ew

CASES = [(one_type, None), (two_types, RATES), (two_types, FOLLOWS)]


def loader_of(data, key, **options):
    links = stores(data, key)[1].edge_index[:, :21]
    given = links if key is None else (key, links)
    return links, ew.LinkNeighborLoader(data, [2, 2], given, batch_size=10, **options)


@pytest.mark.parametrize(("make", "key"), CASES)
@pytest.mark.parametrize("amount", [None, 0.5, 2])
@pytest.mark.parametrize("disjoint", [False, True])
def test_binary(make, key, amount, disjoint):
    data, labels = make(), torch.arange(21) % 3
    options = {
        "edge_label": labels,
        "neg_sampling_ratio": amount,
        "disjoint": disjoint,
        "shuffle": True,
    }
    links, loader = loader_of(data, key, **options)
    for batch in at_least_one(loader):
        check_batch(batch, data)
        sources, edges, targets = stores(batch, key)
        count, (first, second) = len(edges.input_id), edges.edge_label_index
        negatives = math.ceil(count * (amount or 0))
        ends = torch.stack([sources.n_id[first], targets.n_id[second]])
        assert torch.equal(ends[:, :count], links[:, edges.input_id])
        shifted = labels[edges.input_id] + (amount is not None)
        assert edges.edge_label.tolist() == shifted.tolist() + [0] * negatives
        if disjoint:
            expected = torch.arange(count + negatives) % count
            assert (
                sources.batch[first].tolist() == targets.batch[second].tolist() == expected.tolist()
            )
    _, pygs = loader_of(data, key, transform_sampler_output=lambda out: out, **options)
    assert epoch(loader) == epoch(pygs)


@pytest.mark.parametrize(("make", "key"), CASES)
@pytest.mark.parametrize("amount", [1, 3])
def test_triplets_in_time(make, key, amount):
    data, times = make(), torch.rand(21) + 0.5
    for store in data.node_stores:
        store.time = torch.rand(store.num_nodes).mul(1.5)
    negatives = NegativeSampling("triplet", amount)
    options = {"neg_sampling": negatives, "time_attr": "time", "edge_label_time": times}
    links, loader = loader_of(data, key, **options)
    for batch in at_least_one(loader):
        check_batch(batch, data)
        sources, edges, targets = stores(batch, key)
        count, deadlines = len(edges.input_id), times[edges.input_id]
        assert torch.equal(sources.n_id[sources.src_index], links[0, edges.input_id])
        assert torch.equal(targets.n_id[targets.dst_pos_index], links[1, edges.input_id])
        assert targets.dst_neg_index.shape == ((count,) if amount == 1 else (count, amount))
        others = targets.dst_neg_index.view(count, amount)
        assert (targets.batch[others] == torch.arange(count)[:, None]).all()
        assert (targets.time[others] <= deadlines[:, None]).all()
        reached = edges.edge_index[0]
        assert (sources.time[reached] <= deadlines[sources.batch[reached]]).all()
    _, pygs = loader_of(data, key, transform_sampler_output=lambda out: out, **options)
    assert epoch(loader) == epoch(pygs)


def test_negatives_follow_their_weights_as_those_change():
    data, weights = one_type(4, 30), torch.tensor([1.0, 0, 3, 4])
    negatives = NegativeSampling("binary", 200)
    negatives.dst_weight = weights
    loader = ew.LinkNeighborLoader(data, [0], batch_size=30, neg_sampling=negatives)
    (batch,) = loader
    sources, targets = batch.n_id[batch.edge_label_index[:, 30:]]
    assert chisquare(sources.bincount()).pvalue > 1e-3
    assert chisquare(targets.bincount()[[0, 2, 3]], [750, 2250, 3000]).pvalue > 1e-3
    weights[1:] = 0
    (batch,) = loader
    assert not batch.n_id[batch.edge_label_index[1, 30:]].any()


@pytest.mark.parametrize(
    ("error", "text", "options"),
    [
        (IndexError, r"links\[1\]\[0\] is 60", {"edge_label_index": torch.tensor([[0], [60]])}),
        (ValueError, "must be \\[2, edges\\]", {"edge_label_index": torch.zeros(3, 2).long()}),
        (ValueError, "edge_label has 3", {"edge_label": torch.ones(3)}),
        (MemoryError, "cannot allocate", {"neg_sampling_ratio": 1e15}),
        (ValueError, "amount", {"neg_sampling_ratio": math.nan}),
    ],
)
def test_bad_input(error, text, options):
    with pytest.raises(error, match=text):
        list(ew.LinkNeighborLoader(one_type(), [2], **options))
