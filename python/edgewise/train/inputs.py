"""What a model takes: standardised features, which may be sparse, and each layer's edges."""

from typing import NamedTuple, TypeAlias

import torch
from torch import Tensor

from edgewise.dispatch.dtypes import full_precision
from edgewise.graph.graph import Graph
from edgewise.ops.spmm.functions import spmm
from edgewise.store.rows import Rows, SparseRows


class Block(NamedTuple):
    """One layer's edges. It computes only the first `targets` rows, or else all of them."""

    edge_index: Tensor
    targets: int | None = None
    weights: Tensor | None = None
    degrees: Tensor | None = None  # in the whole graph: each node's count and total weight


class SparseInput:
    """A matrix that can only be multiplied: a graph from its columns to its rows."""

    def __init__(self, graph: Graph, values: Tensor) -> None:
        self._graph, self._values = graph, values

    def __len__(self) -> int:
        return self._graph.size[1]

    def times(self, weight: Tensor) -> Tensor:
        """As `linear(x, weight)`."""
        return spmm(self._graph, weight.t().contiguous(), self._values)


Matrix: TypeAlias = Tensor | SparseInput


class Inputs(NamedTuple):
    x: Matrix | None
    nodes: Tensor | None  # whose the rows are; None for all, in order
    blocks: list[Block]
    ptr: Tensor | None = None  # where each graph's rows start, if they are to be pooled


def _centred(x: SparseRows, means: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Rows, columns and values. Only a column that is mostly filled has a mean, and gets full."""
    rows, columns, values = x.row_of_each_value(), x.pattern.columns.long(), x.values.float()
    filled = means.nonzero()[:, 0]
    if len(filled) == 0:
        return rows, columns, values
    is_moved = means[columns] != 0
    block = (-means[filled]).repeat(len(x), 1)
    block[rows[is_moved], torch.searchsorted(filled, columns[is_moved])] += values[is_moved]
    return (
        torch.cat([rows[~is_moved], torch.arange(len(x)).repeat_interleave(len(filled))]),
        torch.cat([columns[~is_moved], filled.repeat(len(x))]),
        torch.cat([values[~is_moved], block.flatten()]),
    )


class Standardiser:
    """Takes rows as they are stored to what the model reads, on its device."""

    def __init__(self, statistics: Tensor | None, device: torch.device) -> None:
        self._on_host, self._device = statistics, device
        # Unpacking one tensor would fail on the lazy device.
        self._on_device = None if statistics is None else [row.to(device) for row in statistics]

    def _sparse(self, x: SparseRows) -> SparseInput:
        height, width = x.shape
        means = torch.zeros(width) if self._on_host is None else self._on_host[0]
        rows, columns, values = _centred(x, means)
        values = values if self._on_host is None else values / self._on_host[1][columns]
        edges = torch.stack([columns, rows]).to(self._device)
        return SparseInput(Graph(edges, (width, height)), values.to(self._device))

    def __call__(self, x: Rows | None) -> Matrix | None:
        if not isinstance(x, Tensor):
            return None if x is None else self._sparse(x)
        x = full_precision(x.to(self._device))
        if self._on_device is None:
            return x
        means, deviations = self._on_device
        return (x - means).div_(deviations)
