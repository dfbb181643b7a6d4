"""torch_cluster's functions on graphs and on point clouds."""

import torch
from distributions import assert_drawn_from
from packages import torch_cluster


def test_node2vec_on_unsorted_rows():
    ptr, col = torch.tensor([0, 2, 5, 7, 8]), torch.tensor([2, 1, 3, 0, 2, 1, 0, 1])
    nodes, ids = torch.ops.torch_cluster.random_walk(
        ptr, col, torch.zeros(9000, dtype=torch.int64), 2, 1, 0.25
    )
    assert col[ids].equal(nodes[:, 1:])
    assert_drawn_from(nodes[nodes[:, 1] == 1, 2].tolist(), {0: 1, 2: 1, 3: 4})


def test_a_share_of_one_takes_every_edge():
    ptr = torch.tensor([0, 2, 3, 5])
    assert torch_cluster.neighbor_sampler(torch.tensor([1, 0]), ptr, 1.0).tolist() == [2, 0, 1]


def test_small_clouds():
    x = torch.tensor([0.0, 1, 3, 0.5])
    pairs = torch_cluster.radius(x, x.clone(), 2, max_num_neighbors=1, ignore_same_index=True)
    assert pairs.tolist() == [[0, 1, 3], [3, 3, 0]]
    chosen = torch_cluster.fps(x, ptr=[0, 3, 4], ratio=2 / 3, random_start=False)
    assert chosen.tolist() == [0, 2, 3]
