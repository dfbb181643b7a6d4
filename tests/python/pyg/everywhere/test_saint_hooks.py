"""GraphSAINT's loaders draw as the paper says, and keep their statistics apart from PyG's."""

from collections import Counter
from unittest import mock

import pytest
import torch
from distributions import assert_drawn_from
from packages import SparseTensor
from switching import outcomes_of, switched_on
from torch_geometric.data import Data
from torch_geometric.loader import (
    GraphSAINTEdgeSampler,
    GraphSAINTNodeSampler,
    GraphSAINTRandomWalkSampler,
    GraphSAINTSampler,
    graph_saint,
)

from edgewise.pyg import scope
from edgewise.pyg.records import FUSED

LINKS = [(0, 1), (0, 2), (0, 3), (1, 2), (4, 5)]
UNDIRECTED = LINKS + [(j, i) for i, j in LINKS]


@pytest.fixture(autouse=True)
def _hooked(monkeypatch):
    monkeypatch.setattr(graph_saint, "SparseTensor", SparseTensor)
    with switched_on():
        yield


def graph_of(links, nodes=7):
    return Data(edge_index=torch.tensor(links).t(), num_nodes=nodes, n_id=torch.arange(nodes))


def test_nodes_follow_their_degrees():
    drawn = GraphSAINTNodeSampler(graph_of(UNDIRECTED), 1)._sample_nodes(3000)
    assert_drawn_from(drawn.view(-1).tolist(), Counter(i for i, _ in UNDIRECTED))


@pytest.mark.parametrize("nodes", [7, 9000])
@pytest.mark.parametrize("links", [LINKS, UNDIRECTED])
def test_edges_follow_their_reciprocal_degrees(links, nodes):
    leaving, entering = (Counter(ends) for ends in zip(*links, strict=True))
    odds = {(j, i): 1 / leaving[i] + 1 / entering[j] for i, j in links}
    drawn = GraphSAINTEdgeSampler(graph_of(links, nodes), 1)._sample_nodes(3000)
    assert_drawn_from(list(map(tuple, drawn.tolist())), odds)


def test_the_edge_sampler_needs_no_matrix_of_draws_by_edges():
    data = Data(edge_index=torch.randint(1000, (2, 200_000)), num_nodes=1000)
    (batch,) = GraphSAINTEdgeSampler(data, 200_000)
    assert batch.num_edges == 200_000


def test_the_statistics_approach_the_exact_probabilities():
    """Each edge of the star has odds of 3 to 4 against the lone one."""
    star = [(0, 1), (0, 2), (3, 4)]
    data = graph_of(star + [(j, i) for i, j in star], 6)
    loader = GraphSAINTEdgeSampler(data, 1, num_steps=7, sample_coverage=200, log=False)
    chances = torch.tensor([0.6, 0.3, 0.3, 0.4, 0.4])
    torch.testing.assert_close(loader.node_norm[:5], 1 / chances / 6, rtol=0.15, atol=0)
    expected = torch.tensor([2.0, 2, 1, 1, 1, 1])
    torch.testing.assert_close(loader.edge_norm, expected, rtol=0.15, atol=0)


def test_statistics_counted_in_several_turns_are_the_same(monkeypatch):
    def norms():
        torch.manual_seed(0)
        loader = GraphSAINTRandomWalkSampler(graph_of(UNDIRECTED), 2, 1, 3, 40, log=False)
        return loader.node_norm, loader.edge_norm

    at_once = norms()
    monkeypatch.setattr("edgewise.pyg.everywhere.sampling.saint._LEAST_HELD", 0)
    torch.testing.assert_close(norms(), at_once, rtol=0, atol=0)


@pytest.mark.parametrize(("batch_size", "num_steps"), [(0, 1), (1, 0)])
def test_a_coverage_out_of_reach_is_an_error(batch_size, num_steps):
    with pytest.raises(ValueError, match="sample_coverage cannot be reached"):
        GraphSAINTNodeSampler(graph_of(LINKS), batch_size, num_steps, 1, log=False)


def test_edge_attributes_follow_their_edges_when_nodes_are_as_many():
    data = graph_of([(2, 0), (1, 2), (0, 1)], 3)
    data.edge_attr = torch.tensor([20, 12, 1])
    (batch,) = GraphSAINTNodeSampler(data, 99)
    assert batch.edge_attr.equal(batch.edge_index[0] * 10 + batch.edge_index[1])
    assert batch.n_id.tolist() == [0, 1, 2]


def test_statistics_are_shared_with_pyg_only_where_the_draws_are_alike(tmp_path):
    def build():
        data, options = graph_of(UNDIRECTED), {"save_dir": tmp_path, "log": False}
        with outcomes_of("GraphSAINTSampler._compute_norm") as outcomes:
            GraphSAINTNodeSampler(data, 3, 1, 2, **options)
            GraphSAINTEdgeSampler(data, 3, 1, 2, **options)
            GraphSAINTRandomWalkSampler(data, 3, 1, 1, 2, **options)
        return outcomes[FUSED]

    with mock.patch.object(scope, "is_everywhere", False):
        build()
    assert [build(), build()] == [1, 0]
    assert sorted(path.stem.removeprefix("graphsaint") for path in tmp_path.iterdir()) == [
        *("edgesampler_2", "edgesampler_2_edgewise_3", "nodesampler_2"),
        "randomwalksampler_1_2",
    ]


def test_a_replaced_cut_is_seen_by_the_statistics(monkeypatch):
    class Fixed(GraphSAINTSampler):
        def _sample_nodes(self, batch_size):
            return torch.tensor([2, 0, 2, 1])

    cut = SparseTensor.saint_subgraph
    monkeypatch.setattr(SparseTensor, "saint_subgraph", lambda adj, nodes: cut(adj, nodes[:2]))
    loader = Fixed(graph_of(LINKS), 1, sample_coverage=1, log=False)
    assert loader.edge_norm[:2].tolist() == [1, 1e4]


@pytest.mark.lengthy
def test_workers_draw_apart_and_repeat():
    def epoch():
        torch.manual_seed(0)
        options = {"num_workers": 2, "multiprocessing_context": "fork", "log": False}
        return [batch.n_id.tolist() for batch in GraphSAINTEdgeSampler(data, 9, 2, 1, **options)]

    data = graph_of(torch.randint(99, (300, 2)).tolist(), 99)
    first, second = epoch()
    assert first != second
    assert epoch() == [first, second]
