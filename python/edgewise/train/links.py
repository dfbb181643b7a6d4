"""The edges that messages pass along, and when each came to be."""

from typing import NamedTuple

import torch
from torch import Tensor

from edgewise.ops.reduce.scatter import scatter
from edgewise.ops.sparse.compressing import Expand
from edgewise.ops.sparse.pattern import Pattern
from edgewise.ops.sparse.selecting import SelectEntries
from edgewise.store.mapping import read_only
from edgewise.store.store import Store

_WEIGHTS_TO_AVERAGE = 1 << 20


class Times(NamedTuple):
    """Places in the order of all the times, from 0. An edge is no earlier than its ends."""

    edges: Tensor
    nodes: Tensor | None

    @classmethod
    def of(cls, store: Store) -> "Times | None":
        arrays = store._arrays
        given = [read_only(arrays[name]) for name in ("edge_times", "node_times") if name in arrays]
        if not given:
            return None
        if len({times.dtype for times in given}) > 1:
            given = [times.double() for times in given]
        places = torch.cat(given).unique(return_inverse=True)[1]
        if "node_times" not in arrays:
            return cls(places, None)
        edges, nodes = places.tensor_split([len(places) - store.num_nodes])
        sources, targets = read_only(arrays["edge_index"])
        of_ends = nodes.index_select(0, sources).maximum(nodes.index_select(0, targets))
        return cls(of_ends.maximum(edges) if len(edges) > 0 else of_ends, nodes)


class Links(NamedTuple):
    """Sorted by target and then source. With `times`, each node sees only what is no later."""

    edge_index: Tensor
    weights: Tensor | None
    ptr: Tensor
    times: Times | None = None

    @classmethod
    def of(cls, store: Store) -> "Links":
        edges, ptr = (read_only(store._arrays[name]) for name in ("edge_index", "ptr"))
        weights = read_only(store._arrays["weights"]) if "weights" in store._arrays else None
        return cls(store._edge_index(edges), weights, ptr)

    @classmethod
    def of_pattern(cls, by_target: Pattern, weights: Tensor | None) -> "Links":
        edges = torch.empty(2, len(by_target.columns), dtype=by_target.columns.dtype)
        edges[0], edges[1] = by_target.columns, Expand("train", by_target).run()
        return cls(edges, weights, by_target.ptr)

    @property
    def num_nodes(self) -> int:
        return len(self.ptr) - 1

    @property
    def by_target(self) -> Pattern:
        return Pattern(self.ptr, self.edge_index[0], self.num_nodes)

    def where(self, is_kept: Tensor) -> "Links":
        ptr, sources, kept = SelectEntries("train", self.by_target, is_kept).run()
        weights = None if self.weights is None else self.weights.index_select(0, kept)
        return Links.of_pattern(Pattern(ptr, sources, self.num_nodes), weights)

    def usual_weight(self, seeds: Tensor) -> float:
        """Their mean size, up to the time of the latest seed. It is 1 without any."""
        if (weights := self.weights) is None:
            return 1.0
        if self.times is not None and self.times.nodes is not None:
            weights = weights[self.times.edges <= self.times.nodes[seeds].max()]
        sizes = abs(weights[:: 1 + len(weights) // _WEIGHTS_TO_AVERAGE].numpy())
        return float(sizes.mean(dtype=float)) if sizes.any() else 1.0

    def degrees(self) -> Tensor:
        """Each node's count of edges, and their total weight."""
        counts = totals = self.ptr.diff().float()
        if self.weights is not None:
            totals = scatter(self.weights.abs(), self.edge_index[1], 0, self.num_nodes)
        return torch.stack([counts, totals], 1)


class PastDegrees:
    """`Links.degrees` as they were at a given time. The final ones would tell of the future."""

    def __init__(self, links: Links, times: Times) -> None:
        self._ptr, self._span = links.ptr, int(times.edges.max()) + 1
        self._keys, order = (links.edge_index[1].long() * self._span + times.edges).sort()
        weights = torch.ones(len(order)) if links.weights is None else links.weights[order].abs()
        self._totals = torch.cat([weights.new_zeros(1), weights]).cumsum(0, dtype=torch.float64)

    def __call__(self, nodes: Tensor, times: Tensor) -> Tensor:
        keys = nodes * self._span + times.clamp(max=self._span - 1)
        starts, ends = self._ptr[nodes], torch.searchsorted(self._keys, keys, right=True)
        return torch.stack([ends - starts, self._totals[ends] - self._totals[starts]], 1).float()
