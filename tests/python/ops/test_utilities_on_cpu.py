"""On CPU tensors, the stand-ins and utilities do the same whatever the default device is."""

import pytest
import torch
from packages import SparseTensor, pyg_lib, torch_cluster, torch_scatter, torch_sparse
from torch.utils._pytree import tree_leaves

import edgewise as ew

random = torch.Generator().manual_seed(0)
X, EDGES = torch.rand(30, 3, generator=random), torch.randint(30, (2, 90), generator=random)
WEIGHT, BATCH, SEEDS = X.flatten(), EDGES[0, :30] % 3, torch.arange(4)
CELL, KNOTS, PTR = torch.eye(3), torch.full((3,), 2), torch.tensor([0, 9, 30])
RELATION = ("a", "to", "a")


def sparse():
    return SparseTensor.from_edge_index(EDGES, WEIGHT, (30, 30))


def matrix():
    return ew.SparseMatrix.from_edges(EDGES, shape=30)


def typed_rows():
    return [{"a__to__a": part} for part in sparse().csr()[:2]]


CALLS = {
    "neighbours": lambda: (ew.knn_graph(X, 2, BATCH), ew.radius(X, X, 0.4), ew.nearest(X, X[:3])),
    "periodic": lambda: ew.radius_graph(X, 0.3, cell=CELL, pbc=[True, False, True]),
    "fps": lambda: (ew.fps(X), ew.fps(X, BATCH, [0.2, 0.5, 1]), ew.fps(X, count=2)),
    "clusters": lambda: (ew.voxel_grid(X, 0.2, BATCH, 0), ew.graclus(EDGES, WEIGHT)),
    "walks": lambda: (
        ew.random_walk(EDGES, SEEDS, 3, p=2, weight=WEIGHT),
        ew.metapath_walk([EDGES], SEEDS, 2),
    ),
    "orders": lambda: (
        ew.partition(EDGES, 3, edge_weight=WEIGHT),
        ew.partition(EDGES, 25),
        ew.reorder(EDGES),
        ew.reverse_cuthill_mckee(EDGES),
    ),
    "sorting": lambda: (ew.coalesce(EDGES, WEIGHT), ew.coalesce(EDGES << 40), ew.index_sort(BATCH)),
    "matrix": lambda: (
        (matrix() @ matrix().t() + matrix().with_diagonal(2)).select([1, 2], 3).to_dense(),
        matrix().diagonal(),
        matrix() @ X,
    ),
    "subgraphs": lambda: (
        ew.subgraph([0, 1, 5], EDGES, relabel_nodes=True)[0],
        ew.k_hop_subgraph(1, 2, EDGES, True),
        *(ew.saint_subgraph(EDGES, 5, method=method) for method in ("node", "edge", "walk")),
        ew.ego_networks(EDGES, SEEDS, 2, 2),
    ),
    "hgt": lambda: ew.hgt_sample({RELATION: EDGES, ("b", "to", "a"): EDGES}, {"a": SEEDS}, [3]),
    "spline": lambda: ew.spline_weighting(
        X, X[:24].view(8, 3, 3), *ew.spline_basis(X, KNOTS, KNOTS > 0)
    ),
    "torch_scatter": lambda: (
        torch_scatter.scatter_max(X, BATCH, 0),
        torch_scatter.scatter_logsumexp(X, BATCH, 0, dim_size=4),
        torch_scatter.segment_csr(X.t(), PTR[None], reduce="mean"),
        torch_scatter.gather_csr(X[:2], PTR, X.clone()),
    ),
    "torch_cluster": lambda: (
        torch_cluster.fps(X),
        torch_cluster.fps(X, ratio=0.2, ptr=[0, 9, 30]),
        torch_cluster.random_walk(*EDGES, SEEDS, 2),
        torch_cluster.graclus_cluster(*EDGES),
    ),
    "torch_sparse": lambda: (
        sparse()[[1, 3], ::2].fill_diag(2).to_dense(),
        sparse().to_torch_sparse_coo_tensor().to_dense(),
        sparse().to_torch_sparse_csr_tensor().to_dense(),
        sparse().to_torch_sparse_csc_tensor().to_dense(),
        SparseTensor.from_scipy(sparse().to_scipy("csr")).coo(),
        torch_sparse.from_scipy(sparse().to_scipy("coo")),
        torch_sparse.to_torch_sparse(EDGES, WEIGHT, 30, 30).to_dense(),
        torch.ops.torch_sparse.spmm_max(*sparse().csr(), X.repeat(1, 4000)),
        sparse().partition(2)[1:],
    ),
    "samplers": lambda: (
        pyg_lib.sampler.neighbor_sample(*sparse().csr()[:2], SEEDS, [2], edge_weight=WEIGHT),
        torch.ops.torch_sparse.hgt_sample(*typed_rows(), {"a": SEEDS}, {"a": [3], "b": [1]}, 1),
        sparse().sample_adj(SEEDS, 2)[1],
    ),
}


@pytest.mark.parametrize("name", CALLS)
def test_the_default_device_does_not_matter(name):
    expected = tree_leaves(CALLS[name]())
    torch.manual_seed(0)
    with torch.device("meta"):
        found = tree_leaves(CALLS[name]())
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
