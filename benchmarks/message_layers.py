"""The layers of the suites of messages, and a training step of each.

To profile one in a process of your own, with benchmarks/ on the path:

    edgewise.install()  # or not, for stock PyG
    step = message_layers.build("CGConv", scale=0.1)
    step()
"""

from functools import cached_property
from pathlib import Path

import torch
import workloads
from case import Topology, random_values
from contenders.layers import EDGE_WIDTH, HEADS, LAYERS, RELATIONS, SUMMARIES, WIDTH
from message_cases import OWN_GRAPHS, RULE_GRAPH, scaled
from own_layers import EGNN, EdgeAttention, GatedDifference, PlainTorch
from torch.nn import Linear, ReLU, Sequential
from torch.nn.functional import mse_loss
from torch_geometric import nn

_WIDE = 128
_KINDS = "even", "odd"
_LINKS = [(source, "to", target) for source in _KINDS for target in _KINDS]


class Inputs:
    """What a layer may be given, made when it is first asked for."""

    def __init__(self, graph):
        self.graph, self.nodes, self.edges = graph, graph.nodes, graph.edges
        self.leaves = []

    def _leaf(self, values):
        self.leaves.append(values.requires_grad_())
        return values

    def _saved(self, name, otherwise):
        saved = self.graph.saved
        return torch.from_numpy(saved[name]) if name in saved else otherwise

    @cached_property
    def x(self):
        return self._leaf(random_values(self.nodes, WIDTH))

    @cached_property
    def wide(self):
        return self._leaf(random_values(self.nodes, _WIDE))

    @property
    def initial(self):
        return self.x.detach()

    @property
    def attr(self):
        return random_values(self.edges.shape[1], EDGE_WIDTH, seed=1)

    @property
    def types(self):
        return torch.randint(RELATIONS, self.edges.shape[1:])

    @property
    def pos(self):
        return self._saved("pos", random_values(self.nodes, 3, seed=3))

    @property
    def nothing(self):
        return None

    @property
    def pos_and_centres(self):
        return self.pos, self.pos[: int(self.edges[1].max()) + 1]

    @property
    def atoms(self):
        return torch.randint(1, 10, (self.nodes,))

    @property
    def batch(self):
        return self._saved("batch", torch.zeros(self.nodes, dtype=torch.long))

    @property
    def x_by_kind(self):
        x = random_values(self.nodes, WIDTH)
        return {kind: self._leaf(x[first::2].clone()) for first, kind in enumerate(_KINDS)}

    @property
    def edges_by_kind(self):
        links = self.edges[0] % 2 * 2 + self.edges[1] % 2
        return {link: self.edges[:, links == number] // 2 for number, link in enumerate(_LINKS)}


class TwoEdgeConvs(torch.nn.Module):
    """Those of PyG's DGCNN example, both on one graph, so that no search is timed."""

    def __init__(self):
        super().__init__()
        self.first = nn.EdgeConv(nn.MLP([2 * 3, 64, 64, 64]), "max")
        self.second = nn.EdgeConv(nn.MLP([2 * 64, 128]), "max")

    def forward(self, pos, edges):
        return self.second(self.first(pos, edges), edges)


class SchNetOnGivenEdges(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.model = nn.SchNet(interaction_graph=self._interactions)
        self.edges = None

    def _interactions(self, pos, batch):
        return self.edges, (pos[self.edges[0]] - pos[self.edges[1]]).norm(dim=-1)

    def forward(self, atoms, pos, batch, edges):
        self.edges = edges
        return self.model(atoms, pos, batch)


def _plain(kind, *arguments, given="x edges", **options):
    return lambda: kind(WIDTH, WIDTH, *arguments, **options), given


def _pna():
    scalers, degrees = ["identity", "amplification", "attenuation"], torch.ones(28)
    return nn.PNAConv(WIDTH, WIDTH, SUMMARIES, scalers, degrees, edge_dim=EDGE_WIDTH, towers=1)


def _nn_conv():
    network = Sequential(Linear(EDGE_WIDTH, 128), ReLU(), Linear(128, WIDTH * WIDTH))
    return nn.NNConv(WIDTH, WIDTH, network, aggr="mean")


def _point_transformer():
    return nn.PointTransformerConv(WIDTH, WIDTH, nn.MLP([3, WIDTH, WIDTH], norm=None))


# Each layer, and the names of its arguments among the `Inputs`.
MODELS = {
    **{name: (make, f"x {given}") for name, (make, given) in LAYERS.items()},
    "CGConv": (lambda: nn.CGConv(WIDTH, EDGE_WIDTH), "x edges attr"),
    "ResGatedGraphConv": _plain(nn.ResGatedGraphConv),
    "PNAConv": (_pna, "x edges attr"),
    "GENConv": _plain(nn.GENConv, edge_dim=EDGE_WIDTH, learn_t=True, given="x edges attr"),
    "FiLMConv": _plain(nn.FiLMConv),
    "NNConv": (_nn_conv, "x edges attr"),
    "HGTConv": _plain(nn.HGTConv, (_KINDS, _LINKS), HEADS, given="x_by_kind edges_by_kind"),
    "own-gated": (lambda: GatedDifference(WIDTH), "x edges"),
    "own-attention": (lambda: EdgeAttention(WIDTH, HEADS, EDGE_WIDTH), "x edges attr"),
    "own-torch": (lambda: PlainTorch(WIDTH, EDGE_WIDTH), "x edges attr"),
    "DGCNN": (TwoEdgeConvs, "pos edges"),
    "PointNet++": (
        lambda: nn.PointNetConv(nn.MLP([3, 64, 64, 128]), add_self_loops=False),
        "nothing pos_and_centres edges",
    ),
    "EGNN": (lambda: EGNN(_WIDE), "wide pos edges"),
    "SchNet": (SchNetOnGivenEdges, "atoms pos batch edges"),
    "AGNNConv": (nn.AGNNConv, "x edges"),
    "ARMAConv": _plain(nn.ARMAConv),
    "ClusterGCNConv": _plain(nn.ClusterGCNConv),
    "EGConv": _plain(nn.EGConv),
    "FAConv": (lambda: nn.FAConv(WIDTH), "x initial edges"),
    "FeaStConv": _plain(nn.FeaStConv, HEADS),
    "FastRGCNConv": _plain(nn.FastRGCNConv, RELATIONS, given="x edges types"),
    "GeneralConv": _plain(nn.GeneralConv, EDGE_WIDTH, given="x edges attr"),
    "GMMConv": _plain(nn.GMMConv, EDGE_WIDTH, 3, given="x edges attr"),
    "HANConv": _plain(nn.HANConv, (_KINDS, _LINKS), HEADS, given="x_by_kind edges_by_kind"),
    "LEConv": _plain(nn.LEConv),
    "MFConv": _plain(nn.MFConv),
    "MixHopConv": _plain(nn.MixHopConv),
    "PDNConv": _plain(nn.PDNConv, EDGE_WIDTH, 16, given="x edges attr"),
    "PointTransformerConv": (_point_transformer, "x pos edges"),
    "SimpleConv": (nn.SimpleConv, "x edges"),
    "SSGConv": _plain(nn.SSGConv, 0.1, 2),
    "WLConvContinuous": (nn.WLConvContinuous, "x edges"),
}


def _tensors(out):
    if isinstance(out, dict):
        return list(out.values())
    return list(out) if isinstance(out, tuple) else [out]


def step_on(graph, name):
    """Forward, backward and Adam. A step returns the outputs, and lists of gradients."""
    make, given = MODELS[name]
    torch.manual_seed(0)
    layer, inputs = make(), Inputs(graph)
    arguments = [getattr(inputs, each) for each in given.split()]
    parameters, targets = list(layer.parameters()), []
    optimizer = torch.optim.Adam([{"params": parameters}], 1e-3)

    def step():
        for leaf in inputs.leaves + parameters:
            leaf.grad = None
        outs = _tensors(layer(*arguments))
        if not targets:
            targets.extend(random_values(*out.shape, seed=2) for out in outs)
        sum(map(mse_loss, outs, targets)).backward()
        optimizer.step()
        gradients = (
            [leaf.grad for leaf in leaves if leaf.grad is not None]
            for leaves in (inputs.leaves, parameters)
        )
        return [out.detach() for out in outs], *gradients

    step.layer, step.arguments = layer, arguments
    return step


def of_case(case):
    return step_on(case.graph, case.variant)


def build(name, scale=1, graph=None, folder=Path("build/benchmarks/graphs")):
    """A step on `scale` times the layer's own graph, or on another, such as cora or molecules."""
    graph = scaled(graph or OWN_GRAPHS.get(name, RULE_GRAPH), scale)
    if not (prepared := workloads.prepare(graph, folder)):
        raise FileNotFoundError(f"{graph} is not in EDGEWISE_DATA")
    return step_on(Topology(graph, prepared[0]), name)
