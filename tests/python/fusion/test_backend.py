"""`torch.compile(backend="edgewise")` on hand-written message passing."""

import pytest
import torch
from reference import gradients, random_edges
from torch._dynamo.backends.debugging import aot_eager
from torch.utils.checkpoint import checkpoint

from edgewise.fusion.compiled.rewrite import fuse_message_passing
from edgewise.graph import plans

SOURCES, TARGETS, EDGES, HEADS, COLUMNS = 9, 7, 23, 2, 3


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


def spread(index, like):
    return index.view(-1, *[1] * (like.ndim - 1)).expand_as(like)


def add_by_scatter(base, index, messages):
    return base.scatter_add(0, spread(index, messages), messages)


def in_place(x, w, base, s, t):
    messages = x[s]
    messages *= w[:, :1, None]
    out = messages.new_zeros(base.shape[0], messages.size(1), messages.shape[2])
    out.index_add_(0, t, messages)
    return out + base


def changed_after_the_gather(x, w, base, s, t):
    x, w, s = x.clone(), w.detach().clone(), s.clone()
    messages = x[s] * (w + 0)[..., None]
    x.mul_(2)
    w.zero_()
    return base.index_add(0, t, messages) + x.sum()


def into_a_view(x, w, base, s, t):
    out = torch.cat([base, base])
    out[TARGETS:].index_add_(0, t, x[s])
    return out


def flat_heads(x, w, base, s, t):
    messages = x.flatten(1)[s].view(-1, HEADS, COLUMNS) * w.unsqueeze(-1)
    return base.flatten(1).index_add(0, t, messages.view(-1, HEADS * COLUMNS))


def reducing(how, include_self):
    def function(x, w, base, s, t):
        messages = x[s] * w[..., None]
        index = spread(t, messages)
        return base.clone().scatter_reduce_(0, index, messages, how, include_self=include_self)

    return function


def several_factors(x, w, base, s, t):
    return base.index_add(0, t, 0.5 * x[s] * w[..., None] * x[0] * base[t, :1, :1])


FUSED = {
    "indexing": lambda x, w, base, s, t: base.index_add(0, t, x[s]),
    "slices": lambda x, w, base, s, t: torch.index_add(base, -3, t, x[s, :, ...]),
    "negative ids": lambda x, w, base, s, t: base.index_add(0, t, x[s - SOURCES]),
    "int32": lambda x, w, base, s, t: base.index_add(0, t.int(), x.index_select(0, s.int())),
    "keywords": lambda x, w, base, s, t: base.index_add(
        dim=0, index=t, source=torch.index_select(input=x, dim=0, index=s)
    ),
    "gather": lambda x, w, base, s, t: add_by_scatter(
        base, t, x.gather(0, s[:, None, None].expand(-1, HEADS, COLUMNS))
    ),
    "repeat": lambda x, w, base, s, t: base[:, 0].scatter_add(
        0, t[:, None].repeat(1, COLUMNS), x[:, 0][s]
    ),
    "vector": lambda x, w, base, s, t: base[:, 0, 0].scatter_add(0, t, x[:, 0, 0][s] * w[:, 0]),
    "edge weight": lambda x, w, base, s, t: add_by_scatter(base[:, 0], t, w[:, :1] * x[:, 0][s]),
    "heads": lambda x, w, base, s, t: add_by_scatter(base, t, torch.mul(x[s], w[..., None])),
    "columns": lambda x, w, base, s, t: base[..., 0].index_add(0, t, x[..., 0][s].mul(w)),
    "number": lambda x, w, base, s, t: base.index_add(0, t, 0.5 * x[s]),
    "learnt number": lambda x, w, base, s, t: base.index_add(0, t, x[s] * w[0, 0]),
    "factors": several_factors,
    "transposed base": lambda x, w, base, s, t: (
        base.mT.contiguous().mT.index_add(0, t, x[s]).view(-1)
    ),
    "checkpointed": lambda x, w, base, s, t: checkpoint(
        lambda x: base.index_add(0, t, x[s]), x, use_reentrant=False
    ),
    **{f.__name__: f for f in (in_place, changed_after_the_gather, into_a_view, flat_heads)},
    **{
        f"{how}, {include_self=}": reducing(how, include_self)
        for how in ("sum", "mean", "amin", "amax")
        for include_self in (False, True)
    },
}


def used_elsewhere(x, w, base, s, t):
    messages = x[s] * w[..., None]
    return base.index_add(0, t, messages) + messages.mean()


def gather_used_elsewhere(x, w, base, s, t):
    rows = x[s]
    return torch.cat([base.index_add(0, t, rows * w[..., None]), rows])


def changed_in_place(x, w, base, s, t):
    messages = x[s]
    messages[0] = 1
    return base.index_add(0, t, messages)


def weighted_without_grad(x, w, base, s, t):
    rows = x[s]
    with torch.no_grad():
        messages = rows * w[..., None]
    return base.index_add(0, t, messages)


def reshaped_afterwards(x, w, base, s, t):
    gate = w[:COLUMNS, 0].clone()
    out = base[:, 0].index_add(0, t[:COLUMNS], x.detach()[:, 0][s[:COLUMNS]] * gate)
    return out + gate.unsqueeze_(1).sum()


LEFT_ALONE = {
    "reshaped afterwards": reshaped_afterwards,
    "viewed as a dtype": lambda x, w, base, s, t: base.index_add(0, t, x[s].view(x.dtype)),
    "no columns": lambda x, w, base, s, t: add_by_scatter(base[..., :0], t, x[..., :0][s]),
    **{
        f.__name__: f
        for f in (used_elsewhere, gather_used_elsewhere, changed_in_place, weighted_without_grad)
    },
    "alpha": lambda x, w, base, s, t: base.index_add(0, t, x[s], alpha=2),
    "ties with the base": lambda x, w, base, s, t: base.scatter_reduce(
        0, spread(t, x[s]), x[s].sin(), "amax"
    ),
    "product": reducing("prod", True),
    "another dim": lambda x, w, base, s, t: base[0].index_add(
        1, t % 3, x[0].index_select(1, s % 3)
    ),
    "elementwise index": lambda x, w, base, s, t: base[..., 0].scatter_add(
        0, torch.stack([t, t.flip(0)], 1), x[..., 0][s]
    ),
    "one column": lambda x, w, base, s, t: base[..., 0].scatter_add(
        0, t[:, None], x.detach()[..., 0][s]
    ),
    "integers": lambda x, w, base, s, t: base + base.long().index_add(0, t, x.long()[s]),
}


def inputs(sources=SOURCES, edges=EDGES):
    shapes = (sources, HEADS, COLUMNS), (edges, HEADS), (TARGETS, HEADS, COLUMNS)
    floats = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    return *floats, *random_edges(sources, TARGETS - 1, edges)


def results(function, given):
    out = function(*given)
    return out, gradients([out + sum(leaf.sum() for leaf in given[:3])], given[:3])


def count_fused(function, dynamic):
    counts = []

    def backend(module, example_inputs):
        counts.append(fuse_message_passing(module))
        return aot_eager(module, example_inputs)

    compiled, given = (
        torch.compile(function, backend=backend, fullgraph=True, dynamic=dynamic),
        inputs(),
    )
    actual, expected = results(compiled, given), results(function, given)
    tolerance = {"rtol": 1e-5, "atol": 1e-5} if expected[0].dtype == torch.float32 else {}
    torch.testing.assert_close(actual, expected, **tolerance)
    assert counts, "the backend was never called"
    return sum(counts)


@pytest.mark.parametrize("name", FUSED)
def test_each_spelling_is_fused(name):
    assert count_fused(FUSED[name], False) == 1


@pytest.mark.lengthy
@pytest.mark.parametrize(
    "name",
    [
        *("negative ids", "gather", "repeat", "vector", "learnt number", "factors", "flat_heads"),
        *("checkpointed", "mean, include_self=True", "amax, include_self=True"),
    ],
)
def test_dynamic_shapes_are_fused(name):
    assert count_fused(FUSED[name], True) == 1


@pytest.mark.parametrize("name", LEFT_ALONE)
def test_other_code_is_left_alone(name):
    assert count_fused(LEFT_ALONE[name], False) == 0


def rewritten(function):
    def backend(module, _):
        assert fuse_message_passing(module) == 1
        return module

    return torch.compile(function, backend=backend, fullgraph=True)


@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        (torch.float16, (2**8, 2**-10, 2**10, 2**-6)),
        (torch.float16, (2**-14, 2**14, 2**14, 2**-14)),
        (torch.bfloat16, (2**100, 2**-100, 2**-100, 2**100)),
        (torch.float32, (2**-100, 2**100, 2**100, 2**-100)),
        (torch.float32, (2**100, 2**-100, 2**-100, 2**100)),
    ],
    ids=str,
)
@pytest.mark.parametrize("last_shape", [(), (3,), (2, 1)], ids=str)
def test_factors_stay_in_range(dtype, values, last_shape):
    def function(x, weight, last):
        return torch.zeros_like(x).index_add_(0, index, x[index] * weight * last)

    index, shapes = torch.arange(2), [(3, 3), (2, 1), last_shape, (3, 3)]
    *given, grad = (
        torch.full(shape, float(value), dtype=dtype)
        for shape, value in zip(shapes, values, strict=True)
    )
    given[0][2] = torch.nan  # No edge reads this row.
    outputs = [f(*(x.requires_grad_() for x in given)) for f in (rewritten(function), function)]
    actual, expected = ([out, *torch.autograd.grad(out, given, grad)] for out in outputs)
    assert all(x.isfinite().all() for x in expected)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def test_half_precision_messages_may_exceed_the_range_that_their_base_brings_them_back_to():
    index, x = torch.zeros(2, dtype=torch.int64), torch.full((1, 2), 40_000.0).half()
    assert rewritten(lambda x: (-x).index_add(0, index, x[index]))(x).equal(x)


def test_a_wider_weight_is_not_rounded_first():
    index, x = torch.arange(2), torch.full((2, 2), 2.0**15).half()
    scaled = rewritten(lambda x, w: torch.zeros_like(x).index_add(0, index, x[index].mul_(w)))
    assert scaled(x, torch.full((2, 1), 2.0**-28)).tolist() == [[2**-13] * 2] * 2


def test_the_base_shares_a_tie_with_each_message():
    def function(x, base):
        return base.scatter_reduce(0, index[:, None], 2 * x[index], "amax")

    index = torch.tensor([0, 0, 1])
    x, base = (torch.tensor(rows, requires_grad=True) for rows in ([[1.0], [3.0]], [[2.0], [5.0]]))
    found = torch.autograd.grad(rewritten(function)(x, base).sum(), (x, base))
    torch.testing.assert_close(found, (torch.tensor([[4 / 3], [2]]), torch.tensor([[1 / 3], [0]])))


def test_autocast_to_the_other_half_precision():
    index, x = torch.tensor([0, 0]), torch.tensor([[1.0], [4.0]]).half()
    with torch.autocast("cpu", torch.bfloat16):
        out = rewritten(lambda x: x.scatter_reduce(0, 1 - index[:, None], x[index], "mean"))(x)
    assert out.tolist() == [[1], [2]]


@pytest.mark.lengthy
def test_inductor_trains_with_changing_shapes_and_holds_no_message():
    def model(x, w, base, s, t):
        hidden = changed_after_the_gather(x, w, base, s, t).tanh()
        gated = base.index_add(0, t, (hidden[t] - x[s]).clamp(min=0) * x[s])
        return flat_heads(hidden, w, base, t, t) + (in_place(x, w, base, s, t) + gated).flatten(1)

    compiled = torch.compile(model, backend="edgewise", fullgraph=True, dynamic=True)
    for attempt, given in enumerate([inputs(), inputs(12, 1001)]):
        with torch._dynamo.config.patch(error_on_recompile=attempt > 0):
            torch.testing.assert_close(results(compiled, given), results(model, given))
    with torch.profiler.profile() as profile:
        results(compiled, given)
    assert sum(event.name == "edgewise::spmm" for event in profile.events()) >= 6
    assert sum(event.name.endswith("ate_pass") for event in profile.events()) == 2
    sizes = []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda t: sizes.append(t.numel()) or t, lambda t: t
    ):
        compiled(*given)
    assert max(sizes) < 1001 * HEADS * COLUMNS


@pytest.mark.lengthy
def test_edges_are_planned_once_and_checked_each_time(monkeypatch):
    built, build = [], plans.build
    monkeypatch.setattr(plans, "build", lambda *args: built.append(1) or build(*args))
    monkeypatch.setattr(plans, "_cache", {})
    function = FUSED["indexing"]
    compiled, given = torch.compile(function, backend="edgewise", mode="default"), inputs()
    for _ in range(3):
        results(compiled, given)
    assert len(built) == 1
    given[3][1] = (given[3][1] + 1) % SOURCES
    torch.testing.assert_close(results(compiled, given), results(function, given))
    for _ in range(12):
        compiled(*inputs())
    assert len(plans._cache) == 8
    given[3][1] = SOURCES
    with pytest.raises(IndexError, match=f"is {SOURCES}"):
        compiled(*given)
