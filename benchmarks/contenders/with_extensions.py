"""torch_scatter, torch_sparse and pyg_lib, in their own environment."""

from functools import partial

import pyg_lib
import torch_scatter
from suites import WEIGHTED
from torch_sparse import SparseTensor


def _matrix(graph):
    size = (graph.nodes, graph.nodes)
    return SparseTensor(rowptr=graph.ptr, col=graph.by_target[0], sparse_sizes=size, is_sorted=True)


def spmm(case):
    matrix = _matrix(case.graph)
    return lambda: matrix.matmul(case.x, case.reduce)


def weighted_spmm(case):
    matrix = _matrix(case.graph)
    return case.on_sorted_weights(
        lambda weights: partial(matrix.set_value(weights, "csr").matmul, case.x)
    )


def spmm_backward(case):
    matrix = _matrix(case.graph).fill_cache_()
    return case.backward_of(lambda x, weight: matrix.set_value(weight, "csr").matmul(x))


def scatter(case):
    index, nodes = case.graph.edges[1], case.graph.nodes
    return lambda: torch_scatter.scatter(case.rows, index, 0, dim_size=nodes, reduce=case.reduce)


def segment(case):
    return lambda: torch_scatter.segment_csr(case.rows, case.graph.ptr)


def softmax(case):
    index, nodes = case.graph.edges[1], case.graph.nodes
    return lambda: torch_scatter.scatter_softmax(case.rows, index, 0, dim_size=nodes)


def softmax_by_ptr(case):
    return lambda: pyg_lib.ops.softmax_csr(case.rows, case.graph.ptr)


CONTENDERS = {
    **{suite: {"torch_sparse": weighted_spmm} for suite in WEIGHTED},
    "softmax-sorted": {"pyg_lib": softmax_by_ptr},
    "softmax-unsorted": {"torch_scatter": softmax},
    "spmm-sum": {"torch_sparse": spmm},
    "spmm-max": {"torch_sparse": spmm},
    "spmm-backward": {"torch_sparse": spmm_backward},
    "scatter-sum": {"torch_scatter": scatter},
    "scatter-max": {"torch_scatter": scatter},
    "segment-sum": {"torch_scatter": segment},
}
