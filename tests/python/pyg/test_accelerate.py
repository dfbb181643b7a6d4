import copy
import io
import itertools
import pickle
import pickletools

import pytest
import torch
from layers import (
    AGGRS,
    BOTH,
    FLOWS,
    assert_same,
    awkward_edges,
    combinations,
    results,
    twins,
)
from reference import random_edges, run_python
from torch_geometric import EdgeIndex
from torch_geometric.explain.algorithm.utils import clear_masks, set_masks
from torch_geometric.nn import GCN, Aggregation, GCNConv, GINConv, GraphConv, SAGEConv, to_hetero
from versions import PYG, has_old_compiler, needs_subclassing

import edgewise as ew


def gin(inputs, outputs, **options):
    return GINConv(torch.nn.Linear(inputs, outputs), **options)


LAYERS = [GCNConv, SAGEConv, gin, GraphConv]
CONFIGURATIONS = [
    *[
        (GCNConv, o)
        for o in combinations(improved=BOTH, cached=BOTH, add_self_loops=BOTH, flow=FLOWS)
    ],
    *[(GCNConv, o) for o in combinations(normalize=BOTH, bias=BOTH, aggr=AGGRS)],
    *[(SAGEConv, o) for o in combinations(aggr=AGGRS, flow=FLOWS, root_weight=BOTH)],
    *[(SAGEConv, o) for o in combinations(normalize=BOTH, project=BOTH, bias=BOTH)],
    *[(gin, o) for o in combinations(eps=[0.3], train_eps=BOTH, aggr=AGGRS, flow=FLOWS)],
    *[(GraphConv, o) for o in combinations(aggr=AGGRS, bias=BOTH, flow=FLOWS)],
]
each_layer = pytest.mark.parametrize("make", LAYERS)


@pytest.fixture
def stock_calls(monkeypatch):
    """The aggregation modules that ran, which they do only in PyG's own `propagate`."""
    calls, call = [], torch.nn.Module._call_impl

    def recording(self, *args, **kwargs):
        calls.extend([self] * isinstance(self, Aggregation))
        return call(self, *args, **kwargs)

    monkeypatch.setattr(torch.nn.Module, "_call_impl", recording)
    return calls


@pytest.mark.parametrize(
    ("make", "options"), CONFIGURATIONS, ids=lambda v: getattr(v, "__name__", str(v))
)
def test_every_option_matches_stock_and_is_fused(stock_calls, make, options):
    for outputs, batch, weighted in itertools.product([3, 9], [(), (2,)], BOTH):
        stock, fused = twins(make(5, outputs, **options).double())
        if options.get("project"):  # Keeps the ReLU from making ties at 0, which PyG gets wrong.
            for layer in (stock, fused):
                torch.nn.init.constant_(layer.lin.bias, 20)
        args = [
            torch.randn(*batch, 10, 5, dtype=torch.float64, requires_grad=True),
            awkward_edges(),
        ]
        if weighted and make in (GCNConv, GraphConv):
            args.append((torch.rand(35, dtype=torch.float64) + 0.1).requires_grad_())
        assert_same(stock, fused, *args)
        args[1] = args[1].flip(1)  # A cached layer must ignore this.
        assert_same(stock, fused, *args)
        assert stock.aggr_module in stock_calls
        assert fused.aggr_module not in stock_calls


@pytest.mark.parametrize("make", LAYERS[1:])
@pytest.mark.parametrize("with_root", BOTH)
@pytest.mark.parametrize("size", [None, (12, 4)])
def test_bipartite(stock_calls, make, with_root, size):
    stock, fused = twins(make(6, 2))
    x = torch.randn(12, 6, requires_grad=True), torch.randn(4, 6) if with_root else None
    assert_same(stock, fused, x, random_edges(12, 4, 30), size=size)
    assert fused.aggr_module not in stock_calls


@each_layer
def test_edge_index_class_and_int32(stock_calls, make):
    stock, fused = twins(make(5, 3))
    x, edge_index = torch.randn(10, 5), awkward_edges()
    assert_same(stock, fused, x, EdgeIndex(edge_index, sparse_size=(10, 10)))
    torch.testing.assert_close(fused(x, edge_index.int()), stock(x, edge_index))
    assert fused.aggr_module not in stock_calls


@each_layer
def test_no_edges_and_no_nodes(make):
    stock, fused = twins(make(5, 3))
    for nodes in (4, 0):
        assert_same(stock, fused, torch.randn(nodes, 5), torch.zeros(2, 0, dtype=torch.int64))


@each_layer
def test_bad_input_is_refused(make):
    _, fused = twins(make(5, 3))
    with pytest.raises(IndexError, match=rf"{type(fused).__name__}: edge_index\[1\]\[0\] is 10"):
        fused(torch.randn(10, 5), torch.tensor([[0], [10]]))
    with pytest.raises((ValueError, RuntimeError), match=r"[sS]ize"):
        fused(torch.randn(10, 5), torch.zeros(3, 1, dtype=torch.int64))


@each_layer
def test_state_and_identity_are_kept(make):
    layer = make(5, 3)
    stock_class, parameters, text = type(layer), list(layer.parameters()), repr(layer)
    keys = list(layer.state_dict())
    assert ew.accelerate(ew.accelerate(layer)) is layer
    assert isinstance(layer, stock_class)
    assert (repr(layer), list(layer.state_dict())) == (text, keys)
    assert all(a is b for a, b in zip(parameters, layer.parameters(), strict=True))
    make(5, 3).load_state_dict(layer.state_dict())


@each_layer
def test_copies_and_pickles_stay_fused(stock_calls, make):
    stock, fused = twins(make(5, 3))
    file = io.BytesIO()
    torch.save(fused, file)
    file.seek(0)
    for twin in (copy.deepcopy(fused), copy.copy(fused), torch.load(file, weights_only=False)):
        assert_same(stock, twin, torch.randn(10, 5), awkward_edges())
        assert twin.aggr_module not in stock_calls


def test_a_pickle_names_only_the_path_that_stays():
    stored = pickle.dumps(ew.accelerate(GCNConv(5, 3)), protocol=2)
    names = [name for op, name, _ in pickletools.genops(stored) if op.name == "GLOBAL"]
    assert [name for name in names if "edgewise" in name] == ["edgewise.pyg restore_mark"]


@each_layer
def test_edge_masks_apply_and_then_fusion_resumes(stock_calls, make):
    stock, fused = twins(make(5, 3))
    fused = copy.deepcopy(fused)
    x, edge_index, mask = torch.randn(10, 5), awkward_edges(), torch.randn(35)
    unmasked = fused(x, edge_index)
    for layer in (stock, fused):
        set_masks(layer, mask, edge_index)
    torch.testing.assert_close(fused(x, edge_index), stock(x, edge_index))
    assert not torch.allclose(fused(x, edge_index), unmasked)
    clear_masks(fused)
    stock_calls.clear()
    assert torch.equal(fused(x, edge_index), unmasked)
    assert not stock_calls


@pytest.mark.lengthy
@pytest.mark.skipif(PYG == (2, 5, 0), reason="this PyG cannot explain an unpickled layer")
def test_a_pickle_works_in_a_new_process(tmp_path):
    stock, fused = twins(GCNConv(5, 3))
    inputs, mask = (torch.randn(10, 5), awkward_edges()), torch.randn(35)
    plain = stock(*inputs)
    set_masks(stock, mask, inputs[1])
    torch.save((fused, inputs, mask, plain, stock(*inputs)), tmp_path / "saved.pt")
    result = run_python(
        """
        import torch
        from edgewise.compat import import_pyg
        import_pyg()
        from torch_geometric.explain.algorithm.utils import set_masks
        layer, inputs, mask, plain, masked = torch.load("saved.pt", weights_only=False)
        torch.testing.assert_close(layer(*inputs), plain)
        set_masks(layer, mask, inputs[1])
        torch.testing.assert_close(layer(*inputs), masked)
        """,
        cwd=tmp_path,
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    "tamper",
    [
        lambda layer: layer.register_message_forward_hook(lambda _, inputs, out: out * 2),
        lambda layer: layer.register_aggregate_forward_hook(lambda _, inputs, out: out * 2),
        lambda layer: layer.register_propagate_forward_hook(lambda _, inputs, out: out * 2),
        lambda layer: layer.aggr_module.register_forward_hook(lambda _, inputs, out: out * 2),
        lambda layer: layer.lin_l.register_forward_hook(lambda _, inputs, out: out.tanh()),
        lambda layer: setattr(layer, "message", lambda x_j: x_j.tanh()),
    ],
)
def test_hooks_and_overrides_still_take_effect(tamper):
    stock, fused = twins(SAGEConv(5, 3))
    tamper(stock)
    tamper(fused)
    assert_same(stock, fused, torch.randn(10, 5), awkward_edges())


@needs_subclassing
def test_what_cannot_be_fused_runs_as_stock():
    class Custom(GCNConv):
        def message(self, x_j, edge_weight):
            return x_j.tanh()

    x, edge_index = torch.randn(10, 5), awkward_edges()
    for layer in (Custom(5, 3), SAGEConv(5, 3, aggr=["mean", "std"])):
        assert_same(*twins(layer), x, edge_index)


@pytest.mark.parametrize("make", [GCNConv, SAGEConv, GraphConv])
def test_lazy_layers(make):
    fused = ew.accelerate(make(-1, 3))
    x, edge_index = torch.randn(10, 5), awkward_edges()
    out = fused(x, edge_index)
    stock = make(5, 3)
    stock.load_state_dict(fused.state_dict())
    torch.testing.assert_close(out, stock(x, edge_index))


@each_layer
@pytest.mark.parametrize("outputs", [3, 9])
def test_autocast_and_half_precision(make, outputs):
    stock, fused = twins(make(5, outputs))
    x, edge_index = torch.randn(10, 5), awkward_edges()
    with torch.autocast("cpu", dtype=torch.bfloat16):
        actual, expected = results(fused, x, edge_index), results(stock, x, edge_index)
    torch.testing.assert_close(actual, expected, rtol=0.05, atol=0.3)
    out = fused.bfloat16()(x.bfloat16(), edge_index)
    torch.testing.assert_close(out, stock(x, edge_index).bfloat16(), rtol=0.05, atol=0.3)


@each_layer
@pytest.mark.lengthy
def test_compile_and_func(make):
    torch.compiler.reset()
    stock, fused = twins(make(5, 3))
    args = torch.randn(10, 5, requires_grad=True), awkward_edges()
    assert_same(stock, torch.compile(fused, fullgraph=True, backend="aot_eager"), *args)
    torch.testing.assert_close(torch.func.jacrev(fused)(*args), torch.func.jacrev(stock)(*args))
    assert torch.autograd.gradgradcheck(lambda x: fused.double()(x, args[1]), args[0].double())


@each_layer
@pytest.mark.lengthy
@pytest.mark.skipif(has_old_compiler, reason="its export hides the types of a layer's modules")
def test_export(make):
    stock, fused = twins(make(5, 3))
    args = torch.randn(10, 5, requires_grad=True), awkward_edges()
    program = torch.export.export(fused, args, strict=False)
    assert "edgewise.spmm" in program.graph_module.code
    torch.testing.assert_close(program.module()(*args), stock(*args))


@each_layer
@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this torch has no TorchScript")
def test_torchscript(make):
    stock, fused = twins(make(5, 3))
    args = torch.randn(10, 5), awkward_edges()
    torch.testing.assert_close(torch.jit.script(fused)(*args), stock(*args))
    torch.testing.assert_close(torch.jit.trace(fused, args)(*args), stock(*args))


def test_inside_pygs_containers(stock_calls):
    x, edge_index = torch.randn(10, 5), awkward_edges()
    stock, fused = twins(GCN(5, 4, 2))
    assert_same(stock, fused, x, edge_index, edge_weight=torch.rand(35))
    assert not set(fused.modules()) & set(stock_calls)

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = SAGEConv(5, 3)

        def forward(self, x, edge_index):
            return self.conv(x, edge_index)

    edges = {("a", "to", "b"): edge_index, ("b", "to", "a"): edge_index.flip(0)}
    stock, fused = twins(to_hetero(Net(), (["a", "b"], list(edges))))
    torch.testing.assert_close(fused({"a": x, "b": -x}, edges), stock({"a": x, "b": -x}, edges))
    assert not set(fused.modules()) & set(stock_calls)
