"""Going before torch's built-in functions must not show, but in what an attempt serves."""

import pickle
import threading
from functools import partial

import pytest
import torch
from support.switching import switched_on
from torch import Tensor
from torch.overrides import TorchFunctionMode

from edgewise import _native
from edgewise.pyg.everywhere.placing import Large, before_builtin

FUNCTION, METHOD = torch.kron, Tensor.kron  # Nothing else hooks them.
IDENTITIES = hash(FUNCTION), hash(METHOD), repr(FUNCTION), repr(METHOD)
SMALL, LARGE = torch.ones(2), torch.ones(3)
INDEX_SELECT = torch._C._VariableFunctions.index_select  # PyG wraps `torch.index_select`.
attempts = []


def attempt(*args, **kwargs):
    return attempts[-1](*args, **kwargs) if attempts else None


@pytest.fixture
def answer():
    """Takes what to attempt for the rest of the test."""
    before_builtin(FUNCTION, attempt)
    before_builtin(METHOD, attempt, Large(1, 3))
    yield attempts.append
    attempts.clear()


def echo(*args, **kwargs):
    return len(args), list(kwargs)


def test_the_functions_stay_the_same_objects(answer):
    assert (torch.kron, Tensor.kron) == (FUNCTION, METHOD)
    assert (hash(FUNCTION), hash(METHOD), repr(FUNCTION), repr(METHOD)) == IDENTITIES
    assert pickle.loads(pickle.dumps(FUNCTION)) is FUNCTION


def test_every_way_to_call_reaches_the_attempt_or_else_torch(answer):
    def calls():
        return [
            torch.kron(SMALL, LARGE),
            torch.kron(*[SMALL, LARGE]),
            SMALL.kron(LARGE),
            Tensor.kron(SMALL, LARGE),
            torch.kron(SMALL, other=LARGE),
            partial(torch.kron, other=LARGE)(SMALL),
            Tensor.kron(SMALL, other=LARGE),
        ]

    assert [out.tolist() for out in calls()] == [[1] * 6] * 7
    answer(echo)
    for _ in range(100):  # The interpreter specializes a call that it has made often.
        assert calls() == [(2, [])] * 4 + [(1, ["other"])] * 3


def test_a_small_argument_goes_straight_to_torch(answer):
    answer(echo)
    assert METHOD(LARGE, SMALL).shape == (6,)
    assert METHOD(LARGE, torch.nn.Parameter(LARGE)) == (2, [])
    with pytest.raises(TypeError, match="must be Tensor, not list"):
        LARGE.kron([1, 2, 3])


def test_what_the_interpreter_could_call_unseen_is_refused():
    for function in (len, Tensor.numel, echo):
        assert not _native.intercept_calls(function, echo, None)


def test_errors_pass_through_and_leave_the_hook_working(answer):
    with pytest.raises(TypeError, match=r"kron\(\)"):
        torch.kron(SMALL, wrong=LARGE)
    answer(lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        torch.kron(SMALL, LARGE)
    answer(echo)
    assert torch.kron(SMALL, LARGE) == (2, [])


def test_an_attempt_reaches_torch_while_other_threads_reach_the_attempt(answer):
    found = []

    def doubled(left, right):
        if left is SMALL:
            other = threading.Thread(target=lambda: found.append(torch.kron(LARGE, LARGE)))
            other.start()
            other.join()
        return 2 * torch.kron(left, right)

    answer(doubled)
    assert torch.kron(SMALL, LARGE).tolist() == [2] * 6
    assert found[0].tolist() == [2] * 9


def reads(x, index):
    rows = x[index] + x.index_select(0, index) + INDEX_SELECT(x, 0, index)
    return rows + torch.nn.functional.embedding(index, x)


@pytest.fixture
def operands():
    """Large enough for every hook on indexing."""
    return torch.randn(9, 32, requires_grad=True), torch.randint(9, (4000,))


def alike_when_switched_on(observe):
    expected = observe()
    with switched_on():
        assert observe() == expected
    return expected


def test_tensors_do_not_become_sequences():
    with switched_on():
        assert torch.tensor([torch.tensor(1.0), torch.tensor(2.0)]).tolist() == [1, 2]
        assert "__getitem__" not in vars(Tensor)


def test_a_programs_own_subscript_takes_effect(operands):
    class Own(torch.nn.Parameter):
        def __getitem__(self, index):
            return "own"

    x, index = operands
    with switched_on():
        assert Own(x)[index] == "own"


@pytest.mark.parametrize("watched", ["source", "index", "all"])
def test_torch_function_sees_the_same_calls(operands, watched):
    x, index = operands
    seen = []

    class Logged(Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            seen.append(func)
            return super().__torch_function__(func, types, args, kwargs)

    class Logging(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            seen.append(func)
            return func(*args, **(kwargs or {}))

    def observe():
        seen.clear()
        if watched == "source":
            reads(x.as_subclass(Logged), index)
        elif watched == "index":
            reads(x, index.as_subclass(Logged))
        else:
            with Logging():
                reads(x, index)
        return list(seen)

    assert INDEX_SELECT in alike_when_switched_on(observe)


def test_tracers_record_torchs_own_functions(operands):
    from torch.fx.experimental.proxy_tensor import make_fx

    def observe():
        graphs = torch.fx.symbolic_trace(reads), make_fx(reads)(*operands)
        return [[node.target for node in each.graph.nodes] for each in graphs]

    assert torch.ops.aten.index.Tensor in alike_when_switched_on(observe)[1]


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this torch has no TorchScript")
@pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated")
def test_torchscript_records_torchs_own_functions(operands):
    def observe():
        programs = torch.jit.trace(reads, operands), torch.jit.script(reads)
        return [[node.kind() for node in each.inlined_graph.nodes()] for each in programs]

    assert all("aten::embedding" in kinds for kinds in alike_when_switched_on(observe))


def test_transforms_and_meta_tensors_get_torchs_own_functions(operands):
    x, index = operands

    def observe():
        found = [
            torch.vmap(reads, (0, None))(x.expand(2, -1, -1), index),
            torch.vmap(reads, (None, 0))(x, index.expand(2, -1)),
            torch.func.grad(lambda x: reads(x, index).sum())(x),
            torch.func.jvp(lambda x: reads(x, index), (x,), (x,))[1],
        ]
        on_meta = reads(x.to("meta"), index.to("meta")), x.to("meta")[index]
        return [each.sum().item() for each in found], [each.grad_fn.name() for each in on_meta]

    alike_when_switched_on(observe)


@pytest.mark.lengthy
def test_the_compiler_makes_the_same_graphs_and_no_more(operands):
    def eagerly(x, index):
        return reads(x, index)

    def broken(x, index):
        rows = reads(x, index)
        torch._dynamo.graph_break()
        return rows + torch.compiler.disable(eagerly, recursive=False)(x, index) + x[index]

    def observe():
        graphs = []

        def backend(graph, _):
            graphs.append([str(node.target) for node in graph.graph.nodes])
            return graph.forward

        torch._dynamo.reset()
        torch._dynamo.utils.counters.clear()
        compiled = torch.compile(broken, backend=backend)
        for _ in range(2):
            torch.testing.assert_close(compiled(*operands), broken(*operands))
        return graphs, dict(torch._dynamo.utils.counters["frames"])

    graphs, _ = alike_when_switched_on(observe)
    assert len(graphs) > 1
