"""A store's links, and which of them are held out. An undirected link is two stored edges."""

from functools import cached_property

import torch
from torch import Tensor

from edgewise.errors import CommandError
from edgewise.ops.sparse.compressing import Transpose
from edgewise.ops.sparse.pattern import Pattern
from edgewise.store.mapping import read_only
from edgewise.store.splits import TRAIN, random_split, split_by_time, trains_late
from edgewise.store.store import Store
from edgewise.train.links import Links, Times


def _keys(pairs: Tensor) -> Tensor:
    """They ascend for pairs in a store's order."""
    return pairs[..., 1] << 32 | pairs[..., 0]


def are_among(pairs: Tensor, links: Tensor) -> Tensor:
    """A mask of the pairs that are links. Those are in a store's order."""
    keys, known = _keys(pairs), _keys(links)
    return torch.searchsorted(known, keys, right=True) > torch.searchsorted(known, keys)


class LinkSplit:
    """Loops are no links, and carry no messages. In a bipartite graph, the first kind starts.

    A directed link would give its reverse away, so a random split keeps the two together.
    """

    def __init__(self, store: Store, seed: int, joins_reverses: bool = True) -> None:
        if "graph_ptr" in store._arrays:
            raise CommandError(f"{store.path} holds many graphs, which can only be classified")
        self._whole, kinds = Links.of(store), store._manifest.get("kinds")
        self.is_directed, self.is_bipartite = store._manifest["directed"], kinds is not None
        self.sources = range(kinds["sources"] if kinds else store.num_nodes)
        self.targets = range(kinds["sources"] if kinds else 0, store.num_nodes)
        sources, targets = edges = self._whole.edge_index
        is_listed = sources != targets if self.is_directed else sources < targets
        self._listed = is_listed.nonzero()[:, 0]
        self.pairs = torch.stack([row.index_select(0, self._listed) for row in edges], 1).long()
        times = Times.of(store)
        self.times = None if times is None else times.edges[self._listed]
        self._node_times = None if times is None else times.nodes
        self._mutual = torch.empty(2, 0, dtype=torch.int64)
        if "edge_split" in store._arrays:
            self.parts = read_only(store._arrays["edge_split"])[self._listed]
            self.origin = "its own split"
            if self.times is not None and trains_late(self.times.numpy(), self.parts.numpy()):
                raise CommandError(
                    f"{store.path} trains on links that are later than some held-out ones; "
                    "leave out --edge-split to split by time, or else --time"
                )
        elif self.times is not None:
            self.parts = torch.from_numpy(split_by_time(self.times.numpy()))
            self.origin = "split by time"
        else:
            if self.is_directed and joins_reverses:
                self._mutual = self._mutual_links()
            self.parts = self.with_reverses(torch.from_numpy(random_split(len(self.pairs), seed)))
            self.origin = "split at random"
        if self.is_directed and self.times is not None:
            mutual = self._mutual_links()
            is_tied = (self.times[mutual].diff(dim=0) == 0) & (self.parts[mutual].diff(dim=0) == 0)
            self._mutual = mutual[:, is_tied[0]]

    def _mutual_links(self) -> Tensor:
        """Those that ascend and have a reverse, and below them those reverses."""
        ascending = (self.pairs[:, 0] < self.pairs[:, 1]).nonzero()[:, 0]
        keys, wanted = _keys(self.pairs), _keys(self.pairs[ascending].flip(1))
        places = torch.searchsorted(keys, wanted).clamp_(max=len(keys) - 1)
        return torch.stack([ascending, places])[:, keys[places] == wanted]

    def with_reverses(self, groups: Tensor) -> Tensor:
        """Moves each link that must stay with its reverse into that one's group, in place."""
        groups[self._mutual[1]] = groups[self._mutual[0]]
        return groups

    @cached_property
    def _link_of_each_edge(self) -> Tensor:
        """A loop's is one past the last."""
        count = len(self._listed)
        links = torch.full((self._whole.edge_index.shape[1],), count, dtype=torch.int32)
        links[self._listed] = numbers = torch.arange(count, dtype=torch.int32)
        if not self.is_directed:
            reverses = Transpose("train", self._whole.by_target).run()[2]
            links[reverses[self._listed]] = numbers
        return links

    def until(self, part: int) -> Tensor:
        """A mask of the links in this part and in those before it."""
        return (self.parts >= TRAIN) & (self.parts <= part)

    def existing(self, part: int) -> Tensor | None:
        """With times, a mask of the nodes that there are by the end of a part."""
        if self.times is None:
            return None
        is_past = self.until(part)
        exists = torch.zeros(self._whole.num_nodes, dtype=torch.bool)
        exists[self.pairs[is_past]] = True
        if self._node_times is not None and is_past.any():
            exists |= self._node_times <= self.times[is_past].max()
        return exists

    def either_way(self, pairs: Tensor, generator: torch.Generator) -> Tensor:
        """Where a link has no first end, a random one. Or all would start at the lower id."""
        if self.is_directed or self.is_bipartite:
            return pairs
        is_flipped = torch.rand(len(pairs), 1, generator=generator) < 0.5
        return torch.where(is_flipped, pairs.flip(1), pairs)

    def _edges_of(self, is_kept: Tensor) -> Tensor:
        with_loops = torch.cat([is_kept, is_kept.new_zeros(1)])
        return with_loops.index_select(0, self._link_of_each_edge)

    def messages(self, is_kept: Tensor) -> Links:
        """Along the links of a mask."""
        return self._whole.where(self._edges_of(is_kept))

    def links_of_messages(self, is_kept: Tensor) -> Tensor:
        """For each edge of `messages(is_kept)`, its link."""
        return self._link_of_each_edge[self._edges_of(is_kept)]

    def by_source(self, links: Links | None = None) -> Pattern:
        """Each node's targets along these edges, or along all."""
        by_target = (self._whole if links is None else links).by_target
        if not self.is_directed:
            return by_target
        ptr, columns, _ = Transpose("train", by_target).run()
        return Pattern(ptr, columns, by_target.width)

    def among(self, pairs: Tensor) -> Tensor:
        """A mask of the links that these pairs of nodes name, in either direction."""
        return torch.isin(_keys(self.pairs), _keys(torch.cat([pairs, pairs.flip(1)])))
