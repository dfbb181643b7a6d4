"""A deferred tensor is the input of torch's compilers and tracers, or is held by what they get."""

from unittest import mock

import pytest
import torch
from deferral import always_deferring
from torch import Tensor
from torch.fx.experimental.proxy_tensor import make_fx
from torch_geometric import nn
from trimming import sparse_graph

from edgewise.fusion.deferred import switches
from edgewise.fusion.deferred.tensor import is_deferred

pytestmark = [pytest.mark.lengthy, pytest.mark.filterwarnings("ignore")]


def head(x: Tensor) -> Tensor:
    return x.tanh()[:5] * x.shape[1]


def of_list(parts: list[Tensor]) -> Tensor:
    return head(parts[0])


class Head(torch.nn.Module):
    def forward(self, x):
        return head(x)


def _compiled(function, **options):
    return torch.compile(function, backend="aot_eager", **options)


def _held(x):
    module = Head()
    module.held = x
    return _compiled(lambda: head(module.held), fullgraph=True)()


def _traced_with_attribute(x):
    class Holder(torch.nn.Module):
        def forward(self, y):
            return y * head(self.held)

    module, one = Holder(), torch.ones(1)
    module.held = x
    return torch.jit.trace(module, one)(one)


# Each gets a first tensor, and gives a function to call on that and on later ones.
COMPILERS = {
    "compile": lambda x: _compiled(head),
    "fullgraph": lambda x: _compiled(Head(), fullgraph=True, dynamic=True),
    "attribute": lambda x: _held,
    "export": lambda x: torch.export.export(Head(), (x,), strict=False).module(),
    "strict export": lambda x: torch.export.export(Head(), (x,), strict=True).module(),
    "make_fx": lambda x: make_fx(head)(x),
    "fake": lambda x: make_fx(head, tracing_mode="fake")(x),
    "fx": lambda x: torch.fx.symbolic_trace(Head()),
    "trace": lambda x: torch.jit.trace(head, x),
    "closure": lambda _: (
        lambda x: torch.jit.trace(lambda y: y * head(x), torch.ones(1))(torch.ones(1))
    ),
    "holder": lambda _: _traced_with_attribute,
    "script": lambda x: torch.jit.script(head),
    "list": lambda _: lambda x: torch.jit.script(of_list)([x]),
}


@pytest.mark.parametrize("name", COMPILERS)
@pytest.mark.parametrize("rows", [None, 9])
def test_first_and_later_calls(name, rows):
    if name in ("trace", "closure", "holder", "script", "list") and not hasattr(
        torch.jit, "script"
    ):
        pytest.skip("this torch has no TorchScript")
    conv, graphs = nn.SAGEConv(8, 4).double(), [sparse_graph() for _ in range(3)]
    conv.requires_grad_(name not in ("closure", "holder"))
    has_compiled, held = switches.has_compiled, []

    def outputs():
        held[:] = [conv(*graph) for graph in graphs]  # Or else a slice would be plain.
        return [out if rows is None else out[:rows] for out in held]

    def outcome(results):
        out = torch.stack(results)
        return out, out.requires_grad and torch.autograd.grad(out.sum(), [*conv.parameters()])

    expected = outcome([head(x) for x in outputs()])
    torch.compiler.reset()
    with always_deferring(), mock.patch.object(switches, "has_compiled", has_compiled):
        given = outputs()
        assert all(map(is_deferred, given))
        function = COMPILERS[name](given[0])
        torch.testing.assert_close(outcome([function(x) for x in given]), expected)
        torch.testing.assert_close(outcome([function(x) for x in outputs()]), expected)
    torch.compiler.reset()
