import math

import pytest
import torch
from reference import FLOATS, assert_matches, gradients, hub_edges, random_edges, run_python
from torch.nn.functional import leaky_relu

import edgewise as ew
from edgewise.graph.edges import Edges
from edgewise.ops.attention.head_scores import HeadScores
from edgewise.ops.spmm.rectified import RectifiedSum

KINDS = ["gat", "gatv2", "dot"]
EDGE_FEATURES = ["none", "given", "projected"]
SOURCES, TARGETS, EDGE_INPUTS = 50, 40, 3
each_kind = pytest.mark.parametrize("kind", KINDS)


def operands(kind, edges, heads=2, columns=5, features="none", dtype=torch.float64):
    def rows(count):
        return count, heads, columns

    count = edges.shape[1]
    shapes = {
        "gat": {
            "x": rows(SOURCES),
            "source_score": (SOURCES, heads),
            "target_score": (TARGETS, heads),
        },
        "gatv2": {"x_source": rows(SOURCES), "x_target": rows(TARGETS), "att": (heads, columns)},
        "dot": {"query": rows(TARGETS), "key": rows(SOURCES), "value": rows(SOURCES)},
    }[kind]
    if kind == "gat" and features != "none":
        shapes["edge_score"] = count, heads
    elif features == "given":
        shapes["edge_attr"] = rows(count)
    elif features == "projected":
        shapes |= {"edge_attr": (count, EDGE_INPUTS), "edge_projection": rows(EDGE_INPUTS)}
    # Multiples of 1/64 add up exactly, so that no rounding moves a sum across the ReLU's kink.
    return {
        name: (torch.randn(shape) * 32).round().div(64).to(dtype).requires_grad_()
        for name, shape in shapes.items()
    }


def fused(kind, edges, given, **options):
    return getattr(ew, f"{kind}_attention")(edges, **given, return_weights=True, **options)


def brute_force(kind, edges, given, kept=1):
    given, (source, target) = {name: x.double() for name, x in given.items()}, edges
    edge = given.get("edge_attr", given.get("edge_score", 0))
    if "edge_projection" in given:
        edge = torch.einsum("ed,dhc->ehc", edge, given["edge_projection"])
    if kind == "gat":
        sums = given["source_score"][source] + given["target_score"][target] + edge
        scores, messages = leaky_relu(sums, 0.2), given["x"][source]
    elif kind == "gatv2":
        messages = given["x_source"][source]
        scores = (leaky_relu(messages + given["x_target"][target] + edge, 0.2) * given["att"]).sum(
            -1
        )
    else:
        keys, messages = given["key"][source] + edge, given["value"][source] + edge
        scores = (given["query"][target] * keys).sum(-1) / math.sqrt(keys.shape[-1])
    order = target.argsort(stable=True)
    groups = scores[order].split(target.bincount(minlength=TARGETS).tolist())
    weights = torch.cat([group.softmax(0) for group in groups])[order.argsort()] * kept
    out = messages.new_zeros(TARGETS, *messages.shape[1:])
    return out.index_add(0, target, messages * weights[..., None]), weights


def check(kind, edges, given, **options):
    actual = fused(kind, edges, given, **options)
    kept = (actual[1] != 0) / (1 - torch.tensor(options["dropout"]).double()) if options else 1
    expected, leaves = brute_force(kind, edges, given, kept), list(given.values())
    for mine, wanted in zip(
        (*actual, *gradients(actual, leaves)),
        (*expected, *gradients(expected, leaves)),
        strict=True,
    ):
        assert_matches(mine.detach(), wanted.detach(), leaves[0].dtype)


@each_kind
@pytest.mark.parametrize("dtype", FLOATS[:2])
def test_every_tiling(isa, kind, dtype):
    edges = random_edges(SOURCES, TARGETS - 1, 300)
    shapes = [(1, 1), (3, 2), (5, 3), (2, 7), (9, 8), (17, 4), (4, 10), (7, 16), (3, 33), (1, 131)]
    for heads, columns in [*shapes, (2, 64), (15, 17)]:
        check(kind, edges, operands(kind, edges, heads, columns, "projected", dtype))


@each_kind
@pytest.mark.parametrize("features", EDGE_FEATURES)
@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize("options", [{}, {"dropout": 0.25}])
def test_hubs_edge_features_and_dropout(route, kind, features, is_sorted, options):
    edges = hub_edges(SOURCES, TARGETS)
    edges = edges[:, edges[1].argsort()].int() if is_sorted else edges
    check(kind, edges, operands(kind, edges, features=features), **options)


@each_kind
@pytest.mark.parametrize("dtype", FLOATS[2:])
def test_half_precision_is_rounded_once(route, kind, dtype):
    edges = hub_edges(SOURCES, TARGETS)
    given = operands(kind, edges, dtype=dtype)
    for actual, expected in zip(
        fused(kind, edges, given), brute_force(kind, edges, given), strict=True
    ):
        assert_matches(actual.detach(), expected.detach(), dtype)


@each_kind
def test_no_edges_and_no_nodes(route, kind):
    edges = torch.zeros(2, 0, dtype=torch.int64)
    given = operands(kind, edges, features="projected")
    check(kind, edges, given)
    nothing = {name: x if len(x) < TARGETS else x[:0] for name, x in given.items()}
    assert fused(kind, edges, nothing)[0].shape == (0, 2, 5)


@each_kind
def test_threads_change_no_bit(kind):
    edges = hub_edges(SOURCES, TARGETS).repeat(1, 4)
    given, results, before = (
        operands(kind, edges, 4, 9, "projected", torch.float32),
        [],
        torch.get_num_threads(),
    )
    for threads in (1, 3, before):
        torch.set_num_threads(threads)
        torch.manual_seed(1)
        outputs = fused(kind, edges, given, dropout=0.1)
        results.append((outputs, gradients(outputs, list(given.values()))))
    torch.testing.assert_close(results[1], results[0], rtol=0, atol=0)


@pytest.mark.parametrize("count", [3, 5000])
def test_extreme_scores(route, count):
    """Each target has `count` edges from node 0, and then one from node 1."""
    edges = torch.tensor([[0] * count + [1], [0] * (count + 1)])
    edges = torch.cat([edges + torch.tensor([[0], [target]]) for target in range(4)], 1)
    first, last = [1e30, -math.inf, -math.inf, 0], [-1e30, -5e4, -math.inf, math.nan]
    scores = torch.cat([torch.tensor([a] * count + [b]) for a, b in zip(first, last, strict=True)])
    x = torch.tensor([2.0, 7]).view(2, 1, 1).requires_grad_()
    out = ew.gat_attention(
        edges, x, torch.zeros(2, 1), torch.zeros(4, 1), edge_score=scores[:, None]
    )
    assert_matches(out.detach().flatten(), torch.tensor([2, 7, 0, math.nan]))


def test_dropout_is_seeded_fair_and_the_same_on_both_routes():
    edges = hub_edges(SOURCES, TARGETS)
    given = operands("gat", edges, heads=4)

    def kept(seed, dropout=0.3, call=lambda function: function()):
        torch.manual_seed(seed)
        return call(lambda: fused("gat", edges, given, dropout=dropout)[1]) != 0

    def portably(function):
        with torch.autograd.forward_ad.dual_level():
            return function()

    assert torch.equal(kept(1), kept(1, call=portably))
    assert not kept(1, 1.0).any()
    # The heads of two seeds are independent: all 16 patterns of two heads come up as expected.
    bits = torch.cat([kept(1)[:, :2], kept(2)[:, :2]], 1)
    counts = (bits * torch.tensor([1, 2, 4, 8])).sum(1).bincount(minlength=16)
    ones = torch.tensor([pattern.bit_count() for pattern in range(16)])
    expected = len(bits) * 0.7**ones * 0.3 ** (4 - ones)
    assert ((counts - expected) ** 2 / expected).sum() < 37.7  # chi-square, 15 degrees, p = 0.001


@pytest.mark.lengthy
def test_nothing_is_kept_or_allocated_for_each_edge_and_feature():
    result = run_python(
        """
        import resource, torch, edgewise as ew
        graph = ew.Graph(torch.randint(1000, (2, 500_000)), 1000)
        x = torch.randn(1000, 2, 256, requires_grad=True)
        edge = {"edge_attr": torch.randn(500_000, 2), "edge_projection": x[:2]}
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        saved = []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
            out = ew.gat_attention(graph, x, x[..., 0], x[..., 1], dropout=0.1)
            out = ew.dot_attention(graph, out, x, ew.gatv2_attention(graph, x, x, x[0]))
        assert not [t for t in saved if t.is_floating_point() and 500_000 in t.shape]
        ew.dot_attention(graph, out, x, x, **edge).sum().backward()
        grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
        assert grown < 200_000, f"{grown} KB, where one array of messages is 1,000,000"
        """
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("kind", "change", "error", "words"),
    [
        ("gat", {"x": torch.ones(SOURCES, 4)}, ValueError, r"x has the shape \[50, 4\]"),
        ("gat", {"x": torch.ones(SOURCES, 2, 0)}, ValueError, "needs a head and a column"),
        ("gat", {"source_score": torch.ones(SOURCES, 3)}, ValueError, r"must be \[50, 2\]"),
        ("gat", {"target_score": torch.ones(2, 2)}, IndexError, "target_score has 2 rows"),
        ("gat", {"edge_score": torch.ones(3, 2)}, ValueError, "edge_score has the shape"),
        ("gat", {"dropout": 1.5}, ValueError, "dropout is 1.5"),
        ("gat", {"dropout": math.nan}, ValueError, "dropout is nan"),
        ("gatv2", {"negative_slope": "steep"}, TypeError, "negative_slope is 'steep'"),
        ("gatv2", {"att": torch.ones(2, 5, dtype=torch.int64)}, TypeError, "att is torch.int64"),
        ("gatv2", {"edge_projection": torch.ones(3, 2, 5)}, ValueError, "needs edge_attr"),
        ("dot", {"query": None}, TypeError, "query is a NoneType"),
        ("dot", {"value": torch.ones(SOURCES, 3, 5)}, ValueError, "value has the shape"),
    ],
)
def test_bad_input(kind, change, error, words):
    edges = random_edges(SOURCES, TARGETS, 100)
    with pytest.raises(error, match=f"{kind}_attention: .*{words}"):
        fused(kind, edges, operands(kind, edges) | change)


@pytest.mark.parametrize("width", [1, 7, 64, 100])
@pytest.mark.parametrize("is_projected", [False, True])
def test_rectified_sum(isa, width, is_projected):
    edges = hub_edges(SOURCES, TARGETS)
    shapes = [(6000, 3), (3, width)] if is_projected else [(6000, width)]
    x, *edge = leaves = [
        torch.randn(shape, dtype=torch.float64, requires_grad=True)
        for shape in [(SOURCES, width), *shapes]
    ]
    actual = RectifiedSum(Edges(edges, SOURCES, TARGETS), x, *edge).run()
    messages = (x[edges[0]] + (edge[0] @ edge[1] if is_projected else edge[0])).relu()
    expected = x.new_zeros(TARGETS, width).index_add(0, edges[1], messages)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(gradients([actual], leaves), gradients([expected], leaves))


@pytest.mark.parametrize("shape", [(0, 1, 1), (4500, 4, 16), (70, 3, 5), (2100, 2, 33)])
@pytest.mark.parametrize("count", [1, 2])
def test_head_scores(isa, shape, count):
    leaves = [torch.randn(size, requires_grad=True) for size in (shape, (count, *shape[1:]))]
    actual = HeadScores(*leaves).run()
    expected = torch.einsum("nhc,khc->knh", *[leaf.double() for leaf in leaves])
    assert_matches(actual.detach(), expected.detach())
    for pair in zip(gradients([actual], leaves), gradients([expected], leaves), strict=True):
        assert_matches(*pair)
