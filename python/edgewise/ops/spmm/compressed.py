"""A matrix in compressed rows, as the graph that SpMM takes."""

import torch

from edgewise.dispatch.cuda import fits
from edgewise.dispatch.modes import is_eager_cpu
from edgewise.dispatch.routes import is_eager_on_kernels
from edgewise.graph import device_plans, plans
from edgewise.graph.edges import Edges
from edgewise.ops.sparse.pattern import Pattern


def edges_into_rows(pattern: Pattern) -> Edges:
    """From its columns into its rows, with their plan if they can have one."""
    ptr, columns, width = pattern
    count = columns.shape[0]
    if is_eager_cpu(columns) and is_eager_cpu(ptr):
        edge_index = plans.planned_rows(ptr, columns, width)
    elif is_eager_on_kernels("spmm", columns) and fits(count + width + ptr.shape[0]):
        edge_index = device_plans.planned_rows(ptr, columns, width)
    else:
        edge_index = torch.stack([columns, pattern.rows()])
    return Edges(edge_index, width, ptr.shape[0] - 1)
