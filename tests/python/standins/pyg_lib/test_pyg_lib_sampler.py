"""pyg_lib's samplers, its subgraphs and its hash map."""

import pytest
import torch
from distributions import assert_drawn_from
from packages import pyg_lib

STAR = torch.tensor([0, 4, 4, 4, 4, 4]), torch.tensor([1, 2, 3, 4])


@pytest.mark.parametrize(
    ("options", "odds"),
    [
        ({}, {1: 1, 2: 1, 3: 1, 4: 1}),
        ({"replace": True}, {1: 1, 2: 1, 3: 1, 4: 1}),
        ({"edge_weight": torch.tensor([1.0, 0, 2, 5])}, {1: 1, 3: 2, 4: 5}),
        ({"edge_weight": torch.tensor([1, 0, 2, 5]), "replace": True}, {1: 1, 3: 2, 4: 5}),
        ({"node_time": torch.tensor([2.5, 9, 2.5, 0, 3])}, {2: 1, 3: 1}),
        ({"node_time": torch.tensor([3, 9, 2, 0, 1]), "temporal_strategy": "last"}, {2: 1}),
    ],
)
def test_sampling_has_the_exact_distribution(options, odds):
    seeds = torch.zeros(6000, dtype=torch.int64)
    row, col, nodes, ids, *counts = pyg_lib.sampler.neighbor_sample(
        *STAR, seeds, [1], disjoint=True, **options
    )
    assert counts == [[6000, 6000], [6000]]
    assert nodes[row, 0].equal(nodes[col, 0])
    assert nodes[col, 1].equal(STAR[1][ids])
    assert_drawn_from(nodes[col, 1].tolist(), odds)


def test_repeated_seeds_get_only_real_edges_in_both_packages():
    graph, seeds = (torch.tensor([0, 1, 2, 2]), torch.tensor([1, 2])), torch.tensor([0, 0, 1])
    row, col, nodes, ids, *_ = torch.ops.pyg.neighbor_sample(*graph, seeds, [-1], csc=True)
    assert [part.tolist() for part in (nodes, row, col, ids)] == [
        [0, 0, 1, 2],
        [2, 2, 3],
        [0, 1, 2],
        [0, 0, 1],
    ]
    torch.testing.assert_close(
        torch.ops.torch_sparse.neighbor_sample(*graph, seeds, [-1], False, True),
        (nodes, row, col, ids),
    )


def test_typed_sampling_follows_rows_or_columns():
    key, graph = ("a", "to", "b"), (torch.tensor([0, 2, 3]), torch.tensor([5, 7, 7]))
    for csc, (near, far) in [(False, "ab"), (True, "ba")]:
        found = pyg_lib.sampler.hetero_neighbor_sample(
            {key: graph[0]}, {key: graph[1]}, {near: torch.tensor([1, 0])}, {key: [-1]}, csc=csc
        )
        assert found[2][far].tolist() == [7, 5]
        assert [found[csc][key].tolist(), found[not csc][key].tolist()] == [[0, 1, 1], [0, 1, 0]]
        assert found[4:] == ({near: [2, 0], far: [0, 2]}, {key: [3]})


def test_subgraphs_and_samples_of_edges():
    ptr, col = torch.tensor([0, 2, 3, 5]), torch.tensor([1, 2, 0, 0, 2])
    found = pyg_lib.sampler.subgraph(ptr, col, torch.tensor([2, 0]))
    assert [part.tolist() for part in found] == [[0, 2, 3], [1, 0, 0], [3, 4, 1]]
    assert_drawn_from(pyg_lib.ops.edge_sample(torch.full((999,), 2), ptr, 1).tolist(), {3: 1, 4: 1})


def test_the_hash_map_finds_positions():
    positions = torch.classes.pyg.CPUHashMap(torch.tensor([30, 10]))
    assert positions.get(torch.tensor([10, 31])).tolist() == [1, -1]
