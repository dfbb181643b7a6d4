"""Sorting with torch's stable sort."""

import torch
from torch import Tensor

from edgewise.dispatch.checks import check_bounds


def index_sort(index: Tensor) -> tuple[Tensor, Tensor]:
    values, order = index.long().sort(stable=True)
    return values, order


def coalesce(edge_index: Tensor, bound: int, by_row: bool) -> tuple[Tensor, Tensor]:
    check_bounds("coalesce", "edge_index", edge_index, bound)
    major, minor = edge_index if by_row else edge_index.flip(0)
    # Two sorts: a combined key could overflow.
    order = minor.argsort(stable=True)
    order = order[major[order].argsort(stable=True)]
    edges = edge_index.long()[:, order]
    differs = (edges[:, 1:] != edges[:, :-1]).any(0)
    is_first = torch.cat([torch.ones_like(order[:1], dtype=torch.bool), differs])
    return edges[:, is_first], torch.zeros_like(order).scatter(0, order, is_first.cumsum(0) - 1)
