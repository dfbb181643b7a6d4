"""The actions that call a layer, on a graph that is drawn to fit its features."""

import torch
from deferral import sampled_edges, scattered_edges
from torch_geometric import EdgeIndex, nn

WIDTH = 8


def _edges(p, sources, targets):
    if (sources, targets) not in p.graphs:
        edges = torch.empty(2, 0, dtype=torch.int64)
        if sources and targets and p.chance(0.97):
            edges = p.pick([sampled_edges, sampled_edges, scattered_edges])(sources, targets)
        if edges.numel() and p.chance():
            loops = torch.randperm(min(sources, targets, 12))[:4].expand(2, -1)
            edges = torch.cat([edges, loops, edges[:, :5]], 1)
        if p.chance():
            edges = edges[:, edges[1].argsort(stable=True)]
        p.graphs[sources, targets] = p.given(edges)
    return p.graphs[sources, targets]


def _matrix(edges, size, dtype):
    values = torch.rand(edges.shape[1], dtype=dtype) + 0.5
    return torch.sparse_coo_tensor(edges.flip(0), values, size[::-1]).coalesce()


FORMS = {
    "coo": _matrix,
    "csr": lambda *given: _matrix(*given).to_sparse_csr(),
    "csc": lambda *given: _matrix(*given).to_sparse_csc(),
    "EdgeIndex": lambda edges, size, _: EdgeIndex(edges.clone(), sparse_size=size),
}


def _options(p, *names):
    return {name: p.chance(0.7 if name in ("bias", "root_weight") else 0.5) for name in names}


def _mlp(p, inputs, outputs):
    middle = p.pick([torch.nn.ReLU(p.chance()), torch.nn.Tanh(), torch.nn.LayerNorm(outputs)])
    return torch.nn.Sequential(
        torch.nn.Linear(inputs, outputs), middle, torch.nn.Linear(outputs, outputs)
    )


def _aggr(p):
    return p.pick(["mean", "mean", "sum", "max", "min"])


def _attention(p, kind, inputs, outputs, *names):
    options = _options(p, "concat", "bias", *names)
    if "residual" in kind.__init__.__code__.co_varnames:
        options["residual"] = p.chance()
    heads = p.pick([1, 2])
    columns = max(outputs // heads, 1) if options["concat"] else outputs
    dropout, edge_dim = p.pick([0, 0, 0.3]), p.pick([None, None, 3])
    return kind(inputs, columns, heads, dropout=dropout, edge_dim=edge_dim, **options)


# Each is made from the program, and the widths of its input and output.
TAKE_PAIRS = {
    "SAGE": lambda p, i, o: nn.SAGEConv(
        i,
        o,
        _aggr(p),
        o > 1 and p.chance(0.2),
        project=p.chance(0.2),
        **_options(p, "bias", "root_weight"),
    ),
    "GraphConv": lambda p, i, o: nn.GraphConv(i, o, _aggr(p), **_options(p, "bias")),
    "GIN": lambda p, i, o: nn.GINConv(_mlp(p, i, o), p.pick([0.0, 0.3]), p.chance()),
    "GINE": lambda p, i, o: nn.GINEConv(
        _mlp(p, i, o), p.pick([0.0, 0.3]), p.chance(), p.pick([None, 3])
    ),
    "GAT": lambda p, i, o: _attention(p, nn.GATConv, p.pick([i, (i, i)]), o, "add_self_loops"),
    "GATv2": lambda p, i, o: _attention(p, nn.GATv2Conv, i, o, "add_self_loops", "share_weights"),
    "Transformer": lambda p, i, o: _attention(p, nn.TransformerConv, i, o, "beta", "root_weight"),
}
LAYERS = TAKE_PAIRS | {
    "GCN": lambda p, i, o: nn.GCNConv(i, o, **_options(p, "improved", "bias", "add_self_loops")),
    "cached GCN": lambda p, i, o: nn.GCNConv(i, o, cached=True),
    "plain GCN": lambda p, i, o: nn.GCNConv(i, o, normalize=False, add_self_loops=False),
    "GCN2": lambda p, i, o: nn.GCN2Conv(i, 0.2, 0.5, 2, **_options(p, "shared_weights")),
    "APPNP": lambda p, i, o: nn.APPNP(p.pick([0, 1, 2]), 0.2, p.pick([0, 0, 0.3])),
    "LG": lambda p, i, o: nn.LGConv(p.chance(0.7)),
    "SG": lambda p, i, o: nn.SGConv(i, o, p.pick([0, 1, 2]), **_options(p, "bias")),
    "TAG": lambda p, i, o: nn.TAGConv(i, o, p.pick([0, 1, 2]), **_options(p, "normalize", "bias")),
    "Cheb": lambda p, i, o: nn.ChebConv(i, o, p.pick([1, 2, 3]), p.pick(["sym", "rw"])),
    "Gated": lambda p, i, o: nn.GatedGraphConv(max(i, o), 2),
    "model": lambda p, i, o: p.pick([nn.GraphSAGE, nn.GCN, nn.GIN, nn.GAT])(
        *(i, WIDTH, 2, o, p.pick([0.0, 0.4])),
        act=p.pick(["relu", "elu"]),
        norm=p.pick([None, None, "batch_norm", "layer_norm"]),
        jk=p.pick([None, "cat", "max"]),
    ),
}
_WEIGHTED = (nn.GraphConv, nn.GCNConv, nn.GCN2Conv, nn.APPNP, nn.LGConv, nn.SGConv, nn.TAGConv)
_TAKE_MATRICES = (nn.SAGEConv, nn.GINConv, nn.GraphConv, nn.GCNConv, nn.SGConv, nn.TAGConv)


@torch.no_grad()
def _shaken(layer):
    for parameter in layer.parameters():
        parameter.add_(torch.randn_like(parameter), alpha=0.1)  # Biases start at zero.
    return layer


def _adopted(p, layer, dtype):
    p.layers.append(_shaken(layer).to(dtype).requires_grad_(p.chance(0.93)).train(p.chance(0.8)))
    if p.chance(0.06):
        part = p.pick(layer.modules())
        part.register_forward_hook(p.pick([_reads_output(p), lambda _, x, out: out]))
    elif p.chance(0.04):
        calls, number = p.hook_calls, len(p.layers)
        layer.register_full_backward_hook(lambda _, x, out: calls.append((-number, out[0])))
    return layer


def _reads_output(p):
    return lambda _, x, out: p.note(out[:3] if isinstance(out, torch.Tensor) else None)


def _are_features(x):
    is_matrix = x.ndim == 2 and x.shape[0] >= 30 and 0 < x.shape[1] <= 3 * WIDTH
    return is_matrix and x.dtype in (torch.float32, torch.float64)


def features(p, rows, width=WIDTH, dtype=None):
    x = torch.randn(rows, width, dtype=dtype or p.dtype)
    # Without deferral too we skip some rows, so only stock PyG says where a NaN must stay out.
    if rows and not p.is_large and p.chance(0.05):
        x[p.pick([0, rows // 2, -1]), 0] = p.pick([torch.inf, torch.nan])
    x = x.t().contiguous().t() if p.chance(0.1) else x
    return p.given(x.requires_grad_(p.chance(0.3)))


def _edge_values(p, layer, x, count):
    if isinstance(layer, nn.GINEConv):
        return [p.floats(count, x.shape[1] if layer.lin is None else 3, dtype=x.dtype, learns=0.3)]
    if getattr(layer, "edge_dim", None) and (count or isinstance(layer, nn.TransformerConv)):
        return [p.floats(count, 3, dtype=x.dtype, learns=0.3)]
    is_weighted = isinstance(layer, _WEIGHTED) and p.chance(0.4)
    return [p.floats(count, dtype=x.dtype, learns=0.3)] if is_weighted else []


def convolve(p, through=lambda call, x: call(x), unusual=0.06):
    x = p.tensor(_are_features) if p.chance(0.9) else None
    if x is None:
        old = [each for each in p.inputs if each.shape == (p.nodes, WIDTH)]
        x = p.pick(old) if old and p.chance() else features(p, p.nodes)
    is_pair, (sources, width) = p.chance(0.2), x.shape
    make = p.named(TAKE_PAIRS if is_pair else LAYERS)
    layer = _adopted(p, make(p, width, p.pick([WIDTH] * 4 + [1, 3, 12])), x.dtype)
    targets = p.pick([sources * 2 // 3] * 6 + [0, 1, 2]) if is_pair else sources
    graph = _edges(p, sources, targets)
    if not is_pair and isinstance(layer, nn.MessagePassing) and p.chance(0.08):
        layer.flow = "target_to_source"
    values = _edge_values(p, layer, x, graph.shape[1])
    if isinstance(layer, _TAKE_MATRICES) and layer.aggr not in ("max", "min") and p.chance(0.25):
        graph, values = p.named(FORMS)(graph, (sources, targets), x.dtype), []
    # PyG fails on an EdgeIndex in inference mode.
    without = ["autocast", "inference"] if isinstance(graph, EdgeIndex) else ["autocast"]
    root = features(p, targets, width, x.dtype) if is_pair and p.chance(0.4) else None
    first = [p.tensor(lambda each: each.shape == x.shape and each.dtype == x.dtype)]
    first = [x if first[0] is None else first[0]] if isinstance(layer, nn.GCN2Conv) else []

    def call(x):
        if getattr(layer, "aggr", "") in ("max", "min"):
            x = x + 0.37  # At a zero, PyG shares the gradient with the tensor that it fills.
        given = (x, x[:targets] if root is None else root) if is_pair else x
        return layer(given, *first, graph, *values)

    for _ in range(p.pick([1] * 7 + [2])):
        p.keep(p.in_some_mode(lambda: through(call, x), unusual, without))


class _Typed(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.SAGEConv(WIDTH, WIDTH), nn.SAGEConv(WIDTH, WIDTH)

    def forward(self, x, edge_index):
        return self.second(self.first(x, edge_index).relu(), edge_index)


def convolve_types(p):
    x = p.tensor(lambda x: _are_features(x) and x.shape[1] == WIDTH)
    x = features(p, p.nodes) if x is None else x
    xs = {"a": x, "b": features(p, 70, dtype=x.dtype), "c": features(p, 0, dtype=x.dtype)}
    relations = [(s, "to", t) for s, t in ("aa", "ba", "ab", "ca", "ac")]
    graphs = {(s, r, t): _edges(p, len(xs[s]), len(xs[t])) for s, r, t in relations}
    aggr = p.named({name: name for name in ("sum", "mean", "max", "min", "cat")})
    if aggr != "cat" and p.chance(0.15):
        layer = nn.to_hetero(_Typed(), (list(xs), relations), aggr)
    else:
        kinds = [nn.SAGEConv, nn.GraphConv, lambda *sizes: nn.GATConv(*sizes, add_self_loops=False)]
        layer = nn.HeteroConv({each: p.pick(kinds)(WIDTH, WIDTH) for each in relations}, aggr)
    p.layers.append(_shaken(layer).to(x.dtype))
    out = p.in_some_mode(lambda: layer(xs, graphs), 0.06, without=["autocast"])
    p.keep([out[name] for name in "cba"])
