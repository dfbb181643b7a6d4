"""Several reductions in one pass."""

import math

import pytest
import reference
import torch
from reference import FLOATS, assert_matches, gradients, hub_edges

import edgewise as ew

NAMES = ["sum", "mean", "min", "max", "std"]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("width", [1, 3, 8, 17, 70])
def test_values(isa, dtype, width):
    edges, x = hub_edges(50, 40), torch.randn(50, width).to(dtype)
    *results, variance = ew.multi_spmm(edges, x, [*NAMES, "var"], size=(50, 40))
    for name, result in zip(NAMES, results, strict=True):
        assert_matches(result, reference.spmm(edges, x, None, 40, name), dtype)
    assert_matches(variance, reference.spmm(edges, x, None, 40, "std") ** 2, dtype)


@pytest.mark.parametrize("names", [NAMES, ["max"], ["std", "min"], ["mean"]])
def test_gradients_share_ties_across_the_pieces_of_a_hub(route, names):
    edges, x = hub_edges(50, 40), torch.randint(-3, 4, (50, 9)).double().requires_grad_()
    expected = [reference.spmm(edges, x, None, 40, name) for name in names]
    actual = ew.multi_spmm(ew.Graph(edges, (50, 40)), x, names)
    torch.testing.assert_close(gradients(actual, x), gradients(expected, x))


def test_std_far_from_the_origin(route):
    edges, x = hub_edges(50, 40), torch.randn(50, 4) + 1e4
    (std,) = ew.multi_spmm(edges, x, ["std"], size=(50, 40))
    expected = reference.spmm(edges, x, None, 40, "std")
    torch.testing.assert_close(std.double(), expected, rtol=1e-2, atol=0)


@pytest.mark.parametrize("count", [2, 5000])
@pytest.mark.parametrize("place", [0, -1])
def test_nan_and_infinity(route, count, place):
    src = torch.tensor([1.0, 1, -math.inf]).repeat(count, 1)
    src[place, :2] = torch.tensor([math.nan, math.inf])
    least, greatest = ew.multi_scatter(src, torch.zeros(count).long(), ["min", "max"], dim_size=2)
    assert_matches(least, torch.tensor([[math.nan, 1, -math.inf], [0, 0, 0]]))
    assert_matches(greatest, torch.tensor([[math.nan, math.inf, -math.inf], [0, 0, 0]]))


@pytest.mark.parametrize("dim", [0, 1, -1])
@pytest.mark.parametrize("rows", [0, 30])
def test_multi_scatter(route, dim, rows):
    src, index = torch.randn(rows, 2, 3).movedim(0, dim), torch.randint(6, (rows,)).int()
    results = ew.multi_scatter(src, index, NAMES, dim=dim, dim_size=7)
    for name, result in zip(NAMES, results, strict=True):
        assert_matches(result, reference.scatter(src, index, 7, name, dim))


@pytest.mark.parametrize(
    ("index", "names", "error", "words"),
    [
        ([0, 5], ["sum"], IndexError, "index holds 5"),
        ([0, -1], ["sum"], IndexError, "index holds -1"),
        ([0], ["sum"], ValueError, "index has 1 entries"),
        ([0, 1], ["mul"], ValueError, "reduce is 'mul'"),
        ([0, 1], "sum", TypeError, "must be a list"),
    ],
)
def test_bad_input(index, names, error, words):
    with pytest.raises(error, match=f"multi_scatter: .*{words}"):
        ew.multi_scatter(torch.ones(2), torch.tensor(index), names, dim_size=3)
