import pytest
import torch
from op_cases import CASES, make, value_and_gradients
from torch.utils._python_dispatch import TorchDispatchMode

import edgewise as ew
from edgewise.dispatch import samples

EDGE_INDEX, INDEX = samples.EDGE_INDEX(), samples.INDEX()
each_case = pytest.mark.parametrize("name", CASES)


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


@pytest.fixture
def sizes_from_data():
    """Older versions of torch need these even with fullgraph=True."""
    with torch._dynamo.config.patch(
        capture_scalar_outputs=True, capture_dynamic_output_shape_ops=True
    ):
        yield


class Calls(TorchDispatchMode):
    """Records the calls of Edgewise's registered ops."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "edgewise":
            self.seen.append((op, args))
        return op(*args, **(kwargs or {}))


class Wrapper(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


@pytest.mark.lengthy
@each_case
def test_opcheck(name):
    with Calls() as calls:
        value_and_gradients(*make(name))
    assert calls.seen
    for op, args in dict(calls.seen).items():
        learns = "backward" not in op.name()
        fresh = [
            arg.detach().clone().requires_grad_(learns and arg.requires_grad)
            if isinstance(arg, torch.Tensor)
            else arg
            for arg in args
        ]
        torch.library.opcheck(op, tuple(fresh))


def test_index_sort_compiles_and_passes_opcheck():
    torch.library.opcheck(torch.ops.edgewise.index_sort.default, (INDEX,))
    compiled = torch.compile(ew.index_sort, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(INDEX), ew.index_sort(INDEX))


@pytest.mark.lengthy
@each_case
def test_fullgraph(name, request):
    if samples.SAMPLES[name].is_sized_by_data:
        request.getfixturevalue("sizes_from_data")
    function, inputs = make(name)
    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(
        value_and_gradients(compiled, inputs), value_and_gradients(function, inputs)
    )


@each_case
def test_export(name):
    function, inputs = make(name)
    program = torch.export.export(Wrapper(function), inputs, strict=False)
    assert "torch.ops.edgewise" in program.graph_module.code
    others = make(name)[1]
    torch.testing.assert_close(program.module()(*others), function(*others))


@pytest.mark.lengthy
def test_inductor_with_changing_shapes():
    def attend(x, edge_index):
        graph = ew.Graph(edge_index, x.shape[0])
        alpha = ew.softmax(ew.sddmm(graph, x, x), edge_index[1], num_nodes=x.shape[0])
        return ew.spmm(graph, x.tanh(), alpha) + ew.spmm(edge_index, x, reduce="max")

    compiled = torch.compile(attend, fullgraph=True, dynamic=True)
    for attempt, (nodes, edges) in enumerate([(9, 40), (13, 77)]):
        x, edge_index = torch.randn(nodes, 5, requires_grad=True), torch.randint(nodes, (2, edges))
        with torch._dynamo.config.patch(error_on_recompile=attempt > 0):
            actual = value_and_gradients(lambda x, edges=edge_index: compiled(x, edges), (x,))
        expected = value_and_gradients(lambda x, edges=edge_index: attend(x, edges), (x,))
        torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "std"])
def test_a_size_read_from_the_index(sizes_from_data, reduce):
    def pool(x, index):
        return ew.scatter(x, index, reduce=reduce)

    compiled = torch.compile(pool, fullgraph=True, backend="aot_eager")
    x = torch.randn(7, 2, requires_grad=True)
    for index in (INDEX, INDEX * 2):
        torch.testing.assert_close(
            value_and_gradients(lambda x, index=index: compiled(x, index), (x,)),
            value_and_gradients(lambda x, index=index: pool(x, index), (x,)),
        )


def test_compiled_code_still_checks_indices():
    compiled = torch.compile(ew.spmm, fullgraph=True, backend="aot_eager")
    with pytest.raises(IndexError, match="is 4"):
        compiled(EDGE_INDEX, torch.ones(4, 2))


def test_func_grad_inside_compile():
    gradient = torch.func.grad(lambda x: ew.spmm(EDGE_INDEX, x, reduce="max").square().sum())
    x = torch.randn(5, 2)
    torch.testing.assert_close(
        torch.compile(gradient, fullgraph=True, backend="aot_eager")(x), gradient(x)
    )
