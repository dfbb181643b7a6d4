"""Ops that find or draw the nodes of a subgraph, on patterns whose rows list neighbours."""

from torch import Tensor

from edgewise import _native
from edgewise.dispatch.host import HostOp, integers, unknown_size
from edgewise.dispatch.operands import Count
from edgewise.ops.sparse.pattern import Pattern, Patterns


class NodesWithin(HostOp[tuple[Tensor, Tensor]], name="nodes_within"):
    """The nodes, ascending, and their distances."""

    pattern: Pattern
    seeds: Tensor
    hops: Count

    def allocate(self) -> tuple[Tensor, Tensor]:
        count = unknown_size()
        return integers(count), integers(count)

    def native(self) -> tuple[Tensor, Tensor]:
        nodes, distances = _native.nodes_within(self.pattern, self.seeds, self.hops)
        return nodes, distances


class _Draw(HostOp[Tensor]):
    def allocate(self) -> Tensor:
        return integers(unknown_size())


class NodesByDegree(_Draw, name="nodes_by_degree"):
    pattern: Pattern
    draws: Count
    seed: Tensor

    def native(self) -> Tensor:
        (nodes,) = _native.draw_nodes_by_degree(self.pattern, self.draws, int(self.seed))
        return nodes


class EdgeEnds(_Draw, name="edge_ends"):
    pattern: Pattern
    other: Pattern  # its transpose
    draws: Count
    seed: Tensor

    def native(self) -> Tensor:
        (nodes,) = _native.draw_edge_ends(self.pattern, self.other, self.draws, int(self.seed))
        return nodes


class SampleEntries(_Draw, name="sample_entries"):
    """The positions of `count` entries of each of these rows, or else of a share of them."""

    ptr: Tensor
    rows: Tensor
    count: Count
    factor: float
    seed: Tensor

    def native(self) -> Tensor:
        (found,) = _native.sample_entries(
            self.ptr, self.rows, self.count, self.factor, int(self.seed)
        )
        return found


_Networks = tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]


class DrawEgoNetworks(HostOp[_Networks], name="ego_networks"):
    """The nodes, the networks' ptr, the roots, and the edges' ptr, columns and positions."""

    pattern: Pattern
    seeds: Tensor
    depth: Count
    fanout: Count
    replace: bool
    seed: Tensor

    def allocate(self) -> _Networks:
        seeds, nodes, edges = self.seeds.shape[0], unknown_size(), unknown_size()
        of_nodes = integers(nodes), integers(seeds + 1), integers(seeds)
        return *of_nodes, integers(nodes + 1), integers(edges), integers(edges)

    def native(self) -> _Networks:
        nodes, ptr, roots, offsets, columns, positions = _native.ego_networks(
            self.pattern, self.seeds, self.depth, self.fanout, self.replace, int(self.seed)
        )
        return nodes, ptr, roots, offsets, columns, positions


class SampleByBudget(HostOp[list[Tensor]], name="sample_by_budget"):
    """Each type's nodes, and then each relation's sources, targets and positions."""

    seeds: list[Tensor]
    counts: Tensor  # [types, hops]
    ends: list[int]  # each relation's source type and target type
    patterns: Patterns
    row_limit: int
    seed: Tensor

    def allocate(self) -> list[Tensor]:
        edges = [unknown_size() for _ in self.patterns.ptrs]
        nodes = [integers(unknown_size()) for _ in self.seeds]
        return nodes + [integers(count) for count in edges for _ in range(3)]

    def native(self) -> list[Tensor]:
        relations = list(zip(self.ends[::2], self.ends[1::2], self.patterns.each(), strict=True))
        types = list(zip(self.seeds, self.counts.tolist(), strict=True))
        return _native.sample_by_budget(types, relations, self.row_limit, int(self.seed))
