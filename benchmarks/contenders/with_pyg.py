"""PyG on its own, in Edgewise's environment."""

import torch
from stock_pyg import import_pyg
from training import HEADS, Network, attention_vectors, training_run

from contenders.layers import one_pass

import_pyg()

from torch_geometric import nn, utils  # noqa: E402


def network(case, **gcn_options):
    def make_layer(inputs, outputs, first, second):
        if case.variant == "gcn":
            layer = nn.GCNConv(inputs, outputs, **gcn_options)
            linears = [layer.lin]
        elif case.variant == "sage":
            layer = nn.SAGEConv(inputs, outputs)
            linears = [layer.lin_l, layer.lin_r]
        elif case.variant == "graph":
            layer = nn.GraphConv(inputs, outputs)
            linears = [layer.lin_rel, layer.lin_root]
        elif case.variant == "gat":
            layer = nn.GATConv(inputs, outputs // HEADS, HEADS)
            layer.att_src.data, layer.att_dst.data = attention_vectors(outputs)
            linears = [layer.lin]
        elif case.variant == "gatv2":
            layer = nn.GATv2Conv(inputs, outputs // HEADS, HEADS)
            layer.att.data = attention_vectors(outputs)[0]
            linears = [layer.lin_l, layer.lin_r]
        elif case.variant == "transformer":
            layer = nn.TransformerConv(inputs, outputs // HEADS, HEADS)
            linears = [layer.lin_key, layer.lin_query, layer.lin_value, layer.lin_skip]
        else:
            layer = nn.GINConv(torch.nn.Linear(inputs, outputs))
            linears = [layer.nn]
        for linear, weight in zip(linears, (first, second) * 2, strict=False):
            linear.weight.data.copy_(weight)
        return layer

    return Network(case, make_layer)


def _with_edges(nodes, edges):
    return lambda layer, x: layer(x, edges)


def stock(case, adapt=lambda model: model):
    return training_run(case, adapt(network(case)), _with_edges)


def with_csr(case):
    """The sparse input that PyG recommends, with GCN's normalisation done once."""

    def prepare(nodes, edges):
        weights = torch.ones(edges.shape[1])
        if case.variant == "gcn":
            edges, weights = nn.conv.gcn_conv.gcn_norm(edges, num_nodes=nodes)
        targets, order = edges[1].sort()
        ptr = torch.searchsorted(targets, torch.arange(nodes + 1))
        matrix = torch.sparse_csr_tensor(
            ptr.int(), edges[0, order].int(), weights[order], (nodes, nodes)
        )
        return lambda layer, x: layer(x, matrix)

    return training_run(case, network(case, normalize=False), prepare)


def compiled(case):
    if case.graph.name != "small" or case.variant not in ("gcn", "sage"):
        return None
    model = network(case)
    return training_run(case, model, _with_edges, torch.compile(model))


def softmax(case):
    index, nodes = (
        case.graph.by_target[1] if case.is_sorted else case.graph.edges[1],
        case.graph.nodes,
    )
    rows = case.rows.squeeze(1)  # torch has quicker loops for a vector.
    return lambda: utils.softmax(rows, index, num_nodes=nodes)


def softmax_by_ptr(case):
    return lambda: utils.softmax(case.rows, ptr=case.graph.ptr)


CONTENDERS = {
    "train": {"stock PyG": stock, "PyG with CSR": with_csr, "PyG compiled": compiled},
    "attention": {"stock PyG": stock},
    "layers": {"stock PyG": one_pass},
    "softmax-sorted": {"PyG by index": softmax, "PyG by ptr": softmax_by_ptr},
    "softmax-unsorted": {"PyG": softmax},
}
