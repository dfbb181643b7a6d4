"""torch's dropout under `edgewise run`. `drawn/dropout.py` compares it with torch's own."""

import pytest
import torch
from switching import outcomes_of, switched_on
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from torch_geometric.nn import GATConv

from edgewise.pyg import records

SHAPE = (150, 64)


@pytest.fixture(autouse=True)
def _on():
    with switched_on():
        yield


def seeded(function, *arguments):
    torch.manual_seed(1)
    return function(*arguments)


def torchs_own(x):
    return torch.ops.aten.dropout(x, 0.5, True)


def test_each_call_takes_one_seed_from_the_generator():
    x = torch.ones(SHAPE)
    first, second, after = seeded(functional.dropout, x), functional.dropout(x), torch.rand(1)
    assert not torch.equal(first, second)
    assert torch.equal(seeded(functional.dropout, x), first)
    torch.randint(1 << 62, ())
    assert torch.rand(1) == after


@pytest.mark.parametrize("is_reentrant", [False, True])
@pytest.mark.parametrize("in_place", [False, True])
def test_checkpointing_draws_the_same_mask(is_reentrant, in_place):
    def block(x):
        return functional.dropout(x * 3, 0.5, inplace=in_place).square()

    x = torch.ones(SHAPE, requires_grad=True)
    out = checkpoint(block, x, use_reentrant=is_reentrant)
    out.sum().backward()
    assert torch.equal(x.grad, 2 * out)


@pytest.mark.parametrize("in_place", [False, True])
def test_no_gradient_does_not_become_zeros(in_place):
    class Blocked(torch.autograd.Function):
        forward = staticmethod(lambda _, x: x.clone())
        backward = staticmethod(lambda *_: None)

    weight = torch.ones(64, 500, requires_grad=True)
    hidden = functional.linear(torch.eye(500), weight)
    assert hidden.grad_fn.name() == "NonzeroProductBackward"
    Blocked.apply(functional.dropout(hidden, inplace=in_place)).sum().backward()
    assert weight.grad is None


def test_no_mask_is_stored():
    sizes = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: sizes.append(x.numel()), lambda x: x):
        functional.dropout(torch.ones(SHAPE, requires_grad=True))
    assert sizes == [1]


def test_the_switch_keeps_torchs_draws(monkeypatch):
    x, edge_index = torch.randn(SHAPE), torch.randint(100, (2, 900))
    layer = GATConv(64, 4, heads=8, dropout=0.5)
    assert not torch.equal(seeded(functional.dropout, x), seeded(torchs_own, x))
    monkeypatch.setenv("EDGEWISE_DROPOUT", "torch")
    assert torch.equal(seeded(functional.dropout, x), seeded(torchs_own, x))
    ours = seeded(layer, x, edge_index)
    with monkeypatch.context() as stock:
        stock.setattr("edgewise.pyg.scope.is_everywhere", False)
        torch.testing.assert_close(ours, seeded(layer, x, edge_index))


def test_a_misspelt_switch_is_refused(monkeypatch):
    monkeypatch.setenv("EDGEWISE_DROPOUT", "0")
    with pytest.raises(ValueError, match="EDGEWISE_DROPOUT is '0', but it must be"):
        functional.dropout(torch.ones(SHAPE))


def test_tracing_transforms_and_other_devices_see_torchs_own():
    from torch.fx.experimental.proxy_tensor import make_fx

    x = torch.ones(SHAPE)
    with outcomes_of("torch.dropout") as outcomes:
        assert "edgewise" not in make_fx(lambda x: functional.dropout(x))(x).code
        torch.func.grad(lambda x: functional.dropout(x).sum())(x)
        torch.vmap(functional.dropout, randomness="different")(x.expand(2, *SHAPE))
        assert functional.dropout(x.to("meta")).is_meta
    assert not outcomes


@pytest.mark.lengthy
def test_compiled_code_sees_torchs_own_and_eager_code_around_it_ours():
    eager = torch.compiler.disable(lambda x: functional.dropout(x))

    def model(x):
        return eager(x), functional.dropout(x)

    with outcomes_of("torch.dropout") as outcomes:
        torch.compile(model, backend="aot_eager")(torch.ones(SHAPE))
    assert outcomes == {records.FUSED: 1}
