"""Where a deferred tensor differs from a plain one on purpose, and some near cases where not."""

from functools import partial

import pytest
import torch
from deferral import NODES, Model, as_stock, features, sampled_edges
from torch.utils.checkpoint import checkpoint
from torch_geometric import nn

pytestmark = pytest.mark.usefixtures("deferring")

WRITES = {
    "no_grad": torch.no_grad()(lambda x, new: x.copy_(new)),
    "data": lambda x, new: x.data.copy_(new),
    "numpy": lambda x, new: x.detach().numpy().__setitem__(..., new.numpy()),
}


@pytest.fixture
def edges():
    return sampled_edges(NODES, NODES)


@pytest.mark.parametrize("kind", [nn.GCNConv, nn.GraphConv, nn.GATConv, nn.TransformerConv])
@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
@pytest.mark.parametrize("is_read_first", [False, True])
def test_gradients_are_those_of_the_call(kind, write, is_read_first, edges):
    model, x, ids = Model(kind), features(), torch.arange(12)
    graph = [edges, torch.rand(edges.shape[1]).double()][: 1 + (kind in (nn.GCNConv, nn.GraphConv))]
    with as_stock():
        loss = model(x, *graph)[ids].square().sum()
        expected = loss, model.gradients(loss)
    out = model(x, *graph)
    rows = out[ids] if is_read_first else None
    for each in (x, *graph, *model.parameters(), *[ids] * is_read_first):
        write(each, torch.ones_like(each))
    loss = (out[ids] if rows is None else rows).square().sum()
    torch.testing.assert_close((loss, model.gradients(loss)), expected)


def test_a_nan_in_a_row_that_nothing_reads_stays_out_of_the_gradients(edges):
    model, x = Model(), features()
    with as_stock():
        expected = model.gradients(model(x, edges)[:3].sum())
        x[-1] = torch.nan
        assert any(each.isnan().any() for each in model.gradients(model(x, edges)[:3].sum()))
    torch.testing.assert_close(model.gradients(model(x, edges)[:3].sum()), expected)


def test_a_slice_of_a_dropped_tensor_has_only_its_own_rows(edges):
    rows = Model()(features(), edges)[5:9]
    assert (rows.storage_offset(), rows.untyped_storage().nbytes()) == (0, rows.nbytes)
    assert rows._base.shape == rows.shape


def test_a_slice_of_a_tensor_that_is_held_is_its_view(edges):
    out = Model()(features(), edges)
    rows = out[5:9]
    assert rows._base is out
    assert rows.data_ptr() == out[5].data_ptr()


def test_the_type_is_another_until_it_is_plain(edges):
    out = Model()(features(), edges)
    assert type(out) is not torch.Tensor
    assert (type(out), out.__class__, type(out).__name__) == (torch.Tensor, torch.Tensor, "Tensor")
    out.sum()
    assert type(out) is torch.Tensor


def test_the_history_has_other_names_and_versions(edges):
    layer, x = Model().first, features()
    with as_stock():
        expected = layer(x, edges).relu_()
    out = layer(x, edges).relu_()
    assert out.grad_fn.name() != expected.grad_fn.name()
    assert (out._version, expected._version) == (0, 1)


@pytest.mark.parametrize("is_read_first", [False, True])
def test_a_second_derivative_passes_by_a_result_that_was_read_in_part(is_read_first, edges):
    """tanh's derivative reads its result, and by then that is not the tensor of the program's."""
    model, x = Model(), features()
    weight = model.first.lin_r.weight

    def gradients():
        hidden = model.first(x, edges).tanh()
        out = model.second(hidden, edges)
        if not is_read_first:
            hidden.retain_grad()
        (first,) = torch.autograd.grad(out[:5].square().sum(), weight, create_graph=True)
        return torch.autograd.grad(first.square().sum(), [weight, hidden])

    with as_stock():
        expected = gradients()
    found = gradients()
    torch.testing.assert_close(found[0], expected[0])
    assert torch.allclose(found[1], expected[1]) != is_read_first


def test_a_fused_sum_is_freed_by_a_backward_pass_as_other_ops_are(edges):
    def differentiate_twice():
        hidden = Model().first(features(), edges)
        hidden.retain_grad()
        out = Model().second(hidden, edges).detach() + hidden
        return [torch.autograd.grad(out.sum(), hidden) for _ in range(2)]

    with as_stock():
        torch.testing.assert_close(*differentiate_twice())
    with pytest.raises(RuntimeError, match="a second time"):
        differentiate_twice()


def test_a_backward_pass_frees_the_graph_of_rows_that_are_read_later(edges):
    out = Model().first(features(), edges)
    out[:10].sum().backward()
    with pytest.raises(RuntimeError, match="a second time"):
        out[50:60].sum().backward()


def test_a_parameter_is_made_as_from_a_plain_tensor(edges):
    class Own(torch.nn.Parameter):
        pass

    for kind in (torch.nn.Parameter, Own):
        out = Model()(features(), edges)
        parameter = kind(data=out)
        assert type(parameter) is kind
        assert parameter.data_ptr() == out.data_ptr()


def test_a_view_that_was_taken_without_gradients_refuses_to_get_them(edges):
    with torch.no_grad():
        out = Model()(features(), edges)
        rows = out[:5]
    with pytest.raises(RuntimeError, match="created in no_grad mode"):
        rows.add_(torch.ones((), requires_grad=True))


@pytest.mark.parametrize("kind", [nn.TAGConv, partial(nn.ChebConv, K=3)])
def test_a_checkpointed_layer_takes_one_path_on_a_deferred_tensor_and_a_plain_one(kind, edges):
    model, last, x = Model(), kind(8, 1).double(), features()

    def gradients():
        xs = {"paper": model(x, edges)}
        out = checkpoint(lambda xs: last(xs["paper"], edges), xs, use_reentrant=False)
        return model.gradients(out.square().sum())

    with as_stock():
        expected = gradients()
    torch.testing.assert_close(gradients(), expected)


def test_an_inference_tensor_is_not_saved(edges):
    with torch.inference_mode():
        x = features()
    with pytest.raises(RuntimeError, match="Inference tensors cannot be saved"):
        Model(nn.GCNConv)(x, edges)
