"""DGL, in its own environment, with 32-bit indices and prebuilt formats."""

from functools import partial

import dgl
import torch
from dgl import nn, ops
from suites import WEIGHTED
from training import HEADS, Network, attention_vectors, training_run, with_loops


def _graph(nodes, edges):
    return dgl.graph((edges[0].int(), edges[1].int()), num_nodes=nodes)


def _prebuilt(nodes, edges):
    graph = _graph(nodes, edges)
    graph.create_formats_()
    return graph


def _sorted_graph(case):
    topology = case.graph
    if not hasattr(topology, "for_dgl"):
        topology.for_dgl = _prebuilt(topology.nodes, topology.by_target)
    return topology.for_dgl


def spmm(case):
    graph, reduce = _sorted_graph(case), getattr(ops, f"copy_u_{case.reduce}")
    return lambda: reduce(graph, case.x)


def spmm_cold(case):
    return lambda: ops.copy_u_sum(_graph(case.graph.nodes, case.graph.edges), case.x)


def weighted_spmm(case):
    graph = _sorted_graph(case)
    return case.on_sorted_weights(
        lambda weights: partial(ops.u_mul_e_sum, graph, case.x, weights[:, None])
    )


def weighted_spmm_unsorted(case):
    """DGL's kernel can also look new weights up where they lie."""
    if not case.has_new_weights:
        return None
    graph = _prebuilt(case.graph.nodes, case.graph.edges)
    return lambda: ops.u_mul_e_sum(graph, case.x, case.next_weight()[:, None])


def spmm_backward(case):
    graph = _sorted_graph(case)
    # DGL frees what it saved after one backward pass, so its two kernels are called directly.
    reverse, weight = graph.reverse(), case.weight[:, None]
    return lambda: (
        ops.u_mul_e_sum(reverse, case.grad, weight),
        ops.u_dot_v(graph, case.x, case.grad).view(-1),
    )


def segment(case):
    return lambda: dgl.backend.segment_reduce("sum", case.rows, case.graph.ptr)


def train(case):
    def make_layer(inputs, outputs, first, second):
        if case.variant == "gcn":
            layer = nn.GraphConv(inputs, outputs, allow_zero_in_degree=True)
            layer.weight.data.copy_(first.T)
        elif case.variant == "sage":
            layer = nn.SAGEConv(inputs, outputs, "mean")
            layer.fc_neigh.weight.data.copy_(first)
            layer.fc_self.weight.data.copy_(second)
        else:
            layer = nn.GINConv(torch.nn.Linear(inputs, outputs))
            layer.apply_func.weight.data.copy_(first)
        return layer

    def prepare(nodes, edges):
        if case.variant != "gcn":
            graph = _prebuilt(nodes, edges)
            return lambda layer, x: layer(graph, x)
        # PyG's normalisation, computed once. DGL's own redoes it, and differs on directed graphs.
        graph = _prebuilt(nodes, with_loops(nodes, edges))
        scale = graph.in_degrees().float().rsqrt()[:, None]
        return lambda layer, x: torch.addcmul(
            layer.bias, ops.copy_u_sum(graph, (x @ layer.weight).mul_(scale)), scale
        )

    return (
        None if case.variant == "graph" else training_run(case, Network(case, make_layer), prepare)
    )


class Transformer(torch.nn.Module):
    """PyG's TransformerConv, which DGL lacks, from DGL's fused kernels."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.linears = torch.nn.ModuleList(torch.nn.Linear(inputs, outputs) for _ in range(4))

    def forward(self, graph, x):
        key, query, value, skipped = (f(x).view(len(x), HEADS, -1) for f in self.linears)
        weights = ops.edge_softmax(graph, ops.u_dot_v(graph, key, query) * key.shape[2] ** -0.5)
        return ops.u_mul_e_sum(graph, value, weights) + skipped


def attention(case):
    def make_layer(inputs, outputs, first, second):
        shape, options = (inputs, outputs // HEADS, HEADS), {"allow_zero_in_degree": True}
        if case.variant == "gat":
            layer = nn.GATConv(*shape, **options)
            layer.attn_l.data, layer.attn_r.data = attention_vectors(outputs)
            linears = [layer.fc]
        elif case.variant == "gatv2":
            layer = nn.GATv2Conv(*shape, **options)
            layer.attn.data = attention_vectors(outputs)[0]
            linears = [layer.fc_src, layer.fc_dst]
        else:
            layer = Transformer(inputs, outputs)
            linears = layer.linears
        for linear, weight in zip(linears, (first, second) * 2, strict=False):
            linear.weight.data.copy_(weight)
        return layer

    def prepare(nodes, edges):
        edges = edges if case.variant == "transformer" else with_loops(nodes, edges)
        graph = _prebuilt(
            nodes, edges[:, edges[1].argsort()]
        )  # Its edge data is then read in order.
        return lambda layer, x: layer(graph, x).flatten(1)

    return training_run(case, Network(case, make_layer), prepare)


def softmax(case):
    graph = _sorted_graph(case) if case.is_sorted else _prebuilt(case.graph.nodes, case.graph.edges)
    return lambda: ops.edge_softmax(graph, case.rows)


CONTENDERS = {
    **{
        suite: {"DGL": weighted_spmm, "DGL, unsorted": weighted_spmm_unsorted} for suite in WEIGHTED
    },
    "attention": {"DGL": attention},
    "softmax-sorted": {"DGL": softmax},
    "softmax-unsorted": {"DGL": softmax},
    "spmm-sum": {"DGL": spmm},
    "spmm-max": {"DGL": spmm},
    "spmm-cold": {"DGL": spmm_cold},
    "spmm-backward": {"DGL": spmm_backward},
    "segment-sum": {"DGL": segment},
    "train": {"DGL": train},
}
