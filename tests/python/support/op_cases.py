"""One list of differentiable calls, for the tests of derivatives, transforms and compilation."""

import torch
from reference import BASIC, COMPOSED, LINEAR_AND_EXTREME

import edgewise as ew
from edgewise.ops.primitives.head_scores import head_scores
from edgewise.ops.primitives.rectified import rectified_sum

INDEX = torch.tensor([3, 0, 3, 1, 0, 3, 0])
PTR = torch.tensor([0, 3, 3, 4, 7])
ELEMENTWISE = torch.stack([INDEX, INDEX.flip(0)], 1)
EDGE_INDEX = torch.tensor([[0, 1, 2, 4, 4, 2, 1], [3, 0, 3, 1, 0, 0, 3]])
DUPLICATES = torch.tensor([[1, 0, 1, 2, 1, 0, 3], [2, 0, 2, 1, 2, 0, 0]])
GRAPH = ew.Graph(EDGE_INDEX, (5, 4))
GRAPH_PARTS = ("INDEX", "PTR", "ELEMENTWISE", "EDGE_INDEX", "DUPLICATES", "GRAPH")
SUMMARIES = ["sum", "mean", "min", "max", "var", "std"]
ROWS, SOURCES, TARGETS = (7, 2), (5, 2, 3), (4, 2, 3)


def _finite(out):
    return torch.where(out.isinf(), 0, out)  # An empty group's logsumexp is -inf.


def _rectified_sum(x, edge, projection=None):
    return rectified_sum(EDGE_INDEX, 5, 4, False, x, edge, projection)


def _joined(out, weights):
    return torch.cat([out.flatten(), weights.flatten()])


def _attention_cases():
    def gat(x, source, target, edge=None):
        return _joined(
            *ew.gat_attention(GRAPH, x, source, target, edge_score=edge, return_weights=True)
        )

    def gatv2(source, target, att, edge=None, projection=None):
        return ew.gatv2_attention(
            EDGE_INDEX, source, target, att, edge_attr=edge, edge_projection=projection
        )

    def dot(query, key, value, edge=None, projection=None):
        options = {"edge_attr": edge, "edge_projection": projection, "return_weights": True}
        return _joined(*ew.dot_attention(GRAPH, query, key, value, **options))

    yield "gat", gat, [SOURCES, (5, 2), (4, 2)]
    yield "gat-edges", gat, [SOURCES, (5, 2), (4, 2), ROWS]
    yield "gatv2", gatv2, [SOURCES, TARGETS, (2, 3)]
    yield "gatv2-projected", gatv2, [SOURCES, TARGETS, (2, 3), ROWS, (2, 2, 3)]
    yield "dot", dot, [TARGETS, SOURCES, (5, 2, 2)]
    yield "dot-edges", dot, [TARGETS, SOURCES, SOURCES, (7, 2, 3)]


def _cases():
    for how in BASIC + COMPOSED:
        yield (
            f"scatter-{how}",
            lambda x, how=how: _finite(ew.scatter(x, INDEX, 1, 5, how)),
            [(2, 7, 2)],
        )
        yield f"segment-{how}", lambda x, how=how: _finite(ew.segment(x, PTR, how)), [ROWS]
    for how in LINEAR_AND_EXTREME:
        yield f"spmm-{how}", lambda x, how=how: ew.spmm(EDGE_INDEX, x, None, how), [SOURCES]
        yield (
            f"spmm-{how}-weights",
            lambda x, w, how=how: ew.spmm(GRAPH, x, w, how),
            [SOURCES, (7,)],
        )
        yield f"spmm-{how}-heads", lambda x, w, how=how: ew.spmm(GRAPH, x, w, how), [SOURCES, ROWS]
    for op in ["dot", "add", "sub", "mul", "div"]:
        yield f"sddmm-{op}", lambda a, b, op=op: ew.sddmm(GRAPH, a, b, op), [SOURCES, TARGETS]
    yield "scatter-elementwise", lambda x: ew.scatter(x, ELEMENTWISE, 0, 4, "mean"), [ROWS]
    yield "scatter-argmax", lambda x: ew.scatter(x, INDEX, 0, 5, "max", return_arg=True)[0], [ROWS]
    yield "segment-argmin", lambda x: ew.segment(x, PTR, "min", return_arg=True)[0], [ROWS]
    yield "gather", lambda x: ew.gather(x, INDEX), [TARGETS]
    yield "gather-ptr", lambda x: ew.gather(x, ptr=PTR, dim_size=8), [TARGETS]
    yield "softmax", lambda x: ew.softmax(x, INDEX, num_nodes=4), [ROWS]
    yield "softmax-ptr", lambda x: ew.softmax(x, ptr=PTR), [ROWS]
    yield "log_softmax", lambda x: ew.log_softmax(x, INDEX, num_nodes=4), [ROWS]
    yield from _attention_cases()
    yield "multi_spmm", lambda x: torch.stack(ew.multi_spmm(GRAPH, x, SUMMARIES)), [SOURCES]
    yield (
        "multi_scatter",
        lambda x: torch.stack(ew.multi_scatter(x, INDEX, ["std", "max"], dim=1, dim_size=5)),
        [(2, 7, 2)],
    )
    yield (
        "segment_matmul",
        lambda x, w, b: ew.segment_matmul(x, PTR, w, b),
        [ROWS, (4, 2, 3), (4, 3)],
    )
    yield "head_scores", head_scores, [SOURCES, (2, 2, 3)]
    yield "rectified_sum", _rectified_sum, [(5, 3), (7, 3)]
    yield "rectified_sum-projected", _rectified_sum, [(5, 3), ROWS, (2, 3)]
    yield "coalesce", lambda x: ew.coalesce(DUPLICATES, x, reduce="mean")[1], [ROWS]


CASES = {name: (function, shapes) for name, function, shapes in _cases()}


def make(name, dtype=torch.float64):
    """The function, and inputs that are far from 0."""
    function, shapes = CASES[name]
    inputs = [(torch.rand(shape) + 0.5) * (torch.randint(2, shape) * 2 - 1) for shape in shapes]
    return function, tuple(x.to(dtype).requires_grad_() for x in inputs)


def value_and_gradients(function, inputs):
    out = function(*inputs)
    grad = torch.linspace(-1, 2, out.numel(), dtype=out.dtype).reshape(out.shape)
    return out, torch.autograd.grad(out, inputs, grad)
