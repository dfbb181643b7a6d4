"""Threads, forks, memory and the choice of instruction set."""

import re
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from reference import random_edges, run_python

import edgewise as ew
from edgewise import _native
from edgewise.dispatch import runtime

POOLS = ["torch", "openmp", "own"]


@pytest.fixture(params=POOLS)
def pool(request):
    threads = torch.get_num_threads()
    runtime.borrow_threads(request.param)
    yield
    runtime.borrow_threads()
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def workload():
    torch.manual_seed(1)
    edge_index = random_edges(3000, 3000, 150_000)
    edge_index[1, ::3] = 17
    x, weight = torch.randn(3000, 20, requires_grad=True), torch.randn(150_000, requires_grad=True)
    narrow, wide = torch.randn(150_000, 2), torch.randn(150_000, 40)

    def run():
        results = [ew.scatter(src, edge_index[1]) for src in (narrow, wide)]
        for reduce in ("mean", "max"):
            for graph in (edge_index, ew.Graph(edge_index, 3000)):
                out = ew.spmm(graph, x, weight, reduce)
                results += [out, *torch.autograd.grad(out, (x, weight), out)]
        return results

    return run


def assert_identical(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def test_results_do_not_depend_on_the_thread_count(pool, workload):
    torch.set_num_threads(1)
    expected = workload()
    for threads in (2, 5):
        torch.set_num_threads(threads)
        assert_identical(workload(), expected)


def test_calls_from_several_python_threads(pool, workload):
    with ThreadPoolExecutor(4) as threads:
        results = [future.result() for future in [threads.submit(workload) for _ in range(8)]]
    for result in results:
        assert_identical(result, workload())


@pytest.mark.skipif(
    sys.platform != "linux", reason="torch's pool is known to be reachable on Linux"
)
def test_torchs_own_threads_are_used():
    assert runtime.borrow_threads() == ("torch" if torch.__version__ >= (2, 10) else "openmp")


@pytest.mark.lengthy
def test_fork_after_parallel_work():
    result = run_python(f"""
        import os, signal, torch, edgewise as ew
        torch.set_num_threads(2)
        edge_index, x = torch.randint(5000, (2, 200_000)), torch.randn(5000, 32)
        from edgewise.dispatch import runtime
        for preference in {POOLS}:
            runtime.borrow_threads(preference)
            expected = ew.spmm(edge_index, x).numpy()
            if os.fork() == 0:
                signal.alarm(60)
                outputs = ew.spmm(edge_index, x), ew.spmm(ew.Graph(edge_index, 5000), x)
                os._exit(0 if all((out.numpy() == expected).all() for out in outputs) else 1)
            print(os.wait()[1])
    """)
    assert result.stdout == "0\n" * len(POOLS), result.stderr


def test_tensors_cross_as_capsules_too(workload):
    expected = workload()
    try:
        assert not runtime.connect_tensors(use_table=False)
        assert_identical(workload(), expected)
    finally:
        runtime.connect_tensors()


@pytest.mark.parametrize("features", [(1,), (5,), (2, 4)])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_results_do_not_change_as_a_graph_warms(features, is_sorted):
    edge_index = random_edges(2000, 2000, 20_000)
    graph = ew.Graph(edge_index[:, edge_index[1].argsort()] if is_sorted else edge_index, 2000)
    x, weight = torch.randn(2000, *features).half(), torch.randn(20_000, *features[:1]).half()
    first = ew.spmm(graph, x), ew.spmm(graph, x, weight)
    for _ in range(10):
        assert_identical((ew.spmm(graph, x), ew.spmm(graph, x, weight)), first)


@pytest.mark.lengthy
def test_choosing_the_instruction_set():
    last = _native.available_isas()[-1]
    result = run_python(f"""
        import os, sys, torch, edgewise as ew
        os.environ["EDGEWISE_ISA"] = "mmx"
        if os.fork() == 0:
            ew.instruction_set()
        os.wait()
        os.environ["EDGEWISE_ISA"] = {last!r}
        print(ew.instruction_set(), "torch_geometric" in sys.modules)
    """)
    assert result.stdout == f"{last} False\n"
    assert "ValueError: EDGEWISE_ISA: 'mmx' is not available" in result.stderr


@pytest.mark.lengthy
@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss counts KiB on Linux")
def test_message_passing_holds_no_messages():
    """One float32 message for each edge would be 512 bytes."""
    result = run_python("""
        import resource, torch, edgewise as ew
        def step(edge_index, weight):
            for reduce in ("sum", "mean", "max"):
                out = ew.spmm(edge_index, x, weight, reduce)
                torch.autograd.grad(out, (x, weight), out)
            out = ew.sddmm(edge_index, x, x)
            torch.autograd.grad(out, x, out)
        def peak():
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        edges, x = 2_000_000, torch.randn(2000, 128, requires_grad=True)
        edge_index, weight = torch.randint(2000, (2, edges)), torch.randn(edges, requires_grad=True)
        step(edge_index[:, :99], weight[:99])
        before = peak()
        step(edge_index, weight)
        print((peak() - before) / edges)
    """)
    assert float(result.stdout) < 80, result.stderr


@pytest.mark.slow
def test_offsets_past_two_to_the_31_elements():
    rows, width = 2**21 + 5, 1024
    x = torch.zeros(rows, width, dtype=torch.bfloat16)
    x[-1] = 3
    last = torch.tensor([rows - 1])
    assert ew.gather(x, last).tolist() == [[3] * width]
    assert ew.segment(x, torch.tensor([0, 5, rows]), "max")[:, -1].tolist() == [0, 3]
    assert ew.scatter(x, torch.arange(rows) % 2)[:, -1].tolist() == [3, 0]
    edge_index = torch.tensor([[rows - 1, rows - 1], [rows - 2, rows - 1]])
    assert ew.sddmm(edge_index, x, x).tolist() == [0, 9 * width]
    assert ew.spmm(edge_index, x)[-3:, -1].tolist() == [0, 3, 3]


@pytest.mark.slow
def test_more_than_two_to_the_31_rows():
    rows = 2**31 + 10
    src = torch.zeros(rows, dtype=torch.bfloat16)
    src[-2] = 7
    out, arg = ew.segment(src, torch.tensor([0, 3, rows]), "max", return_arg=True)
    assert (out.tolist(), arg.tolist()) == ([0, 7], [0, rows - 2])
    assert ew.gather(src, torch.tensor([rows - 2])).item() == 7


def test_no_two_headers_define_one_type():
    """No compiler would object, but the linker could then take either one's members for both."""
    root = Path(__file__).parents[3]
    types = Counter()
    for header in [*root.glob("include/**/*.h"), *root.glob("src/**/*.h")]:
        for scope, body in re.findall(
            r"(?ms)^namespace (\S+) \{$(.*?)^\}  // ", header.read_text()
        ):
            names = re.findall(r"(?m)^(?:struct|class|enum class) (\w+) [^;]", body)
            types.update(f"{scope}::{name}" for name in names)
    assert "edgewise::Graph" in types
    assert [name for name, count in types.items() if count > 1] == []
