"""Each rewrite and kernel serves where it should, not where it should not, and equals eager."""

import pytest
import torch
from on_edges import Graph, agreeing, floats
from torch.nn import functional
from torch.nn.functional import leaky_relu, linear
from torch_geometric.nn import MultiAggregation

WIDTH = 32
ONE_END, SPLIT, LAST, OUTER = "one end", "split between", "after the aggregation", "outer product"


def moves(account, phrase):
    return any(phrase in each for each in account.moved)


def account_of(message, degree=20, reduce="sum"):
    """`message` takes the graph, features for each end and for the edges, a matrix and a bias."""
    g = Graph(400 // degree + 20, degree)
    tensors = [floats(rows, WIDTH) for rows in (g.nodes, g.nodes, g.count)]

    def program(*leaves):
        messages = message(g, *leaves)
        return g.scatter(messages, reduce) if reduce else messages

    return agreeing(program, *tensors, floats(WIDTH, 3 * WIDTH), floats(WIDTH))


def mapped(x, w, bias=None):
    return functional.linear(x, w[:, : x.shape[-1]], bias)


def by_head(x, heads=4):
    return x.view(len(x), heads, -1)


FUNCTIONS_OF_ONE_END = {
    "network": lambda g, a, b, e, w, v: mapped(mapped(a[g.j], w, v).relu(), w).tanh() * e,
    "two tables": lambda g, a, b, e, w, v: (a[g.i] * b[g.i]).sin() * e,
    "no instruction": lambda g, a, b, e, w, v: a[g.j].erf() * e,
    "layer norm": lambda g, a, b, e, w, v: functional.layer_norm(a[g.j], [WIDTH], v, v) * e,
}


@pytest.mark.parametrize("name", FUNCTIONS_OF_ONE_END)
def test_a_function_of_one_end_moves(name):
    assert moves(account_of(FUNCTIONS_OF_ONE_END[name]), ONE_END)


def test_it_stays_where_nodes_are_as_many_as_edges():
    assert not account_of(lambda g, a, b, e, w, v: a[g.j].tanh() * e, degree=1).moved


def test_a_function_of_both_ends_stays():
    assert not account_of(lambda g, a, b, e, w, v: (a[g.j] * a[g.i]).tanh()).moved


OPERANDS_TO_SPLIT = {
    "concatenation": lambda g, a, b, e: torch.cat([a[g.i], b[g.j]], 1),
    "with the edge": lambda g, a, b, e: torch.cat([a[g.i], e, b[g.j]], 1),
    "sum": lambda g, a, b, e: a[g.i] + b[g.j],
    "difference": lambda g, a, b, e: a[g.j] - a[g.i],
    "EdgeConv": lambda g, a, b, e: torch.cat([a[g.i], a[g.j] - a[g.i]], 1),
    "slice": lambda g, a, b, e: torch.cat([a[g.i], b[g.j]], 1)[:, 5:-3],
}


@pytest.mark.parametrize("reduce", ["sum", "mean", "max", None])
@pytest.mark.parametrize("name", OPERANDS_TO_SPLIT)
def test_a_linear_map_is_split(name, reduce):
    def message(g, a, b, e, w, v):
        return mapped(OPERANDS_TO_SPLIT[name](g, a, b, e), w, v)

    assert moves(account_of(message, reduce=reduce), SPLIT)


@pytest.mark.parametrize("join", [torch.mul, lambda x, y: (x + y).relu()])
def test_it_is_not_split_past_what_is_not_linear(join):
    account = account_of(lambda g, a, b, e, w, v: mapped(join(a[g.i], b[g.j]), w, v).tanh())
    assert not account.moved


@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
def test_a_last_map_moves_after_a_sum_or_a_mean(reduce):
    """The last target has no edges, and so no bias."""
    account = account_of(lambda g, a, b, e, w, v: mapped(a[g.j] * e, w, v), reduce=reduce)
    assert moves(account, LAST) == (reduce != "max")


def test_a_last_map_stays_where_targets_outnumber_edges():
    g = Graph()
    g.nodes = 5 * g.count
    tensors = floats(40, WIDTH), floats(WIDTH, WIDTH)
    assert not agreeing(lambda a, w: g.scatter(linear(a[g.j] * a[g.i], w)), *tensors).moved


@pytest.mark.parametrize("is_linear", [True, False])
@pytest.mark.parametrize("has_bias", [True, False])
def test_no_matrix_for_each_edge_if_it_is_linear(is_linear, has_bias):
    def message(g, a, b, e, w, v):
        x = a[:, :8][g.j]
        matrices = mapped(e[:, :5], w, v if has_bias else None).view(-1, 8, 4)
        return (x.unsqueeze(1) @ (matrices if is_linear else matrices.tanh())).squeeze(1)

    assert moves(account_of(message), OUTER) == is_linear


def attended(g, scores, values):
    return by_head(values) * g.softmax(scores).unsqueeze(-1)


def dots(x, y):
    return (by_head(x) * by_head(y)).sum(-1)


def additive(g, a, b):
    return a[:, :4][g.j] + b[:, :4][g.i]


# Each has the kernel that must serve it, how it is aggregated, and the message.
KERNELS = {
    "rows": ("SpMM", "sum", lambda g, a, b, e, w, v: a[g.j]),
    "largest rows": ("SpMM", "max", lambda g, a, b, e, w, v: a[g.j]),
    "weighted": ("SpMM", "mean", lambda g, a, b, e, w, v: e[:, :1] * a[g.j]),
    "by head": ("SpMM", "sum", lambda g, a, b, e, w, v: by_head(a[g.j]) * e[:, :4, None]),
    "dots": ("SDDMM", None, lambda g, a, b, e, w, v: (a[g.j] * b[g.i]).sum(-1)),
    "dots of one table": ("SDDMM", None, lambda g, a, b, e, w, v: (a[g.j] * a[g.i]).sum(-1)),
    "dots by head": ("SDDMM", "sum", lambda g, a, b, e, w, v: dots(a[g.i], b[g.j])),
    "GAT": (
        *("attention", "sum"),
        lambda g, a, b, e, w, v: attended(g, leaky_relu(additive(g, a, b), 0.2), a[g.j]),
    ),
    "transformer": (
        *("attention", "sum"),
        lambda g, a, b, e, w, v: attended(g, dots(b[g.i], a[g.j]) / 0.3, a[g.j]),
    ),
    "negated dots": (
        *("attention", "sum"),
        lambda g, a, b, e, w, v: attended(g, dots(b[g.i], a[g.j]) * -2, b[g.j]),
    ),
    "any scores": (
        *("attention", "sum"),
        lambda g, a, b, e, w, v: attended(g, (additive(g, a, b) + e[:, :4]).sin(), a[g.j]),
    ),
}
PASSES = {
    "weight for each column": ("sum", lambda g, a, b, e, w, v: a[g.j] * e),
    "largest weighted row": ("max", lambda g, a, b, e, w, v: a[g.j] * e[:, :1]),
    "sum across heads": (None, lambda g, a, b, e, w, v: by_head(a[g.j] * b[g.i]).sum(1)),
    "three factors": (None, lambda g, a, b, e, w, v: (a[g.j] * b[g.i] * e).sum(-1)),
    "softmax for each column": ("sum", lambda g, a, b, e, w, v: g.softmax(a[g.j] + e) * b[g.j]),
}


@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_serves(name):
    kernel, reduce, message = KERNELS[name]
    assert kernel in account_of(message, reduce=reduce).fused


@pytest.mark.parametrize("name", PASSES)
def test_a_pass_serves_the_rest(name):
    reduce, message = PASSES[name]
    assert list(account_of(message, reduce=reduce).fused) == ["a pass of its own"]


@pytest.mark.parametrize("is_split", [False, True])
def test_the_summary_serves_several_aggregations(is_split):
    several = MultiAggregation(["mean", "min", "max", "std", "sum"])

    def message(g, a, b, e, w, v):
        x = mapped(torch.cat([a[g.i], b[g.j]], 1), w, v) if is_split else a[g.j]
        return several(x, g.i, dim_size=g.nodes)

    assert "the one-pass summary" in account_of(message, reduce=None).fused


def test_an_unknown_op_is_named_and_the_rest_is_fused():
    account = account_of(lambda g, a, b, e, w, v: (a[g.j] * e).cumsum(1) * b[g.i])
    assert ["cumsum" in each for each in account.stopped] == [True]
    assert account.fused
