"""On the emulated GPU, no hook costs more launches, bytes or waits than stock PyG.

Each call is as narrow as its hook allows, and its first step has edges that must be sorted.
"""

import json
from collections import Counter
from contextlib import suppress

import emulated  # noqa: F401
import metering
import pytest
import torch
from device_steps import (
    COUNTED_WIDTHS,
    FUNCTIONS,
    LAYERS,
    SIZES,
    VARIANTS,
    Call,
    arguments_for,
    counted_hooks,
    edges_of,
    moved,
)
from restricted import DEVICE
from torch_geometric import EdgeIndex, nn, utils

import edgewise as ew
from edgewise.dispatch import chunks, cuda, routes, tuning
from edgewise.dispatch.op import routed_ops
from edgewise.pyg import paying, records
from edgewise.pyg.refusal import Unfused
from edgewise.pyg.rules import RULES

pytestmark = pytest.mark.filterwarnings("ignore:The usage of `scatter")
STEPS_TO_REPAY_A_CACHE = 10
WITHOUT_EDGE_DATA = [
    name
    for name, (_, takes) in (LAYERS | VARIANTS).items()
    if takes in (None, "initial", "reported") and "cached" not in name
]


@pytest.fixture(scope="module", autouse=True)
def _checked_once():
    for op in routed_ops():
        routes.choice_for(op, str(DEVICE))


@pytest.fixture(autouse=True)
def _at_any_size(monkeypatch):
    monkeypatch.setattr(tuning, "hooks", counted_hooks())
    monkeypatch.setattr(tuning, "cusparse_widths", set())


def cost_of(model, arguments, trains=True):
    with metering.metered(is_hollow=True) as spent, torch.set_grad_enabled(trains):
        out = model(*arguments)
        out = out[0] if isinstance(out, tuple) else out
        given = *arguments, *model.parameters()
        if trains:
            leaves = [x for x in given if getattr(x, "requires_grad", False)]
            torch.autograd.grad(out, leaves, torch.empty_like(out), allow_unused=True)
    return spent


def assert_no_dearer(ours, stock):
    assert stock["launches"] > 0
    assert ours <= stock, f"{dict(ours)} against {dict(stock)}; the last step was {metering.log}"


def least_width(name, dtype):
    """The narrowest that is fused."""
    make, takes = (LAYERS | VARIANTS)[name]
    weight = torch.ones(1, requires_grad="learned" in takes) if "weights" in (takes or "") else None
    for width in (1, 2, 3, 4, 8, 16, 32):
        with suppress(Unfused):
            paying.check_layer(
                make(width),
                torch.ones(1, width).to(dtype).to(DEVICE).requires_grad_(),
                weight,
                1 << 30,
                1,
            )
            return width
    raise AssertionError("no width is fused")


def compare_layer(name, size, steps=2, trains=True, dtype=torch.float32, width=None):
    (make, takes), width = (LAYERS | VARIANTS)[name], width or least_width(name, dtype)
    stock = moved(make(width), DEVICE, dtype)
    fused, costs = ew.accelerate(moved(stock, DEVICE, dtype)), []
    for layer in (stock, fused):
        arguments = arguments_for(takes, size, width, DEVICE, dtype)
        costs.append([cost_of(layer, arguments, trains) for _ in range(steps)])
    assert ew.report(fused).layers[0].fused_calls == steps, ew.report(fused)
    if "cached" in name:
        costs = [
            [sum([later] * (STEPS_TO_REPAY_A_CACHE - 1), first), later] for first, later in costs
        ]
    for theirs, ours in zip(*costs, strict=True):
        assert_no_dearer(ours, theirs)


def test_every_rule_and_entry_is_metered():
    table = json.loads(tuning.FILE.read_text())
    widths = {name: least["width"] for name, least in table["hooks"].items() if least}
    assert {kind.__name__ for kind in RULES} == {*LAYERS, "RGCNConv"}
    assert {*COUNTED_WIDTHS} == {*LAYERS, *FUNCTIONS, "cached"}
    assert table["card"] or (widths, table["cusparse_widths"]) == (COUNTED_WIDTHS, [])


@pytest.mark.parametrize("trains", [True, False])
@pytest.mark.parametrize("size", ["molecules", "cora", "sparse"])
@pytest.mark.parametrize("name", LAYERS)
def test_layer(name, size, trains):
    compare_layer(name, size, trains=trains)


@pytest.mark.parametrize("name", LAYERS)
def test_layer_on_the_small_graph(name):
    compare_layer(name, "small", steps=1)


@pytest.mark.parametrize("trains", [True, False])
@pytest.mark.parametrize("name", WITHOUT_EDGE_DATA)
def test_layer_in_half_precision(name, trains):
    for width in (None, 128) if name in LAYERS else (None,):
        compare_layer(name, "sparse in half", 1, trains, torch.bfloat16, width)


@pytest.mark.parametrize("trains", [True, False])
@pytest.mark.parametrize("name", VARIANTS)
def test_variant(name, trains):
    compare_layer(name, "cora", steps=2 if "cached" in name else 1, trains=trains)


def function_costs(function, size, width, trains=True):
    nodes, count = SIZES[size]
    costs = []
    for model in (Call(function), ew.accelerate(Call(function))):
        rows = torch.rand(count, width).to(DEVICE).requires_grad_()
        costs.append(cost_of(model, (rows, edges_of(size)[1].to(DEVICE, copy=True), nodes), trains))
    return costs


@pytest.mark.parametrize("size", ["molecules", "cora", "small"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_function(name, size):
    for trains in (True, False):
        stock, ours = function_costs(FUNCTIONS[name], size, tuning.hooks[name].width, trains)
        assert_no_dearer(ours, stock)
        assert ours != stock or not trains


@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "mul"])
def test_a_pool_costs_no_more(reduce):
    stock, batch = nn.resolver.aggregation_resolver(reduce), torch.arange(2300) // 18
    costs = [
        cost_of(pool, (torch.rand(2300, 64).to(DEVICE).requires_grad_(), batch.to(DEVICE)))
        for pool in (ew.accelerate(moved(stock, DEVICE)), stock)
    ]
    assert_no_dearer(*costs)


def plain_inputs(width=32, dtype=torch.float32):
    return arguments_for(None, "cora", width, DEVICE, dtype)


LEFT_TO_PYG = {
    "too narrow": (nn.SAGEConv(4, 4), lambda: plain_inputs(4)),
    "too few edges": (nn.GCNConv(32, 32), lambda: (plain_inputs()[0], plain_inputs()[1][:, :99])),
    "do not take torch.float64": (nn.GCNConv(32, 32), lambda: plain_inputs(dtype=torch.float64)),
    "on CUDA, it is not known": (
        LAYERS["GINEConv"][0](32),
        lambda: arguments_for("attributes", "cora", 32, DEVICE, torch.bfloat16),
    ),
    "several aggregations": (nn.SAGEConv(32, 4, ["mean", "max"]), plain_inputs),
    "not known to be faster": (
        nn.RGCNConv(32, 4, 2),
        lambda: (*plain_inputs(), (edges_of("cora")[0] % 2).to(DEVICE)),
    ),
    "messages were too few": (nn.EdgeConv(torch.nn.Linear(64, 8), "add"), plain_inputs),
}


@pytest.mark.parametrize("reason", LEFT_TO_PYG)
def test_what_is_left_to_pyg_costs_the_same_and_is_reported(reason):
    layer, make = LEFT_TO_PYG[reason]
    dtype = make()[0].dtype
    fused = ew.accelerate(moved(layer, DEVICE, dtype))
    assert_no_dearer(cost_of(fused, make()), cost_of(moved(layer, DEVICE, dtype), make()))
    assert reason in str(ew.report(fused))


def test_without_the_kernels_or_under_capture_nothing_is_taken(monkeypatch):
    for owner, name, value, reason in [
        (routes, "kinds_with_kernels", set(), "not in use"),
        (cuda.driver, "is_capturing", lambda: True, "captured"),
    ]:
        layer = moved(nn.GATConv(32, 8), DEVICE)
        expected = cost_of(layer, plain_inputs())
        with monkeypatch.context() as patch:
            patch.setattr(owner, name, value)
            assert cost_of(ew.accelerate(layer), plain_inputs()) == expected
        assert reason in str(ew.report(layer))


def test_a_fitted_threshold_is_kept_to(monkeypatch):
    layer = ew.accelerate(moved(nn.GCNConv(32, 8), DEVICE))
    for elements in (8 * SIZES["cora"][1], 8 * SIZES["cora"][1] + 1):
        monkeypatch.setitem(tuning.hooks, "GCNConv", tuning.Least(3, elements))
        cost_of(layer, plain_inputs())
    assert records.outcomes_of(layer) == Counter(
        [records.FUSED, "on CUDA, it has too few edges to be faster"]
    )


def test_the_chunked_forms_move_bytes_in_proportion_to_the_edges(monkeypatch):
    monkeypatch.setattr(chunks, "_CHUNK_ELEMENTS", 1 << 14)
    monkeypatch.setattr(routes, "_forced", {(None, None): "portable"})
    for name in ("GINEConv/wide", "TransformerConv/edges", "GATv2Conv/edges", "SAGEConv/max"):
        make, takes = VARIANTS[name]
        stock = moved(make(64), DEVICE)
        theirs, ours = (
            cost_of(layer, arguments_for(takes, "cora", 64, DEVICE))
            for layer in (stock, ew.accelerate(moved(stock, DEVICE)))
        )
        assert ours["launches"] > 3 * theirs["launches"]
        assert ours["bytes"] < 1.7 * theirs["bytes"], name


def test_splines_and_runs_of_rows_make_no_whole_gradient_for_each_part(monkeypatch):
    def splines(x, weight):
        index = torch.randint(len(weight), (len(x), 2)).to(DEVICE)
        return ew.spline_weighting(x, weight, torch.ones(len(x), 2).to(DEVICE), index)

    def runs(x, weight):
        return ew.segment_matmul(x, torch.linspace(0, len(x), len(weight) + 1).long(), weight)

    monkeypatch.setattr(chunks, "_CHUNK_ELEMENTS", 1 << 10)
    for function in (splines, runs):
        spent = []
        for scale in (1, 4):
            shapes = (640 * scale, 8), (20 * scale, 8, 2)
            model = torch.nn.Identity()
            model.forward = function
            spent.append(
                cost_of(model, [torch.rand(s).to(DEVICE).requires_grad_() for s in shapes])
            )
        assert spent[1]["bytes"] < 4.2 * spent[0]["bytes"]


def planning_bytes():
    return [moved for name, _, moved in metering.log if name == "plan"]


def test_layers_and_steps_share_one_sort_for_each_direction():
    layers = [(kind(16, 16), "x, e -> x") for kind in (nn.GCNConv, nn.SAGEConv, nn.GraphConv)]
    model, arguments = ew.accelerate(moved(nn.Sequential("x, e", layers), DEVICE)), plain_inputs(16)
    comparing = 33 * SIZES["cora"][1]  # bytes: the edges are read and copied, and a copy is read
    for sorts in (2, 0):
        cost_of(model, arguments)
        assert [spent > 1.2 * comparing for spent in planning_bytes()].count(True) == sorts
        assert len(planning_bytes()) == 6


def test_edges_in_order_are_not_sorted():
    edges, x = edges_of("cora"), torch.rand(SIZES["cora"][0], 4).to(DEVICE)
    spent = []
    for given in (edges, utils.sort_edge_index(edges, sort_by_row=False)):
        given = EdgeIndex(given).to(DEVICE).as_tensor()
        with metering.metered():
            ew.spmm(given, x)
        spent += planning_bytes()
    assert spent[1] < spent[0] - 30 * edges.shape[1]


def test_the_meter_counts_a_kernel_as_it_counts_torchs():
    x, index = torch.rand(3000, 32).to(DEVICE), torch.randperm(3000).to(DEVICE)
    costs = []
    for gather in (ew.gather, lambda x, index: x.index_select(0, index)):
        with metering.metered() as spent:
            gather(x, index)
        costs.append(spent)
    expected = {"launches": 1, "bytes": pytest.approx(3000 * (8 + 2 * 4 * 32), 0.01), "waits": 0}
    assert [*map(dict, costs)] == [expected] * 2
