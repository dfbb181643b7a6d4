"""What holds for every op, because it is declared."""

import gc
import weakref
from pathlib import Path

import pytest
import torch
from op_cases import CASES, make, value_and_gradients
from reference import run_python
from torch.utils._python_dispatch import TorchDispatchMode

from edgewise.dispatch import checking, modes
from edgewise.dispatch.op import OPS, routed_ops
from edgewise.dispatch.samples import SAMPLES, UTILITIES
from edgewise.graph.edges import Edges
from edgewise.ops.spmm.primitives import Spmm

RELEASED = Path(__file__).parents[1] / "data" / "version-1" / "schemas.txt"


class Reached(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        self.names.add(op.name().removeprefix("edgewise::"))
        return op(*args, **(kwargs or {}))


def test_the_samples_reach_every_op():
    x, edges = torch.rand(100, 3, requires_grad=True), torch.randint(100, (2, 300))
    with Reached() as reached:
        for name in SAMPLES:
            if name in CASES:
                value_and_gradients(*make(name))
            else:
                SAMPLES[name].on(torch.device("cpu"))()
        for utility in UTILITIES.values():
            utility.run(x, edges)
    assert set(OPS) - reached.names == set()


def test_every_op_follows_a_route_that_a_sample_checks():
    assert {op.owner for op in OPS.values()} <= set(OPS)
    assert "spmm" in routed_ops()
    assert set(routed_ops()) <= set(SAMPLES)


def test_an_op_without_a_sample_takes_no_route(monkeypatch):
    monkeypatch.delitem(SAMPLES, "gather")
    with pytest.raises(NotImplementedError, match="gather has no sample"):
        checking.choose("gather", torch.device("meta"), ["portable", "host"])


@pytest.mark.parametrize("name", CASES)
def test_the_portable_form_equals_the_kernel(name, monkeypatch):
    function, inputs = make(name)
    expected = value_and_gradients(function, inputs)
    monkeypatch.setattr(modes, "has_plain_memory", lambda tensor: False)
    torch.testing.assert_close(value_and_gradients(function, inputs), expected)


def test_the_backward_pass_lets_go_of_every_operand():
    x, weight = (torch.rand(size, requires_grad=True) for size in (3, 2))
    operands = torch.tensor([[0, 1], [1, 2]]), x * 2, weight * 2
    watchers = [weakref.ref(tensor.untyped_storage()) for tensor in operands]
    loss = Spmm(Edges(operands[0], 3, 3), *operands[1:]).run().sum()
    del operands
    assert all(watcher() is not None for watcher in watchers)
    loss.backward()
    gc.collect()
    assert [watcher() for watcher in watchers] == [None] * 3


@pytest.mark.lengthy
def test_every_released_schema_still_takes_its_calls():
    """Exported programs name them. The stand-ins' own need only be there with the stand-ins."""
    done = run_python(f"""
        import edgewise, torch
        early = set(torch._C._dispatch_get_all_op_names())
        edgewise.install()
        import pyg_lib, torch_cluster, torch_scatter, torch_sparse
        from edgewise.dispatch.op import OPS
        assert {{f"edgewise::{{name}}" for name in OPS}} <= early
        for line in open({str(RELEASED)!r}):
            old = torch._C.parse_schema(line)
            new = getattr(torch.ops.edgewise, old.name.removeprefix("edgewise::")).default._schema
            assert new.is_backward_compatible_with(old), (str(old), str(new))
            print(old.name)
    """)
    assert done.stdout.count("\n") == len(RELEASED.read_text().splitlines()), done.stderr
