"""Drawing a layer, its options and its input, for the differential test."""

import math
from dataclasses import dataclass, field

import torch
import torch_geometric
from layers import AGGRS, FLOWS
from torch_geometric import EdgeIndex, nn

ATTENTION = (nn.GATConv, nn.GATv2Conv, nn.TransformerConv)
BIPARTITE = (*ATTENTION, nn.SAGEConv, nn.GraphConv, nn.GINConv, nn.GINEConv, nn.RGCNConv)
SPECTRAL = (nn.GCNConv, nn.LGConv, nn.APPNP, nn.GCN2Conv, nn.SGConv, nn.TAGConv, nn.ChebConv)
WEIGHTED = (*SPECTRAL, nn.GraphConv, nn.GatedGraphConv)
# Layers without a rule, which run on our gather, scatter and softmax.
GENERAL = (nn.EdgeConv, nn.GENConv, nn.AGNNConv, nn.ResGatedGraphConv, nn.PNAConv)
KINDS = (*dict.fromkeys([*BIPARTITE, *WEIGHTED]), *GENERAL)
HAS_RESIDUAL = hasattr(nn.GATConv(1, 1), "res")
RELATIONS = 3


class Dice:
    def __init__(self, random):
        self.pick, self.between, self._random = random.choice, random.randint, random

    def chance(self, of=0.5):
        return self._random.random() < of

    def flags(self, *names):
        return {name: self.chance() for name in names}


def _attention_options(dice, kind, inputs, outputs):
    options = {"heads": dice.pick([1, 3]), "edge_dim": dice.pick([None, None, 1, 2, 20])}
    options |= dice.flags("concat", "bias")
    if kind is nn.TransformerConv:
        return (inputs, outputs), options | dice.flags("beta", "root_weight")
    options |= dice.flags("add_self_loops", *["residual"] * HAS_RESIDUAL)
    options |= dice.flags("share_weights") if kind is nn.GATv2Conv else {}
    options["negative_slope"] = dice.pick([0.2, 0, -0.5, 1.5])
    options["fill_value"] = dice.pick(["mean", "add", 0.5])
    return ((inputs, inputs) if dice.chance(0.3) else inputs, outputs), options


def _arguments(dice, kind, inputs, outputs):
    if kind in ATTENTION:
        return _attention_options(dice, kind, inputs, outputs)
    widths, flags, alpha = (inputs, outputs), dice.flags, dice.pick([0.1, 0, 1])
    normalization = dice.pick([None, "sym", "rw"])
    edge_dim = dice.pick([None, 1, 2, 20])
    return {
        nn.GCNConv: lambda: (
            widths,
            flags("improved", "cached", "bias", dice.pick(["add_self_loops", "normalize"])),
        ),
        nn.LGConv: lambda: ((), flags("normalize")),
        nn.APPNP: lambda: (
            (dice.between(0, 3), alpha, dice.pick([0, 0, 0.3])),
            flags("cached", "add_self_loops", "normalize"),
        ),
        nn.GCN2Conv: lambda: (
            (inputs, alpha, *dice.pick([(), (0.5, 2)])),
            flags("shared_weights", "cached", "add_self_loops", "normalize"),
        ),
        nn.SGConv: lambda: (
            (*widths, dice.between(0, 3)),
            flags("cached", "add_self_loops", "bias"),
        ),
        nn.TAGConv: lambda: ((*widths, dice.between(0, 3)), flags("normalize", "bias")),
        nn.ChebConv: lambda: ((*widths, dice.between(1, 4), normalization), flags("bias")),
        nn.GatedGraphConv: lambda: ((max(widths), 2), flags("bias")),
        nn.SAGEConv: lambda: (widths, flags("normalize", "root_weight", "project", "bias")),
        nn.GraphConv: lambda: (widths, flags("bias")),
        nn.GINConv: lambda: ((torch.nn.Linear(*widths), 0.3), flags("train_eps")),
        nn.GINEConv: lambda: (
            (torch.nn.Linear(*widths), 0.3),
            {"edge_dim": edge_dim, **flags("train_eps")},
        ),
        nn.RGCNConv: lambda: (
            (*widths, RELATIONS),
            {**dice.pick([{}, {"num_bases": 2}, {"num_blocks": 1}]), **flags("root_weight")},
        ),
        nn.EdgeConv: lambda: ((torch.nn.Linear(2 * inputs, outputs),), {}),
        nn.GENConv: lambda: (widths, {"norm": None, **flags("learn_t")}),
        nn.AGNNConv: lambda: ((), flags("add_self_loops")),
        nn.ResGatedGraphConv: lambda: (widths, {}),
        nn.PNAConv: lambda: ((*widths, ["mean", "max", "var"], ["identity"], torch.ones(3)), {}),
    }[kind]()


def draw_layer(dice, kind, inputs):
    args, options = _arguments(dice, kind, inputs, dice.pick([1, 2, inputs, 17]))
    if kind not in (nn.GENConv, nn.PNAConv, nn.AGNNConv) and dice.chance(0.4):
        lists = [["mean", "max", "var"], ["sum", "std"]] if kind is nn.SAGEConv else []
        options["aggr"] = dice.pick([*AGGRS, *lists])
    if dice.chance(0.25):
        options["flow"] = FLOWS[1]
    layer = kind(*args, **options).double()
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter, std=1 / math.sqrt(inputs))
    return layer, f"{kind.__name__}{args} {options}"


def _draw_edges(dice, sources, targets):
    """No edge reads the last source, or reaches the last target."""
    count = 5000 if dice.chance(0.01) else dice.pick([0, 3, 40, 40, 40, 300])
    edges = torch.stack([torch.randint(nodes - 1, (count,)) for nodes in (sources, targets)])
    if dice.chance(0.3):
        edges[1, : count // 2] = 0  # a hub
    if dice.chance(0.6):
        loops = torch.randint(min(sources, targets) - 1, (dice.pick([1, 12]),)).expand(2, -1)
        edges = torch.cat([edges, loops, edges[:, :5]], 1)
    else:
        edges = edges[:, edges[0] != edges[1]]
    return edges[:, torch.randperm(edges.shape[1])]


def _gathers_by_int32():
    """torch 2.15 misreads an expanded int32 index, so PyG's gradients are no reference there."""
    rows, index = torch.arange(12.0).view(3, 4), torch.tensor([[2], [0], [1]]).int().expand(3, 4)
    try:
        return torch.equal(rows.gather(0, index), rows[[2, 0, 1]])
    except RuntimeError:
        return False


FORMS = ["plain"] * 5 + [
    "int32" if _gathers_by_int32() else "plain",
    "strided",
    "EdgeIndex",
    "by row",
    "by col",
    "csr",
]
FORMS += ["SparseTensor"] * 6 * torch_geometric.typing.WITH_TORCH_SPARSE


@dataclass
class Call:
    """A layer's input. Its floats are float64, and are cast for each run."""

    edges: torch.Tensor
    counts: tuple
    form: str
    floats: dict
    is_pair: bool
    others: dict = field(default_factory=dict)

    def graph(self):
        if self.form == "int32":
            return self.edges.int()
        if self.form in ("plain", "strided"):
            return self.edges.clone() if self.form == "plain" else self.edges.T.contiguous().T
        if self.form == "SparseTensor":
            matrix = torch_geometric.typing.SparseTensor
            return matrix(row=self.edges[1], col=self.edges[0], sparse_sizes=self.counts[::-1])
        if self.form == "csr":
            ones = torch.ones(self.edges.shape[1], dtype=torch.float64)
            matrix = torch.sparse_coo_tensor(self.edges.flip(0), ones, self.counts[::-1])
            return matrix.to_sparse_csr()
        order = {"by row": "row", "by col": "col"}.get(self.form)
        return EdgeIndex(self.edges.clone(), sparse_size=self.counts, sort_order=order)

    def arguments(self, floats, graph):
        options = {name: floats[name] for name in floats if name not in ("x", "root", "x_0")}
        x = (floats["x"], floats.get("root")) if self.is_pair else floats["x"]
        initial = [floats["x_0"]] if "x_0" in floats else []
        return (x, *initial, graph), options | self.others


def _edge_width(layer, inputs):
    if isinstance(layer, nn.GINEConv):
        return inputs if layer.lin is None else layer.lin.in_channels
    return layer.edge_dim if isinstance(layer, ATTENTION) else None


def draw_call(dice, layer, inputs):
    kind = type(layer)
    is_pair = kind in BIPARTITE and dice.chance(0.4)
    sources = dice.between(4, 14)
    targets = dice.between(4, 14) if is_pair and layer.flow == FLOWS[0] else sources
    edges, form = _draw_edges(dice, sources, targets), dice.pick(FORMS)
    if form in ("by row", "by col", "SparseTensor"):
        edges = edges[:, edges[int(form != "by row")].argsort(stable=True)]
    batch = (2,) if layer.node_dim == -2 and kind not in GENERAL and dice.chance(0.15) else ()
    if form == "SparseTensor" and edges.shape[1] == 0:
        batch = ()  # PyG's product has the wrong shape.
    shapes, others, count = {"x": (*batch, sources, inputs)}, {}, edges.shape[1]
    if is_pair and (kind in (*ATTENTION[1:], nn.RGCNConv) or dice.chance(0.7)):
        shapes["root"] = (*batch, targets, inputs)
    elif is_pair:
        others["size"] = sources, targets
    if kind is nn.GCN2Conv:
        shapes["x_0"] = sources + dice.pick([0, 2]), inputs
    if _edge_width(layer, inputs):
        shapes["edge_attr"] = count, _edge_width(layer, inputs)
    floats = {name: torch.randn(shape, dtype=torch.float64) for name, shape in shapes.items()}
    if kind in WEIGHTED and form not in ("csr", "SparseTensor") and dice.chance():
        floats["edge_weight"] = torch.rand(count, dtype=torch.float64) + 0.1
    if kind is nn.RGCNConv:
        others["edge_type"] = torch.randint(RELATIONS, (count,))
    if kind in ATTENTION and form not in ("csr", "SparseTensor"):
        others["return_attention_weights"] = dice.pick([None, None, True, False])
    if kind is nn.ChebConv:
        others["lambda_max"] = dice.pick([None, 2.5])
    return Call(edges, (sources, targets), form, floats, is_pair, others)
