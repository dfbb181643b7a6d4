import pytest
import torch
from distributions import assert_drawn_from
from hypothesis import given
from hypothesis import strategies as st
from test_neighbors import cloud, squared_distances

import edgewise as ew


def farthest_first(x, count):
    picks, distances = [], torch.full((len(x),), torch.inf, dtype=torch.float64)
    for _ in range(min(count, len(x))):
        picks.append(int(distances.argmax()))
        distances = distances.minimum(squared_distances(x, x[picks[-1:]])[0])
        distances[picks[-1]] = -1
    return picks


@given(
    kind=st.sampled_from(["normal", "lattice", "heaps", "far", "scales"]),
    size=st.sampled_from([0, 1, 31, 33, 200, 900]),
    dims=st.sampled_from([1, 3, 4]),
    count=st.sampled_from([0, 1, 40]),
    clouds=st.sampled_from([1, 3]),
)
@pytest.mark.usefixtures("isa")
def test_fps_equals_the_plain_algorithm(kind, size, dims, count, clouds):
    x, batch = cloud(kind, size, dims, torch.float32), torch.randint(clouds, (size,))
    members = [(batch == number).nonzero().flatten() for number in range(clouds)]
    expected = torch.cat([rows[farthest_first(x[rows], count)] for rows in members])
    assert ew.fps(x, batch, random_start=False, count=count).equal(expected)


@pytest.mark.parametrize("form", [float, torch.tensor, lambda ratio: torch.tensor(ratio).item()])
def test_a_ratio_of_k_in_n_gives_k_points(form):
    for n in (7, 25, 49, 100):
        x = torch.rand(n, 2)
        assert [len(ew.fps(x, ratio=form(k / n))) for k in range(n + 1)] == list(range(n + 1))
    assert len(ew.fps(torch.rand(10), ratio=form(0.31))) == 4


def test_fps_takes_an_amount_for_each_cloud_and_starts_anywhere():
    x, batch = torch.rand(15, 3), torch.arange(15) % 3
    assert batch[ew.fps(x, batch, [0.2, 0.0, 0.5])].tolist() == [0, 2, 2, 2]
    assert batch[ew.fps(x, batch, count=torch.tensor([1, 9, 0]))].tolist() == [0] + [1] * 5
    starts = ew.fps(torch.rand(15_000), torch.arange(15_000) // 5, count=1) % 5
    assert_drawn_from(starts.tolist(), dict.fromkeys(range(5), 1))


def test_voxel_ids_are_laid_out_as_in_pyg():
    pos = torch.tensor([[0.0, 0], [11, 9], [2, 8], [2, 2], [8, 3]])
    assert ew.voxel_grid(pos, 5).tolist() == [0, 5, 3, 0, 1]
    batch = torch.tensor([0, 0, 0, 1, 1])
    assert ew.voxel_grid(pos, [5, 5], batch, -1, [18, 14]).tolist() == [0, 10, 4, 16, 17]
    assert ew.voxel_grid(pos[:0], 5).shape == (0,)


FLOATS = [torch.float64, torch.float32, torch.float16, torch.bfloat16]


@pytest.mark.parametrize("dtype", [*FLOATS, torch.int32])
@pytest.mark.parametrize("size_dtype", FLOATS)
def test_points_on_a_cells_edge_fall_as_torch_rounds_them(dtype, size_dtype):
    pos = (torch.randint(99, (300, 2)).double() * 0.1 + 0.7).to(dtype)
    size = torch.tensor([0.1, 0.3], dtype=size_dtype)
    for start in (None, -2 * size):
        cells = ((pos - (pos.amin(0) if start is None else start)) / size).long()
        ids = ew.voxel_grid(pos, size, start=start)
        assert ids.equal(cells[:, 0] + cells[:, 1] * (cells[:, 0].max() + 1))


def test_a_plain_size_takes_the_dtype_of_the_points():
    assert ew.voxel_grid(torch.arange(10.0), 0.1).tolist() == list(range(0, 100, 10))
    assert ew.voxel_grid(torch.tensor([0, 2**40, 2**40 + 1]), 1).tolist() == [0, 2**40, 2**40 + 1]


@pytest.mark.parametrize(("start", "end"), [(None, None), (0, 1), (-9, None), (2, -2)])
def test_distinct_cells_never_share_an_id(start, end):
    pos, batch = 2 * torch.randn(500, 3), torch.randint(3, (500,))
    cells = ((pos - (pos.amin(0) if start is None else start)) / 1.5).floor()
    cells = torch.cat([cells, batch[:, None]], 1)
    ids = ew.voxel_grid(pos, 1.5, batch, start, end)
    assert (ids[:, None] == ids).equal((cells[:, None] == cells).all(2))
    assert ids.min() >= 0


@pytest.mark.parametrize("weighted", [False, True])
def test_graclus_is_a_maximal_matching(weighted):
    edges = torch.randint(200, (2, 300))
    edges = torch.cat([edges, edges.flip(0)], 1)
    labels = ew.graclus(edges, torch.rand(600) if weighted else None, 210)
    sizes, nodes = labels.bincount(minlength=210)[labels], torch.arange(210)
    pairs = set(zip(*edges.tolist(), strict=True))
    assert sizes.max() == 2
    assert (labels <= nodes).all()
    assert all(pair in pairs for pair in enumerate(labels.tolist()) if pair[0] != pair[1])
    assert not ((sizes[edges] == 1).all(0) & (edges[0] != edges[1])).any()


def test_graclus_visits_in_random_order_and_takes_the_heaviest():
    """On the path 0 - 1 - 2, only a first visit to node 0 takes the light edge."""
    path = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
    edges = torch.cat([path + 3 * i for i in range(2000)], 1)
    labels = ew.graclus(edges, torch.tensor([1.0, 1, 5, 5]).repeat(2000))
    assert_drawn_from((labels[1::3] % 3).tolist(), {0: 1, 1: 2})
    assert_drawn_from((ew.graclus(edges)[1::3] % 3).tolist(), {0: 1, 1: 1})
