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
WEIGHTED = (*SPECTRAL, nn.GraphConv)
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
        options["aggr"] = dice.pick([*AGGRS, *AGGRS, *lists, *lists, nn.SumAggregation()])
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
]
TORCH_MATRICES = ("csr", "csr of int32", "coo", "uncoalesced", "csc")
MATRICES = (*TORCH_MATRICES, "SparseTensor")
FORMS += [*TORCH_MATRICES, *["SparseTensor"] * 12 * torch_geometric.typing.WITH_TORCH_SPARSE]


def sorted_for(form, edges):
    """In the order of the form's entries. Torch's sorted forms hold no entry twice."""
    if form == "csc":
        return edges.unique(dim=1)
    if form in ("csr", "csr of int32", "coo"):
        return edges.flip(0).unique(dim=1).flip(0)
    ends = {"by row": [0], "by col": [1], "SparseTensor": [0, 1]}.get(form, [])
    for end in ends:
        edges = edges[:, edges[end].argsort(stable=True)]
    return edges


def as_matrix(form, edges, counts, values):
    """Its rows are the targets. The edges must be `sorted_for` the form."""
    (sources, targets), shape = edges.clone(), counts[::-1]
    if form == "SparseTensor":
        matrix = torch_geometric.typing.SparseTensor
        return matrix(row=targets, col=sources, value=values, sparse_sizes=shape, is_sorted=True)
    shape = *shape, *values.shape[1:]
    if form in ("coo", "uncoalesced"):
        matrix = torch.sparse_coo_tensor(edges.flip(0), values, shape)
        return matrix.coalesce() if form == "coo" else matrix
    if form == "csc":
        ptr = torch.searchsorted(sources, torch.arange(shape[1] + 1))
        return torch.sparse_csc_tensor(ptr, targets, values, shape)
    ptr, is_narrow = torch.searchsorted(targets, torch.arange(shape[0] + 1)), "int32" in form
    indices = (ptr.int(), sources.int()) if is_narrow else (ptr, sources)
    return torch.sparse_csr_tensor(*indices, values, shape)


@dataclass
class Call:
    """A layer's input. Its floats are float64, and are cast for each run."""

    edges: torch.Tensor
    counts: tuple
    form: str
    floats: dict
    is_pair: bool
    others: dict = field(default_factory=dict)
    is_named: bool = False  # whether the graph is given by keyword

    def graph(self, floats):
        if self.form in MATRICES:
            values = floats.get("values")
            if self.form == "SparseTensor":
                values = self.others.get("edge_type", values)
            return as_matrix(self.form, self.edges, self.counts, values)
        if self.form == "int32":
            return self.edges.int()
        if self.form in ("plain", "strided"):
            return self.edges.clone() if self.form == "plain" else self.edges.T.contiguous().T
        order = {"by row": "row", "by col": "col"}.get(self.form)
        return EdgeIndex(self.edges.clone(), sparse_size=self.counts, sort_order=order)

    def arguments(self, floats, graph):
        unnamed = "x", "root", "x_0", "values"
        options = {name: floats[name] for name in floats if name not in unnamed} | self.others
        x = (floats["x"], floats.get("root")) if self.is_pair else floats["x"]
        initial = [floats["x_0"]] if "x_0" in floats else []
        if self.is_named:
            return (x, *initial), options | {"edge_index": graph}
        return (x, *initial, graph), options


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
    if form in MATRICES and layer.flow != FLOWS[0] and dice.chance(0.9):
        form = "plain"  # PyG refuses the matrix.
    edges = sorted_for(form, edges)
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
    if form in MATRICES and "edge_attr" in floats and dice.chance():
        floats["values"] = floats.pop("edge_attr")
    elif form in TORCH_MATRICES or (form == "SparseTensor" and dice.chance(0.6)):
        floats["values"] = torch.rand(count, dtype=torch.float64) + 0.1
    if kind in WEIGHTED and dice.chance(0.1 if form in MATRICES else 0.5):
        floats["edge_weight"] = torch.rand(count, dtype=torch.float64) + 0.1
    if kind is nn.RGCNConv:
        others["edge_type"] = torch.randint(RELATIONS, (count,))
    if kind in ATTENTION:
        others["return_attention_weights"] = dice.pick([None, None, True, False])
    if kind is nn.ChebConv:
        others["lambda_max"] = dice.pick([None, 2.5])
    return Call(edges, (sources, targets), form, floats, is_pair, others, is_named=dice.chance(0.2))
