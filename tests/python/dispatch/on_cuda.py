"""The CUDA kernels through the public ops: on a GPU, or with TEST_DEVICE=emulated."""

import warnings

import pytest
import torch
from graphs import one_type
from on_device import DEVICE, NAME, assert_same

import edgewise as ew
from edgewise.dispatch import cuda, routes
from edgewise.dispatch.op import OPS, routed_ops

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
    assert {"reduce", "reduce_arg", "gather", "softmax", "spmm", "sddmm", "attention"} <= {*NATIVE}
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


def test_second_derivatives():
    def curvature(edges, x):
        heads = x.view(NODES, 2, 2)
        out = ew.gatv2_attention(edges, heads, heads, heads[0]).flatten(1) + ew.spmm(
            edges, x, None, "max"
        )
        (grad,) = torch.autograd.grad(out.square().sum(), x, create_graph=True)
        return torch.autograd.grad(grad.square().sum(), x)[0].cpu()

    edges, x = torch.randint(NODES, (2, 3 * NODES)), torch.rand(NODES, 4)
    assert_same(
        curvature(edges.to(DEVICE), x.to(DEVICE).requires_grad_()),
        curvature(edges, x.requires_grad_()),
    )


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
