"""The op suite on TEST_DEVICE. `test_devices.py` and `make test-xla` run it."""

import copy
import os
import warnings

import op_cases
import pytest
import runs
import torch
from graphs import one_type
from torch_geometric import nn

import edgewise as ew
from edgewise import standins
from edgewise.dispatch import chunks, routes
from edgewise.dispatch.devices import set_up
from edgewise.train import history

NAME = os.environ["TEST_DEVICE"]
if NAME == "emulated":
    import emulated  # noqa: F401
if NAME in ("restricted", "emulated"):
    import restricted
DEVICE = set_up("restricted" if NAME == "emulated" else NAME).device
only_restricted = pytest.mark.skipif(NAME != "restricted", reason="it needs the test device")


@pytest.fixture(autouse=True)
def _no_silent_rerouting():
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "edgewise: on")
        yield
    ew.set_route(None)


@pytest.fixture
def faults():
    known = routes.choices.copy()
    routes.choices.clear()
    yield restricted.FAULTS
    restricted.FAULTS.clear()
    routes._without_scatter_reduce.clear()
    routes.choices.clear()
    routes.choices.update(known)


@pytest.fixture
def _at_any_size():
    """On CUDA, the hooks would leave such small calls to PyG."""
    if NAME in ("cuda", "emulated"):
        ew.set_route("native")


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, check_device=False, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("form", ["chosen", "chunked", "basic", "host"])
@pytest.mark.parametrize("name", op_cases.CASES_FOR_DEVICES)
def test_op(name, form, monkeypatch):
    function, inputs = op_cases.make(name, torch.float32)
    out = function(*inputs)
    grad = torch.randn_like(out)
    expected = [out, *torch.autograd.grad(out, inputs, grad)]
    function = op_cases.function_of(name, DEVICE)
    if form == "chunked":
        monkeypatch.setattr(chunks, "_CHUNK_ELEMENTS", 12)
    elif form != "chosen":
        if NAME == "emulated":
            pytest.skip("it uses no kernel")
        ew.set_route(form)
    moved = [x.detach().to(DEVICE).requires_grad_() for x in inputs]
    if NAME == "restricted":
        monkeypatch.setitem(restricted.STATE, "reads", False)
    out = function(*moved)
    assert out.device.type == DEVICE.type
    assert_same(
        [x.cpu() for x in (out, *torch.autograd.grad(out, moved, grad.to(DEVICE)))], expected
    )


@pytest.mark.parametrize("flow", ["source_to_target", "target_to_source"])
@pytest.mark.parametrize(
    "kind", [nn.GCNConv, nn.GATConv, nn.GATv2Conv, nn.SAGEConv, nn.TransformerConv]
)
@pytest.mark.usefixtures("_at_any_size")
def test_layers_with_loops_are_fused_and_equal_stock(kind, flow):
    stock, x, edges = kind(4, 3, flow=flow), torch.randn(9, 4), torch.randint(9, (2, 40))
    layer = ew.accelerate(copy.deepcopy(stock).to(DEVICE))
    results = stock(x, edges), layer(x.to(DEVICE), edges.to(DEVICE))
    for out in results:
        out.square().sum().backward()
    assert ew.report(layer).layers[0].fused_calls == 1
    assert_same(results[1].cpu(), results[0])
    assert_same(*([p.grad.cpu() for p in model.parameters()] for model in (layer, stock)))


@pytest.mark.parametrize(
    ("kind", "options", "attr"),
    [
        (nn.GATConv, {"edge_dim": 2}, (40, 2)),
        (nn.GATv2Conv, {"edge_dim": 2, "fill_value": 0.5}, (40, 2)),
        (nn.GCNConv, {"improved": True}, (40,)),
        (nn.GCNConv, {"cached": True}, (40,)),
        (nn.ChebConv, {"K": 3}, (40,)),
    ],
)
@pytest.mark.usefixtures("_at_any_size")
def test_loops_among_edges_with_features(kind, options, attr):
    # One loop at most on a node: which of several weights PyG keeps is undefined off the CPU.
    pairs = torch.randperm(81)[:40]
    inputs = torch.randn(9, 4), torch.stack([pairs // 9, pairs % 9]), torch.rand(attr)
    stock = kind(4, 3, **options)
    layer = ew.accelerate(copy.deepcopy(stock).to(DEVICE))
    assert_same(layer(*(x.to(DEVICE) for x in inputs)).cpu(), stock(*inputs))


@pytest.mark.skipif(NAME not in ("restricted", "emulated"), reason="a device may abort, or go on")
@pytest.mark.usefixtures("_at_any_size")
@pytest.mark.parametrize("kind", [nn.GATConv, nn.GATv2Conv, nn.GCNConv])
@pytest.mark.parametrize("edge", [(0, 9), (9, 0), (9, 9), (0, 10), (0, -1)])
def test_no_edge_may_name_a_spare_row(kind, edge):
    edges = torch.tensor([(1, 2), (3, 3), edge]).t()
    with pytest.raises((IndexError, RuntimeError), match="index"):
        ew.accelerate(kind(4, 3).to(DEVICE))(torch.randn(9, 4).to(DEVICE), edges.to(DEVICE))


def test_splines():
    def results(pseudo, x, weight):
        sizes = torch.tensor([3, 4]).to(x.device)
        out = ew.spline_weighting(x, weight, *ew.spline_basis(pseudo, sizes, sizes > 3, 2))
        return [out.cpu(), *(g.cpu() for g in torch.autograd.grad(out.sum(), (pseudo, x, weight)))]

    inputs = torch.rand(7, 2), torch.randn(7, 3), torch.randn(12, 3, 2)
    moved = [x.to(DEVICE).requires_grad_() for x in inputs]
    assert_same(results(*moved), results(*(x.requires_grad_() for x in inputs)))


def test_structure_and_stand_ins_return_to_the_device():
    standins.switch_on(quietly=True)
    import torch_cluster
    from torch_sparse import SparseTensor

    def results(x):
        edges = torch_cluster.knn_graph(x, 3)
        matrix = SparseTensor.from_edge_index(edges, x[:, 0][edges[0]], (20, 20))
        return [
            edges,
            ew.fps(x, random_start=False),
            matrix.fill_diag(2.0).t() @ x,
            (matrix @ matrix).sum(1),
        ]

    x = torch.rand(20, 3)
    found = results(x.to(DEVICE))
    assert {part.device.type for part in found} == {DEVICE.type}
    assert_same([part.cpu() for part in found], results(x))


def test_padded_batches_arrive():
    batch = next(iter(ew.NeighborLoader(one_type(), [3], batch_size=8, device=DEVICE, pad=True)))
    assert batch.x.device.type == batch.pad_edge_mask.device.type == DEVICE.type


def weighted_sum():
    x, edges = (
        torch.ones(3, 2).to(DEVICE).requires_grad_(),
        torch.tensor([[0, 0], [1, 2]]).to(DEVICE),
    )
    out = ew.gat_attention(
        edges, x.view(3, 1, 2), *[torch.tensor([[-1.0], [0], [0]]).to(DEVICE)] * 2
    )
    return torch.autograd.grad(out.sum(), x)[0].cpu().tolist()


@only_restricted
def test_a_wrong_gradient_changes_the_route_with_one_warning(faults):
    faults["leaky_relu_backward"], state = "wrong", torch.get_rng_state()
    with pytest.warns(
        UserWarning, match="attention takes the host route.*gradients were off"
    ) as seen:
        assert [weighted_sum() for _ in range(2)] == [[[2, 2], [0, 0], [0, 0]]] * 2
    assert len(seen) == 1
    assert torch.get_rng_state().equal(state)


@only_restricted
def test_a_device_without_scatter_reduce_keeps_the_work(faults):
    faults["scatter_reduce"] = "missing"
    x, index = torch.tensor([1.0, 5, 2]).to(DEVICE), torch.tensor([2, 2, 0]).to(DEVICE)
    with pytest.warns(UserWarning, match="takes the basic route"), torch.no_grad():
        assert ew.scatter(x, index, 0, 3, "max").tolist() == [2, 0, 5]


@only_restricted
def test_bad_input_and_a_full_device_are_no_faults(faults):
    x, index = torch.ones(1).to(DEVICE), torch.tensor([7]).to(DEVICE)
    faults["index_add"] = "full"
    with pytest.raises(torch.OutOfMemoryError):
        ew.scatter(x, index, 0, 9)
    assert not routes.choices
    faults.clear()
    with pytest.raises((IndexError, RuntimeError), match="index"):
        ew.scatter(x, index, 0, 2)
    assert routes.choices["restricted", "reduce"].route == "portable"


@only_restricted
@pytest.mark.parametrize("reduce", ["mean", "max", "attention"])
def test_no_tensor_holds_every_message(reduce, monkeypatch):
    monkeypatch.setattr(chunks, "_CHUNK_ELEMENTS", 1 << 14)
    x, edges = (
        torch.randn(50, 2, 64).to(DEVICE).requires_grad_(),
        torch.randint(50, (2, 2000)).to(DEVICE),
    )
    saved, restricted.STATE["largest"] = [], 0
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        out = (
            ew.gatv2_attention(edges, x, x, x[0])
            if reduce == "attention"
            else ew.spmm(edges, x, None, reduce)
        )
    out.sum().backward()
    held = {t.held.data_ptr(): t.held.nbytes for t in saved if isinstance(t, restricted.Held)}
    assert max(restricted.STATE["largest"], sum(held.values())) < 2000 * 128 * 4 / 3


@only_restricted
def test_compare_names_the_first_module_at_fault(faults):
    model = torch.nn.Sequential(
        torch.nn.Linear(3, 3), torch.nn.Tanh(), torch.nn.Linear(3, 3), torch.nn.Sigmoid()
    )
    x = torch.randn(5, 3)
    assert ew.compare(model, x, device=NAME) is None
    faults["tanh_backward"] = "wrong"
    assert ew.compare(model, x, device=NAME)[:3] == ("1", "Tanh", "the gradient of input 0")
    faults["sigmoid"] = "wrong"
    assert str(ew.compare(model, x, device=NAME)) == "3 (Sigmoid): the output is off by 50.0%"


@pytest.mark.parametrize(
    ("label", "options"),
    [
        ("kind", ("--model", "gcn", "--weight", "w", "--device-cache", 0.3, "--fanout", "15,10")),
        ("level", ()),
        ("kind", ("--task", "link", "--batch-size", 1024)),
        ("kind", ("--task", "recommendation")),
    ],
)
def test_training_on_a_store_follows_the_cpu(tmp_path, monkeypatch, label, options):
    monkeypatch.setattr(history, "draw_curves", lambda *_: None)
    runs.write_files(tmp_path)
    options = *runs.files(tmp_path, label), "--dropout", 0, "--hidden", 8, "--resume", *options
    losses = []
    for name, device in ("here", "cpu"), ("there", DEVICE):
        for epochs in (1, 2):
            where = "--output", tmp_path / name, "--device", device, "--epochs", epochs
            assert runs.command("train", *options, *where) == 0
        losses.append([row["loss"] for row in runs.metrics(tmp_path / name)["epochs"]])
    assert losses[1] == pytest.approx(losses[0], rel=1e-3)
