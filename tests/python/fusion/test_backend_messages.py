"""Messages that are more than a weighted gather, under `torch.compile(backend="edgewise")`."""

from collections import Counter

import pytest
import torch
from functorch.compile import make_boxed_func, min_cut_rematerialization_partition
from reference import gradients
from torch._dynamo.backends.common import aot_autograd
from torch.nn import functional

from edgewise.fusion.compiled.rewrite import fuse_message_passing

NODES, EDGES, WIDTH = 7, 203, 6


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


def inputs(nodes=NODES, edges=EDGES):
    """The last node has no edges, and features that are not numbers."""
    shapes = (nodes, WIDTH), (edges, WIDTH), (WIDTH, 2 * WIDTH)
    x, e, w = (torch.randn(shape, dtype=torch.float64) for shape in shapes)
    x[-1] = torch.nan
    return *(each.requires_grad_() for each in (x, e, w)), torch.randint(nodes - 1, (2, edges))


def results(function, given):
    out = function(*given)
    return out, gradients([out + 0 * sum(leaf[0].sum() for leaf in given[:3])], given[:3])


class Compiled:
    """It notes the ops of the forward graphs, and the most that one holds for each edge."""

    def __init__(self, function, **options):
        self.function, self.regions, self.ops, self.widest = function, [], Counter(), 0
        self.call = torch.compile(function, backend=self._backend, fullgraph=True, **options)

    def _backend(self, module, example_inputs):
        self.regions.append(fuse_message_passing(module))
        plain = lambda graph, _: make_boxed_func(graph)  # noqa: E731
        return aot_autograd(
            fw_compiler=self._noted,
            bw_compiler=plain,
            partition_fn=min_cut_rematerialization_partition,
        )(module, example_inputs)

    def _noted(self, graph, _):
        for node in graph.graph.nodes:
            self.ops[str(node.target).removeprefix("edgewise.").removesuffix(".default")] += 1
            value = node.meta.get("val")
            if node.op == "call_function" and isinstance(value, torch.Tensor) and value.ndim > 1:
                is_on_edges = type(value.shape[0]) is int and value.shape[0] == EDGES
                if is_on_edges and not str(node.target).startswith(("aten.clone", "aten.slice")):
                    self.widest = max(self.widest, value[0].numel())
        return make_boxed_func(graph)

    def check(self, given):
        torch.testing.assert_close(results(self.call, given), results(self.function, given))
        return self


def added(messages, x, edges):
    return x.new_zeros(len(x), *messages.shape[1:]).index_add_(0, edges[1], messages)


def gated(x, e, w, edges):
    gate = torch.sigmoid(x[edges[1]] + x[edges[0]] - e)
    return added(gate * x[edges[0]], x, edges)


def edge_conv(x, e, w, edges):
    x_i, x_j = x[edges[1]], x.index_select(0, edges[0])
    messages = functional.elu(functional.linear(torch.cat([x_i, x_j], -1), w, w[:, 0]), 0.5, True)
    index = edges[1, :, None].expand_as(messages)
    return x.new_full(x.shape, 9).scatter_reduce(0, index, messages, "amax", include_self=False)


def views(x, e, w, edges):
    gate, value, _ = (x[edges[0]] * e).chunk(3, 1)
    rows = (gate.tanh().unsqueeze(2) * value[:, None]).transpose(1, 2)[:, 1:].flatten(1)
    return added(torch.stack([rows, 1 / (2 + rows.square())], 1).repeat(1, 1, 2), x, edges)


def along_features(x, e, w, edges):
    offset = x[edges[0]] - x[edges[1]] + e
    rows = functional.layer_norm(offset, (WIDTH,), w[0, :WIDTH]).softmax(-1)
    rows = rows * offset.norm(dim=1, keepdim=True) + functional.normalize(offset) @ w[:, :WIDTH]
    return added(functional.logsigmoid(rows), x, edges)


@pytest.mark.parametrize("function", [gated, edge_conv, views, along_features])
def test_a_message_is_one_pass(function):
    compiled = Compiled(function).check(inputs())
    assert (compiled.regions, compiled.ops["evaluate_pass"], compiled.widest) == ([1], 1, 0)
    assert compiled.ops["check_ids"] == 2  # each end, however often it is taken


def test_a_function_of_one_end_leaves_an_spmm():
    def function(x, e, w, edges):
        return added((x[edges[0]] @ w).sin() * e[:, :1].exp(), x, edges)

    compiled = Compiled(function).check(inputs())
    assert (compiled.ops["spmm"], compiled.ops["evaluate_pass"], compiled.widest) == (1, 0, 1)


def test_sums_along_features_of_gathered_rows():
    def function(x, e, w, edges):
        a, b = edges
        return (x[a] * x[b]).sum(-1) + (x[a] * (x + 1)[b]).sum(1) + (x[a] - x[b] + e).norm(dim=1)

    compiled = Compiled(function).check(inputs())
    assert [compiled.ops[op] for op in ("inner_products", "sddmm", "evaluate_pass")] == [1, 1, 1]
    assert compiled.widest == 1


def rewritten(function, regions=1):
    def backend(module, _):
        assert fuse_message_passing(module) == regions
        return module

    return torch.compile(function, backend=backend, fullgraph=True)


def written_between_gathers(x, e, w, edges):
    x, edges = x.clone(), edges.clone()
    first = x[edges[0]]
    x[:2] = 1
    edges[0, :50] = 0
    return added(first.detach() * x[edges[0]], x, edges)


def written_and_read_again(x, e, w, edges):
    rows = x[edges[0]] + e
    rows.view(-1, 2, 3)[:, 0].mul_(2)
    return added(rows * x[edges[1]], x, edges)


def both_names_for_one_result(x, e, w, edges):
    rows = x[edges[0]] + e
    return added(rows.relu_() + rows + x[edges[1]], x, edges)


def view_of_what_changes(x, e, w, edges):
    e = e.clone()
    part = e[:, :WIDTH]
    e.mul_(3)
    return added(x[edges[0]] + part, x, edges)


def across_edges(x, e, w, edges):
    return added(x[edges[0]].softmax(0) + x[edges[1]].sum(0) + x[edges[0] - len(x)], x, edges)


@pytest.mark.parametrize(
    "function",
    [
        written_between_gathers,
        written_and_read_again,
        both_names_for_one_result,
        view_of_what_changes,
        across_edges,
    ],
)
def test_only_what_is_row_wise_and_unchanged_joins_a_region(function):
    given = inputs()
    torch.testing.assert_close(results(rewritten(function), given), results(function, given))


def test_two_inputs_that_overlap_once_are_two_indices():
    def function(x, a, b):
        return (x[a] * x[b]).sum(1)

    (x, _, _, edges), compiled = inputs(), rewritten(function)
    for ends in ((edges[0], edges[0]), edges):
        torch.testing.assert_close(compiled(x, *ends), function(x, *ends))


def test_ids_from_the_end_and_out_of_range():
    compiled, (*floats, edges) = Compiled(gated), inputs()
    compiled.check((*floats, edges - torch.tensor([[NODES], [0]])))
    for end, bad in [(0, NODES), (0, -NODES - 1), (1, NODES), (1, -1)]:
        wrong = edges.clone()
        wrong[end, 5] = bad
        with pytest.raises(IndexError, match=f"is {bad}"):
            compiled.call(*floats, wrong)


@pytest.mark.lengthy
def test_counts_of_edges_and_nodes_stay_free():
    compiled = Compiled(edge_conv, dynamic=True)
    for given in (inputs(), inputs(50, 3), inputs(4, 1000)):
        compiled.check(given)
    assert compiled.regions == [1]


@pytest.mark.lengthy
def test_a_width_that_is_marked_dynamic_stays_free():
    def function(x, e, w, edges):
        return added(x[edges[0]] * e[:, :1], x, edges) + added(x[edges[0]].sin(), x, edges)

    compiled = Compiled(function)
    for width in (5, 3):
        x, *others = inputs()
        x = x.detach()[:, :width].clone().requires_grad_()
        torch._dynamo.mark_dynamic(x, 1)
        compiled.check((x, *others))
    assert compiled.regions == [1]


@pytest.mark.lengthy
def test_a_mask_may_leave_no_edges():
    def function(x, e, w, edges):
        edges = edges[:, edges[0] > 2]
        return added((x[edges[0]].exp() - x[edges[1]]).tanh() @ w, x, edges)

    compiled, (*floats, edges) = Compiled(function), inputs()
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        compiled.check((*floats, edges)).check((*floats, edges % 2))
    assert compiled.regions == [1]
