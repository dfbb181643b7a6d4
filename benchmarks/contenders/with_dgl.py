"""DGL, in its own environment, with 32-bit indices and prebuilt formats."""

import dgl
import torch
from dgl import nn, ops
from training import Network, training_run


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
        edges = torch.cat([edges[:, edges[0] != edges[1]], torch.arange(nodes).repeat(2, 1)], 1)
        graph = _prebuilt(nodes, edges)
        scale = graph.in_degrees().float().rsqrt()[:, None]
        return lambda layer, x: torch.addcmul(
            layer.bias, ops.copy_u_sum(graph, (x @ layer.weight).mul_(scale)), scale
        )

    return (
        None if case.variant == "graph" else training_run(case, Network(case, make_layer), prepare)
    )


CONTENDERS = {
    "spmm-sum": {"DGL": spmm},
    "spmm-max": {"DGL": spmm},
    "spmm-cold": {"DGL": spmm_cold},
    "spmm-backward": {"DGL": spmm_backward},
    "segment-sum": {"DGL": segment},
    "train": {"DGL": train},
}
