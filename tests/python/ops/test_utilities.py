"""What holds for every graph and point-cloud utility."""

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._pytree import tree_leaves
from versions import has_old_compiler

import edgewise as ew
from edgewise.dispatch.samples import UTILITIES

NODES = 20_000
COMPILING = [name for name, utility in UTILITIES.items() if utility.compiles_whole]


@pytest.fixture(scope="module")
def inputs():
    torch.manual_seed(1)
    return torch.rand(NODES, 3), torch.randint(NODES, (2, 70_000))


def seeded(call, *inputs):
    torch.manual_seed(5)
    return [value.double() for value in tree_leaves(call(*inputs))]


@pytest.mark.parametrize("name", UTILITIES)
def test_threads_strides_and_index_width_change_nothing(name, inputs):
    call, threads = UTILITIES[name].run, torch.get_num_threads()
    copies = [value.t().contiguous().t() for value in (inputs[0], inputs[1].int())]
    try:
        torch.set_num_threads(1)
        expected = seeded(call, *inputs)
        torch.set_num_threads(3)
        torch.testing.assert_close(seeded(call, *copies), expected, rtol=0, atol=0)
    finally:
        torch.set_num_threads(threads)
    assert all(copy.equal(value.to(copy.dtype)) for copy, value in zip(copies, inputs, strict=True))


@pytest.mark.lengthy
@pytest.mark.parametrize("name", COMPILING)
def test_compiles_whole(name, inputs):
    if has_old_compiler and UTILITIES[name].run.__module__ == "edgewise.ops.sparse.samples":
        pytest.skip("this torch breaks the graph where a SparseMatrix is made")
    torch._dynamo.reset()
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        compiled = torch.compile(UTILITIES[name].run, fullgraph=True, backend="aot_eager")
        torch.testing.assert_close(seeded(compiled, *inputs), seeded(UTILITIES[name].run, *inputs))


@pytest.mark.parametrize("name", COMPILING)
def test_results_land_on_the_inputs_device(name, inputs):
    """With fake tensors, which carry a device but no data."""
    with FakeTensorMode(shape_env=ShapeEnv()):
        fakes = [torch.empty(v.shape, dtype=v.dtype, device="meta") for v in inputs]
        assert {value.device.type for value in tree_leaves(UTILITIES[name].run(*fakes))} == {"meta"}


def test_neighbours_under_func_transforms():
    def energy(x):
        edges = ew.knn_graph(x, 3)
        return (x[edges[0]] - x[edges[1]]).square().sum()

    x = torch.rand(2, 20, 3, requires_grad=True)
    expected = torch.autograd.grad(energy(x[0]) + energy(x[1]), x)[0]
    torch.testing.assert_close(torch.vmap(torch.func.grad(energy))(x), expected)
