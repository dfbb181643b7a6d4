"""The attention, spectral and relational layers against stock PyG."""

import copy
import io
import itertools

import pytest
import torch
import torch_geometric
from layers import (
    AGGRS,
    BOTH,
    FLOWS,
    assert_fused,
    assert_same,
    awkward_edges,
    combinations,
    leaf,
    results,
    twins,
)
from reference import hub_edges, random_edges
from torch_geometric import EdgeIndex, nn
from torch_geometric.explain.algorithm.utils import set_masks

import edgewise as ew

ATTENTION = [nn.GATConv, nn.GATv2Conv, nn.TransformerConv]
HAS_RESIDUAL = hasattr(nn.GATConv(1, 1), "res")


def label(value):
    return getattr(value, "__name__", str(value))


def configurations(kind, *option_sets):
    return [(kind, options) for choices in option_sets for options in combinations(**choices)]


def gine(inputs, outputs, **options):
    return nn.GINEConv(torch.nn.Linear(inputs, outputs), **options)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *[
            case
            for kind in ATTENTION[:2]
            for case in configurations(
                kind,
                {"heads": [1, 3], "concat": BOTH, "bias": BOTH, "negative_slope": [0.1]},
                {"heads": [2], "add_self_loops": BOTH, "flow": FLOWS, "edge_dim": [None, 1, 2, 20]},
                {"edge_dim": [2], "fill_value": [0.5, "add", "max", torch.tensor([1.0, 2])]},
                {"heads": [2], "residual": [True] * HAS_RESIDUAL, "concat": BOTH},
            )
        ],
        *configurations(nn.GATv2Conv, {"share_weights": [True]}),
        *configurations(
            nn.TransformerConv,
            {"heads": [2], "concat": BOTH, "beta": BOTH, "root_weight": BOTH, "bias": BOTH},
            {"heads": [1, 3], "flow": FLOWS, "edge_dim": [None, 2, 20]},
        ),
    ],
    ids=label,
)
def test_attention_options(kind, options):
    stock, fused = twins(kind(5, 4, **options).double())
    attr = leaf(35, options["edge_dim"]) if options.get("edge_dim") else None
    for asked in (None, True, False):
        assert_same(
            stock, fused, leaf(10, 5), awkward_edges(), attr, return_attention_weights=asked
        )
    assert_fused(fused)


@pytest.mark.parametrize("kind", ATTENTION)
@pytest.mark.parametrize("widths", [5, (5, 3)])
@pytest.mark.parametrize(("sources", "targets"), [(50, 40), (40, 50)])
def test_bipartite_attention_with_hubs(kind, widths, sources, targets):
    stock, fused = twins(kind(widths, 4, heads=2).double())
    x, edges = (
        (leaf(sources, 5), leaf(targets, 5 if widths == 5 else 3)),
        hub_edges(sources, targets),
    )
    assert_same(stock, fused, x, edges, return_attention_weights=True)
    if kind is nn.GATConv:
        assert_same(stock, fused, (x[0], None), edges, size=(sources, targets))
    assert_fused(fused)


@pytest.mark.parametrize("kind", ATTENTION)
def test_attention_dropout(kind):
    """GAT reports its weights after dropout, and the transformer before."""
    stock, fused = twins(kind(5, 4, heads=4, dropout=0.4).double())
    x, edges = leaf(50, 5) / 10, hub_edges(50, 50)
    assert_same(stock.eval(), fused.eval(), x, edges)
    calm, (_, softmax) = fused(x, edges, return_attention_weights=True)
    out, (_, weights) = fused.train()(x, edges, return_attention_weights=True)
    assert not torch.allclose(out, calm)
    if kind is nn.TransformerConv:
        torch.testing.assert_close(weights, softmax)
    else:
        assert abs((weights == 0).double().mean() - 0.4) < 0.015
        torch.testing.assert_close(weights, (weights != 0) * softmax / 0.6)

    def seeded(x):
        torch.manual_seed(0)
        out, (_, weights) = fused(x, edges[:, :60], return_attention_weights=True)
        return torch.cat([out.flatten(), weights.flatten()])

    assert torch.autograd.gradcheck(seeded, x, fast_mode=True)


def _without_widths(kind):
    def make(inputs, outputs, **options):
        return kind(**options)

    make.__name__ = kind.__name__
    return make


def gcn2(inputs, outputs, **options):
    return nn.GCN2Conv(inputs, 0.3, **options)


light, appnp = _without_widths(nn.LGConv), _without_widths(nn.APPNP)
STEPS = {"K": [3], "alpha": [0.2]}
DIRECTIONS = {"aggr": AGGRS, "flow": FLOWS}


@pytest.mark.parametrize(
    ("make", "options"),
    [
        *configurations(light, {"normalize": BOTH, **DIRECTIONS}),
        *configurations(
            appnp,
            {**STEPS, "cached": BOTH, "add_self_loops": BOTH, "dropout": [0, 0.3]},
            {**STEPS, "normalize": BOTH, **DIRECTIONS},
        ),
        *configurations(
            nn.SGConv,
            {"K": [0, 1, 3], "cached": BOTH, "add_self_loops": BOTH},
            {"K": [2], "bias": [False], **DIRECTIONS},
        ),
        *configurations(nn.TAGConv, {"K": [0, 1, 3], "normalize": BOTH, "bias": BOTH}, DIRECTIONS),
        *configurations(
            nn.ChebConv,
            {"K": [1, 2, 3, 5], "normalization": [None, "sym", "rw"]},
            {"K": [3], "bias": [False], **DIRECTIONS},
        ),
        *configurations(
            gcn2,
            {
                "shared_weights": BOTH,
                "cached": BOTH,
                "add_self_loops": BOTH,
                "theta": [0.5],
                "layer": [2],
            },
            {"normalize": BOTH, **DIRECTIONS},
        ),
    ],
    ids=label,
)
def test_weighted_layer_options(make, options):
    is_extreme = options.get("aggr") in ("min", "max")
    batches = [()] if make is gcn2 else [(), (2,)]
    for outputs, batch, is_weighted in itertools.product([3, 12], batches, BOTH):
        stock, fused = twins(make(5, outputs, **options).double())
        edges = awkward_edges()
        # PyG's gradient is wrong where an extreme is 0, as after a node with no edges.
        ring = torch.stack([torch.arange(10), torch.arange(10).roll(1)])
        edges = torch.cat([edges, ring], 1) if is_extreme else edges
        args = [leaf(*batch, 10, 5), *([leaf(12, 5)] if make is gcn2 else []), edges]
        if is_weighted:
            args.append((torch.rand(edges.shape[1], dtype=torch.float64) + 0.1).requires_grad_())
        # ChebConv's loops have the weight 0, and GCN2Conv's backward pass raises in PyG.
        if is_extreme and make in (nn.ChebConv, gcn2):
            torch.testing.assert_close(fused(*args), stock(*args))
            continue
        assert_same(stock, fused, *args)
        args[1 + (make is gcn2)] = edges.flip(0)  # A cache ignores this.
        assert_same(stock, fused, *args)
        assert_fused(fused)


@pytest.mark.parametrize("lambda_max", [3.0, torch.tensor(2.5), torch.tensor([2.0, 3])])
def test_cheb_eigenvalues(lambda_max):
    stock, fused = twins(nn.ChebConv(5, 3, 3, normalization="rw").double())
    args = leaf(10, 5), awkward_edges()
    for given in (lambda_max, None):
        assert_same(stock, fused, *args, batch=torch.arange(10) // 5, lambda_max=given)
    assert_fused(fused)


@pytest.mark.parametrize(
    "options", combinations(edge_dim=[None, 2, 20], train_eps=BOTH, flow=FLOWS)
)
def test_gine(options):
    stock, fused = twins(gine(5, 3, **options).double())
    attr = leaf(35, options["edge_dim"] or 5)
    assert_same(stock, fused, leaf(10, 5), awkward_edges(), attr)
    for root in (leaf(4, 5), None) if options["flow"] == FLOWS[0] else ():
        assert_same(stock, fused, (leaf(10, 5), root), random_edges(10, 4, 35), attr, (10, 4))
    assert_fused(fused)


@pytest.mark.parametrize(
    "options",
    [
        *combinations(**DIRECTIONS, num_bases=[None, 2]),
        *combinations(aggr=AGGRS, num_blocks=[2]),
        *combinations(root_weight=BOTH, bias=BOTH),
    ],
    ids=label,
)
@pytest.mark.parametrize("outputs", [2, 12])
def test_rgcn(options, outputs):
    stock, fused = twins(nn.RGCNConv(10, outputs, 4, **options).double())
    edges, types = awkward_edges(), torch.randint(3, (35,))
    inputs = [leaf(10, 10)] if "num_blocks" in options else [leaf(10, 10), None, torch.randperm(10)]
    for x in inputs:
        assert_same(stock, fused, x, edges, types)
        types.numpy()[:5] = (types[:5] + 1) % 4
    if options.get("flow", FLOWS[0]) == FLOWS[0]:
        assert_same(stock, fused, (leaf(10, 10), leaf(9, 10)), edges, types)
    assert_fused(fused)


def test_rgcn_keeps_one_mean_for_each_relation():
    layer = ew.accelerate(nn.RGCNConv(1, 1, 2, root_weight=False, bias=False))
    torch.nn.init.ones_(layer.weight)
    edges, types = torch.tensor([[0, 1, 2], [0, 0, 0]]), torch.tensor([0, 0, 1])
    assert layer(torch.tensor([[1.0], [3], [10]]), edges, types)[0].item() == 2 + 10


@pytest.mark.parametrize("mode", ["cat", "mean", "proj"])
@pytest.mark.parametrize("batch", [(), (2,)])
def test_several_aggregations_on_the_graph(mode, batch):
    arguments = {
        "mode": mode,
        "mode_kwargs": {"in_channels": 5, "out_channels": 5} if mode == "proj" else {},
    }
    aggrs = ["mean", "min", "max", "std", "var", "sum"]
    stock, fused = twins(nn.SAGEConv(5, 3, aggr=aggrs, aggr_kwargs=arguments).double())
    assert_same(stock, fused, leaf(*batch, 10, 5), awkward_edges())
    assert_fused(fused)


def _with(*extras):
    return lambda x, edges: (x, edges, *[extra(edges.shape[1], x.dtype) for extra in extras])


def _attr(count, dtype):
    return torch.linspace(-1, 1, 2 * count, dtype=dtype).view(count, 2)


# Each layer, and its arguments given features and edges.
ZOO = {
    "gat": (lambda: nn.GATConv(5, 3, heads=2, bias=False), _with()),
    "gat, edges": (lambda: nn.GATConv(5, 3, heads=2, edge_dim=2), _with(_attr)),
    "gatv2": (lambda: nn.GATv2Conv(5, 3, heads=2, edge_dim=2, add_self_loops=False), _with(_attr)),
    "transformer": (lambda: nn.TransformerConv(5, 3, heads=2, edge_dim=2), _with(_attr)),
    "gine": (lambda: gine(5, 3, edge_dim=2), _with(_attr)),
    "light": (nn.LGConv, _with()),
    "appnp": (lambda: nn.APPNP(2, 0.1), _with()),
    "sg": (lambda: nn.SGConv(5, 3, 2), _with()),
    "tag": (lambda: nn.TAGConv(5, 3), _with()),
    "cheb": (lambda: nn.ChebConv(5, 3, 3), _with()),
    "gcn2": (lambda: nn.GCN2Conv(5, 0.1), lambda x, edges: (x, x, edges)),
    "rgcn": (lambda: nn.RGCNConv(5, 3, 2), _with(lambda count, _: torch.arange(count) % 2)),
}


@pytest.fixture(params=ZOO)
def case(request):
    """A stock layer, its accelerated twin, and a function that gives their arguments."""
    make, arguments = ZOO[request.param]
    stock = make()

    def given(edges=None, dtype=torch.float32):
        x = torch.randn(10, 5, dtype=dtype, requires_grad=True)
        return arguments(x, awkward_edges() if edges is None else edges)

    return stock, ew.accelerate(copy.deepcopy(stock)), given


def test_other_forms_of_edges(case):
    stock, fused, given = case
    edges = awkward_edges()
    for form in (EdgeIndex(edges, sparse_size=(10, 10)), edges[:, :0], edges.T.contiguous().T):
        assert_same(stock, fused, *given(form))
    args = given(edges)
    narrow = [edges.int() if arg is edges else arg for arg in args]
    torch.testing.assert_close(fused(*narrow), stock(*args))
    assert_fused(fused)


def test_copies_pickles_and_checkpoints(case):
    stock, fused, given = case
    file = io.BytesIO()
    torch.save(fused, file)
    file.seek(0)
    stock.load_state_dict(fused.state_dict())
    for twin in (copy.deepcopy(fused), torch.load(file, weights_only=False)):
        assert type(twin) is type(stock)
        assert_same(stock, twin, *given())
        assert_fused(twin)


def test_inference_and_then_training_with_the_output_changed_in_place(case):
    stock, fused, given = case
    args = given()
    with torch.inference_mode():
        torch.testing.assert_close(fused(*args), stock(*args))
    gradients = [
        torch.autograd.grad(layer(*args).relu_().sum(), args[0]) for layer in (fused, stock)
    ]
    torch.testing.assert_close(*gradients)


def test_edge_masks(case):
    stock, fused, given = case
    if isinstance(stock, nn.RGCNConv):
        pytest.skip("PyG's RGCNConv cannot be explained")
    edges = torch.stack([torch.arange(20) % 10, (torch.arange(20) * 3 + 1) % 10])
    args, mask = given(edges), torch.randn(20)
    for layer in (stock, fused):
        set_masks(layer, mask, edges)
    torch.testing.assert_close(fused(*args), stock(*args))
    assert ew.report(fused).layers[0].reason == "explain mode is on"


def test_autocast_and_half_precision(case):
    stock, fused, given = case
    args = given()
    with torch.autocast("cpu", dtype=torch.bfloat16):
        actual, expected = results(fused, *args), results(stock, *args)
    torch.testing.assert_close(actual, expected, rtol=0.05, atol=0.2)
    args = given(dtype=torch.bfloat16)
    torch.testing.assert_close(
        fused.bfloat16()(*args), stock.bfloat16()(*args), rtol=0.05, atol=0.1
    )
    assert_fused(fused)


@pytest.mark.lengthy
def test_compile_func_and_second_derivatives(case):
    stock, fused, given = case
    torch.compiler.reset()
    args = given()
    assert_same(stock, torch.compile(fused, backend="aot_eager"), *args)

    def of_x(layer, args):
        return lambda x: layer(*[x if arg is args[0] else arg for arg in args])

    jacobians = [torch.func.jacrev(of_x(layer, args))(args[0]) for layer in (fused, stock)]
    torch.testing.assert_close(*jacobians)
    args = given(dtype=torch.float64)
    assert torch.autograd.gradgradcheck(of_x(fused.double(), args), args[0], fast_mode=True)


class Caller(torch.nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x, edge_index, edge_attr: torch.Tensor | None = None):
        return self.layer(x, edge_index, edge_attr)


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this torch has no TorchScript")
def test_torchscript(case):
    stock, fused, given = case
    args = given()
    torch.testing.assert_close(fused(*args), stock(*args))
    wrap = Caller if type(fused) in ATTENTION else lambda layer: layer  # It picks an overload.
    if type(fused) in ATTENTION[:2] and torch_geometric.__version__.startswith("2.8"):
        pytest.skip("PyG 2.8's own GAT layers cannot be scripted")
    scripted = torch.jit.script(wrap(fused))
    torch.testing.assert_close(scripted(*args), stock(*args))
    torch.testing.assert_close(fused(*args), stock(*args))
    assert_fused(fused)
