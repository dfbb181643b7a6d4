import pytest
import reference
import torch
from hypothesis import given
from hypothesis import strategies as st
from reference import BASIC, COMPOSED, FLOATS, assert_matches, ptr_of

import edgewise as ew


@given(
    seed=st.integers(0, 2**31),
    shape=st.lists(st.integers(0, 9), min_size=1, max_size=4),
    dim=st.integers(-4, 3),
    size=st.integers(1, 6),
    is_sorted=st.booleans(),
    dtype=st.sampled_from(FLOATS),
    index_dtype=st.sampled_from([torch.int32, torch.int64]),
)
@pytest.mark.parametrize("reduce", BASIC + COMPOSED)
def test_any_shape_dim_and_stride(
    route, reduce, seed, shape, dim, size, is_sorted, dtype, index_dtype
):
    torch.manual_seed(seed)
    dim = dim % len(shape) - (len(shape) if dim < 0 else 0)
    src = torch.randn(*shape, 2).to(dtype)[..., 0]
    index = torch.randint(size, (shape[dim],))
    index = index.sort().values if is_sorted else index
    strided_index = index.to(index_dtype).repeat_interleave(2)[::2]
    before = src.clone()
    expected = reference.scatter(src, index, size, reduce, dim)
    assert_matches(ew.scatter(src, strided_index, dim, size, reduce), expected, dtype)
    if is_sorted:
        ptr = ptr_of(index, size).to(index_dtype)
        assert_matches(ew.segment(src, ptr, reduce, dim=dim), expected, dtype)
    assert torch.equal(src, before)
    assert torch.equal(strided_index, index)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
def test_every_vector_tail(isa, dtype, reduce):
    index = torch.randint(7, (300,))
    for width in [1, 2, 3, 4, 5, 8, 9, 31, 32, 33, 64, 65, 130]:
        src = torch.randn(300, width).to(dtype)
        for order in (index, index.sort().values):
            expected = reference.scatter(src, order, 8, reduce)
            assert_matches(ew.scatter(src, order, 0, 8, reduce), expected, dtype)


@pytest.mark.parametrize("reduce", BASIC + COMPOSED)
@pytest.mark.parametrize(
    "index_shape", [(3, 6, 4), (3, 6), (1, 6, 4), (3, 6, 1), (1, 6), (3, 1, 4)]
)
def test_broadcast_index(route, reduce, index_shape):
    src = torch.randn(3, 6, 4, dtype=torch.float64)
    index = torch.randint(4, index_shape)
    full = index.reshape(*index_shape, *[1] * (3 - len(index_shape))).expand_as(src)
    out = ew.scatter(src, index, 1, 5, reduce)
    assert out.is_contiguous()
    for i in range(3):
        for k in range(4):
            assert_matches(out[i, :, k], reference.scatter(src[i, :, k], full[i, :, k], 5, reduce))
    assert_matches(ew.scatter(src, full, 1, 5, reduce), out)


@pytest.mark.parametrize("reduce", ["min", "max"])
@pytest.mark.parametrize("broadcast", [False, True])
def test_arg_is_the_first_winner(route, reduce, broadcast):
    src = torch.randint(3, (40, 11)).float()
    index = torch.randint(5, (40, 11) if broadcast else (40,))
    out, arg = ew.scatter(src, index, 0, 6, reduce, return_arg=True)
    for column in range(11):
        groups = index[:, column] if broadcast else index
        assert_matches(out[:, column], reference.scatter(src[:, column], groups, 6, reduce))
        for group in range(6):
            winners = ((groups == group) & (src[:, column] == out[group, column])).nonzero()
            assert arg[group, column] == (winners[0] if len(winners) else 40)


def test_segment_ignores_rows_outside_its_span(route):
    src = torch.tensor([1e30, 1.0, 3.0, 2.0, torch.nan], requires_grad=True)
    ptr = torch.tensor([1, 3, 3, 4])
    for reduce in BASIC + COMPOSED:
        out = ew.segment(src, ptr, reduce)
        assert_matches(out, reference.scatter(src[1:4], torch.tensor([0, 0, 2]), 3, reduce))
        (grad,) = torch.autograd.grad(out[[0, 2]].sum(), src)
        assert grad[[0, 4]].tolist() == [0, 0], reduce
    assert ew.segment(src, ptr, "max", return_arg=True)[1].tolist() == [2, 5, 3]
    assert ew.softmax(src, ptr=ptr)[[0, 3, 4]].tolist() == [0, 1, 0]


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64])
def test_integers_are_exact(route, dtype):
    top = torch.iinfo(dtype).max
    index = torch.tensor([2, 0, 2, 0])
    src = torch.tensor([top - 3, 3, 1, 4], dtype=dtype)
    results = {reduce: ew.scatter(src, index, reduce=reduce) for reduce in BASIC}
    assert {result.dtype for result in results.values()} == {dtype}
    assert {reduce: result.tolist() for reduce, result in results.items()} == {
        "sum": [7, 0, top - 2],
        "mean": [3, 0, (top - 2) // 2],
        "min": [3, 0, 1],
        "max": [4, 0, top - 3],
        "mul": [12, 1, top - 3],
    }


def test_integer_mean_rounds_down_and_limits_are_values(route):
    index = torch.tensor([1, 0, 1])
    assert ew.scatter(torch.tensor([-1, 5, -2]), index, reduce="mean").tolist() == [5, -2]
    lowest = torch.iinfo(torch.int64).min
    assert ew.scatter(torch.tensor([1, lowest, 2]), index, reduce="max").tolist() == [lowest, 2]
    assert ew.scatter(torch.tensor([True, False, True]), index).tolist() == [False, True]


def test_std_far_from_the_origin_and_its_correction(route):
    src, index = torch.tensor([1e6, 1e6 + 2, 5.0]), torch.tensor([0, 0, 1])
    assert_matches(ew.scatter(src, index, reduce="std"), torch.tensor([2**0.5, 0]))
    assert ew.scatter(src, index, reduce="std", correction=0).tolist() == [1, 0]


@pytest.mark.parametrize("dtype", [*FLOATS, torch.int16])
@pytest.mark.parametrize("width", [1, 3, 16, 47])
def test_gather(route, dtype, width):
    src = (torch.randn(2, 5, width) * 50).to(dtype)
    index = torch.randint(5, (1500,))
    assert torch.equal(ew.gather(src, index, 1), src[:, index])
    index = index.sort().values
    assert torch.equal(ew.gather(src, dim=1, ptr=ptr_of(index, 5)), src[:, index])
    elementwise = torch.randint(5, (2, 9, width))
    assert torch.equal(ew.gather(src, elementwise, -2), src.gather(1, elementwise))


def test_gather_by_ptr_clears_rows_outside_its_span(route):
    out = ew.gather(torch.tensor([7.0, 8.0, 9.0]), ptr=torch.tensor([1, 3, 3, 4]), dim_size=5)
    assert out.tolist() == [0, 7, 7, 9, 0]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_softmax(route, dtype, name):
    src = (torch.randn(3, 50, 4) * 5 + 100).to(dtype)
    index = torch.randint(6, (50,))
    for order, ptr in [(index, None), (index.sort().values, ptr_of(index.sort().values, 7))]:
        expected = torch.empty_like(src, dtype=torch.float64)
        for group in range(6):
            expected[:, order == group] = getattr(src[:, order == group].double(), name)(1)
        assert_matches(getattr(ew, name)(src, order, ptr, 7, dim=1), expected, dtype)


def test_pyg_index_classes_are_accepted():
    pyg = pytest.importorskip("torch_geometric", minversion="2.6")
    assert ew.scatter(torch.ones(3), pyg.Index([0, 0, 1])).tolist() == [2, 1]
    assert ew.spmm(pyg.EdgeIndex([[0, 1], [1, 1]]), torch.ones(2)).tolist() == [0, 2]


def test_lazily_negated_and_zero_tensors_are_read_by_value():
    index = torch.tensor([0, 0])
    assert ew.scatter(torch._neg_view(torch.ones(2)), index).tolist() == [-2]
    assert ew.scatter(torch._efficientzerotensor(2), index).tolist() == [0]
