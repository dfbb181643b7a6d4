"""What autograd promises of torch's indexing holds for ours."""

from contextlib import nullcontext

import pytest
import torch
from support.switching import outcomes_of, switched_on
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from torch_geometric.nn import GAE, LightGCN

from edgewise.pyg import records

ROWS = 1 << 16
READS = {
    "subscript": lambda x, index: x[index],
    "mask": lambda x, index: x[index],
    "index_select": lambda x, index: x.index_select(0, index),
    "embedding": lambda x, index: functional.embedding(index, x, padding_idx=1),
}


@pytest.fixture(params=READS)
def call(request):
    """A function, and operands that are large enough for its hook."""
    is_mask = request.param == "mask"
    x = torch.randn(ROWS if is_mask else 20, 3, requires_grad=True)
    return READS[request.param], x, torch.rand(ROWS) < 0.5 if is_mask else torch.arange(ROWS) % 20


def is_ours(out):
    return "Rows" in out.grad_fn.name()


def test_only_large_calls_are_served(call):
    read, x, index = call
    few = (x[:300], index[:300]) if index.dtype == torch.bool else (x, index[:300])
    assert not is_ours(read(x, index))
    with switched_on():
        assert is_ours(read(x, index))
        assert not is_ours(read(*few))


@pytest.mark.parametrize("context", [nullcontext, switched_on])
def test_the_source_may_be_overwritten_but_not_the_index(call, context):
    read, x, index = call
    source = x.clone()
    with context():
        total = read(source, index).relu_().sum()
    source.zero_()
    total.backward(retain_graph=True)
    index.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        total.backward()


@pytest.mark.parametrize("is_reentrant", [False, True])
def test_checkpointing(call, is_reentrant):
    read, x, index = call
    (expected,) = torch.autograd.grad(read(x, index).square().sum(), x)
    with switched_on():
        checkpoint(
            lambda x: read(x, index), x, use_reentrant=is_reentrant
        ).square().sum().backward()
    torch.testing.assert_close(x.grad, expected, rtol=1e-3, atol=0)


def test_batched_gradients(call):
    read, x, index = call
    stock = read(x, index)
    grads = torch.randint(3, (2, *stock.shape)).float()
    with switched_on():
        found = torch.autograd.grad(read(x, index), x, grads, is_grads_batched=True)
    expected = torch.stack([torch.autograd.grad(stock, x, g, retain_graph=True)[0] for g in grads])
    assert torch.equal(found[0], expected)


def test_no_gradient_stays_none(call):
    class Blocked(torch.autograd.Function):
        forward = staticmethod(lambda _, rows: rows.sum())
        backward = staticmethod(lambda *_: None)

    read, x, index = call
    with switched_on():
        Blocked.apply(read(x, index)).backward()
    assert x.grad is None


def test_inference_mode(call):
    read, x, index = call
    with switched_on(), torch.inference_mode():
        out = read(x, index)
    assert out.is_inference()
    assert torch.equal(out, read(x, index))


def test_sparse_and_nested_sources_are_left_to_torch():
    x, index = torch.randn(20, 200, requires_grad=True), torch.arange(600) % 20
    with switched_on():
        assert torch.equal(x.to_sparse().index_select(0, index).to_dense(), x[index])
        with pytest.raises(RuntimeError, match=r"[Nn]ested"):
            torch.nested.nested_tensor([x, x[:3]])[index]


def test_a_subscripts_gradient_is_the_same_on_any_number_of_threads():
    x, index = torch.randn(50, 40, requires_grad=True), torch.randint(50, (20_000,))
    grad, found, before = torch.randn(20_000, 40), [], torch.get_num_threads()
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            with switched_on():
                found += torch.autograd.grad(x[index], x, grad)
    finally:
        torch.set_num_threads(before)
    assert torch.equal(*found)


@pytest.mark.parametrize("kind", ["InnerProductDecoder", "LightGCN"])
def test_a_decoder_keeps_no_row_for_each_edge(kind):
    z, edges = torch.randn(30, 16, requires_grad=True), torch.randint(30, (2, 500))
    sizes = []

    def note(tensor):
        sizes.append(tensor.numel())
        return tensor

    saving = torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor)
    with switched_on(), outcomes_of(f"{kind}.forward") as outcomes, saving:
        if kind == "LightGCN":
            LightGCN(30, 16, 2)(edges)
        else:
            GAE(torch.nn.Identity()).recon_loss(z, edges, edges.flip(0))
    assert set(outcomes) == {records.FUSED}
    assert max(sizes) == edges.numel()
