import pytest
import torch
from op_cases import CASES, make, value_and_gradients
from torch.autograd import gradcheck, gradgradcheck
from torch.utils.checkpoint import checkpoint

import edgewise as ew
from edgewise.dispatch import samples

INDEX = samples.INDEX()
each_case = pytest.mark.parametrize("name", CASES)


@each_case
def test_first_derivative(route, name):
    assert gradcheck(*make(name), check_forward_ad=True, check_batched_grad=True)


@each_case
def test_second_derivative(route, name):
    assert gradgradcheck(*make(name), fast_mode=True)


@pytest.mark.parametrize("zeros", [[0], [0, 2], [0, 2, 5], [3]])
def test_product_derivatives_at_zeros(route, zeros):
    src = torch.rand(7, dtype=torch.float64) + 1
    src[zeros] = 0

    def product(src):
        return ew.scatter(src, INDEX, reduce="mul")

    assert gradcheck(product, src.requires_grad_())
    assert gradgradcheck(product, src)


@each_case
def test_create_graph_does_not_change_the_first_derivative(route, name):
    function, inputs = make(name, torch.float32)
    beyond = () if name == "spline_basis" else (1e30, -torch.inf, torch.nan)  # It refuses those.
    for odd in (None, 0, 1e-30, *beyond):
        if odd is not None:
            inputs[0].detach().view(-1)[::5] = odd
        out = function(*inputs)
        grad = torch.randn_like(out)
        plain = torch.autograd.grad(out, inputs, grad, retain_graph=True)
        recorded = torch.autograd.grad(out, inputs, grad.requires_grad_(), create_graph=True)
        # Off the kernels, torch's own formulas may round differently when they are recorded.
        tolerance = {"rtol": 0, "atol": 0} if route == "native" else {}
        torch.testing.assert_close(recorded, plain, equal_nan=True, **tolerance)


@pytest.mark.parametrize("name", ["scatter/mul", "softmax/index", "gatv2/plain", "multi_spmm/all"])
def test_a_hessian_by_vmap_over_the_backward_pass(name):
    function, (x, *others) = make(name)

    def loss(x):
        return function(x, *others).sin().sum()

    (grad,) = torch.autograd.grad(loss(x), x, create_graph=True)
    rows = torch.vmap(lambda v: torch.autograd.grad(grad, x, v, retain_graph=True)[0])
    hessian = rows(torch.eye(x.numel(), dtype=x.dtype).view(-1, *x.shape))
    torch.testing.assert_close(hessian.flatten(), torch.func.hessian(loss)(x).flatten())


def test_hessian_through_spmm_is_not_zero():
    def energy(x):
        return ew.spmm(torch.tensor([[0, 1], [0, 0]]), x).square().sum()

    assert torch.autograd.functional.hessian(energy, torch.ones(2)).tolist() == [[2, 2], [2, 2]]


@each_case
def test_func_transforms_match_eager(name):
    function, inputs = make(name)

    def loss(first):
        return function(first, *inputs[1:]).sin().sum()

    x = inputs[0]
    torch.testing.assert_close(torch.func.grad(loss)(x), torch.autograd.grad(loss(x), x)[0])
    torch.testing.assert_close(
        torch.func.hessian(loss)(x), torch.autograd.functional.hessian(loss, x)
    )
    others = make(name)[1]
    batch = [torch.stack(pair) for pair in zip(inputs, others, strict=True)]
    torch.testing.assert_close(
        torch.func.vmap(function)(*batch), torch.stack([function(*inputs), function(*others)])
    )


def test_vmap_over_the_index():
    src, indices = torch.randn(7, 2), torch.stack([INDEX, INDEX.flip(0)])
    out = torch.func.vmap(lambda index: ew.scatter(src, index, 0, 4, "mean"))(indices)
    torch.testing.assert_close(out[1], ew.scatter(src, indices[1], 0, 4, "mean"))


# An op's own sample calls it in the dtypes that its kernel has. Matrix products obey autocast.
@pytest.mark.parametrize(
    "name", [n for n in CASES if "/" in n and n not in ("segment_matmul/bias", "gatv2/projected")]
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_autocast_changes_nothing(route, name, dtype):
    function, inputs = make(name, dtype)
    expected = value_and_gradients(function, inputs)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        actual = value_and_gradients(function, inputs)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@each_case
def test_activation_checkpointing(name):
    function, inputs = make(name)
    torch.testing.assert_close(
        value_and_gradients(lambda *args: checkpoint(function, *args, use_reentrant=False), inputs),
        value_and_gradients(function, inputs),
    )


def test_unknown_subclasses_keep_their_type():
    class Tagged(torch.Tensor):
        pass

    src = torch.randn(7, 2)
    out = ew.scatter(src.as_subclass(Tagged), INDEX, reduce="max")
    assert isinstance(out, Tagged)
    assert torch.equal(out, ew.scatter(src, INDEX, reduce="max"))


@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
def test_another_device_needs_no_values(reduce):
    """The meta device fails on any read of a value, and on any shape that depends on one."""
    index, ptr = INDEX.to("meta"), torch.tensor([0, 3, 7], device="meta")
    x = torch.empty(7, 3, device="meta", requires_grad=True)
    graph = ew.Graph(torch.stack([INDEX, INDEX]), 7).to("meta")
    outputs = [
        ew.scatter(x, index, 0, 5, reduce),
        ew.segment(x, ptr, reduce),
        ew.spmm(graph, x, x[:, 0], reduce),
        ew.sddmm(graph, x, x),
        ew.softmax(x, index, num_nodes=4),
    ]
    assert [out.shape for out in outputs] == [(5, 3), (2, 3), (7, 3), (7,), (7, 3)]
    assert torch.autograd.grad(sum(out.sum() for out in outputs), x)[0].shape == x.shape
