"""Moving work to the nodes costs no accuracy, and lets in no value that the edges never read."""

import pytest
import torch
from deferral import deferring_every_gather, environment
from on_edges import Graph, agreeing, as_written, deferred, floats
from torch.autograd import forward_ad
from torch.nn import functional
from torch.nn.functional import linear
from torch.utils.checkpoint import checkpoint

WIDTH = 32


def singles(*shape):
    return floats(*shape, dtype=torch.float32)


def assert_as_accurate(program, *tensors):
    """In float32, measured against float64."""
    exact = as_written(program, *[each.double() for each in tensors])
    stock, ours = as_written(program, *tensors), deferred(program, *tensors)
    for truth, theirs, found in zip(
        *[(x.out, *x.grads) for x in (exact, stock, ours)], strict=True
    ):
        allowed = 20 * (theirs - truth).abs().max() + 1e-6 * truth.abs().max()
        assert (found - truth).abs().max() <= allowed


OFFSETS = {
    "difference": lambda g, p: p[g.j] - p[g.i],
    "beside features": lambda g, p: torch.cat([p.sin()[g.j], p[g.j] - p[g.i]], 1),
    "beside a point": lambda g, p: torch.cat([p[g.i], p[g.j] - p[g.i]], 1),
    "sum with a negation": lambda g, p: p[g.j] + -p[g.i],
    "less a centre": lambda g, p: torch.cat([p[g.j] - p[0], p[g.i] - p[0]], 1),
    "twice": lambda g, p: (p[g.j] - p[g.i]) + (p[g.j] - p[g.i]),
}


@pytest.mark.parametrize("reduce", ["sum", "mean"])
@pytest.mark.parametrize("far", ["all", "a few"])
@pytest.mark.parametrize("name", OFFSETS)
def test_points_far_from_the_origin(name, far, reduce):
    g, points = Graph(), singles(40, WIDTH)
    if far == "a few":  # The first two, which have edges only to each other.
        g.j, g.i = g.j.clamp(min=2), g.i.clamp(min=2)
        g.j[7], g.i[7] = 0, 1
    points[: 2 if far == "a few" else None] += 1e4

    def program(p, w):
        x = OFFSETS[name](g, p)
        return g.scatter(linear(x, w[:, : x.shape[1]]), reduce)

    assert_as_accurate(program, points, singles(WIDTH, 2 * WIDTH))


@pytest.mark.parametrize("is_split", [False, True])
def test_batch_norm_with_a_large_mean(is_split):
    g = Graph()

    def program(a, w, bias):
        x = linear(torch.cat([a[g.j], a[g.i]], 1), w, bias) if is_split else a[g.j] * a[g.i] + bias
        return g.scatter(functional.batch_norm(x, None, None, *w[0].chunk(2), True).tanh())

    assert_as_accurate(program, singles(40, WIDTH), singles(WIDTH, 64), torch.full([WIDTH], 300.0))


# With features of 1e38, the program's own order stays finite.
OVERFLOWS = {
    "split": lambda g, a, w: g.scatter(linear(a[g.j] - a[g.i], 100 * w).tanh()),
    "last": lambda g, a, w: g.scatter(linear(a[g.j].maximum(a[g.i]), 1e-30 * w)),
    "softmax": lambda g, a, w: g.scatter(g.softmax(a[g.j] - a[g.i]) * a[g.j]),
    "mean": lambda g, a, w: g.scatter(linear(a[g.j].minimum(a[g.i]), 1e-30 * w), "mean"),
}


@pytest.mark.parametrize("name", OVERFLOWS)
def test_no_overflow_that_the_program_avoids(name):
    g, tensors = Graph(), (torch.full([40, WIDTH], 1e38), singles(WIDTH, WIDTH).abs())

    def program(a, w):
        return OVERFLOWS[name](g, a, w)

    expected = as_written(program, *tensors).out
    assert expected.isfinite().all()
    torch.testing.assert_close(deferred(program, *tensors).out, expected, rtol=1e-4, atol=0)


MOVED = {
    "linear": lambda g, a, w: linear(a[g.j], w),
    "network": lambda g, a, w: linear(linear(a[g.j], w).tanh(), w).sigmoid() * a[g.i],
    "split": lambda g, a, w: linear(a[g.j] + a[g.i], w, w[0]),
    "root": lambda g, a, w: (a[g.j].abs() * w[0].abs()).sqrt().sin() * a[g.i],
    "logarithm": lambda g, a, w: linear(a[g.j].square().log(), w),
    "unit length": lambda g, a, w: linear((x := a[g.j]) / x.norm(dim=1, keepdim=True), w),
    "layer norm": lambda g, a, w: functional.layer_norm(a[g.j], [WIDTH], w[0], w[1]),
}


@pytest.mark.parametrize("value", [torch.nan, torch.inf, 0.0])
@pytest.mark.parametrize("reduce", ["sum", "max"])
@pytest.mark.parametrize("name", MOVED)
def test_a_row_that_no_edge_reads(name, reduce, value):
    g, a = Graph(), floats(40, WIDTH)
    a[-1] = value
    account = agreeing(lambda *x: g.scatter(MOVED[name](g, *x), reduce), a, floats(WIDTH, WIDTH))
    assert account.moved or (name == "split" and value != 0)


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
@pytest.mark.parametrize("name", MOVED)
def test_a_row_that_is_read_spoils_the_same_outputs(name, value):
    g, tensors = Graph(degree=8), (floats(40, WIDTH), floats(WIDTH, WIDTH))
    tensors[0][3, 1] = value

    def program(*leaves):
        return g.scatter(MOVED[name](g, *leaves))

    outs = deferred(program, *tensors).out, as_written(program, *tensors).out
    torch.testing.assert_close(*outs, equal_nan=True)


@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
def test_an_infinite_bias_misses_a_target_without_edges(reduce):
    g, tensors = Graph(), (floats(40, WIDTH), floats(WIDTH, WIDTH), floats(WIDTH))
    tensors[2][0] = torch.inf
    for join in (torch.add, torch.mul):

        def program(a, w, bias, join=join):
            return g.scatter(linear(join(a[g.j], a[g.i]), w, bias), reduce)

        found = deferred(program, *tensors).out
        torch.testing.assert_close(found, as_written(program, *tensors).out)
        assert not found[-1].any()


@pytest.mark.parametrize("heads", [1, WIDTH])
@pytest.mark.parametrize("is_aggregated", [False, True])
def test_scores_of_minus_infinity(heads, is_aggregated):
    g = Graph()
    mask = torch.zeros(g.count, 1, dtype=torch.float64)
    mask[::5] = -torch.inf

    def program(a, b):
        messages = g.softmax(b[g.j] * b[g.i] + mask) * a[g.j]
        return g.scatter(messages) if is_aggregated else messages

    tensors = floats(40, WIDTH), floats(40, heads)
    agreeing(program, *tensors)
    mask[g.i == 0] = -torch.inf  # PyG's own softmax gives NaN for this target.
    with deferring_every_gather(), environment(EDGEWISE_DEFER="0"):
        expected = as_written(program, *tensors)
    torch.testing.assert_close(deferred(program, *tensors)[:2], expected[:2])


KINKS = {
    "relu": torch.relu,
    "abs": torch.abs,
    "leaky_relu": functional.leaky_relu,
    "elu": lambda x: functional.elu(x, 0.5),
    "selu": functional.selu,
    "prelu": lambda x: functional.prelu(x, torch.tensor([0.3], dtype=x.dtype)),
    "clamp": lambda x: x.clamp(-1, 1),
    "clamp to a point": lambda x: x.clamp(1, 1),
    "clamp_min": lambda x: x.clamp_min(1),
    "clamp_max": lambda x: x.clamp_max(0),
    "clamp below": lambda x: x.clamp(min=0),
    "maximum": lambda x: x.maximum(-x),
    "amax": lambda x: x.amax(1),
    "norm": lambda x: x.norm(dim=1),
    "normalize": functional.normalize,
    "softplus": lambda x: functional.softplus(x, 1, 1),
    "power": lambda x: x.pow(0) + x.pow(1) + x.pow(2),
}


@pytest.mark.parametrize("name", KINKS)
def test_gradients_at_a_kink(name):
    """A loop's difference is 0."""
    g, a = Graph(), torch.randint(-1, 2, (40, 8)).double()
    agreeing(lambda a, b: g.scatter(KINKS[name](a[g.j] - b[g.i])), a, a)


@pytest.mark.parametrize("name", ["linear", "network"])
def test_training_after_inference_on_the_same_edges(name):
    g, tensors = Graph(), (floats(40, WIDTH), floats(WIDTH, WIDTH))

    def program(*leaves):
        return g.scatter(MOVED[name](g, *leaves), "mean")

    with deferring_every_gather(), torch.inference_mode():
        program(*tensors).sum()
    agreeing(program, *tensors)


def test_forward_mode_reads_at_once():
    g, a = Graph(), floats(40, WIDTH)

    def tangent():
        with forward_ad.dual_level():
            x = forward_ad.make_dual(a, a.cos())
            return forward_ad.unpack_dual(g.scatter(x[g.j] * x[g.i])).tangent

    with deferring_every_gather():
        found = tangent()
    torch.testing.assert_close(found, tangent())


@pytest.mark.parametrize("is_reentrant", [False, True])
def test_a_checkpoint_draws_the_same_mask_again(is_reentrant):
    g, a = Graph(), floats(40, WIDTH).requires_grad_()

    def block(x):
        return g.scatter(functional.dropout(x[g.j] * x[g.i], 0.4))

    def results(call):
        torch.manual_seed(1)
        a.grad = None
        (out := call(a)).sin().sum().backward()
        return out, a.grad

    with deferring_every_gather():
        found = results(lambda x: checkpoint(block, x, use_reentrant=is_reentrant))
        torch.testing.assert_close(found, results(block))


@pytest.mark.parametrize(("size", "weight"), [(1, 0.5), (1e30, 1e-25), (1e-30, 1e25)])
def test_weights_whose_product_is_out_of_range(size, weight):
    g = Graph()
    first, second = (weight * singles(len(g.j), heads).detach() for heads in (1, 4))

    def program(x):
        rows = x.view(len(x), 4, -1)[g.j]
        return g.scatter(second.unsqueeze(2) * (rows * first.unsqueeze(2)) * 3, "sum")

    x = (size * singles(40, WIDTH)).detach().requires_grad_()
    stock, ours = as_written(program, x), deferred(program, x)
    assert "SpMM" in ours.account.fused
    torch.testing.assert_close(
        ours.out, stock.out, rtol=0, atol=1e-5 * stock.out.abs().max().item()
    )
