"""What holds of PyG's wrappers and utilities once Edgewise is installed, against plain loops."""

from functools import partial
from itertools import product

import pytest
import torch
import torch_geometric
from torch_geometric import EdgeIndex, nn, utils
from torch_geometric.data import Data
from torch_geometric.nn import knn_graph
from torch_geometric.transforms import RemoveDuplicatedEdges, ToUndirected
from torch_geometric.utils import coalesce

PROMISES = {}
NODES = 100_000


def promise(function):
    PROMISES[function.__name__] = function


def pairs(edges):
    return list(zip(edges[0].tolist(), edges[1].tolist(), strict=True))


def nearest_pairs(x, y, batch_x, batch_y, most, r=torch.inf, skips_self=False):
    distances = (y.double()[:, None] - x.double()).norm(dim=2)
    distances[batch_y[:, None] != batch_x] = torch.inf
    if skips_self:
        distances.fill_diagonal_(torch.inf)
    order = distances.argsort(stable=True)[:, :most].tolist()
    return [(i, j) for i, row in enumerate(order) for j in row if distances[i, j] < r]


def clouds():
    return torch.rand(60, 3), torch.rand(9, 3), torch.randint(3, (60,)), torch.randint(3, (9,))


@promise
def neighbours_stay_in_their_cloud():
    x, y, batch_x, batch_y = sets = clouds()
    own = partial(nearest_pairs, x, x, batch_x, batch_x)
    assert pairs(nn.knn(x, y, 4, batch_x, batch_y)) == nearest_pairs(*sets, 4)
    assert pairs(nn.radius(x, y, 0.5, batch_x, batch_y, 3)) == nearest_pairs(*sets, 3, 0.5)
    assert list(enumerate(nn.nearest(y, x, batch_y, batch_x).tolist())) == nearest_pairs(*sets, 1)
    for loop in (False, True):
        assert pairs(knn_graph(x, 4, batch_x, loop).flip(0)) == own(4, skips_self=not loop)
        found = nn.radius_graph(x, 0.5, batch_x.int(), loop, 3, "target_to_source", batch_size=3)
        assert pairs(found) == own(3, 0.5, not loop)
    with pytest.raises(IndexError, match="batch"):
        nn.knn(x, y, 4, batch_x - 1, batch_y)


@promise
def coincident_points_get_k_neighbours():
    assert knn_graph(torch.zeros(6, 2), 2)[1].bincount().tolist() == [2] * 6


@promise
def farthest_points_are_found_cloud_by_cloud():
    x, _, batch, _ = clouds()
    members = [(batch == cloud).nonzero().flatten() for cloud in range(3)]
    expected = [rows[nn.fps(x[rows], None, 0.3, False)] for rows in members]
    assert nn.fps(x, batch, 0.3, False).equal(torch.cat(expected))
    assert len(nn.fps(torch.rand(100, 2), ratio=7 / 100)) == 7


@promise
def layers_do_not_mind_the_order_of_the_batch():
    x, _, batch, _ = clouds()
    order = batch.argsort(stable=True)
    for layer, inputs in [
        (nn.DynamicEdgeConv(nn.Linear(6, 2), 3), (x, batch)),
        (nn.GravNetConv(3, 2, 2, 2, 3), (x, batch)),
        (nn.XConv(3, 4, 3, 3, hidden_channels=2).eval(), (x, x, batch)),
    ]:
        torch.testing.assert_close(layer(*inputs)[order], layer(*(t[order] for t in inputs)))


@promise
def voxels_of_different_clouds_stay_apart():
    batch = torch.randperm(600) + 2
    for dtype in (torch.float32, torch.bfloat16):
        pos = (batch % 2).to(dtype)
        assert nn.voxel_grid(pos, 1.0, batch).equal(2 * (batch - 2) + batch % 2)
        assert nn.voxel_grid(pos, [1.0], batch, 0, 2).equal(3 * batch + batch % 2)
    assert nn.voxel_grid(torch.arange(100) * 0.1, 0.1).unique().numel() == 100


def far_edges():
    """The last two have the same number in 32 bits."""
    edges = torch.randint(NODES, (2, 40))
    return torch.cat([edges, edges[:, :5], torch.tensor([[42949, 0], [67297, 1]])], 1).int()


@promise
def graclus_pairs_the_ends_of_narrow_edges():
    ends = torch.randperm(NODES)[:40].view(2, 20)
    labels = nn.graclus(torch.cat([ends, ends.flip(0)], 1).int(), num_nodes=NODES)
    assert labels[ends].equal(ends.amin(0).expand(2, -1))


@promise
def narrow_edges_are_sorted_and_merged():
    edges = far_edges()
    listed, ones = pairs(edges), torch.ones(edges.shape[1])
    for given, by_row in product([edges, (edges[0], edges[1])], [True, False]):
        key = None if by_row else lambda pair: pair[::-1]
        merged = coalesce(given, num_nodes=NODES, sort_by_row=by_row)
        assert pairs(merged) == sorted(set(listed), key=key)
        ordered = utils.sort_edge_index(edge_index=given, num_nodes=NODES, sort_by_row=by_row)
        assert pairs(ordered) == sorted(listed, key=key)
        for found in (merged, ordered):
            assert type(found) is type(given)
            assert found[0].dtype == torch.int32
    assert coalesce(edges, ones)[1].tolist() == [listed.count(p) for p in sorted(set(listed))]
    assert coalesce(edges, None)[1] is None
    assert len(coalesce(edges, edge_attr=[ones, ones])[1]) == 2
    both = sorted({*listed, *pairs(edges.flip(0))})
    data = Data(edge_index=edges, num_nodes=NODES)
    assert pairs(utils.to_undirected(edges)) == pairs(ToUndirected()(data).edge_index) == both
    assert utils.is_undirected(torch.cat([edges, edges.flip(0)], 1))
    assert pairs(RemoveDuplicatedEdges()(data).edge_index) == sorted(set(listed))
    assert pairs(utils.to_torch_coo_tensor(edges).indices()) == sorted(set(listed))
    assert pairs(data.sort().edge_index) == sorted(listed)


@promise
def narrow_edges_are_numbered_apart():
    edges = far_edges()
    number = utils._negative_sampling.edge_index_to_vector
    assert number(edges, (NODES, NODES), True)[0].equal(edges[0].long() * NODES + edges[1])
    if hasattr(EdgeIndex, "to_vector"):
        vector = EdgeIndex(edges, sparse_size=(NODES, NODES)).to_vector()
        assert vector.equal(edges[0].long() * NODES + edges[1])
    ring = torch.stack([torch.arange(300), torch.arange(300).roll(1)])
    assert utils.to_dense_adj(ring.int()).equal(utils.to_dense_adj(ring))
    # The numbers of the last node's edges pass 2^31.
    star = torch.stack([torch.full((46_340,), 46_340), torch.arange(46_340)])[:, -9000:].int()
    source, _, negative = utils.structured_negative_sampling(star, 46_341)
    assert source.dtype == torch.int32
    assert not torch.isin(negative, star[1]).any()


@promise
def corrected_code_compiles():
    x, _, batch, _ = clouds()
    edges, types = torch.randint(60, (2, 200)), torch.randint(2, (200,))
    rgcn, typed = nn.RGCNConv(3, 2, 2), nn.HeteroDictLinear(3, 2, ["a"])

    def program(x):
        near = nn.knn(x, x, 2, batch, batch, batch_size=3), knn_graph(x, 2, batch)
        return near, typed({"a": x}), utils.segment(x, torch.tensor([0, 9, 60]), "max")

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        compiled = torch.compile(program, backend="eager", fullgraph=True)
        torch.testing.assert_close(compiled(x), program(x))
    compiled = torch.compile(rgcn, backend="eager")
    torch.testing.assert_close(compiled(x, edges, types), rgcn(x, edges, types))


@promise
def corrected_code_scripts():
    if not hasattr(torch.jit, "script"):
        return "torch cannot script"
    x, y, batch_x, batch_y = sets = clouds()
    assert pairs(torch.jit.script(nn.knn)(x, y, 4, batch_x, batch_y)) == nearest_pairs(*sets, 4)
    graph = x, torch.randint(60, (2, 200)), torch.randint(3, (200,))
    for layer, inputs in [
        (nn.RGCNConv(3, 2, 300), graph),
        (nn.HeteroLinear(3, 2, 3), (x, batch_x)),
        (nn.HeteroDictLinear(3, 2, ["a"]), ({"a": x},)),
    ]:
        expected = layer(*inputs)
        torch.testing.assert_close(torch.jit.script(layer)(*inputs), expected)
    return None


@promise
def the_switches_stay_on():
    flags = "WITH_PYG_LIB WITH_GMM WITH_SEGMM WITH_SOFTMAX WITH_TORCH_SCATTER WITH_TORCH_SPARSE"
    assert all(getattr(torch_geometric.typing, flag) for flag in flags.split())


@promise
def a_matrix_without_entries_reads_no_row():
    none = torch.empty(0, dtype=torch.int64)
    matrix = torch_geometric.typing.SparseTensor(row=none, col=none, sparse_sizes=(3, 3))
    layer = nn.GCNConv(2, 2, normalize=False)
    layer(torch.full((3, 2), torch.nan), matrix).sum().backward()
    assert layer.lin.weight.grad is None
