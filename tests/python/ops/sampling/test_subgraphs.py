import itertools

import pytest
import torch
from distributions import assert_drawn_from
from graphs import RATES, two_types
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric import utils
from versions import PYG

import edgewise as ew


def assert_same(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


@given(count=st.sampled_from([0, 20, 200]), relabel=st.booleans(), as_mask=st.booleans())
def test_subgraph_equals_pyg(count, relabel, as_mask):
    edges, attr = torch.randint(30, (2, count)), torch.randn(count, 2)
    subset = torch.rand(30) < 0.5 if as_mask else torch.randperm(30)[:12]
    arguments = subset, edges, attr, relabel, 30
    assert_same(
        ew.subgraph(*arguments, return_edge_mask=True),
        utils.subgraph(*arguments, return_edge_mask=True),
    )


@given(
    seeds=st.sampled_from([3, [5, 1, 5], torch.tensor([7, 0])]),
    hops=st.integers(0, 4),
    relabel=st.booleans(),
    flow=st.sampled_from(["source_to_target", "target_to_source"]),
    directed=st.booleans() if PYG >= (2, 7) else st.just(False),  # It kept only the last hop.
)
def test_k_hop_subgraph_equals_pyg(seeds, hops, relabel, flow, directed):
    edges = torch.randint(40, (2, 70))
    expected = utils.k_hop_subgraph(seeds, hops, edges, relabel, 40, flow, directed)
    assert_same(
        ew.k_hop_subgraph(seeds, hops, ew.Graph(edges, 40), relabel, None, flow, directed), expected
    )


def assert_induced(edges, sources, targets, edge_index, edge_ids):
    inside = torch.isin(edges[0], sources) & torch.isin(edges[1], targets)
    assert edge_ids.sort().values.equal(inside.nonzero().flatten())
    assert torch.stack([sources[edge_index[0]], targets[edge_index[1]]]).equal(edges[:, edge_ids])


@pytest.mark.parametrize("method", ["node", "edge", "walk"])
def test_saint_subgraphs_are_induced(method):
    edges = torch.randint(60, (2, 400))
    nodes, *found = ew.saint_subgraph(edges, 10, method=method)
    assert 5 < len(nodes) <= 30
    assert nodes.equal(nodes.unique())
    assert_induced(edges, nodes, nodes, *found)
    assert len(ew.saint_subgraph(edges[:, :0], 10, method=method).nodes) == 0


@pytest.mark.parametrize(
    ("method", "odds"),
    [
        ("node", {(0,): 3, (1,): 1}),
        ("edge", {(0, 1): 1 / 3 + 1, (0, 2): 1 / 3 + 1 / 2, (0, 3): 1 / 3 + 1, (1, 2): 1 + 1 / 2}),
        ("walk", {(0, 1): 1, (0, 2): 1, (0, 3): 1, (1, 2): 3, (2,): 3, (3,): 3}),
    ],
)
def test_saint_distributions(method, odds):
    graph = ew.Graph(torch.tensor([[0, 0, 0, 1], [1, 2, 3, 2]]))
    draws = [ew.saint_subgraph(graph, 1, method=method, walk_length=1).nodes for _ in range(1500)]
    assert_drawn_from([tuple(nodes.tolist()) for nodes in draws], odds)


@pytest.mark.parametrize("fanout", [-1, 0, 2])
def test_ego_networks(fanout):
    edges, seeds = torch.randint(50, (2, 200)), torch.tensor([4, 9, 4, 30])
    found = ew.ego_networks(edges, seeds, 2, fanout, num_nodes=50)
    assert found.nodes[found.roots].equal(seeds)
    for seed, (begin, end) in zip(
        seeds.tolist(), itertools.pairwise(found.ptr.tolist()), strict=True
    ):
        nodes, own = (
            found.nodes[begin:end],
            (found.edge_index[1] >= begin) & (found.edge_index[1] < end),
        )
        assert_induced(edges, nodes, nodes, found.edge_index[:, own] - begin, found.edge_ids[own])
        whole = utils.k_hop_subgraph(seed, 2, edges)[0]
        assert torch.isin(nodes, whole).all()
        assert len(nodes) == len(whole) if fanout < 0 else len(nodes) <= 1 + fanout + fanout**2


@pytest.mark.parametrize("replace", [False, True])
def test_ego_networks_draw_uniformly(replace):
    star = torch.tensor([[1, 2, 3, 4], [0, 0, 0, 0]])
    found = ew.ego_networks(star, torch.zeros(5000, dtype=torch.int64), 1, 2, replace=replace)
    odds = {(0, *pair): 2 for pair in itertools.combinations(range(1, 5), 2)}
    odds |= {(0, node): int(replace) for node in range(1, 5)}
    assert_drawn_from(
        [tuple(n.tolist()) for n in found.nodes.split(found.ptr.diff().tolist())], odds
    )


def test_hgt_samples_are_induced_and_sized():
    graphs, seeds = two_types().edge_index_dict, torch.tensor([3, 8])
    nodes, edge_index, edge_ids = ew.hgt_sample(
        graphs, {"item": seeds}, {"user": [5, 4], "item": [9, 3]}
    )
    assert nodes["item"][:2].equal(seeds)
    assert [len(nodes[name].unique()) for name in ("user", "item")] == [9, 5]
    for key, edges in graphs.items():
        assert_induced(edges, nodes[key[0]], nodes[key[2]], edge_index[key], edge_ids[key])
    capped = ew.hgt_sample(graphs, {"item": seeds}, [40], max_neighbors=3)
    assert len(capped.nodes["user"]) <= 6
    assert capped.edge_index[RATES].shape[1] <= 6


def test_hgt_draws_by_squared_budget():
    graph = ew.Graph(torch.tensor([[0, 1, 1, 2, 3, 4], [0, 0, 1, 1, 1, 1]]), (5, 2))
    draws = [ew.hgt_sample({RATES: graph}, {"item": torch.arange(2)}, [1]) for _ in range(2000)]
    assert_drawn_from([int(draw.nodes["user"]) for draw in draws], {0: 4, 1: 9, 2: 1, 3: 1, 4: 1})


EDGES, SEED = torch.tensor([[0, 1], [1, 2]]), torch.tensor([3])


@pytest.mark.parametrize(
    ("error", "text", "call"),
    [
        (IndexError, "subgraph: .*3", lambda: ew.subgraph(SEED, EDGES)),
        (ValueError, "repeats", lambda: ew.subgraph([1, 1], EDGES, relabel_nodes=True)),
        (ValueError, "edge_attr has 1 rows", lambda: ew.subgraph([1], EDGES, SEED)),
        (IndexError, "a seed is 3", lambda: ew.k_hop_subgraph(SEED, 1, EDGES)),
        (IndexError, "seeds.0. is 3", lambda: ew.ego_networks(EDGES, SEED, 1)),
        (ValueError, "num_neighbors -2", lambda: ew.ego_networks(EDGES, SEED[:0], 1, -2)),
        (ValueError, "method", lambda: ew.saint_subgraph(EDGES, 1, method="all")),
        (MemoryError, "saint_subgraph", lambda: ew.saint_subgraph(EDGES, 10**15)),
        (MemoryError, "saint_subgraph", lambda: ew.saint_subgraph(EDGES, 10**15, method="edge")),
        (IndexError, "holds 3", lambda: ew.hgt_sample({RATES: EDGES}, {"item": SEED}, [1])),
        (ValueError, "types", lambda: ew.hgt_sample({RATES: EDGES}, {"shop": SEED}, [1])),
        (ValueError, "hops", lambda: ew.hgt_sample({RATES: EDGES}, {}, {"user": [1], "item": []})),
    ],
)
def test_bad_input(error, text, call):
    with pytest.raises(error, match=text):
        call()
