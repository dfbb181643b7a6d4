import itertools
import os
from math import inf
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import edgewise as ew
from edgewise.ops.spatial import searches


@pytest.fixture(params=["tree", "brute_force"])
def method(request, monkeypatch):
    monkeypatch.setattr(searches, "_METHOD", request.param)


def squared_distances(x, y):
    x, y = x.double(), y.double()
    return sum((y[:, None, dim] - x[None, :, dim]) ** 2 for dim in range(x.shape[1]))


def ranked(distances, k, limit=inf):
    """Pairs of a row and a column, by distance and then by column."""
    values, columns = (part[:, :k] for part in distances.sort(stable=True))
    rows = torch.arange(len(distances))[:, None].expand_as(columns)
    return torch.stack([rows[values < limit], columns[values < limit]])


def cloud(kind, count, dims, dtype):
    if kind == "lattice":
        return torch.randint(4, (count, dims)).to(dtype)
    if kind == "heaps":
        return torch.randn(3, dims).to(dtype)[torch.randint(3, (count,))]
    scale = torch.logspace(-3, 3, count)[:, None] if kind == "scales" else 1
    return (torch.randn(count, dims).double() * scale + (1e4 if kind == "far" else 0)).to(dtype)


@given(
    kind=st.sampled_from(["normal", "lattice", "heaps", "far", "scales"]),
    sizes=st.tuples(st.sampled_from([0, 1, 9, 70, 400, 1300]), st.sampled_from([0, 1, 17, 90])),
    dims=st.sampled_from([1, 2, 3, 5, 33]),
    k=st.sampled_from([0, 1, 5, 32, 64, 65, 200]),
    r=st.sampled_from([inf, 0.0, 1.0, 2.5]),
    clouds=st.sampled_from([1, 4]),
    dtype=st.sampled_from([torch.float32, torch.float64, torch.bfloat16]),
)
@pytest.mark.usefixtures("method", "isa")
def test_search_equals_brute_force(kind, sizes, dims, k, r, clouds, dtype):
    x, y = cloud(kind, sum(sizes), dims, dtype).split(sizes)
    batch_x, batch_y = (torch.randint(clouds, (size,)) for size in sizes)
    distances = squared_distances(x, y).masked_fill(batch_y[:, None] != batch_x, inf)
    if r == inf:
        assert ew.knn(x, y, k, batch_x, batch_y.int()).equal(ranked(distances, k))
    else:
        assert ew.radius(x, y, r, batch_x, batch_y, k).equal(ranked(distances, k, r * r))


@pytest.mark.parametrize("kind", ["normal", "lattice", "heaps"])
@pytest.mark.parametrize("loop", [False, True])
@pytest.mark.usefixtures("method")
def test_graphs_leave_out_only_the_point_itself(kind, loop):
    x, batch = cloud(kind, 300, 3, torch.float32), torch.randint(3, (300,))
    distances = squared_distances(x, x).masked_fill(batch[:, None] != batch, inf)
    distances.fill_diagonal_(0 if loop else inf)
    assert ew.knn_graph(x, 6, batch, loop).equal(ranked(distances, 6).flip(0))
    assert ew.knn_graph(x, 10**30, batch, loop, "target_to_source").equal(ranked(distances, 300))
    assert ew.radius_graph(x, 1.5, batch, loop, 7).equal(ranked(distances, 7, 2.25).flip(0))
    assert ew.radius_graph(x, 1.5, batch, loop, None).equal(ranked(distances, 300, 2.25).flip(0))


@pytest.mark.parametrize("scale", [1e-300, 1e-30, 1e30, 1e300])
@pytest.mark.usefixtures("method")
def test_any_magnitude_gives_the_same_neighbours(scale):
    x = torch.randn(200, 3, dtype=torch.float64)
    assert ew.knn_graph(x * scale, 5).equal(ew.knn_graph(x, 5))
    assert ew.radius_graph(x * scale, 0.7 * scale).equal(ew.radius_graph(x, 0.7))
    assert ew.fps(x * scale, random_start=False).equal(ew.fps(x, random_start=False))


@pytest.mark.parametrize("dims", [3, 40])
@pytest.mark.parametrize("zeros", [0, 2])
@pytest.mark.usefixtures("method")
def test_cosine(dims, zeros):
    x = torch.randn(150, dims).double() * torch.logspace(-5, 5, 150)[:, None]
    x[:zeros] = 0
    distances = 1 - torch.cosine_similarity(x[:, None], x[None], dim=2, eps=1e-30)
    for found, expected in [
        (ew.knn(x, x, 90, cosine=True), ranked(distances, 90)),
        (ew.radius(x, x, 0.8, max_num_neighbors=None, cosine=True), ranked(distances, 150, 0.8)),
        (ew.knn_graph(x, 4, cosine=True).flip(0), ranked(distances.clone().fill_diagonal_(inf), 4)),
    ]:
        torch.testing.assert_close(distances[tuple(found)], distances[tuple(expected)])
        assert found[0].equal(expected[0])


def test_the_bunny():
    file = Path(os.environ.get("EDGEWISE_DATA", "")) / "StanfordBunny" / "bun_zipper.ply"
    if not file.exists():
        pytest.skip("EDGEWISE_DATA does not hold the Stanford bunny")
    x = torch.tensor(np.loadtxt(file, skiprows=12, max_rows=35947, usecols=(0, 1, 2))).float()
    rows = torch.randperm(len(x))[:300]
    distances = squared_distances(x, x[rows])
    assert ew.knn(x, x, 16)[1].view(-1, 16)[rows].flatten().equal(ranked(distances, 16)[1])
    assert ew.radius(x, x[rows], 0.003).equal(ranked(distances, 32, 0.003**2))


@pytest.mark.parametrize("dims", [3, 20])
def test_a_heap_of_duplicates_is_not_searched_pair_by_pair(dims):
    """That would be 10^10 pairs."""
    x = torch.ones(100_000, dims)
    assert ew.knn(x, x + 1, 3)[1].view(-1, 3).eq(torch.arange(3)).all()


def test_nearest():
    x, y, batch_x, batch_y = (
        torch.randn(80, 2),
        torch.randn(9, 2),
        torch.randint(3, (80,)),
        torch.arange(9) % 3,
    )
    distances = squared_distances(y, x)
    assert ew.nearest(x, y).equal(distances.argmin(1))
    expected = distances.masked_fill(batch_x[:, None] != batch_y, inf).argmin(1)
    assert ew.nearest(x, y, batch_x, batch_y).equal(expected)
    assert ew.nearest(torch.tensor([0, 9, 4]), torch.tensor([8, 1])).tolist() == [1, 0, 1]


def periodic_pairs(x, cell, pbc, r, loop):
    shifts = itertools.product(*(range(-7, 8) if flag else [0] for flag in pbc))
    shifts = torch.tensor(list(shifts))
    lengths = (x[:, None, None] + shifts.double() @ cell - x[None, :, None]).norm(dim=3)
    return {
        (source, target, *shifts[i].tolist())
        for source, target, i in (lengths < r).nonzero().tolist()
        if loop or source != target or shifts[i].any()
    }


@pytest.mark.parametrize(
    "pbc", [(True, True, True), (True, False, True), (False,) * 3, (True, True)]
)
@pytest.mark.parametrize("flow", ["source_to_target", "target_to_source"])
@pytest.mark.parametrize("loop", [False, True])
def test_periodic_graph_of_triclinic_cells(pbc, flow, loop):
    dims = len(pbc)
    cells = torch.eye(dims).double() + 0.35 * torch.rand(2, dims, dims)
    cells[0, ~torch.tensor(pbc)] = 0
    x, batch = 2.5 * torch.rand(14, dims).double() - 1, torch.randint(2, (14,))
    options = {"loop": loop, "flow": flow, "cell": cells, "pbc": pbc}
    edges, shifts = ew.radius_graph(x, 1.4, batch, max_num_neighbors=None, **options)
    expected = set()
    for number, cell in enumerate(cells):
        rows = (batch == number).nonzero().flatten().tolist()
        expected |= {
            (rows[s], rows[t], *n) for s, t, *n in periodic_pairs(x[rows], cell, pbc, 1.4, loop)
        }
    assert sorted(map(tuple, torch.cat([edges.t(), shifts], 1).tolist())) == sorted(expected)

    centres = edges[int(flow == "source_to_target")]
    spans = x[edges[0]] + (shifts.double()[:, None] @ cells[batch[centres]])[:, 0] - x[edges[1]]
    assert (spans.norm(dim=1).diff()[centres.diff() == 0] > -1e-12).all()
    is_kept = torch.arange(len(centres)) - torch.searchsorted(centres, centres) < 3
    capped = ew.radius_graph(x, 1.4, batch, max_num_neighbors=3, **options)
    assert capped[0].equal(edges[:, is_kept])
    assert capped[1].equal(shifts[is_kept])


def test_one_atom_in_a_cubic_cell_has_six_neighbours():
    edges, shifts = ew.radius_graph(torch.full((1, 3), 1000.25), 1.1, cell=torch.eye(3))
    assert edges.tolist() == [[0] * 6] * 2
    assert shifts.abs().sum(1).tolist() == [1] * 6
    assert ew.radius_graph(torch.empty(0, 3), 1.1, cell=torch.eye(3))[1].shape == (0, 3)


X, BATCH = torch.arange(12.0).view(4, 3), torch.tensor([0, 0, 1, 1])
WITH_NAN = X.index_fill(0, torch.tensor(2), torch.nan)


@pytest.mark.parametrize(
    ("error", "text", "call"),
    [
        (ValueError, "knn: row 2 of y holds nan", lambda: ew.knn(X, WITH_NAN, 1)),
        (ValueError, "knn_graph: row 2 of x", lambda: ew.knn_graph(WITH_NAN, 1, BATCH.flip(0))),
        (ValueError, "nearest: row 2 of x", lambda: ew.nearest(WITH_NAN, X)),
        (ValueError, "fps: row 2 of x", lambda: ew.fps(WITH_NAN)),
        (ValueError, "voxel_grid: row 2 of pos", lambda: ew.voxel_grid(WITH_NAN, 1)),
        (ValueError, "row 0 of x holds inf", lambda: ew.radius_graph((X + 1) / 0, 1)),
        (ValueError, "y has 2", lambda: ew.knn(X, X[:, :2], 1)),
        (ValueError, "both x and y need a batch", lambda: ew.knn(X, X, 1, BATCH)),
        (ValueError, "batch has 3 entries", lambda: ew.knn_graph(X, 1, BATCH[:3])),
        (IndexError, "batch.0. is -1", lambda: ew.knn_graph(X, 1, BATCH - 1)),
        (MemoryError, "knn_graph", lambda: ew.knn_graph(X, 1, BATCH * 10**12)),
        (MemoryError, "knn_graph", lambda: ew.knn_graph(torch.rand(10**6), 10**6)),
        (ValueError, "k is -1", lambda: ew.knn(X, X, -1)),
        (TypeError, "k is 1.5", lambda: ew.knn(X, X, 1.5)),
        (ValueError, "r is nan", lambda: ew.radius(X, X, torch.nan)),
        (TypeError, "r is None", lambda: ew.radius(X, X, None)),
        (ValueError, "flow", lambda: ew.knn_graph(X, 1, flow="up")),
        (ValueError, "row 2 of x has no points", lambda: ew.nearest(X, X, BATCH, BATCH * 0)),
        (ValueError, "independent", lambda: ew.radius_graph(X, 1, cell=torch.ones(3, 3))),
        (ValueError, "but 1 cells", lambda: ew.radius_graph(X, 1, BATCH, cell=torch.eye(3)[None])),
        (MemoryError, "radius_graph", lambda: ew.radius_graph(X, 1e5, cell=torch.eye(3))),
        (ValueError, "pbc", lambda: ew.radius_graph(X, 1, cell=torch.eye(3), pbc=[True])),
        (ValueError, "ratio is", lambda: ew.fps(X, ratio=1.5)),
        (ValueError, "either", lambda: ew.fps(X, ratio=0.5, count=1)),
        (ValueError, "size holds 0", lambda: ew.voxel_grid(X, 0)),
        (ValueError, "too many cells", lambda: ew.voxel_grid(X, 1e-9)),
    ],
)
def test_bad_input(error, text, call):
    with pytest.raises(error, match=text):
        call()
