"""Running a classifier on sampled neighbourhoods, or exactly and a part at a time."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

import torch
from torch import Tensor
from torch_geometric.data import Data

from edgewise.dispatch.dtypes import full_precision
from edgewise.loader.loaders import NeighborLoader
from edgewise.train.models import Block, Classifier

# Features of its neighbours that one part of exact inference holds, unless a single node has more.
_MOST_VALUES = 1 << 25


class LayerwiseLoader(NeighborLoader):
    _planning = "layers"


def blocks_of(batch: Data) -> list[Block]:
    """The first layer needs every hop. Each later one drops the farthest, and the rows it fed."""
    weights, degrees = batch.get("edge_weight"), batch.get("node_degrees")
    if "pad_node_mask" in batch:  # Trimming would give each batch shapes of its own.
        return [Block(batch.edge_index, None, weights, degrees)] * len(batch.num_sampled_edges)
    edges, targets = accumulate(batch.num_sampled_edges), accumulate(batch.num_sampled_nodes)
    return [
        Block(
            batch.edge_index[:, :count],
            rows,
            weights if weights is None else weights[:count],
            degrees,
        )
        for count, rows in zip(edges, targets, strict=False)
    ][::-1]


def scores_of(model: Classifier, batch: Data) -> Tensor:
    return model(full_precision(batch.x), blocks_of(batch))[: batch.batch_size]


def new_loader(
    graph: Data,
    nodes: Tensor,
    fanout: Sequence[int],
    batch_size: int,
    *,
    shuffle: bool = False,
    device: torch.device | None = None,
    pad: bool = False,
) -> LayerwiseLoader:
    """It slices only what a classifier reads."""
    data = Data(x=graph.x, y=graph.y, edge_index=graph.edge_index)
    return LayerwiseLoader(
        data, list(fanout), nodes, batch_size=batch_size, shuffle=shuffle, device=device, pad=pad
    )


class SampledInference:
    def __init__(
        self,
        graph: Data,
        nodes: Tensor,
        fanout: Sequence[int],
        batch_size: int,
        *,
        device: torch.device | None = None,
        pad: bool = False,
    ) -> None:
        self._loader = new_loader(graph, nodes, fanout, batch_size, device=device, pad=pad)

    def __call__(self, model: Classifier) -> Tensor:
        return torch.cat([scores_of(model, batch).cpu() for batch in self._loader])


class _Parts:
    """Runs of positions whose nodes together have a bounded number of edges."""

    def __init__(self, degrees: Tensor) -> None:
        self._ends = (degrees + 1).cumsum(0)
        self.most_edges = 1

    def __iter__(self) -> Iterator[Tensor]:
        start = 0
        while start < len(self._ends):
            limit = self.most_edges + (self._ends[start - 1] if start else 0)
            end = max(start + 1, int(torch.searchsorted(self._ends, limit, right=True)))
            yield torch.arange(start, end)
            start = end


class ExactInference:
    """Layer by layer. Its memory goes by the nodes; no array has a row for every edge."""

    def __init__(self, graph: Data, nodes: Tensor, device: torch.device | str = "cpu") -> None:
        self._x, self._nodes, self._device = graph.x, nodes, device
        self._data = Data(edge_index=graph.edge_index, num_nodes=graph.num_nodes)
        degrees = torch.bincount(graph.edge_index[1], minlength=graph.num_nodes)
        self._everywhere = LayerwiseLoader(self._data, [-1], batch_sampler=_Parts(degrees))
        self._at_nodes = LayerwiseLoader(
            self._data,
            [-1],
            nodes,
            batch_sampler=_Parts(degrees[nodes]),
            neighbor_sampler=self._everywhere.node_sampler,
        )

    def _layer(self, model: Classifier, depth: int, x: Tensor, loader: LayerwiseLoader) -> Tensor:
        self._data.x = x
        loader.batch_sampler.most_edges = _MOST_VALUES // max(1, x.shape[1])
        out = None
        for batch in loader:
            (on_host,) = blocks_of(batch)
            block = Block(on_host.edge_index.to(self._device), on_host.targets)
            rows = model.step(depth, full_precision(batch.x).to(self._device), block).cpu()
            if out is None:
                out = rows.new_empty(len(loader.dataset), rows.shape[1])
            out[batch.input_id] = rows
        del self._data.x
        assert out is not None
        return out

    def __call__(self, model: Classifier) -> Tensor:
        x, earlier, last = self._x, [], len(model.layers) - 1
        for depth in range(last + 1):
            if model.reads_every_layer:
                earlier.append(full_precision(x[self._nodes]))
            x = self._layer(model, depth, x, self._at_nodes if depth == last else self._everywhere)
        return model.score([part.to(self._device) for part in (*earlier, x)]).cpu()
