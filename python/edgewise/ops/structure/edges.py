"""Keeping some edges of a list, in their order. Nothing is planned, so a first call is as quick."""

from typing import NamedTuple

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.host import HostOp, integers, unknown_size


def _new_mask(edge_index: Tensor) -> Tensor:
    return torch.empty(edge_index.shape[1], dtype=torch.bool, device="cpu")


def _some_edges(is_wide: bool) -> Tensor:
    return integers(2, unknown_size(), dtype=torch.int64 if is_wide else torch.int32)


class Chosen(NamedTuple):
    """A mask, or else a list of nodes among `num_nodes`: by default, those that the edges name."""

    nodes: Tensor | None
    num_nodes: int | None = None


NO_NODES = Chosen(None)


class EdgesBetween(HostOp[tuple[Tensor, Tensor | None, Tensor | None]], name="edges_between"):
    """The edges from `sources` to `targets`, or else within `sources`; a mask; their positions.

    A node's new number is its place in the list, or its entry in `labels`.
    """

    edge_index: Tensor
    sources: Chosen
    targets: Chosen
    labels: Tensor | None
    relabel: bool
    is_wide: bool
    with_mask: bool
    with_positions: bool

    def allocate(self) -> tuple[Tensor, Tensor | None, Tensor | None]:
        edges = _some_edges(self.is_wide)
        mask = _new_mask(self.edge_index) if self.with_mask else None
        return edges, mask, integers(edges.shape[1]) if self.with_positions else None

    def native(self) -> tuple[Tensor, Tensor | None, Tensor | None]:
        nodes, num_nodes = self.sources
        assert nodes is not None
        mask = _new_mask(self.edge_index) if self.with_mask else None
        edges, positions = _native.edges_between(
            self.edge_index,
            nodes,
            num_nodes,
            self.labels,
            *self.targets,
            self.relabel,
            self.is_wide,
            mask,
            self.with_positions,
        )
        return edges.view(2, -1), mask, positions


class EdgesWithinHops(HostOp[tuple[Tensor, Tensor, Tensor, Tensor]], name="edges_within_hops"):
    """What `k_hop_subgraph` gives. Each hop reads every edge."""

    edge_index: Tensor
    seeds: Tensor
    hops: int
    num_nodes: int | None
    is_outward: bool
    is_directed: bool
    relabel: bool

    def allocate(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        nodes, places = integers(unknown_size()), integers(self.seeds.shape[0])
        edges = _some_edges(self.edge_index.dtype == torch.int64)
        return nodes, edges, places, _new_mask(self.edge_index)

    def native(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        mask, options = (
            _new_mask(self.edge_index),
            (self.is_outward, self.is_directed, self.relabel),
        )
        nodes, edges, places = _native.edges_within_hops(
            self.edge_index, self.seeds, self.hops, self.num_nodes, *options, mask
        )
        return nodes, edges.view(2, -1), places, mask


class EdgesByLoops(HostOp[tuple[Tensor, Tensor | None]], name="edges_by_loops"):
    """The kept edges, followed by a self-loop for each node below `added`; and their positions."""

    edge_index: Tensor
    kept: str  # of the self-loops: "none", "only" those, or "all" edges
    added: int
    is_wide: bool
    with_positions: bool

    def allocate(self) -> tuple[Tensor, Tensor | None]:
        return _some_edges(self.is_wide), integers(unknown_size()) if self.with_positions else None

    def native(self) -> tuple[Tensor, Tensor | None]:
        edges, positions = _native.edges_by_loops(
            self.edge_index, self.kept, self.added, self.is_wide, self.with_positions
        )
        return edges.view(2, -1), positions


class DropEdges(HostOp[tuple[Tensor, Tensor]], name="drop_edges"):
    """The kept edges and their mask; if undirected, their reverses too, and all their positions."""

    edge_index: Tensor
    p: float
    is_undirected: bool
    seed: Tensor

    def allocate(self) -> tuple[Tensor, Tensor]:
        edges = _some_edges(self.edge_index.dtype == torch.int64)
        return edges, integers(edges.shape[1]) if self.is_undirected else _new_mask(self.edge_index)

    def native(self) -> tuple[Tensor, Tensor]:
        mask = None if self.is_undirected else _new_mask(self.edge_index)
        edges, positions = _native.drop_edges(
            self.edge_index, self.p, self.is_undirected, int(self.seed), mask
        )
        return edges.view(2, -1), positions if mask is None else mask
