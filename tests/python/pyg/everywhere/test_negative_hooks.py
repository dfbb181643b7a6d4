"""Negative sampling and `RandomLinkSplit` give the right answer where PyG's do not."""

import random
from itertools import combinations, permutations

import pytest
import torch
from distributions import assert_drawn_from
from switching import outcomes_of, switched_on
from torch.utils.data import DataLoader
from torch_geometric import utils
from torch_geometric.data import Data
from torch_geometric.transforms import RandomLinkSplit

from edgewise.dispatch import modes

PATH = torch.tensor([[0, 1], [1, 2]])


@pytest.fixture(autouse=True)
def _hooked():
    random.seed(0)
    with switched_on():
        yield


def listed(edges):
    return [tuple(pair) for pair in edges.t().tolist()]


@pytest.mark.parametrize("method", ["sparse", "dense"])
@pytest.mark.parametrize("undirected", [False, True])
@pytest.mark.parametrize("nodes", [10**6, 2**32, 2**62])
def test_any_number_of_nodes_in_little_memory(nodes, method, undirected):
    drawn = utils.negative_sampling(PATH, nodes, 400, method, undirected)
    assert len(set(listed(drawn))) == 400
    assert 0 <= drawn.min() < nodes // 10 < nodes // 10 * 9 < drawn.max() < nodes
    assert 120 < (drawn % 2).sum() // 2 < 280


def test_narrow_edges_are_avoided():
    random.seed(1)
    edges = utils.negative_sampling(PATH[:, :0], 100_000, 50)
    random.seed(1)
    assert not set(listed(utils.negative_sampling(edges.int(), 100_000))) & set(listed(edges))
    full = torch.tensor(list(permutations(range(30), 2))[1:], dtype=torch.uint8).t()
    assert listed(utils.negative_sampling(full)) == [(0, 1)]


@pytest.mark.parametrize("method", ["sparse", "dense"])
def test_an_empty_result_is_an_index(method):
    for edges, count in ((PATH, 0), (PATH[:, :0], None)):
        drawn = utils.negative_sampling(edges, 9, count, method)
        assert (drawn.shape, drawn.dtype) == ((2, 0), torch.int64)
    edges, batch = torch.tensor([[0, 6], [1, 7]]), torch.arange(9) // 3
    assert utils.batched_negative_sampling(edges, batch, method=method).dtype == torch.int64


def test_repeated_edges_do_not_use_up_the_negatives():
    drawn = utils.negative_sampling(torch.tensor([[0] * 6, [1] * 6]), 3)
    assert sorted(listed(drawn)) == [(0, 2), (1, 0), (1, 2), (2, 0), (2, 1)]


def test_undirected_negatives_avoid_edges_in_either_direction():
    drawn = utils.negative_sampling(PATH.flip(0), 3, 6, force_undirected=True)
    assert listed(drawn) == [(0, 2), (2, 0)]


@pytest.mark.parametrize("count", [1, 9])
def test_negatives_are_uniform_however_many_are_left(count):
    absent = set(permutations(range(4), 2)) - set(listed(PATH))
    draws = [frozenset(listed(utils.negative_sampling(PATH, 4, count))) for _ in range(500)]
    assert_drawn_from(draws, dict.fromkeys(map(frozenset, combinations(absent, count)), 1))


def test_a_batch_may_come_in_any_order():
    edges, batch = torch.tensor([[1, 0, 2], [3, 2, 0]]), torch.tensor([0, 1, 0, 1, 2, 2])
    drawn = listed(utils.batched_negative_sampling(edges, batch, 5))
    assert (drawn[0], sorted(drawn[1:])) == ((3, 1), [(4, 5), (5, 4)])


def test_a_node_without_negatives_is_an_error():
    star = torch.tensor([[0, 0], [1, 2]])
    assert utils.structured_negative_sampling(star)[2].tolist() == [0, 0]
    with pytest.raises(ValueError, match="node 0 has an edge to every other node"):
        utils.structured_negative_sampling(star, contains_neg_self_loops=False)


def test_triples_at_both_extremes():
    star = torch.stack([torch.zeros(99_999, dtype=torch.int64), torch.arange(99_999)])
    assert (utils.structured_negative_sampling(star, 100_000)[2] == 99_999).all()
    assert utils.structured_negative_sampling(PATH.repeat(1, 20), 2**62, False)[2].max() > 2**61


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_feasibility_is_counted_in_integers(dtype):
    star = torch.stack([torch.zeros(3000, dtype=torch.int64), torch.arange(3000)])
    torch.set_default_dtype(dtype)
    try:
        found = [utils.structured_negative_sampling_feasible(star, n) for n in (3000, 3001)]
    finally:
        torch.set_default_dtype(torch.float32)
    assert found == [False, True]


def test_each_draw_follows_the_generator_that_pyg_uses():
    def draws(python_seed, torch_seed):
        random.seed(python_seed)
        state = torch.manual_seed(torch_seed).get_state()
        pairs = listed(utils.negative_sampling(PATH, 999))
        assert torch.get_rng_state().equal(state)
        return pairs, utils.structured_negative_sampling(PATH, 999)[2].tolist()

    (pairs, targets), other_torch, other_python = draws(1, 1), draws(1, 2), draws(2, 1)
    assert pairs == other_torch[0] != other_python[0]
    assert targets == other_python[1] != other_torch[1]


@pytest.mark.lengthy
def test_workers_draw_apart_and_repeat_with_torchs_seed():
    def epoch():
        torch.manual_seed(0)
        loader = DataLoader(
            range(2),
            collate_fn=lambda _: listed(utils.negative_sampling(PATH, 999)),
            num_workers=2,
            multiprocessing_context="fork",
        )
        return list(loader)

    first, second = epoch()
    assert first != second
    assert epoch() == [first, second]


def test_tensors_that_the_core_cannot_read_go_through_the_host(monkeypatch):
    monkeypatch.setattr(modes, "has_plain_memory", lambda tensor: False)
    assert listed(utils.negative_sampling(PATH.flip(0), 3, 6, "dense", True)) == [(0, 2), (2, 0)]


def test_an_edge_out_of_range_is_left_to_pyg():
    with outcomes_of("utils._negative_sampling.negative_sampling") as outcomes:
        utils.negative_sampling(PATH, (9, 2))
    assert outcomes == {"an index is out of range": 1}


@pytest.mark.parametrize("is_stored_twice", [False, True])
def test_no_negative_leaks_from_an_undirected_split(is_stored_twice):
    every = list(combinations(range(30), 2))
    edges = torch.tensor(random.sample(every, 200)).t()
    data = Data(edge_index=utils.to_undirected(edges) if is_stored_twice else edges, num_nodes=30)
    parts = RandomLinkSplit(is_undirected=True, split_labels=True)(data)
    assert [part.neg_edge_label.numel() for part in parts] == [140, 20, 40]
    negatives = torch.cat([part.neg_edge_label_index for part in parts], 1)
    assert len(set(map(frozenset, listed(negatives) + listed(edges)))) == 400
    assert 70 < (negatives[0] < negatives[1]).sum() < 130


@pytest.mark.parametrize("has_training_negatives", [True, False])
def test_no_negative_leaks_reversed_from_a_directed_split(has_training_negatives):
    edges = torch.tensor(random.sample(list(permutations(range(30), 2)), 310)).t()
    split = RandomLinkSplit(split_labels=True, add_negative_train_samples=has_training_negatives)
    parts = split(Data(edge_index=edges, num_nodes=30))[0 if has_training_negatives else 1 :]
    negatives = [listed(part.neg_edge_label_index) for part in parts]
    assert list(map(len, map(set, negatives))) == [217, 31, 62][-len(parts) :]
    for one, other in combinations(negatives, 2):
        assert set(map(frozenset, one)).isdisjoint(map(frozenset, other))


def test_a_split_shares_out_the_few_negatives_that_exist():
    edges = torch.tensor(list(combinations(range(11), 2))[15:]).t()
    split = RandomLinkSplit(0.2, 0.2, is_undirected=True, split_labels=True)
    with pytest.warns(UserWarning, match="40 were asked for and 15 exist"):
        parts = split(Data(edge_index=edges, num_nodes=11))
    assert [part.neg_edge_label.numel() for part in parts] == [9, 3, 3]
