"""For each MessagePassing layer that PyG ships, a drawn instance and the arguments of a call."""

from functools import partial

import torch
from both_ways import Dice
from torch import nn as layers
from torch_geometric import EdgeIndex, nn
from torch_geometric.nn import aggr
from torch_geometric.nn.models import attentive_fp, linkx, schnet, visnet

WIDTHS = 4, 8, 12, 20, 36
_STATISTICS = ["sum", "mean", "min", "max", "var", "std"]
_RELATIONS = [("a", "to", "b"), ("b", "to", "a"), ("a", "to", "a")]


class Draw(Dice):
    """One graph, on which some nodes have no edges, and features for it."""

    def __init__(self, seed):
        super().__init__(seed)
        self.dtype = self.one_of(*[torch.float64] * 7, torch.float32)
        self.nodes, self.degree = self.randint(26, 40), self.one_of(1, 3, 10, 10, 30)
        self.count, self.flow = self.nodes * self.degree, "source_to_target"
        self.inputs, self.outputs = self.choice(WIDTHS), self.choice(WIDTHS)
        self.widths = self.inputs, self.outputs
        self.is_sorted = self.chance(0.3)

    def floats(self, *shape):
        return torch.randn(shape, dtype=self.dtype).requires_grad_(self.chance(0.7))

    def positive(self, *shape):
        return (0.1 + 0.8 * torch.rand(shape, dtype=self.dtype)).requires_grad_(self.chance(0.5))

    def flags(self, names):
        return {name: self.chance(0.55) for name in names.split()}

    def graph(self, targets=None):
        sizes = self.nodes, targets or self.nodes
        edges = torch.stack([torch.randint(size - 2, (self.count,)) for size in sizes])
        edges = edges[:, edges[1].argsort()] if self.is_sorted else edges
        edges = edges if self.flow == "source_to_target" else edges.flip(0)
        if self.flow == "source_to_target" and self.chance(0.1):
            return EdgeIndex(edges, sparse_size=sizes, sort_order="col" if self.is_sorted else None)
        return edges

    def x(self):
        return self.floats(self.nodes, self.inputs)

    def plain(self):
        return self.x(), self.graph()

    def weighted(self):
        return *self.plain(), self.positive(self.count) if self.chance(0.5) else None

    def ends(self, *widths):
        """Features of each width, and the graph. Some are bipartite."""
        widths, targets = widths or [self.inputs], self.nodes - 7
        if self.flow != "source_to_target" or self.chance(0.6):
            return *[self.floats(self.nodes, width) for width in widths], self.graph()
        pairs = [(self.floats(self.nodes, each), self.floats(targets, each)) for each in widths]
        return *pairs, self.graph(targets)

    def attributes(self, width):
        return self.floats(self.count, width) if width else None

    def types(self):
        return torch.randint(3, (self.count,))

    def edge_dim(self):
        return self.one_of(None, 3, 20)

    def dropout(self):
        return self.one_of(0.0, 0.3)

    def heads(self):
        return self.one_of(1, 2, 4)

    def direction(self):
        self.flow = self.one_of(*["source_to_target"] * 3, "target_to_source")
        return {"flow": self.flow}

    def passing(self, width=None):
        """An aggregation and a flow. Given the messages' width, that may have weights."""
        choices = [
            *["sum", "sum", "mean", "mean", "max", "min", "var", "std"],
            partial(aggr.SoftmaxAggregation, 0.7, self.chance(0.5)),
            partial(aggr.SoftmaxAggregation, semi_grad=True),
            partial(aggr.PowerMeanAggregation, 2.0, self.chance(0.5)),
            partial(aggr.MultiAggregation, self.sample(_STATISTICS, 3), mode="sum"),
            partial(aggr.MultiAggregation, ["softmax", "mean"], mode="mean"),
        ]
        if width:
            choices += [
                partial(aggr.SoftmaxAggregation, learn=True, channels=width),
                partial(aggr.AttentionalAggregation, layers.Linear(width, 1)),
                partial(aggr.DeepSetsAggregation, self.mlp(width, 8), self.mlp(8, width)),
                aggr.MedianAggregation,
                *[partial(aggr.LSTMAggregation, width, width)] * (self.degree < 10) * 2,
            ]
        chosen = self.choice(choices)
        chosen = chosen if isinstance(chosen, str) else chosen()
        self.is_sorted |= isinstance(chosen, aggr.LSTMAggregation)
        return {"aggr": chosen, **self.direction()}

    def mlp(self, inputs, outputs):
        if self.chance(0.3):
            return layers.Linear(inputs, outputs, self.chance(0.8))
        if self.chance(0.2):
            middle = layers.LayerNorm(12), layers.GELU()
            return layers.Sequential(layers.Linear(inputs, 12), *middle, layers.Linear(12, outputs))
        return nn.MLP(
            [inputs, *self.sample(WIDTHS, self.one_of(1, 1, 2)), outputs],
            act=self.one_of("relu", "silu", "tanh", layers.LeakyReLU(0.2, inplace=True)),
            norm=self.one_of(None, "batch_norm"),
            dropout=self.one_of(0.0, 0.0, 0.2),
            plain_last=self.chance(0.7),
        )


def _spectral(kind, flags, *more):
    return lambda d: (kind(*d.widths, *more, **d.flags(flags), **d.passing()), *d.weighted())


def _on_pairs(kind, flags):
    return lambda d: (kind(*d.widths, **d.flags(flags), **d.passing()), *d.ends())


def _attention(kind, flags):
    def case(d):
        options = {"dropout": d.dropout(), "edge_dim": d.edge_dim(), **d.flags(flags)}
        options |= d.passing() if d.chance(0.3) else d.direction()
        layer = kind(*d.widths, d.heads(), **options)
        call = partial(layer, return_attention_weights=d.one_of(None, True))
        return call, *d.ends(), d.attributes(options["edge_dim"])

    return case


def _with_attributes(make, width=Draw.edge_dim):
    def case(d):
        columns = width(d)
        return make(d, columns), *d.ends(), d.attributes(columns)

    return case


def _relational(kind):
    def case(d):
        form = d.one_of({}, {"num_bases": 2}, {"num_blocks": 2})
        layer = kind(*d.widths, 3, aggr=d.one_of("mean", "sum"), **form, **d.flags("root_weight"))
        return layer, *d.plain(), d.types()

    return case


def _rgat(d):
    mode, width = d.one_of("additive", "multiplicative"), d.edge_dim()
    layer = nn.RGATConv(
        *(d.inputs, 4, 3),
        mod=d.one_of(None, "additive", "scaled", "f-additive", "f-scaled"),
        attention_mechanism=d.one_of("within-relation", "across-relation"),
        attention_mode=f"{mode}-self-attention",
        heads=d.heads(),
        edge_dim=width,
        **d.one_of({}, {"num_bases": 2}, {"num_blocks": 2}),
    )
    return layer, *d.plain(), d.types(), d.attributes(width)


def _pna(d):
    width = d.edge_dim()
    layer = nn.PNAConv(
        *d.widths,
        d.sample(_STATISTICS, d.one_of(1, 2, 4)),
        d.sample(["identity", "amplification", "attenuation", "linear"], 2),
        torch.tensor([1, 4, 3, 2]),
        edge_dim=width,
        towers=d.one_of(1, 2, 4),
        pre_layers=d.one_of(1, 1, 2),
        **d.flags("divide_input"),
    )
    return layer, *d.plain(), d.attributes(width)


def _gen(d, width):
    how = d.one_of("softmax", "softmax", "softmax_sg", "powermean", "mean", ["sum", "max"])
    flags = d.flags("learn_p msg_norm bias" + " learn_t" * (how != "softmax_sg"))
    return nn.GENConv(*d.widths, how, 0.8, p=1.5, edge_dim=width, **flags)


def _general(d, width):
    flags = d.flags("skip_linear directed_msg attention bias")
    kind = d.one_of("additive", "dot_product")
    return nn.GeneralConv(
        *d.widths, width, heads=d.heads(), attention_type=kind, **flags, **d.passing()
    )


def _hypergraph(d):
    options = {"attention_mode": d.one_of("node", "edge"), **d.flags("use_attention concat")}
    layer = nn.HypergraphConv(*d.widths, heads=d.heads(), dropout=d.dropout(), **options)
    return layer, *d.plain(), d.positive(d.nodes), d.x(), d.nodes


def _typed(kind):
    def case(d):
        layer = kind(*d.widths, (["a", "b"], _RELATIONS), d.heads())
        return layer, {"a": d.x(), "b": d.x()}, {each: d.graph() for each in _RELATIONS}

    return case


def _signed(d):
    is_first = d.chance(0.5)
    x = d.floats(d.nodes, d.inputs * (1 if is_first else 2))
    return nn.SignedConv(*d.widths, is_first), x, d.graph(), d.graph()


def _vis(kind):
    def case(d):
        layer = kind(d.heads(), d.inputs, 0.8, None, False, d.chance(0.3))
        edges = d.graph(), d.positive(d.count), d.attributes(d.inputs), d.attributes(3)
        return layer, d.x(), d.floats(d.nodes, 3, d.inputs), *edges

    return case


def _link_attention(d):
    from torch_geometric.nn.models.lpformer import LPAttLayer

    layer = LPAttLayer(*d.widths, None, d.heads(), d.dropout(), concat=False)
    return layer, d.graph(), d.floats(d.nodes, 2 * d.inputs), d.x(), d.attributes(d.inputs)


def _mesh(d):
    sources = torch.randint(d.nodes, (4 * d.nodes,))
    edges = torch.stack([torch.arange(d.nodes).repeat_interleave(4), sources])
    return nn.MeshCNNConv(*d.widths), d.x(), edges


def _labels(d):
    layer = nn.LabelPropagation(2, 0.7)
    return layer, d.positive(d.nodes, d.inputs), d.graph(), None, d.positive(d.count)


# Each gives the layer, or a `partial` of it, and then its arguments.
CASES = {
    "AGNNConv": lambda d: (nn.AGNNConv(**d.flags("add_self_loops"), **d.passing()), *d.plain()),
    "APPNP": lambda d: (nn.APPNP(2, 0.2, d.dropout(), **d.passing()), *d.weighted()),
    "ARMAConv": lambda d: (
        nn.ARMAConv(*d.widths, d.one_of(1, 2), 2, dropout=d.dropout(), **d.passing()),
        *d.weighted(),
    ),
    "CFConv": lambda d: (
        schnet.CFConv(*d.widths, 20, d.mlp(12, 20), 0.8),
        *(*d.plain(), d.positive(d.count), d.attributes(12)),
    ),
    "CGConv": _with_attributes(
        lambda d, width: nn.CGConv(
            d.inputs, width or 0, **d.flags("batch_norm bias"), **d.passing(d.inputs)
        )
    ),
    "ChebConv": _spectral(nn.ChebConv, "bias", 3),
    "ClusterGCNConv": lambda d: (nn.ClusterGCNConv(*d.widths, 0.3, **d.passing()), *d.plain()),
    "DNAConv": lambda d: (
        nn.DNAConv(d.inputs, d.one_of(1, 2), d.one_of(1, 2), d.dropout()),
        *(d.floats(d.nodes, 2, d.inputs), d.graph()),
    ),
    "EGConv": lambda d: (
        nn.EGConv(*d.widths, d.sample(["symnorm", *_STATISTICS], 2), d.heads(), 2),
        *d.plain(),
    ),
    "EdgeConv": lambda d: (
        nn.EdgeConv(d.mlp(2 * d.inputs, d.outputs), **d.passing(d.outputs)),
        *d.ends(),
    ),
    "FAConv": lambda d: (nn.FAConv(d.inputs, 0.2, d.dropout(), **d.passing()), d.x(), *d.plain()),
    "FastRGCNConv": _relational(nn.FastRGCNConv),
    "FeaStConv": lambda d: (nn.FeaStConv(*d.widths, d.heads(), **d.passing()), *d.ends()),
    "FiLMConv": lambda d: (
        nn.FiLMConv(*d.widths, d.one_of(1, 3), act=d.one_of(None, layers.ReLU()), **d.passing()),
        *(*d.ends(), d.types()),
    ),
    "GATConv": _attention(nn.GATConv, "concat add_self_loops bias"),
    "GATEConv": lambda d: (
        attentive_fp.GATEConv(d.inputs, d.inputs, 3, d.dropout()),
        *(*d.plain(), d.attributes(3)),
    ),
    "GATv2Conv": _attention(nn.GATv2Conv, "concat add_self_loops share_weights"),
    "GCN2Conv": lambda d: (nn.GCN2Conv(d.inputs, 0.2, 0.5, 2), d.x(), *d.weighted()),
    "GCNConv": _spectral(nn.GCNConv, "improved normalize bias"),
    "GENConv": _with_attributes(_gen),
    "GINConv": lambda d: (nn.GINConv(d.mlp(*d.widths), 0.2, **d.passing(d.inputs)), *d.ends()),
    "GINEConv": _with_attributes(
        lambda d, width: nn.GINEConv(layers.Linear(*d.widths), edge_dim=width, **d.passing()),
        lambda d: d.one_of(3, 20),
    ),
    "GMMConv": _with_attributes(
        lambda d, width: nn.GMMConv(
            *d.widths, width, 3, **d.flags("separate_gaussians"), **d.passing()
        ),
        lambda d: 2,
    ),
    "GatedGraphConv": lambda d: (nn.GatedGraphConv(36, 2, **d.passing()), *d.weighted()),
    "GeneralConv": _with_attributes(_general),
    "GraphConv": _spectral(nn.GraphConv, "bias"),
    "HANConv": _typed(nn.HANConv),
    "HEATConv": lambda d: (
        nn.HEATConv(*d.widths, 2, 3, 4, 3, 5, d.heads(), dropout=d.dropout(), **d.flags("concat")),
        *(*d.plain(), torch.randint(2, (d.nodes,)), d.types(), d.attributes(3)),
    ),
    "HGTConv": _typed(nn.HGTConv),
    "HypergraphConv": _hypergraph,
    "LEConv": _spectral(nn.LEConv, "bias"),
    "LGConv": lambda d: (nn.LGConv(**d.flags("normalize"), **d.passing()), *d.weighted()),
    "LPAttLayer": _link_attention,
    "LabelPropagation": _labels,
    "MFConv": _on_pairs(nn.MFConv, "bias"),
    "MeshCNNConv": _mesh,
    "MixHopConv": _spectral(nn.MixHopConv, "add_self_loops bias"),
    "NNConv": _with_attributes(
        lambda d, width: nn.NNConv(d.inputs, 8, d.mlp(width, 8 * d.inputs), **d.passing(8)),
        lambda d: 3,
    ),
    "NeighborEmbedding": lambda d: (
        visnet.NeighborEmbedding(d.inputs, 12, 0.8),
        *(torch.randint(9, (d.nodes,)), *d.plain(), d.positive(d.count), d.attributes(12)),
    ),
    "PDNConv": lambda d: (nn.PDNConv(*d.widths, 3, 8, **d.passing()), *d.plain(), d.attributes(3)),
    "PNAConv": _pna,
    "PPFConv": lambda d: (
        nn.PPFConv(d.mlp(d.inputs + 4, d.outputs), **d.passing()),
        *(d.x(), d.floats(d.nodes, 3).detach(), d.floats(d.nodes, 3).detach(), d.graph()),
    ),
    "PointGNNConv": lambda d: (
        nn.PointGNNConv(d.mlp(d.inputs, 3), d.mlp(d.inputs + 3, 8), d.mlp(8, d.inputs)),
        *(d.x(), d.floats(d.nodes, 3), d.graph()),
    ),
    "PointNetConv": lambda d: (
        nn.PointNetConv(d.mlp(d.inputs + 3, d.outputs), **d.flags("add_self_loops"), **d.passing()),
        *d.ends(d.inputs, 3),
    ),
    "PointTransformerConv": lambda d: (
        nn.PointTransformerConv(
            *d.widths, d.mlp(3, d.outputs), d.one_of(None, d.mlp(d.outputs, d.outputs))
        ),
        *d.ends(d.inputs, 3),
    ),
    "RGATConv": _rgat,
    "RGCNConv": _relational(nn.RGCNConv),
    "ResGatedGraphConv": _with_attributes(
        lambda d, width: nn.ResGatedGraphConv(*d.widths, edge_dim=width, **d.passing(d.outputs))
    ),
    "SAGEConv": _on_pairs(nn.SAGEConv, "project root_weight bias"),
    "SGConv": _spectral(nn.SGConv, "add_self_loops", 2),
    "SSGConv": _spectral(nn.SSGConv, "add_self_loops", 0.2, 2),
    "SignedConv": _signed,
    "SimpleConv": lambda d: (
        nn.SimpleConv(combine_root=d.one_of(None, "sum", "cat"), **d.passing(d.inputs)),
        *d.weighted(),
    ),
    "SparseLinear": lambda d: (linkx.SparseLinear(d.nodes, d.outputs), *d.weighted()[1:]),
    "SuperGATConv": lambda d: (
        nn.SuperGATConv(*d.widths, d.heads(), attention_type=d.one_of("MX", "SD")),
        *(*d.plain(), d.graph()),
    ),
    "TAGConv": _spectral(nn.TAGConv, "normalize bias", 2),
    "TransformerConv": _attention(nn.TransformerConv, "concat beta root_weight"),
    "ViS_MP": _vis(visnet.ViS_MP),
    "ViS_MP_Vertex": _vis(visnet.ViS_MP_Vertex),
    "WLConvContinuous": lambda d: (nn.WLConvContinuous(), *d.weighted()),
}
# PyG looks for its compiled packages as it is imported.
WITH_STAND_INS = {
    "DynamicEdgeConv": lambda d: (nn.DynamicEdgeConv(d.mlp(2 * d.inputs, 8), 10), d.x()),
    "GravNetConv": lambda d: (nn.GravNetConv(*d.widths, 3, 12, 10), d.x()),
    "PANConv": lambda d: (nn.PANConv(*d.widths, 2), *d.plain()),
    "SplineConv": lambda d: (
        nn.SplineConv(*d.widths, 2, 3, **d.passing()),
        *(*d.ends(), d.positive(d.count, 2).detach()),
    ),
}
NEEDS_A_GPU = {"FusedGATConv"}


def shipped():
    """The names of the layers in `torch_geometric.nn` and its models."""
    kinds = [nn.MessagePassing]
    for kind in kinds:
        kinds += kind.__subclasses__()
    return {kind.__name__ for kind in kinds[1:] if kind.__module__.startswith(f"{nn.__name__}.")}
