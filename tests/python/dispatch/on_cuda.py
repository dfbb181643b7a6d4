"""The CUDA kernels through the public ops: on a GPU, or with TEST_DEVICE=emulated."""

import gc
import os
import subprocess
import sys
import warnings
import weakref
from pathlib import Path

import pytest
import torch
from device_steps import LAYERS, VARIANTS, arguments_for, moved
from graphs import one_type
from on_device import DEVICE, NAME, assert_same
from torch.utils._pytree import tree_leaves

import edgewise as ew
from edgewise.dispatch import cuda, routes, tuning
from edgewise.dispatch.checking import choose, departure, pull_evenly
from edgewise.dispatch.op import OPS, routed_ops
from edgewise.dispatch.samples import KERNEL_SAMPLES
from edgewise.graph import device_plans, plans
from edgewise.graph.edges import Edges
from edgewise.ops.attention.primitives import Attention
from edgewise.ops.spmm.cuda import with_loops
from edgewise.ops.spmm.primitives import Spmm

only_hardware = pytest.mark.skipif(NAME != "cuda", reason="it needs a GPU")
NATIVE = [name for name in routed_ops() if "native" in OPS[name].routes]
NODES, EDGES = (3000, 400_000) if NAME == "cuda" else (40, 700)


def skewed_edges():
    return (torch.rand(2, EDGES) ** 4 * (NODES - 1)).long()


def everything(edges, x, weight):
    """Every kernel, forward and backward, on a prebuilt graph."""
    heads = x.view(NODES, 1, -1)
    outputs = [ew.spmm(edges, x, weight, how) for how in ("sum", "mean", "min", "max")]
    outputs += [ew.sddmm(edges, x, x), ew.gatv2_attention(edges, heads, heads, heads[0] / 64)]
    return [*outputs, *torch.autograd.grad(sum(out.sum() for out in outputs), (x, weight))]


def operands(width, dtype=torch.float32, device=DEVICE):
    torch.manual_seed(1)
    drawn = (torch.randint(-4, 5, shape) / 4 for shape in ((NODES, width), (EDGES,)))
    return [x.to(dtype).to(device).requires_grad_() for x in drawn]


@pytest.fixture
def calls(monkeypatch):
    seen, extension = [], cuda.driver.extension()

    class Recording:
        def __getattr__(self, name):
            seen.append(name)
            return getattr(extension, name)

    for op in NATIVE:
        routes.choice_for(op, str(DEVICE))
    monkeypatch.setattr(cuda.driver, "extension", Recording)
    return seen


def test_every_op_takes_the_native_route():
    assert {*NATIVE} == {*KERNEL_SAMPLES} >= {"reduce", "softmax", "spmm", "sddmm", "attention"}
    assert {routes.route_for(op, str(DEVICE)) for op in NATIVE} == {"native"}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("width", [1, 6, 32, 47])
def test_a_skewed_graph_equals_the_cpu(width, dtype):
    edges = skewed_edges()
    expected = everything(edges, *operands(width, dtype, "cpu"))
    actual = everything(ew.Graph(edges.to(DEVICE), NODES), *operands(width, dtype))
    for ours, theirs in zip(actual, expected, strict=True):
        error = (ours.cpu().float() - theirs.float()).nan_to_num(0).abs().max()
        assert error <= theirs.abs().max().float() * max(1e-4, 4 * torch.finfo(dtype).eps)
        assert ours.cpu().isnan().equal(theirs.isnan())


def test_a_graph_is_planned_once(calls):
    graph = ew.Graph(skewed_edges().to(DEVICE), NODES)
    everything(graph, *operands(4))
    assert calls.count("plan") == 2


@pytest.mark.parametrize("op", NATIVE)
def test_sanitized_sample(op):
    """Between them, these launch every kernel on more than one tile, and little else."""
    assert choose(op, DEVICE, ["native"]).faults == ()


def test_determinism_takes_no_kernel_out_of_use(monkeypatch):
    monkeypatch.setattr(routes, "choices", {})
    x, index = torch.tensor([2, 3, 5]).to(DEVICE), torch.tensor([1, 0, 1]).to(DEVICE)
    torch.use_deterministic_algorithms(True)
    try:
        assert {routes.route_for(op, str(DEVICE)) for op in NATIVE} == {"native"}
        for values in (x, x.float()):
            assert ew.scatter(values, index, 0, 3, "mul").tolist() == [3, 10, 1]
    finally:
        torch.use_deterministic_algorithms(False)


def test_the_first_check_sees_a_fault_beyond_the_first_tile(monkeypatch):
    def shortened(index, rows, planned=device_plans.segments_of):
        segments = planned(index, rows)
        return segments._replace(ptr=segments.ptr.clamp(max=1024))

    monkeypatch.setattr(device_plans, "segments_of", shortened)
    assert "were off" in choose("reduce", DEVICE, ["native"]).faults[0]


def test_nothing_waits_for_the_garbage_collector():
    edges, (x, weight) = skewed_edges().to(DEVICE), operands(8)
    gc.disable()
    try:
        everything(edges, x, weight)
        ew.softmax(weight, edges[1], num_nodes=NODES)
        plans = [plan for entry in device_plans._entries.values() for plan in entry.plans if plan]
        held = [weakref.ref(each) for each in (edges, x, weight, plans[-1], plans[-1].sorted_from)]
        del edges, x, weight, plans
        assert [each() for each in held] == [None] * 5
    finally:
        gc.enable()


def test_plans_keep_to_the_cache_limit(monkeypatch):
    monkeypatch.setattr(plans, "_cache_limit", 2 * 3.5 * (40 * EDGES + 24 * NODES))
    graphs, (x, _) = [skewed_edges().to(DEVICE) for _ in range(6)], operands(1)
    for edges in graphs:
        ew.spmm(edges, x)
    assert len(device_plans._entries) == 3


@pytest.mark.parametrize("how", ["sum", "mean", "max"])
def test_a_plan_is_never_used_for_changed_edges(how):
    """Both backward passes come after the write, which leaves no trace on the tensor."""

    def results(device):
        edges, (x, weight) = versions[0].to(device, copy=True), operands(4, device=device)
        outputs = []
        for contents in versions:
            edges.data.copy_(contents)
            outputs.append(ew.spmm(edges, x, weight, how))
        found = [torch.autograd.grad(out.square().sum(), (x, weight)) for out in outputs]
        return [
            part.cpu() for out, parts in zip(outputs, found, strict=True) for part in (out, *parts)
        ]

    versions = [skewed_edges()] * 2
    versions[1] = versions[0].clone()
    versions[1][1, -1] = (versions[0][1, -1] + 1) % NODES
    versions += [skewed_edges(), versions[0]]
    for ours, theirs in zip(results(DEVICE), results("cpu"), strict=True):
        assert departure(ours, theirs) < 1e-4


def test_edges_of_any_layout():
    edges, x = torch.randint(NODES, (900, 2)), torch.randn(NODES, 3)
    for view in (torch.t, lambda e: e.t().contiguous()[:, 5:700], lambda e: e.int().t()[:, ::3]):
        for op in (lambda e, x: ew.spmm(e, x), lambda e, x: ew.sddmm(e, x, x)):
            assert_same(op(view(edges.to(DEVICE)), x.to(DEVICE)).cpu(), op(view(edges), x))
    assert ew.spmm(edges.t()[:, :0].to(DEVICE), x.to(DEVICE)).count_nonzero() == 0


def test_cusparse_takes_the_widths_that_it_was_found_to_win(monkeypatch, calls):
    def results(device):
        x, weight = operands(12, device=device)
        outputs = [ew.spmm(edges.to(device), x, given) for given in (weight, None)]
        found = torch.autograd.grad(sum(out.square().sum() for out in outputs), (x, weight))
        return [part.cpu() for part in (*outputs, *found)]

    edges = skewed_edges()
    monkeypatch.setattr(tuning, "cusparse_widths", {8})
    monkeypatch.setattr(tuning, "LEAST_FOR_CUSPARSE", EDGES)
    assert max(map(departure, results(DEVICE), results("cpu"))) < 1e-4
    assert "reduce" not in calls
    ew.spmm(edges.to(DEVICE), operands(16)[0])
    assert "reduce" in calls


@pytest.mark.parametrize("width", [6, 16])
@pytest.mark.parametrize("name", LAYERS | VARIANTS)
def test_fused_layers_equal_stock(name, width, monkeypatch):
    def results(layer, device):
        torch.manual_seed(0)
        arguments = arguments_for(takes, "tiny", width, device)
        out = layer.eval()(*arguments)
        outputs = [x for x in tree_leaves(out) if x.is_floating_point()]
        leaves = [x for x in (*arguments, *layer.parameters()) if getattr(x, "requires_grad", 0)]
        found = torch.autograd.grad(pull_evenly(outputs), leaves, materialize_grads=True)
        return [x.cpu() for x in (*outputs, *found)]

    monkeypatch.setattr(routes, "_forced", {(None, None): "native"})
    make, takes = (LAYERS | VARIANTS)[name]
    stock = make(width)
    fused = ew.accelerate(moved(stock, DEVICE))
    assert_same(results(fused, DEVICE), results(stock, "cpu"))
    assert ew.report(fused).layers[0].fused_calls == 1


@pytest.mark.parametrize("report", ["applied", "softmax"])
@pytest.mark.parametrize("score", ["gat", "gatv2", "dot"])
def test_attention_drops_what_the_cpu_does(score, report):
    def results(device):
        torch.manual_seed(0)
        keys = () if score == "gat" else (4,)
        shapes = (NODES, 2, *keys), (NODES, 2, *keys), (NODES, 2, 4), (1, 2, 4)
        query, key, value, vector = (torch.randn(s).to(device).requires_grad_() for s in shapes)
        call = Attention(Edges(edges.to(device), NODES, NODES), query, key, value, score=score)
        call.vector, call.factor = vector if score == "gatv2" else None, 0.25
        call.dropout, call.seed, call.report = 0.4, torch.tensor(7 << 40).to(device), report
        out, _, weights = call.run()
        return out, weights, *torch.autograd.grad(pull_evenly([out, weights]), (query, key, value))

    edges = skewed_edges()
    assert max(map(departure, results(DEVICE), results("cpu"))) < 1e-3


def test_attention_with_scores_that_are_not_finite():
    edges = torch.tensor([[0, 1, 0, 2, 3, 1, 4, 1], [0, 0, 1, 2, 2, 3, 3, 4]])
    source = torch.tensor([-torch.inf, 0, 1e30, -1e30, torch.nan]).unsqueeze(1)
    inputs = edges, torch.rand(5, 1, 3), source, torch.zeros(6, 1)
    actual = ew.gat_attention(*(x.to(DEVICE) for x in inputs), return_weights=True)
    assert max(map(departure, actual, ew.gat_attention(*inputs, return_weights=True))) < 1e-6


def test_a_program_with_the_stand_ins():
    command = sys.executable, Path(__file__).with_name("installed_on_cuda.py")
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.stdout == "agreed\n", done.stderr


def test_second_derivatives():
    def curvature(edges, x):
        heads = x.view(NODES, 2, 2)
        out = ew.gatv2_attention(edges, heads, heads, heads[0]).flatten(1) + ew.spmm(
            edges, x, None, "max"
        )
        (grad,) = torch.autograd.grad(out.square().sum(), x, create_graph=True)
        return torch.autograd.grad(grad.square().sum(), x)[0].cpu()

    edges, x = torch.randint(NODES, (2, 3 * NODES)), torch.rand(NODES, 4)
    actual = curvature(edges.to(DEVICE), x.to(DEVICE).requires_grad_())
    assert departure(actual, curvature(edges, x.requires_grad_())) < 1e-4


@pytest.mark.parametrize("count", [0, 1, 301])
def test_a_graph_from_inference_mode_trains(count):
    edges = skewed_edges()[:, :count]
    with torch.inference_mode():
        graph = ew.Graph(edges.to(DEVICE), NODES)
    results = []
    for given, device in (graph, DEVICE), (edges, "cpu"):
        x, weight = operands(4, device=device)
        results.append(everything(given, x, weight[:count]))
    assert max(map(departure, *results)) < 1e-4


def test_no_edges_take_the_kernels_too():
    """Compiled code cannot tell, and needs every result in the shape that it was promised."""
    edges = Edges(torch.zeros(2, 0, dtype=torch.int64).to(DEVICE), 5, 5)
    x = torch.rand(5, 2, 4).to(DEVICE).requires_grad_()
    call = Attention(with_loops(edges, 3), torch.cat([x, x[:1]]), x, x)
    assert_same(call.run()[0][:3].cpu(), x[:3].cpu())
    call = Attention(edges, x, x, x)
    assert [part.shape for part in call.run()] == [part.shape for part in call.allocate()]
    assert torch.autograd.grad(call.run()[0].sum(), x)[0].count_nonzero() == 0


def test_a_registered_op_keeps_nothing(monkeypatch, calls):
    """The compiler's CUDA graphs refuse memory that outlives a call."""
    edges, (x, _) = skewed_edges().to(DEVICE), operands(4)
    known = len(device_plans._entries)
    monkeypatch.setattr(cuda.thread, "is_in_registered_op", True)
    Spmm(Edges(edges, NODES, NODES), x, None, "mean").cuda()
    assert calls == ["plan", "reduce"]
    assert len(device_plans._entries) <= known


def test_strided_unaligned_and_empty_input():
    x, index = torch.randn(9, 16), torch.randint(4, (18,))
    for view in (
        lambda t: t[:, ::2],
        lambda t: t.flatten()[1:73].view(9, 8),
        lambda t: t[:, :0],
        lambda t: t[:0],
    ):
        for how in ("sum", "max"):
            rows = len(view(x))
            actual = ew.scatter(view(x.to(DEVICE)), index.to(DEVICE)[::2][:rows], 0, 5, how)
            assert_same(actual.cpu(), ew.scatter(view(x), index[::2][:rows], 0, 5, how))


def test_a_wrong_kernel_is_left_behind(monkeypatch):
    monkeypatch.setattr(routes, "choices", {})
    monkeypatch.setitem(cuda.REDUCTIONS, "mean", cuda.REDUCTIONS["sum"])
    x, index = torch.ones(2).to(DEVICE), torch.zeros(2, dtype=torch.int64).to(DEVICE)
    with pytest.warns(UserWarning, match="portable route, because the native one's values"):
        assert ew.scatter(x, index, 0, 1, "mean").tolist() == [1]


@only_hardware
def test_a_graph_needs_no_wait_and_can_be_captured():
    graph, (x, weight) = ew.Graph(skewed_edges().to(DEVICE), NODES), operands(16)
    side, recording = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        everything(graph, x, weight)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.cuda.set_sync_debug_mode("error")
        try:
            everything(graph, x, weight)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    with torch.cuda.graph(recording, stream=side):
        replayed = everything(graph, x, weight)
    with torch.no_grad():
        x.mul_(0.5)
    recording.replay()
    assert all(map(torch.equal, replayed, everything(graph, x, weight)))


@only_hardware
def test_a_bare_edge_index_needs_no_wait_on_any_stream():
    edges, (x, weight) = skewed_edges().to(DEVICE), operands(16)
    expected, side = everything(edges, x, weight), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    torch.cuda.set_sync_debug_mode("error")
    try:
        with torch.cuda.stream(side):
            found = everything(edges, x, weight)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    side.synchronize()
    assert all(map(torch.equal, found, expected))


@only_hardware
def test_a_replay_sorts_new_edges():
    edges, (x, _), recording = skewed_edges().to(DEVICE), operands(16), torch.cuda.CUDAGraph()
    ew.spmm(edges, x.detach())
    with torch.cuda.graph(recording):
        replayed = ew.spmm(edges, x.detach())
    edges.copy_(skewed_edges())
    recording.replay()
    assert replayed.equal(ew.spmm(edges, x))


@only_hardware
def test_compiled_code_runs_the_kernels(calls):
    graph, (x, weight) = ew.Graph(skewed_edges().to(DEVICE), NODES), operands(8)
    out = torch.compile(lambda x: ew.spmm(graph, x, weight), backend="aot_eager", fullgraph=True)(x)
    assert "reduce" in calls
    assert_same(out, ew.spmm(graph, x, weight))


@only_hardware
def test_offsets_past_two_billion():
    rows = (1 << 25) + 8
    src = torch.zeros(rows, 64, dtype=torch.float16, device=DEVICE)
    src[-3:] = 1
    out = ew.segment(src, torch.tensor([0, rows - 2, rows], device=DEVICE))
    assert out.tolist() == [[1] * 64, [2] * 64]


@only_hardware
def test_batches_are_pinned():
    for batch in ew.NeighborLoader(one_type(), [3, 3], batch_size=8, pin_memory=True):
        assert batch.x.is_pinned()
        assert batch.edge_index.is_pinned()


@only_hardware
def test_batches_survive_a_busy_stream():
    data, kept = one_type(), []
    for batch in ew.NeighborLoader(data, [3, 3], batch_size=8, device=DEVICE):
        torch.cuda._sleep(5_000_000)  # The copies run far ahead of these reads.
        kept.append((batch.x.clone(), batch.n_id.clone()))
    assert all(x.cpu().equal(data.x[nodes.cpu()]) for x, nodes in kept)
