"""The actions that gather, compute on edges and aggregate: in plain torch, and within a layer."""

from functools import cache, partial

import torch
from torch.nn import functional
from torch_geometric import utils
from torch_geometric.nn import MessagePassing, SAGEConv, aggr

from edgewise.standins.scatter import torch_scatter
from generated import actions, calls, edge_calls

_WIDTHS = [4, 8, 12, 18, 36]
_LEAST_EDGES = 260


def _graph(p):
    """Some nodes are no edge's source, and some no edge's target."""
    if not p.graphs:
        degree = p.pick([1, 2, 5, 10, 10, 30])
        p.nodes = max(_LEAST_EDGES // degree, 30) * (2 if p.is_large else 1) + p.pick([1, 4])
        edges = torch.randint(p.nodes - p.pick([0, 0, 3]), (2, p.nodes * degree))
        p.graphs["edges"] = p.given(edges[:, edges[1].argsort()] if p.chance(0.3) else edges)
    return p.graphs["edges"]


def _is_message(p, x):
    count = _graph(p).shape[1]
    return x.is_floating_point() and x.shape[:1] == (count,) and 0 < x.numel() <= 150 * count


def _features(p, shape, dtype):
    """Perhaps an aggregate, or what was gathered before."""
    old = [x for x in (*p.inputs, *p.pool) if (x.shape, x.dtype) == (shape, dtype)]
    if old and p.chance(0.4):
        return p.pick(old)
    x = torch.randn(shape, dtype=dtype)
    if not p.is_large and p.chance(0.04):
        x[-1] = torch.nan  # With an infinity, our softmax has values where PyG has none.
    return p.given(x.requires_grad_(p.chance(0.7)))


def _linear(p, x, outputs=None):
    inputs, outputs = x.shape[-1], outputs or p.pick(_WIDTHS)
    weight = torch.randn(outputs, inputs, dtype=x.dtype) / max(inputs, 1) ** 0.5
    bias = p.floats(outputs, dtype=x.dtype, learns=0.8) if p.chance(0.7) else None
    return functional.linear(x, p.given(weight.requires_grad_(p.chance(0.85))), bias)


def _batch_norm(p, x):
    options = {"affine": p.chance(0.8), "track_running_stats": p.chance(0.8)}
    norm = torch.nn.BatchNorm1d(x.shape[1], momentum=p.pick([0.1, None]), dtype=x.dtype, **options)
    p.layers.append(norm.train(p.chance(0.85)))
    out = norm(x)
    p.note(list(norm.buffers()))
    return out


def _operand(p, name, x):
    features = partial(_features, p, (p.nodes, *x.shape[1:]), x.dtype)
    own = {
        "j": lambda: _graph(p)[0],
        "i": lambda: _graph(p)[1],
        "m": lambda: p.nodes,
        "d": lambda: x.shape[-1],
        "a": features,
        "b": features,
        "e": lambda: p.floats(len(x), 3, dtype=x.dtype),
        "keeps": lambda: p.given(torch.rand(len(x)) < 0.7),
        "lin": lambda: partial(_linear, p),
        "bn": lambda: partial(_batch_norm, p),
    }
    return own[name]() if name in own else actions.operand(p, name, x)


@cache
def _compiled(source):
    """`utils` gives its functions at the call, since the hooks replace them."""
    modules = {"aggr": aggr, "torch_scatter": torch_scatter}
    functions = {
        "scatter": lambda *args, **kwargs: utils.scatter(*args, **kwargs),
        "softmax": lambda *args, **kwargs: utils.softmax(*args, **kwargs),
        "scatter_softmax": torch_scatter.scatter_softmax,
    }
    return calls.compiled(source, (*"jimdabe", "keeps", "lin", "bn"), modules | functions)


def _apply(p, sources, x, unusual):
    source = p.pick(sources)
    p.action += f" `{source}`"
    function, names = _compiled(source)
    operands = [_operand(p, name, x) for name in names]
    return p.in_some_mode(lambda: function(*operands), unusual, without=["autocast"])


def gather(p, sources=edge_calls.GATHERS, widths=_WIDTHS):
    like = torch.empty(_graph(p).shape[1], p.pick(widths), dtype=p.dtype)
    p.keep(_apply(p, sources, like, 0.03))


def on_edges(p, sources, drops=0.75, unusual=0.03):
    if (place := p.place(partial(_is_message, p))) is not None:
        x = p.pool[place]
        if p.chance(drops):
            p.action += " dropped"
            del p.pool[place]
        out = _apply(p, sources, x, unusual)
        # Rounding decides the place of an extreme among columns that ought to be equal.
        parts = out if isinstance(out, (tuple, list)) else [out]
        p.keep([each for each in parts if each.dtype != torch.int64])


def _doing(sources, **options):
    return partial(on_edges, sources=sources, **options)


aggregate = _doing(edge_calls.AGGREGATIONS)
summarize = _doing([each for each in edge_calls.AGGREGATIONS if "Multi" in each])
STEPS = [
    *[_doing(edge_calls.PATTERNS)] * 6,
    *[_doing(calls.ROW_WISE), _doing(calls.FUSABLE), _doing(edge_calls.VIEWS)] * 2,
    _doing(calls.IN_PLACE, drops=0),
    _doing(calls.VIEWS),
]
_OF_NODES = [actions.fuse, actions.map_rows, actions.view, actions.write_in_place]
_AGGRS = ["sum", "sum", "mean", "max", "min", "softmax", "var", ["mean", "max", "var"]]


class Generated(MessagePassing):
    """`work` makes a message, or an edge's new features, of what has been gathered."""

    def forward(self, x, edge_index, work, size):
        self.work = work
        try:
            if self.updates_edges:
                return self.edge_updater(edge_index, x=x, size=size)
            return self.propagate(edge_index, x=x, size=size)
        finally:
            del self.work

    def message(self, x_i, x_j):
        return self.work(x_i, x_j)

    def edge_update(self, x_i, x_j):
        return self.work(x_i, x_j)


def _within_a_layer(p, *gathered):
    first = len(p.pool)
    p.keep(list(gathered))
    for _ in range(p.random.randint(0, 3)):
        p.action = "message"
        p.pick(STEPS)(p)
    message = next((x for x in p.pool[::-1] if _is_message(p, x)), gathered[1])
    if p.chance(0.8):
        del p.pool[first:]
    return message + 0.37


def pass_messages(p):
    edges, flow = _graph(p), p.pick(["source_to_target"] * 4 + ["target_to_source"])
    layer = Generated(p.pick(_AGGRS), flow=flow, node_dim=0)
    layer.updates_edges = p.chance(0.2)
    p.action += f" {layer.aggr} {flow} updates_edges={layer.updates_edges}"
    p.layers.append(layer)
    features = partial(_features, p, (p.nodes, p.pick(_WIDTHS)), p.dtype)
    x = (features(), features()) if p.chance(0.3) else features()
    call = partial(layer, x, edges, partial(_within_a_layer, p), (p.nodes, p.nodes))
    p.keep(p.in_some_mode(call, 0.03, without=["autocast", "thread"]))


def _are_nodes(p, x):
    return x.is_floating_point() and x.shape[:1] == (p.nodes,) and 0 < x.numel() <= 150 * p.nodes


def gather_again(p):
    """From what an earlier layer gave."""
    if (place := p.place(partial(_are_nodes, p))) is not None:
        x, (j, i) = p.pool.pop(place) if p.chance(0.7) else p.pool[place], _graph(p)
        p.keep(p.in_some_mode(lambda: x[j] if p.chance() else x[j] - x[i], 0))


def convolve(p):
    """A layer that has a rule, and defers its rows."""
    edges, x = _graph(p), p.tensor(lambda x: _are_nodes(p, x) and x.ndim == 2)
    x = _features(p, (p.nodes, 8), p.dtype) if x is None else x
    p.layers.append(layer := SAGEConv(x.shape[1], p.pick(_WIDTHS)).to(x.dtype))
    p.keep(p.in_some_mode(partial(layer, x, edges), 0))


_USES = [
    *[actions.add_loss, actions.differentiate, actions.hook, actions.select, aggregate] * 3,
    *[actions.backward, actions.write_input, actions.write_in_place, actions.fuse] * 2,
    *[actions.peek, actions.export, actions.drop, actions.step, actions.hook_that_reads],
    *[actions.wrap, _doing(edge_calls.WRONG, unusual=0), _doing(calls.WRONG, unusual=0)],
    *STEPS[::3],
]


def plan(p):
    if p.chance(0.3):  # A rewrite or a kernel needs its pattern just before the aggregation.
        yield from (gather, _doing(edge_calls.PATTERNS), _doing(edge_calls.AGGREGATIONS[:8]))
        yield from [actions.write_in_place] * p.chance(0.3)
    for _ in range(0 if p.pool else p.pick([1, 1, 2])):
        if p.chance(0.3):
            yield pass_messages
            continue
        yield from [convolve] * p.chance(0.2)
        yield from [gather_again] * bool(p.pool)
        yield from [gather] * p.pick([0, 0, 1] if p.pool else [1, 1, 2])
        yield from (p.pick(STEPS) for _ in range(p.random.randint(1, 4)))
        yield from [p.pick([aggregate] * 4 + [summarize])] * p.chance(0.85)
        yield from (p.pick(_OF_NODES) for _ in range(p.pick([0, 0, 1, 3])))
    yield from [actions.write_input] * p.chance(0.3)
    yield from (p.pick(_USES) for _ in range(p.random.randint(0, 4)))
    ending = [p.pick([actions.backward, actions.differentiate]), actions.finish]
    yield from ending if p.chance(0.85) else ending[::-1]


def _train(p):
    """On all the rows."""
    for x in [x for x in p.pool if x.requires_grad][-1:]:
        p.losses.append((x * torch.randn(x.shape, dtype=x.dtype)).sin().sum())
        actions.backward(p)


def plan_around(source):
    """The shortest program that tries one call between a gather and a sum."""

    def start(p):
        p.usual_mode = None
        gather(p, ["a[j] * b[i]", "a[j]"], [8, 18])

    steps = [_doing([source], unusual=0), _doing(["scatter(x, i, 0, m)"], unusual=0)]
    return lambda _: [start, *steps, _train, actions.finish]
