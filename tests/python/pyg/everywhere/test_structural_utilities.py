"""The right answers where PyG's structural utilities have none, and what draws cannot check."""

import math
from itertools import product

import pytest
import torch
from distributions import assert_drawn_from
from reference import run_python
from switching import outcomes_of, switched_on
from torch.fx.experimental.proxy_tensor import make_fx
from torch_geometric import EdgeIndex, transforms, utils
from torch_geometric.data import Data
from torch_geometric.nn import TopKPooling
from torch_geometric.nn.pool.connect import filter_edges
from torch_geometric.nn.pool.select import topk as selecting
from versions import PYG

from edgewise.pyg import records, scope

PATH = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
NO_EDGES = PATH[:, :0]
each_half = pytest.mark.parametrize("half", [torch.float16, torch.bfloat16])


@pytest.fixture(autouse=True)
def _hooks():
    with switched_on():
        yield


def zeros(count):
    return torch.zeros(count, dtype=torch.int64)


def star(leaves):
    return torch.stack([zeros(leaves), torch.arange(1, leaves + 1)])


def assert_equal(found, expected, dtype=torch.int64):
    torch.testing.assert_close(found, torch.as_tensor(expected, dtype=dtype), rtol=0, atol=0)


@each_half
@pytest.mark.parametrize("nodes", [1001, 4097, 70_001])
def test_topk_counts_half_precision_scores_exactly(half, nodes):
    assert len(selecting.topk(torch.rand(nodes).to(half), 0.5, zeros(nodes))) == (nodes + 1) // 2


@each_half
def test_a_graph_below_min_score_keeps_its_best_node(half):
    scores = torch.tensor([0.25, 0.5, 0.25], dtype=half)
    assert_equal(selecting.topk(scores, None, zeros(3), min_score=0.9), [1])


def test_pooling_under_autocast_keeps_its_share():
    linear = torch.nn.Linear(1, 1)
    pool = TopKPooling(1, 0.5, nonlinearity=lambda scores: linear(scores[:, None])[:, 0])
    with torch.autocast("cpu"):
        *_, nodes, scores = pool(torch.rand(1001, 1), NO_EDGES)
    assert (len(nodes), scores.dtype) == (501, torch.bfloat16)


@pytest.mark.parametrize("nodes", [6, 600])
def test_topk_puts_nan_first_and_keeps_ties_in_order(nodes):
    scores = torch.tensor([0.0, math.nan, -0.0, 1.0, -math.nan, -math.inf]).repeat(nodes // 6)
    expected = scores.argsort(descending=True, stable=True)
    assert_equal(selecting.topk(scores, nodes, zeros(nodes)), expected)


def test_pooling_many_features_equals_pygs(monkeypatch):
    pool, x = TopKPooling(128, 0.8).double(), torch.randn(300, 128).double().requires_grad_()
    edges, batch = torch.randint(300, (2, 900)), torch.arange(300) // 40

    def results():
        rows, kept, _, *others = pool(x, edges, None, batch)
        return rows, kept, others, torch.autograd.grad(rows.sin().sum(), [x, pool.select.weight])

    with outcomes_of("SelectTopK.forward") as outcomes:
        found = results()
    with monkeypatch.context() as stock:
        stock.setattr(scope, "is_everywhere", False)
        torch.testing.assert_close(found, results())
    assert outcomes == {records.FUSED: 1}


def test_int32_ids_can_be_renumbered():
    edges, _ = filter_edges.filter_adj(PATH, None, torch.tensor([2, 1]).int())
    assert_equal(edges, [[1, 0], [0, 1]], torch.int32)
    _, edges, _, _ = utils.k_hop_subgraph(2, 1, PATH.int(), relabel_nodes=True)
    assert_equal(edges, [[0, 1], [1, 0]], torch.int32)


def test_an_int32_batch_is_padded():
    dense, mask = utils.to_dense_batch(torch.tensor([4, 5, 6]), torch.tensor([0, 0, 1]).int())
    assert_equal(dense, [[4, 5], [6, 0]])
    assert_equal(mask, [[1, 1], [1, 0]], torch.bool)


@pytest.mark.slow
def test_an_int32_batch_numbers_more_than_2_to_the_31_rows():
    batch, length = torch.tensor([0, 2]).int(), 2**30
    dense, mask = utils.to_dense_batch(torch.tensor([4, 5]).byte(), batch, max_num_nodes=length)
    assert (dense[:, 0].tolist(), mask[:, 0].tolist()) == ([4, 0, 5], [True, False, True])


def test_padding_is_rounded_once():
    dense, _ = utils.to_dense_batch(torch.ones(1).double(), None, 0.1, max_num_nodes=2)
    assert dense.tolist() == [[1, 0.1]]


@pytest.mark.parametrize("hops", [0, 2, 99])
def test_no_seeds_give_an_empty_subgraph(hops):
    nodes, edges, places, mask = utils.k_hop_subgraph([], hops, PATH, relabel_nodes=True)
    for found, expected in [(nodes, []), (edges, NO_EDGES), (places, [])]:
        assert_equal(found, expected)
    assert_equal(mask, [0] * 4, torch.bool)


def test_other_empty_results_have_the_dtype_of_an_index():
    assert_equal(utils.bipartite_subgraph(([], []), NO_EDGES, relabel_nodes=True)[0], NO_EDGES)
    assert_equal(utils.group_argsort(torch.rand(0), zeros(0)), [])
    dense, mask = utils.to_dense_batch(torch.rand(0, 3), zeros(0))
    assert (dense.shape, mask.shape) == ((0, 0, 3), (0, 0))
    for nodes, is_directed in product([0, 3], [False, True]):
        line = transforms.LineGraph(is_directed)(Data(edge_index=NO_EDGES, num_nodes=nodes))
        assert_equal(line.edge_index, NO_EDGES)
        assert line.num_nodes == 0


def test_a_search_ends_when_nothing_is_left_to_reach():
    chain = torch.stack([torch.arange(1, 50_000), torch.arange(49_999)])
    assert_equal(utils.k_hop_subgraph(0, 10**12, chain)[0], torch.arange(50_000))


@each_half
def test_degrees_are_counted_in_integers(half):
    with outcomes_of("utils._degree.degree") as outcomes:
        assert_equal(utils.degree(zeros(3000), 2, half), [3000, 0], half)
    assert outcomes == {records.FUSED: 1}


def test_a_users_wrapper_of_degree_runs_once(monkeypatch):
    inner = utils.degree
    monkeypatch.setattr(utils, "degree", lambda *args: inner(*args) + 1)
    assert_equal(utils.degree(zeros(3), 1, torch.float16), [4], torch.float16)


def test_a_float32_degree_passes_2_to_the_24():
    assert utils.degree(zeros(1).expand(2**24 + 2), 1).item() == 2**24 + 2


def test_a_degree_beyond_float16_still_normalises():
    edges, half = star(2**16), torch.float16
    _, weights = utils.get_laplacian(edges, normalization="rw", dtype=half)
    assert_equal(weights[0], -(2**-16), half)
    cut = utils.normalized_cut(torch.zeros_like(edges), torch.full((2**16,), 2**10, dtype=half))
    assert_equal(cut[0], 2**-5, half)


def test_within_a_layer_the_laplacian_is_pygs(monkeypatch):
    monkeypatch.setattr(scope.thread, "is_inside", True)
    assert utils.get_laplacian(star(2**16), normalization="rw", dtype=torch.float16)[1][0] == 0


@each_half
def test_half_precision_values_are_ranked_in_every_group(half):
    values = torch.tensor([3, 1, 2], dtype=half).repeat(3000)
    assert_equal(utils.group_argsort(values, torch.arange(9000) // 3), [2, 0, 1] * 3000)


def test_edges_are_dropped_independently():
    edges = star(6000)
    kept, mask = utils.dropout_edge(edges, 0.3)
    again = utils.dropout_edge(edges, 0.3)[1]
    assert_equal(kept, edges[:, mask])
    fours = torch.cat([mask.view(-1, 2), again.view(-1, 2)], 1).tolist()
    odds = {four: 0.7 ** sum(four) * 0.3 ** (4 - sum(four)) for four in product([0, 1], repeat=4)}
    assert_drawn_from([tuple(four) for four in fours], odds)


def test_an_undirected_edge_is_dropped_both_ways():
    edges = utils.to_undirected(star(2000))
    kept, positions = utils.dropout_edge(edges, 0.5, force_undirected=True)
    half = len(positions) // 2
    assert 900 < half < 1100
    assert_equal(positions[half:], positions[:half])
    forwards = edges[:, positions[:half]]
    assert_equal(kept, torch.cat([forwards, forwards.flip(0)], 1))
    assert (forwards[0] < forwards[1]).all()


def test_dropping_edges_takes_one_draw_from_torchs_generator():
    def run(count):
        torch.manual_seed(3)
        return utils.dropout_edge(star(count))[1][:50].tolist(), torch.rand(()).item()

    assert run(50) == run(5000)


def test_a_large_line_graph_of_int32_edges():
    nodes = 100_000  # Their pairs overflow 32 bits.
    ring = torch.stack([torch.arange(nodes), (torch.arange(nodes) + 1) % nodes])
    directed = transforms.LineGraph()(Data(edge_index=ring.int(), num_nodes=nodes))
    assert_equal(directed.edge_index, ring)


def test_a_line_graph_that_cannot_fit_is_refused_at_once():
    hub = torch.cat([star(400_000), star(400_000).flip(0)], 1)
    with pytest.raises(MemoryError, match="LineGraph: cannot allocate"):
        transforms.LineGraph(force_directed=True)(Data(edge_index=hub, num_nodes=400_001))


def test_the_transforms_take_an_edge_index():
    data = Data(edge_index=EdgeIndex(PATH, sparse_size=(3, 3)), num_nodes=3)
    assert_equal(transforms.LineGraph()(data).edge_index, [[0, 1], [1, 0]])
    assert transforms.AddRandomWalkPE(2)(data).random_walk_pe[:, 1].tolist() == [0.5, 1, 0.5]


def test_walks_on_a_star_fill_in_no_power():
    """The square of its matrix would have 36 million entries."""
    edges = utils.to_undirected(star(6000)).int()
    found = transforms.AddRandomWalkPE(2)(Data(edge_index=edges, num_nodes=6001)).random_walk_pe
    torch.testing.assert_close(found, torch.tensor([[0, 1]] + [[0, 1 / 6000]] * 6000))


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_walks_take_weights_of_any_float(dtype):
    data = Data(edge_index=PATH, edge_weight=torch.ones(4, dtype=dtype), num_nodes=3)
    assert_equal(transforms.AddRandomWalkPE(2)(data).random_walk_pe[:, 1], [0.5, 1, 0.5], dtype)


def test_sparse_and_typed_edges_keep_their_kind():
    matrix = torch.eye(3).to_sparse()
    assert utils.remove_self_loops(matrix)[0].layout == torch.sparse_coo
    assert type(utils.add_self_loops(EdgeIndex(PATH))[0]) is EdgeIndex


@pytest.mark.skipif(PYG < (2, 6), reason="this PyG's own code cannot be traced")
def test_a_trace_sees_pygs_own_code():
    traced = make_fx(utils.add_self_loops)(PATH, None, None, 3)
    assert "edgewise" not in traced.code
    assert_equal(traced(PATH.flip(0), None, None, 3)[0][0], [1, 0, 2, 1, 0, 1, 2])


@pytest.mark.lengthy
def test_the_right_answers_hold_on_another_device():
    """In a process of its own, since the lazy backend cannot be unloaded."""
    done = run_python("""
        import edgewise, torch, torch._lazy.ts_backend
        edgewise.install()
        torch._lazy.ts_backend.init()
        from torch_geometric import transforms, utils
        from torch_geometric.data import Data
        from torch_geometric.nn.pool.select.topk import topk

        def check(found, expected):
            assert found.device.type == "lazy" and found.cpu().tolist() == expected, found

        path = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]]).to("lazy")
        batch = torch.zeros(1001, dtype=torch.int64).to("lazy")
        assert len(topk(torch.rand(1001).bfloat16().to("lazy"), 0.5, batch).cpu()) == 501
        check(utils.degree(batch, 1, torch.float16), [1001])
        check(utils.k_hop_subgraph([], 1, path)[0], [])
        check(utils.k_hop_subgraph(0, 10**12, path)[0], [0, 1, 2])
        data = Data(edge_index=path, num_nodes=3)
        check(transforms.LineGraph(True)(data).edge_index[0], [0, 0, 1, 2, 3, 3])
        check(transforms.AddRandomWalkPE(2)(data).random_walk_pe[:, 1], [0.5, 1, 0.5])
    """)
    assert done.returncode == 0, done.stderr
