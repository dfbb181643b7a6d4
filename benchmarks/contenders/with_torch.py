"""torch's own operators, in Edgewise's environment."""

from functools import partial

import torch
from suites import WEIGHTED
from torch.nn.functional import embedding_bag
from training import Network, training_run, with_loops


def _matrix(case, weight=None):
    ptr, columns = case.graph.csr32
    values = torch.ones(len(columns)) if weight is None else weight
    return torch.sparse_csr_tensor(ptr, columns, values, (case.graph.nodes,) * 2)


def _bag(ptr, columns, x, **options):
    return embedding_bag(columns, x, ptr, include_last_offset=True, **options)


def _sorted_now(case):
    sources, targets = case.graph.edges
    order = targets.argsort()  # Integers of this type take torch's parallel radix sort.
    counts = torch.bincount(targets, minlength=case.graph.nodes)
    return torch.cat([counts.new_zeros(1), counts.cumsum(0)]), sources[order]


def bag(case):
    ptr, columns = case.graph.csr32
    return lambda: _bag(ptr, columns, case.x, mode=case.reduce)


def bag_cold(case):
    return lambda: _bag(*_sorted_now(case), case.x, mode="sum")


def bag_backward(case):
    ptr, columns = case.graph.csr32
    return case.backward_of(lambda x, w: _bag(ptr, columns, x, mode="sum", per_sample_weights=w))


def bag_segment(case):
    ptr, rows = case.graph.ptr.int(), torch.arange(len(case.rows), dtype=torch.int32)
    return lambda: _bag(ptr, rows, case.rows, mode="sum")


def mkl(case):
    matrix = _matrix(case)
    return lambda: matrix @ case.x


def aten(case):
    matrix, how = _matrix(case), "amax" if case.reduce == "max" else "sum"
    return lambda: torch.sparse.mm(matrix, case.x, how)


def weighted_bag(case):
    ptr, columns = case.graph.csr32
    return case.on_sorted_weights(
        lambda weights: lambda: _bag(ptr, columns, case.x, mode="sum", per_sample_weights=weights)
    )


def weighted_mkl(case):
    x = case.x.squeeze(1)  # A vector takes MKL's own product for it.
    return case.on_sorted_weights(lambda weights: partial(torch.matmul, _matrix(case, weights), x))


def weighted_aten(case):
    return case.on_sorted_weights(
        lambda weights: partial(torch.sparse.mm, _matrix(case, weights), case.x, "sum")
    )


def aten_backward(case):
    matrix, x = _matrix(case, case.weight).requires_grad_(), case.x.detach().requires_grad_()
    out = torch.sparse.mm(matrix, x, "sum")

    def run():
        grad_x, grad_matrix = torch.autograd.grad(out, (x, matrix), case.grad, retain_graph=True)
        return grad_x, grad_matrix.values()

    return run


def _scatter_form(reduce_into):
    """Rows of width 1 are passed as a vector, for which torch has quicker loops."""

    def make(case):
        rows, index = case.rows.squeeze(1), case.graph.edges[1]
        shape = (case.graph.nodes, *rows.shape[1:])
        expanded = index if rows.ndim == 1 else index[:, None].expand_as(rows)
        return lambda: reduce_into(rows.new_zeros(shape), index, expanded, rows).view(shape[0], -1)

    return make


def segment_reduce(case):
    return lambda: torch.segment_reduce(case.rows, "sum", offsets=case.graph.ptr, unsafe=True)


def hand_written_gcn(case, backend="inductor"):
    """With the normalisation computed once."""

    def make_layer(inputs, outputs, first, second):
        layer = torch.nn.Linear(inputs, outputs)
        layer.weight.data.copy_(first)
        return layer

    def prepare(nodes, edges):
        sources, targets = with_loops(nodes, edges)
        scale = targets.bincount().rsqrt()
        norm = (scale[sources] * scale[targets])[:, None]

        def convolve(layer, x):
            h = x @ layer.weight.T
            messages, out = h[sources] * norm, torch.zeros_like(h)
            if case.variant == "index_add":
                return out.index_add_(0, targets, messages) + layer.bias
            return out.scatter_add_(0, targets[:, None].expand_as(messages), messages) + layer.bias

        return convolve

    model = Network(case, make_layer)
    return training_run(case, model, prepare, torch.compile(model, backend=backend, dynamic=False))


_WEIGHTED = {
    "embedding_bag": weighted_bag,
    "torch.sparse (MKL)": weighted_mkl,
    "torch.sparse (ATen)": weighted_aten,
}

CONTENDERS = {
    **dict.fromkeys(WEIGHTED, _WEIGHTED),
    "compile": {"Inductor": hand_written_gcn},
    "spmm-sum": {"embedding_bag": bag, "torch.sparse (MKL)": mkl, "torch.sparse (ATen)": aten},
    "spmm-cold": {"embedding_bag": bag_cold},
    "spmm-max": {"embedding_bag": bag, "torch.sparse (ATen)": aten},
    "spmm-backward": {"embedding_bag": bag_backward, "torch.sparse (ATen)": aten_backward},
    "scatter-sum": {
        "scatter_add_": _scatter_form(lambda out, _, index, rows: out.scatter_add_(0, index, rows)),
        "index_add_": _scatter_form(lambda out, index, _, rows: out.index_add_(0, index, rows)),
    },
    "scatter-max": {
        "scatter_reduce_": _scatter_form(
            lambda out, _, index, rows: out.scatter_reduce_(
                0, index, rows, "amax", include_self=False
            )
        ),
    },
    "segment-sum": {"embedding_bag": bag_segment, "segment_reduce": segment_reduce},
}
