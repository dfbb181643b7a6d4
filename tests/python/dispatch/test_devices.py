import json
import os
import re
import subprocess
import sys
from collections import Counter
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

import op_cases
import pytest
import torch
from graphs import one_type
from torch._subclasses import FakeTensorMode
from torch_geometric import nn
from torch_geometric.data import HeteroData
from versions import needs_restricted_device

import edgewise as ew
from edgewise.cli.main import main
from edgewise.dispatch import devices as setup
from edgewise.dispatch import routes
from edgewise.dispatch.checking import Choice

HERE = Path(__file__).parent


def python(*arguments, **variables):
    variables["PYTHONPATH"] = os.pathsep.join([str(HERE), *sys.path])
    return subprocess.run(
        [sys.executable, *arguments], env=os.environ | variables, capture_output=True, text=True
    )


def passed_on(device, folder, *files):
    """The tests that passed in a child, whose status is also 0 if it skipped them all."""
    results = folder / "results.xml"
    arguments = "-q", f"--junitxml={results}", *(HERE / file for file in files)
    done = python("-m", "pytest", *arguments, TEST_DEVICE=device, PYTEST_ADDOPTS="")
    assert done.returncode == 0, done.stdout
    cases = ElementTree.parse(results).iter("testcase")
    return {case.get("name") for case in cases if case.find("skipped") is None}


def op_tests(*forms):
    return {f"test_op[{name}-{form}]" for name in op_cases.CASES_FOR_DEVICES for form in forms}


@pytest.mark.lengthy
@pytest.mark.parametrize(
    "device", ["lazy", pytest.param("restricted", marks=needs_restricted_device)]
)
def test_the_op_suite(device, tmp_path):
    assert passed_on(device, tmp_path, "on_device.py") > op_tests(
        "chosen", "chunked", "basic", "host"
    )


def on_the_emulator(test):
    is_missing = "EDGEWISE_EMULATOR" not in os.environ
    needs_it = pytest.mark.skipif(is_missing, reason="`make test-python` builds it")
    return pytest.mark.lengthy(needs_it(needs_restricted_device(test)))


@on_the_emulator
def test_no_hook_costs_more_than_stock_pyg_on_the_emulated_gpu(tmp_path):
    passed = passed_on("emulated", tmp_path, "metered_layers.py")
    assert passed > {"test_layer[GCNConv-cora-True]", "test_layer_on_the_small_graph[GATConv]"}


@on_the_emulator
def test_no_part_of_a_program_costs_more_once_installed():
    runs = [python(HERE / "metered_programs.py", side) for side in ("stock", "installed")]
    assert [run.returncode for run in runs] == [0, 0], [run.stderr for run in runs]
    stock, ours = (json.loads(run.stdout) for run in runs)
    assert [part for part in stock if not Counter(ours[part]) <= Counter(stock[part])] == []
    assert ours["a GAT"]["bytes"] < stock["a GAT"]["bytes"] / 2
    assert ours["dropout"] == stock["dropout"]


@on_the_emulator
def test_the_op_suite_on_the_emulated_cuda_kernels(tmp_path):
    passed = passed_on("emulated", tmp_path, "on_device.py", "on_cuda.py")
    assert passed > {"test_every_op_takes_the_native_route", *op_tests("chosen", "chunked")}


@pytest.mark.skipif(not find_spec("edgewise._cuda"), reason="nvcc was not found")
@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a driver")
def test_the_cuda_extension_loads_without_a_driver():
    with pytest.raises(RuntimeError, match="CUDA says"):
        import_module("edgewise._cuda").degree_scales(0, 0, int, int, ((0,) * 7, False, 0, 0))


def test_an_exported_cuda_program_calls_the_kernels(monkeypatch):
    class Model(torch.nn.Module):
        def forward(self, x, edges):
            return ew.spmm(edges, x, None, "max")

    monkeypatch.setattr(routes, "kinds_with_kernels", {"cuda"})
    monkeypatch.setattr(routes, "choices", {("cuda", "spmm"): Choice("native")})
    with FakeTensorMode():
        inputs = (
            torch.empty(5, 3, device="cuda"),
            torch.empty(2, 9, dtype=torch.int64, device="cuda"),
        )
    assert "edgewise.spmm" in str(torch.export.export(Model(), inputs).graph)


@pytest.mark.lengthy
def test_the_host_route_is_traced_whole(monkeypatch):
    class Model(torch.nn.Module):
        def forward(self, x, edges):
            return ew.spmm(edges, x, None, "max")

    monkeypatch.setattr(routes, "choices", {("cuda", "spmm"): Choice("host")})
    with FakeTensorMode():
        x, edges = (
            torch.empty(5, 3, device="cuda"),
            torch.empty(2, 9, dtype=torch.int64, device="cuda"),
        )
    graph = torch.export.export(Model(), (x, edges), strict=True).graph
    (call,) = (node for node in graph.nodes if "edgewise.spmm" in str(node.target))
    assert call.meta["val"].is_cpu
    assert [*graph.nodes][-1].args[0][0].meta["val"].is_cuda


@pytest.mark.parametrize("name", op_cases.CASES_SIZED_BY_SHAPES)
def test_shapes_need_no_data(name):
    function, inputs = op_cases.make(name, torch.float32)
    expected = function(*inputs).shape
    moved = [x.detach().to("meta").requires_grad_() for x in inputs]
    out = op_cases.function_of(name, "meta")(*moved)
    gradients = torch.autograd.grad(out.sum(), moved)
    assert [x.shape for x in (out, *gradients)] == [expected, *(x.shape for x in inputs)]


@pytest.mark.parametrize("kind", [nn.GCNConv, nn.GATConv, nn.GATv2Conv])
def test_self_loops_need_no_data(kind):
    layer = ew.accelerate(kind(4, 3).to("meta"))
    out = layer(torch.ones(9, 4, device="meta"), torch.ones(2, 40, device="meta").long())
    assert out.shape == (9, 3)


@pytest.mark.lengthy
@needs_restricted_device
def test_doctor_catches_wrong_gradients_and_outlives_a_crash():
    faults = {"leaky_relu_backward": "wrong", "embedding_dense_backward": "wrong", "relu": "crash"}
    options = "--device", "restricted", "--import", "restricted", "--json", "--eager-only"
    done = python("-m", "edgewise", "doctor", *options, RESTRICTED_FAULTS=json.dumps(faults))
    failed = [row for row in json.loads(done.stdout)["checks"] if row["verdict"] != "ok"]
    assert [(row["check"], row["verdict"], row["route"]) for row in failed] == [
        ("attention", "rerouted", "host"),
        ("rectified_sum", "crashed", ""),
        ("Node2Vec", "wrong", ""),
    ]
    assert all(row["remedy"] for row in failed)
    assert done.returncode == 1


@pytest.mark.lengthy
def test_doctor_passes_the_cpu_and_names_a_broken_package(tmp_path, monkeypatch):
    (tmp_path / "torch_cluster.py").write_text("raise OSError('undefined symbol')")
    monkeypatch.syspath_prepend(tmp_path)
    done = python("-m", "edgewise", "doctor", "--eager-only")
    assert "torch_cluster: broken (OSError: undefined symbol)" in done.stdout
    assert done.returncode == 0, done.stdout


def test_a_missing_device_is_named(capsys):
    assert main(["train", "--dataset", "Cora", "--device", "hpu"]) == 1
    assert "the device 'hpu' is not available" in capsys.readouterr().err


def test_gaudi_marks_a_step_after_backward_and_after_the_optimizer():
    weight, seen = torch.ones(1, requires_grad=True), []
    hardware = setup.Hardware(torch.device("hpu"), lambda: seen.append(weight.item()))
    hardware.train_step(weight.sum(), torch.optim.SGD([weight], 1))
    assert seen == [1, 0]


@pytest.mark.lengthy
@pytest.mark.parametrize("options", [[], ["--fanout", "3,3", "--model", "sage"]])
def test_train_on_a_lazy_device(options, node_root):
    options = [*options, "--dataset", "Tolokers", "--root", node_root, "--epochs", "25"]
    options += ["--output", node_root / "run"]
    done = python("-m", "edgewise", "train", "--device", "lazy", *options)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout.split("test accuracy")[1].split("%")[0]) > 60
    # If the backward pass dropped other values than the forward one, the loss would leap.
    assert max(map(float, re.findall(r"loss (\S+)", done.stdout))) < 1.2


def batches(data, **options):
    torch.manual_seed(0)
    return list(ew.NeighborLoader(data, [3, 3], batch_size=8, **options))


@pytest.mark.parametrize("kind", [nn.GCNConv, nn.GATConv, nn.SAGEConv])
def test_padding_leaves_the_real_nodes_alone(kind):
    data = one_type()
    layer, padded = ew.accelerate(kind(data.x.shape[1], 3)), batches(data, pad=True)
    for plain, batch in zip(batches(data), padded, strict=True):
        out = layer(batch.x, batch.edge_index)[batch.pad_node_mask]
        torch.testing.assert_close(out, layer(plain.x, plain.edge_index))
        assert batch.e_id[batch.pad_edge_mask].equal(plain.e_id)
        assert batch.validate()
    assert len({(batch.num_nodes, batch.num_edges) for batch in padded}) <= 3


def test_padding_of_several_types():
    data = HeteroData(user={"x": torch.randn(30, 4)}, item={"x": torch.randn(20, 4)})
    edges = torch.stack([torch.randint(30, (200,)), torch.randint(20, (200,))])
    data["user", "rates", "item"].edge_index = edges
    data["item", "reaches", "user"].edge_index = edges.flip(0)
    layer = nn.HeteroConv({kind: nn.SAGEConv(4, 3) for kind in data.edge_types})
    both = (batches(data, input_nodes="user", pad=pad) for pad in (False, True))
    for plain, batch in zip(*both, strict=True):
        expected, out = (layer(b.x_dict, b.edge_index_dict)["user"] for b in (plain, batch))
        torch.testing.assert_close(out[batch["user"].pad_node_mask], expected)
