"""Whole models: layers without a rule, pools, containers, and the report."""

import copy
import os
import socket

import pytest
import torch
from layers import assert_fused, assert_same, awkward_edges, leaf, twins
from reference import random_edges, run_python
from torch.utils.checkpoint import checkpoint
from torch_geometric import nn
from torch_geometric.nn import global_max_pool
from torch_geometric.utils import softmax as normalise
from versions import needs_subclassing

import edgewise as ew

BATCH = torch.arange(10) // 4
OURS = {"GatherBackward", "SoftmaxBackward", "ReduceBackward", "SummarizeBackward"}


def our_steps(out):
    seen, pending = set(), [out.grad_fn]
    while pending:
        step = pending.pop()
        if step is not None and step not in seen:
            seen.add(step)
            pending += [following for following, _ in step.next_functions]
    return {step.name().removesuffix("Backward") for step in seen if step.name() in OURS}


class OwnAttention(nn.MessagePassing):
    def __init__(self):
        super().__init__(aggr="mean")
        self.score = torch.nn.Linear(10, 1)

    def forward(self, x, edge_index):
        return self.propagate(edge_index, x=x)

    def message(self, x_i, x_j, index, size_i):
        weights = normalise(self.score(torch.cat([x_i, x_j], 1)), index, num_nodes=size_i)
        weights *= 2
        return weights * x_j


def pna():
    aggregators, degrees = ["mean", "min", "max", "std"], torch.tensor([1, 3, 2])
    return nn.PNAConv(5, 4, aggregators, ["identity", "amplification"], degrees, towers=2)


@pytest.mark.parametrize(
    ("make", "steps"),
    [
        (OwnAttention, {"Gather", "Softmax", "Reduce"}),
        (lambda: nn.GENConv(5, 3, norm=None), {"Gather", "Softmax", "Reduce"}),
        (lambda: nn.GATConv(5, 3, aggr="mean"), {"Gather", "Softmax", "Reduce"}),
        (lambda: nn.EdgeConv(torch.nn.Linear(10, 3)), {"Gather", "Reduce"}),
        (pna, {"Gather", "Summarize"}),
    ],
)
def test_any_layer_gets_our_kernels_and_its_stock_twin_does_not(make, steps):
    stock, fused = twins(make().double())
    args = leaf(10, 5), awkward_edges()
    assert_same(stock, fused, *args)
    assert (our_steps(fused(*args)), our_steps(stock(*args))) == (steps, set())


def test_tiny_sums_are_left_to_torch_except_in_half_precision(monkeypatch):
    monkeypatch.setattr("edgewise.pyg.functions._LEAST_ELEMENTS", 1000)
    layer, x, edges = ew.accelerate(nn.SimpleConv()), leaf(10, 5), awkward_edges()
    assert not our_steps(layer(x, edges))
    assert our_steps(layer(x.bfloat16(), edges)) == {"Gather", "Reduce"}
    assert our_steps(layer(leaf(10, 100), edges)) == {"Gather", "Reduce"}


def test_pygs_own_errors_are_kept():
    layer = ew.accelerate(OwnAttention())
    with pytest.raises(IndexError, match="Found indices in 'edge_index' that are larger"):
        layer(torch.ones(2, 5), torch.tensor([[0], [2]]))
    assert not our_steps(global_max_pool(leaf(10, 2), BATCH))
    with pytest.raises(TypeError, match=r"GATConv.forward\(\) missing"):
        ew.accelerate(nn.GATConv(1, 1))(torch.ones(1, 1))


class Pooled(torch.nn.Module):
    def __init__(self, pool):
        super().__init__()
        self.conv, self.pool = nn.GATConv(5, 3), pool

    def forward(self, x, edge_index, batch):
        return self.pool(self.conv(x, edge_index), batch)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Pooled(nn.global_add_pool),
        lambda: Pooled(nn.global_mean_pool),
        lambda: Pooled(global_max_pool),
        lambda: Pooled(nn.MeanAggregation()),
        lambda: nn.Sequential(
            "x, edge_index, batch",
            [(nn.GATConv(5, 3), "x, edge_index -> x"), (nn.global_mean_pool, "x, batch -> x")],
        ),
    ],
)
def test_pools(make):
    stock, fused = twins(make().double())
    args = leaf(10, 5), awkward_edges(), BATCH
    assert_same(stock, fused, *args)
    assert (our_steps(copy.deepcopy(fused)(*args)), our_steps(stock(*args))) == ({"Reduce"}, set())


def test_a_checkpointed_pool_is_recomputed_as_it_ran():
    def pool(x, batch):
        return checkpoint(nn.global_mean_pool, x, batch, use_reentrant=False)

    assert_same(*twins(Pooled(pool).double()), leaf(10, 5), awkward_edges(), BATCH)


class Homogeneous(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.GATv2Conv((-1, -1), 4, add_self_loops=False)
        self.second = nn.TransformerConv((-1, -1), 3)

    def forward(self, x, edge_index):
        return self.second(self.first(x, edge_index).relu(), edge_index)


@pytest.mark.parametrize("form", ["to_hetero after", "to_hetero before", "HeteroConv"])
def test_heterogeneous_models(form):
    x = {"a": torch.randn(6, 5), "b": torch.randn(4, 2)}
    edges = {("a", "to", "b"): random_edges(6, 4, 15), ("b", "to", "a"): random_edges(4, 6, 15)}

    def build(adapt):
        if form == "HeteroConv":
            layers = nn.GATConv((-1, -1), 3, add_self_loops=False), nn.SAGEConv((-1, -1), 3)
            return adapt(nn.HeteroConv(dict(zip(edges, layers, strict=True))))
        if form == "to_hetero after":
            return nn.to_hetero(adapt(Homogeneous()), (list(x), list(edges)))
        return adapt(nn.to_hetero(Homogeneous(), (list(x), list(edges))))

    stock, fused = build(lambda model: model), build(ew.accelerate)
    fused(x, edges)
    stock.load_state_dict(fused.state_dict())
    assert_same(stock, fused, x, edges)
    assert_fused(fused)


@needs_subclassing
def test_a_subclass_is_fused_unless_it_changes_a_step():
    class Renamed(nn.GATConv):
        pass

    class Wrapping(nn.GATConv):
        def forward(self, x, edge_index):
            return super().forward(x, edge_index).tanh()

    class Changed(nn.GATConv):
        def message(self, x_j, alpha):
            return x_j

    reasons = []
    for kind in (Renamed, Wrapping, Changed):
        stock, fused = twins(kind(5, 3).double())
        assert_same(stock, fused, leaf(10, 5), awkward_edges())
        reasons.append(ew.report(fused).layers[0].reason)
    assert reasons == ["", "", "its `message` has been replaced"]


def test_a_step_replaced_on_pygs_class_takes_effect(monkeypatch):
    stock, fused = twins(nn.GATConv(5, 3).double())
    monkeypatch.setattr(nn.GATConv, "message", lambda self, x_j, alpha: x_j)
    assert_same(stock, fused, leaf(10, 5), awkward_edges())


def test_report():
    model = torch.nn.ModuleDict(
        {
            "gcn": nn.GCNConv(5, 3),
            "gat": nn.GATConv(5, 3),
            "own": OwnAttention(),
            "idle": nn.LGConv(),
        }
    )
    assert ew.report(model).layers[0].reason == "it has not been accelerated"
    ew.accelerate(model)
    model["gat"].register_edge_update_forward_hook(lambda *_: None)
    x, edges = torch.randn(10, 5), awkward_edges()
    for graph in (edges, edges, edges.to(torch.int16)):
        model["gcn"](x, graph)
    assert str(ew.report(model)).splitlines() == [
        "layer  class         calls  status",
        "gcn    GCNConv           3  not fused in 1 of them: "
        "its graph is not a dense [2, edges] index on the device of its features",
        "gat    GATConv           0  not fused: it has hooks inside `propagate`",
        "own    OwnAttention      0  can be fused",
        "idle   LGConv            0  can be fused",
    ]
    assert str(ew.report(torch.nn.ReLU())) == "no message-passing layers"
    with pytest.raises(TypeError, match="report: model is a str"):
        ew.report("gcn")


@pytest.mark.lengthy
def test_a_whole_model_compiles_as_one_graph():
    torch.compiler.reset()
    stock, fused = twins(nn.GAT(5, 4, 2, v2=True).double())
    compiled = torch.compile(fused, fullgraph=True, backend="aot_eager")
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        assert_same(stock, compiled, leaf(10, 5), awkward_edges())


@pytest.mark.lengthy
def test_the_backend_fuses_a_layer_without_a_rule():
    class Weighted(nn.MessagePassing):
        def forward(self, x, edge_index, weight):
            return self.propagate(edge_index, x=x, weight=weight)

        def message(self, x_j, weight):
            return weight.view(-1, 1) * x_j

    torch.compiler.reset()
    layer, args = Weighted(aggr="mean"), (leaf(10, 5), awkward_edges(), leaf(35))
    compiled = torch.compile(layer, fullgraph=True, backend="edgewise")
    with torch.profiler.profile() as profile:
        assert_same(layer, compiled, *args)
    assert "edgewise::sddmm" in {event.name for event in profile.events()}


@pytest.mark.lengthy
def test_distributed_data_parallel(tmp_path):
    result = run_python(
        """
        import copy, os, torch, edgewise as ew
        ew.pyg.import_pyg()
        from torch_geometric.nn import GAT
        torch.set_num_threads(1)
        torch.manual_seed(0)
        stock = GAT(5, 4, 2, heads=2).double()
        graphs = [(torch.randn(9, 5).double(), torch.randint(9, (2, 30))) for _ in range(2)]
        fused = ew.accelerate(copy.deepcopy(stock))
        (sum(stock(*graph).square().sum() for graph in graphs) / 2).backward()
        child = os.fork()
        store = torch.distributed.FileStore("store", 2)
        torch.distributed.init_process_group("gloo", store=store, rank=int(child > 0), world_size=2)
        parallel = torch.nn.parallel.DistributedDataParallel(fused)
        parallel(*graphs[child > 0]).square().sum().backward()
        for mine, theirs in zip(fused.parameters(), stock.parameters()):
            torch.testing.assert_close(mine.grad, theirs.grad)
        assert {layer.fused_calls for layer in ew.report(parallel).layers} == {1}
        torch.distributed.barrier()
        os._exit(child and os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        """,
        cwd=tmp_path,
        env={**os.environ, "GLOO_SOCKET_IFNAME": socket.if_indextoname(1)},  # the loopback
    )
    assert result.returncode == 0, result.stderr
