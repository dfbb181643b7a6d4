"""Which rows are computed, what the report says of them, and the switch."""

import inspect
from concurrent.futures import ThreadPoolExecutor
from functools import wraps
from threading import Barrier
from unittest import mock

import pytest
import torch
from deferral import NODES, Model, as_stock, environment, features, sampled_edges, scattered_edges
from torch.nn import functional
from torch_geometric import nn

import edgewise as ew
from edgewise.fusion.deferred.tensor import is_deferred
from edgewise.pyg import records

pytestmark = pytest.mark.usefixtures("deferring")

KINDS = [nn.SAGEConv, nn.GCNConv, nn.GATConv, nn.GATv2Conv, nn.TransformerConv]


def computed(model):
    return [records.rows_of(layer).computed for layer in (model.first, model.second)]


def ring():
    """Each node reads the seventh after it."""
    targets = torch.arange(NODES)
    return torch.stack([(targets + 7) % NODES, targets])


@pytest.mark.parametrize("kind", KINDS)
def test_no_row_is_computed_twice(kind):
    model, x = Model(kind), features()
    out = model(x, ring())
    assert computed(model) == [0, 0]
    reads = [slice(3), slice(2), torch.tensor([1, 100, 100]), slice(2, 4), torch.tensor([100, 3])]
    found = []
    for index, count in zip(reads, [3, 3, 4, 5, 5], strict=True):
        found.append(out[index])
        assert computed(model) == [2 * count, count]
    with as_stock():
        expected = model(x, ring())
    torch.testing.assert_close(found, [expected[index] for index in reads])


@pytest.mark.parametrize("learns", [False, True])
def test_reading_everything_later_keeps_the_rows_that_were_read(learns):
    model = Model(nn.GATConv).requires_grad_(learns)
    out = model(features(), ring())
    first = out[torch.arange(10)]
    assert torch.equal(out.contiguous().t()[:, :10].t(), first)
    assert max(computed(model)) <= (2 * NODES if learns else NODES)


def test_a_loop_over_the_rows_soon_computes_them_all():
    out = Model().requires_grad_(False)(features(), ring())
    for row in range(8):
        out[row]
    assert not is_deferred(out)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("edges_for", [sampled_edges, scattered_edges])
@pytest.mark.parametrize("rows", [slice(20), slice(None)])
def test_repeating_a_call_repeats_its_bits(kind, edges_for, rows):
    model, x, edges = Model(kind).float(), features().float(), edges_for(NODES, NODES)

    def step():
        out = model(x, edges)[rows]
        return out, model.gradients(out.square().sum())

    first = step()
    for _ in range(4):
        torch.testing.assert_close(step(), first, rtol=0, atol=0)


def test_the_report_gives_the_shares():
    model = Model()
    model(features(), ring())[:3]
    report = ew.report(model)
    assert [(row.computed, row.forced_by) for row in report.layers] == [(0.02, ""), (0.01, "")]
    assert repr(report).splitlines()[-2:] == ["first     2.0%", "second    1.0%"]


@pytest.mark.parametrize(
    ("read", "name"), [(lambda x: x.cumsum(0), "cumsum"), (lambda x: x.grad_fn, "grad_fn")]
)
def test_the_report_gives_the_line_that_needed_every_row(read, name):
    model = Model()
    read(model(features(), ring()))
    cause = f"`{name}` at {__file__}:{inspect.getsourcelines(read)[1]}"
    assert [(row.computed, row.forced_by) for row in ew.report(model).layers] == [(1, cause)] * 2
    assert repr(ew.report(model)).endswith(f"100.0%  all were needed by {cause}")


@pytest.mark.parametrize(("choice", "defers"), [("0", False), ("1", True), ("", True)])
def test_the_switch(choice, defers):
    model = Model()
    with environment(EDGEWISE_DEFER=choice):
        assert is_deferred(model(features(), ring())) == defers
    assert (ew.report(model).layers[0].computed is not None) == defers


@pytest.mark.parametrize("variable", ["EDGEWISE_DEFER", "EDGEWISE_KEEP_AGGREGATES"])
def test_a_bad_value_of_a_switch_is_an_error(variable):
    x = features()
    with environment(**{variable: "off"}), pytest.raises(ValueError, match=f"{variable} is 'off'"):
        Model()(x, ring())[:3]


def test_a_skip_connection_beside_a_layer_has_the_values_of_its_call():
    layer, skip = nn.SAGEConv(256, 8).double(), torch.nn.Linear(256, 8).double()
    x = torch.randn(NODES, 256, dtype=torch.float64)
    with as_stock():
        expected = (layer(x, ring()) + skip(x + 1))[:5]
    out = layer(x, ring())
    x.numpy()[...] += 1
    skipped = skip(x)
    x.numpy()[...] = skip.weight.detach().numpy()[...] = 0
    assert is_deferred(skipped)
    torch.testing.assert_close((out + skipped)[:5], expected)


def test_a_very_long_expression_draws_as_eager_code_does():
    layer, x = Model().first, features()

    def outcome():
        torch.manual_seed(0)
        out = layer(x, ring())
        for _ in range(270):
            functional.dropout(out, 0.001, inplace=True)
        return out[:5], torch.rand(1)

    with as_stock():
        expected = outcome()
    torch.testing.assert_close(outcome(), expected)


def test_facts_compute_nothing():
    out = Model()(features(), ring())
    facts = len(out), out.size(1), out.requires_grad, torch.numel(out), torch.is_floating_point(out)
    assert facts == (NODES, 8, True, 8 * NODES, True)
    assert torch.is_tensor(out)
    assert is_deferred(out)


WRAPPED = [
    (functional, "relu", lambda x: functional.relu(x)),
    (functional, "dropout", lambda x: functional.dropout(x, 0.0)),
    (functional, "tanhshrink", lambda x: functional.tanhshrink(x)),
    (functional, "threshold", lambda x: functional.threshold(x, 0.1, 2)),
    (functional, "pad", lambda x: functional.pad(x, (1, 1))),
    (torch.Tensor, "norm", lambda x: x.norm(dim=1)),
    (torch, "relu", lambda x: torch.relu(x)),
    (torch.Tensor, "add", lambda x: x.add(x)),
    (torch.Tensor, "add", lambda x: torch.Tensor.add(x, x)),
    (torch.Tensor, "add", lambda x: torch.ones(1).add(x)),
    (torch.Tensor, "__mul__", lambda x: x * 3),
    (torch.Tensor, "__rsub__", lambda x: 3 - x),
]


@pytest.mark.parametrize("dress", [lambda _: lambda wrapper: wrapper, wraps])
@pytest.mark.parametrize(("home", "name", "call"), WRAPPED)
def test_a_programs_wrapper_runs_once(home, name, call, dress, monkeypatch):
    layer, x, stock, calls = Model().first, features(), getattr(home, name), []

    def wrapper(*args, **kwargs):
        calls.append(name)
        return stock(*args, **kwargs).neg()

    with as_stock():
        expected = -call(layer(x, ring()))[:5]
    out = layer(x, ring())
    monkeypatch.setattr(home, name, dress(stock)(wrapper))
    torch.testing.assert_close(call(out)[:5], expected)
    assert calls == [name]


def test_a_mock_is_called_once():
    out = Model()(features(), ring())
    with mock.patch.object(functional, "relu", wraps=functional.relu) as relu:
        assert is_deferred(functional.relu(out))
    assert relu.call_count == 1


def test_threads_may_read_one_result_at_once():
    model, x, together = Model(), features(), Barrier(4)
    with as_stock():
        expected = model(x, ring())
    reads = [lambda x: x[:5] * 2, lambda x: x.sum(0), lambda x: x.relu()[7], lambda x: x[9:20].t()]

    def read(out, how):
        together.wait()
        return how(out)

    with ThreadPoolExecutor(4) as threads:
        for _ in range(10):
            found = list(threads.map(read, [model(x, ring())] * 4, reads))
            torch.testing.assert_close(found, [how(expected) for how in reads])


@pytest.mark.parametrize("draw", [sampled_edges, scattered_edges])
@pytest.mark.parametrize("switches", ["01", "10"])
def test_calls_with_and_without_deferral_share_a_graph(draw, switches, monkeypatch):
    monkeypatch.setattr("edgewise.ops.zeros.linear._LEAST_PRODUCTS", 0)
    model, x, edges = Model(), features(), draw(NODES, NODES)
    with as_stock():
        expected = model(x, edges)[:9]
    for switch in switches:
        with environment(EDGEWISE_DEFER=switch):
            torch.testing.assert_close(model(x, edges)[:9], expected)


def test_a_profiler_that_records_shapes_changes_nothing():
    model, x, edges = Model(), features(), sampled_edges(NODES, NODES)

    def run():
        out = model(x, edges)
        first, column = out[:5], out.view(NODES, 2, -1)
        loss = first.sum() + column.cumsum(0).sum() + model(x, edges)[:7].square().sum()
        return loss, *model.gradients(loss)

    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU], record_shapes=True
    ):
        found = run()
    torch.testing.assert_close(found, run())
