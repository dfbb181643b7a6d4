import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import edgewise as ew


def ring(nodes):
    return torch.stack([torch.arange(nodes), torch.arange(nodes).roll(-1)])


def communities(nodes, members, count):
    """The edges, and each node's community."""
    sources, shuffle = torch.randint(nodes, (count,)), torch.randperm(nodes)
    targets = sources - sources % members + torch.randint(members, (count,))
    return shuffle[torch.stack([sources, targets])], shuffle.argsort() // members


@pytest.mark.parametrize("recursive", [False, True])
def test_partition_finds_communities_in_a_directed_graph_with_loops_and_repeats(recursive):
    edges, labels = communities(400, 100, 8000)
    parts = ew.partition(torch.cat([edges, ring(400)[:, :5]], 1), 4, recursive=recursive)
    assert (parts[:, None] == parts).equal(labels[:, None] == labels)


@given(
    nodes=st.integers(1, 30),
    share=st.floats(0, 1),
    count=st.integers(0, 60),
    recursive=st.booleans(),
)
def test_no_part_is_empty(nodes, share, count, recursive):
    parts = 1 + int(share * (nodes - 1))
    weights = {"node_weight": torch.rand(nodes) ** 9, "edge_weight": torch.randint(3, (count,))}
    for options in ({}, weights):
        edges = torch.randint(nodes, (2, count))
        found = ew.partition(edges, parts, num_nodes=nodes, recursive=recursive, **options)
        assert found.unique().equal(torch.arange(parts))


def test_a_ring_of_twelve_in_ten_parts():
    assert ew.partition(ring(12), 10).unique().equal(torch.arange(10))


@pytest.mark.parametrize("scale", [1, 1e-9, 1e30])
def test_partition_weights(scale):
    weight = torch.full((40,), 100.0).index_fill(0, torch.tensor([6, 26]), 1) * scale
    parts = ew.partition(ring(40), 2, edge_weight=weight, recursive=True)
    assert (parts != parts.roll(-1)).nonzero().flatten().tolist() == [6, 26]
    weight = torch.cat([torch.full((20,), 9.0), torch.ones(180)])
    parts = ew.partition(ring(200), 4, node_weight=weight * scale)
    assert ew.scatter(weight, parts).max() <= 99


def test_reverse_cuthill_mckee_recovers_a_band():
    grid = torch.randperm(600).view(100, 6)
    edges = torch.cat(
        [
            torch.stack([a.flatten(), b.flatten()])
            for a, b in [(grid[1:], grid[:-1]), (grid[:, 1:], grid[:, :-1])]
        ],
        1,
    )
    order = ew.reverse_cuthill_mckee(edges, num_nodes=605)
    assert order.sort().values.equal(torch.arange(605))
    assert order.argsort()[edges].diff(dim=0).abs().max() <= 7


def test_reorder():
    edges, _ = communities(20_000, 200, 300_000)
    order = ew.reorder(edges, num_nodes=20_000)
    assert order.sort().values.equal(torch.arange(20_000))
    assert (order.argsort()[edges].diff(dim=0).abs() < 1000).float().mean() > 0.7
    assert ew.reorder(ring(50_000)).equal(torch.arange(50_000))
    shapeless = torch.randint(50_000, (2, 500_000))
    assert (shapeless[0].bincount()[ew.reorder(shapeless)].diff() <= 0).all()
    assert len(ew.reorder(shapeless[:, :0])) == len(ew.reverse_cuthill_mckee(shapeless[:, :0])) == 0


@pytest.mark.parametrize(
    ("text", "parts", "options"),
    [
        ("num_parts is 0", 0, {}),
        ("num_parts is 5", 5, {}),
        ("node_weight holds -1", 2, {"node_weight": -torch.ones(4)}),
        ("edge_weight holds nan", 2, {"edge_weight": torch.full((4,), torch.nan)}),
        ("4 nodes", 2, {"node_weight": torch.ones(3)}),
    ],
)
def test_bad_input(text, parts, options):
    with pytest.raises(ValueError, match=text):
        ew.partition(ring(4), parts, **options)


def test_small_parts_are_cut_as_well_as_by_bisection():
    sources = torch.randint(3000, (36_000,))
    targets = sources // 100 * 100 + torch.randint(100, sources.shape)

    def kept(recursive):
        parts = ew.partition(torch.stack([sources, targets]), 100, recursive=recursive)
        assert recursive or parts.bincount().max() <= 31
        return (parts[sources] == parts[targets]).float().mean()

    assert kept(recursive=False) > 0.95 * kept(recursive=True)
