"""Drawn combinations, against dense matrices in plain torch."""

import random
import weakref

import pytest
import torch
from torch.nn import functional

from edgewise.graph.edges import planned_edges
from edgewise.ops.combination.composed import composed
from edgewise.ops.combination.fused import fused
from edgewise.ops.combination.terms import Combination, Drops, Neighbours, Term
from edgewise.ops.dropout.primitives import Dropout
from edgewise.ops.dropout.rows import DropoutRows, dropped_rows

WIDTHS = [1, 3, 7, 8, 31, 32, 33, 47, 70, 131]


def some_rows(count, among):
    return torch.randperm(among)[:count].sort().values


def neighbours_of(sources, targets, count, **options):
    ends = torch.stack([torch.randint(size, (count,)) for size in (sources or 1, targets or 1)])
    return Neighbours(planned_edges("test", ends, sources, targets), **options)


def drawn(seed, dtype):
    draw = random.Random(seed)
    torch.manual_seed(seed)
    rows, width, leaves = draw.choice([0, 1, 5, 64, 67, 300]), draw.choice(WIDTHS), []

    def floats(*shape):
        values = torch.randn(shape, dtype=dtype) * (torch.rand(shape) < draw.choice([0.2, 1]))
        if len(shape) == 2 and draw.random() < 0.2:
            values = values.t().contiguous().t()
        if draw.random() < 0.75:
            leaves.append(values.requires_grad_())
        return values

    def maybe(make):
        return make() if draw.random() < 0.5 else None

    def picked(x, matrix=None):
        return Term(x, matrix, places=maybe(lambda: some_rows(rows, len(x))))

    def term(x):
        needs_matrix = x.shape[1] != width or draw.random() < 0.5
        matrix = floats(width, x.shape[1]) if needs_matrix else None
        if draw.random() < 0.4:
            return picked(x, matrix)
        count = draw.choice([0, rows // 2, 4 * rows])
        factors = [maybe(lambda n=n: torch.rand(n, dtype=dtype)) for n in (count, len(x), rows)]
        edges = neighbours_of(len(x), rows, count).edges
        if draw.random() < 0.3:
            edges = planned_edges("test", edges.edge_index.flip(0), rows, len(x), reverse=True)
        neighbours = Neighbours(edges, draw.choice(["sum", "mean"]), *factors)
        return Term(x, matrix, neighbours, maps_first=draw.random() < 0.4)

    xs = [floats(rows + draw.choice([0, 3, 400]), each) for each in (width, draw.choice(WIDTHS))]
    call = Combination(
        rows,
        tuple(term(draw.choice(xs)) for _ in range(draw.choice([1, 1, 2, 2, 5]))),
        maybe(lambda: floats(width)),
        draw.choice(["none", "relu", "relu", "leaky_relu", "elu"]),
        draw.choice([0.2, 1.0]),
        maybe(lambda: Drops(torch.tensor(seed), 0.5, 2.0, maybe(lambda: some_rows(rows, 900)))),
        maybe(lambda: picked(xs[0])),
    )
    return call, leaves


def by_hand(call):
    def value(term):
        if term.neighbours is None:
            rows = term.x[torch.arange(call.num_rows) if term.places is None else term.places]
        else:
            edges, how, weight, source_scale, target_scale = term.neighbours
            ends = edges.targets.long(), edges.sources.long()
            ones, zeros = (
                term.x.new_ones(edges.num_edges),
                term.x.new_zeros(call.num_rows, len(term.x)),
            )
            adjacency = zeros.index_put(ends, ones if weight is None else weight, accumulate=True)
            if how == "mean":
                adjacency = adjacency / zeros.index_put(ends, ones, True).sum(1, True).clamp(min=1)
            if source_scale is not None:
                adjacency = adjacency * source_scale
            if target_scale is not None:
                adjacency = adjacency * target_scale[:, None]
            rows = adjacency @ term.x
        return rows if term.matrix is None else rows @ term.matrix.t()

    out = sum(map(value, call.terms)) + (0 if call.bias is None else call.bias)
    if call.activation != "none":
        options = [] if call.activation == "relu" else [call.slope]
        out = getattr(functional, call.activation)(out, *options)
    if call.drops is not None:
        mask = Dropout(out.new_ones(900, out.shape[1]), *call.drops[:3]).run()
        out = out * (mask[: len(out)] if call.drops.rows is None else mask[call.drops.rows])
    return out if call.residual is None else out + value(call.residual)


def gradients(outputs, leaves, grads, **options):
    return torch.autograd.grad(outputs, leaves, grads, materialize_grads=True, **options)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 3e-4), (torch.float64, 1e-10)])
def test_values_and_gradients(dtype, tolerance):
    for seed in range(150):
        call, leaves = drawn(seed, dtype)
        ours, expected = fused(call), by_hand(call)
        close = {"rtol": tolerance, "atol": tolerance, "msg": lambda text, s=seed: f"{s}: {text}"}
        torch.testing.assert_close(ours, expected, **close)
        assert ours.is_contiguous()
        assert ours.requires_grad == expected.requires_grad
        with torch.no_grad():
            assert torch.equal(fused(call), ours)
            torch.testing.assert_close(composed(call), expected, **close)
        if ours.requires_grad:
            grad = torch.randn_like(ours) * (torch.rand(len(ours), 1) < [1, 0.2][seed % 2])
            ours.detach().fill_(torch.nan)
            found = gradients(ours, leaves, grad)
            torch.testing.assert_close(found, gradients(expected, leaves, grad), **close)


def test_second_derivatives():
    for seed in range(200, 260):
        call, leaves = drawn(seed, torch.float64)
        found = []
        for out in (fused(call), by_hand(call)):
            if out.requires_grad:
                first = gradients(out.sin().sum(), leaves, None, create_graph=True)
                second = gradients(sum(each.square().sum() for each in first), leaves, None)
                found.append((first, second))
        if found:
            torch.testing.assert_close(*found, msg=lambda text, s=seed: f"{s}: {text}")


def test_batched_and_expanded_gradients():
    for seed in range(300, 325):
        call, leaves = drawn(seed, torch.float64)
        ours, expected = fused(call), by_hand(call)
        if not ours.requires_grad or not ours.numel():
            continue
        grads = torch.randn(2, *ours.shape, dtype=ours.dtype)
        options = {"retain_graph": True, "is_grads_batched": True, "allow_unused": True}
        torch.testing.assert_close(
            *(torch.autograd.grad(out, leaves, grads, **options) for out in (ours, expected))
        )
        torch.testing.assert_close(
            *(gradients(out.sum(), leaves, None) for out in (ours, expected))
        )


def sage(x, neighbours, width=5, **options):
    left, right = (torch.randn(width, x.shape[1], requires_grad=True) for _ in range(2))
    terms = Term(x, left, neighbours), Term(x, right)
    return Combination(neighbours.edges.num_targets, terms, **options)


@pytest.mark.parametrize("bad", [torch.inf, torch.nan])
def test_what_is_not_finite_is_refused(bad):
    x, neighbours = torch.zeros(9, 20), neighbours_of(9, 9, 0)
    for spoilt in ("x", "matrix", "bias"):
        call = sage(x.clone(), neighbours, bias=torch.zeros(5), activation="relu")
        assert fused(call) is not None
        place = call.bias if spoilt == "bias" else getattr(call.terms[0], spoilt)
        place.data.view(-1)[-1] = -bad
        assert fused(call) is None


def test_an_infinite_gradient_meets_the_zeros():
    x = torch.eye(80, requires_grad=True)
    call = sage(x, neighbours_of(80, 80, 40), width=64)
    grad, matrix = torch.ones(80, 64), call.terms[1].matrix
    grad[3, 2] = torch.inf
    ours, expected = (gradients(form(call), [matrix], grad)[0] for form in (fused, by_hand))
    assert expected.isnan().any()
    torch.testing.assert_close(ours, expected, equal_nan=True)


def test_an_edge_weight_may_learn():
    weight = torch.rand(30, requires_grad=True)
    call = sage(torch.randn(9, 4), neighbours_of(9, 9, 30, weight=weight), activation="relu")
    torch.testing.assert_close(
        *(gradients(f(call).sum(), [weight], None) for f in (fused, by_hand))
    )


def test_a_row_has_the_same_bits_among_any_others():
    x, matrix = torch.randn(500, 200), torch.randn(64, 200)
    x[:300] *= torch.rand(300, 200) < 0.2
    whole = fused(Combination(500, (Term(x, matrix),)))
    for rows in (torch.tensor([0, 400, 401, 402]), some_rows(70, 500)):
        assert torch.equal(
            fused(Combination(len(rows), (Term(x, matrix, places=rows),))), whole[rows]
        )


def test_a_constant_input_is_neither_held_nor_transposed():
    x, neighbours = torch.randn(50, 4), neighbours_of(50, 9, 30)
    out = fused(Combination(9, (Term(x, torch.ones(3, 4, requires_grad=True), neighbours),)))
    held, planned = weakref.ref(x), neighbours.edges.plan().bytes
    del x
    assert held() is None
    out.sum().backward()
    assert neighbours.edges.plan().bytes == planned


def test_a_missing_gradient_stays_missing():
    class Blocks(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.clone())
        backward = staticmethod(lambda ctx, grad: None)

    x = torch.ones(3, 2, requires_grad=True)
    Blocks.apply(fused(Combination(3, (Term(x),), activation="relu"))).sum().backward()
    assert x.grad is None


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("features", [(), (47,), (3, 1500), (0,)])
def test_rows_are_dropped_as_in_the_whole(dtype, features):
    x, rows = torch.randn(200, *features).to(dtype), some_rows(30, 200)
    drops = torch.tensor(5), 0.3, 2.0
    expected = Dropout(x, *drops).run()[rows]
    assert torch.equal(dropped_rows(x[rows], *drops, rows), expected)
    assert torch.equal(DropoutRows(x[rows], rows, *drops).portable(), expected)


@pytest.mark.lengthy
def test_features_that_outgrow_the_cache_keep_their_bits():
    """With many edges the sums come from SpMM, and with a few of them from the blocks."""
    nodes, few = 20_000, 50
    x, scale, ends = torch.randn(nodes, 600), torch.rand(nodes), torch.randint(nodes, (2, 500_000))
    ends[1, :5000] = 7
    weight, found = torch.rand(ends.shape[1]), []
    for count in (nodes, few):
        is_kept = ends[1] < count
        edges = planned_edges("test", ends[:, is_kept], nodes, count)
        neighbours = Neighbours(edges, "mean", weight[is_kept], scale, scale[:count])
        found.append(fused(Combination(count, (Term(x, None, neighbours),)))[:few])
    assert torch.equal(*found)


def test_a_few_rows_times_a_large_matrix():
    x = torch.randn(9, 512, dtype=torch.float64)
    matrix = torch.randn(512, 512, dtype=torch.float64, requires_grad=True)
    call = Combination(4, (Term(x, matrix, neighbours_of(9, 4, 6)),), activation="relu")
    torch.testing.assert_close(
        *(gradients(f(call).sum(), [matrix], None) for f in (fused, by_hand))
    )
    matrix.data[5, 5] = torch.inf
    assert fused(call) is None
