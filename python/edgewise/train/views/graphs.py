"""Some of a store's many small graphs, each one whole."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from edgewise.ops.sparse.pattern import Pattern
from edgewise.ops.sparse.selecting import Submatrix
from edgewise.store.mapping import read_only
from edgewise.train.inputs import Block, Inputs
from edgewise.train.links import Links
from edgewise.train.views.base import Site, Step, View, distinct


class SmallGraphs(View):
    def __init__(self, site: Site) -> None:
        store = site.placement.store
        self._site, nodes = site, torch.arange(store.num_nodes)
        self._members = Pattern(read_only(store._arrays["graph_ptr"]), nodes, len(nodes))

    def _inputs(self, links: Links, graphs: Tensor) -> Inputs:
        site = self._site
        starts, nodes, _ = Submatrix("train", self._members, graphs, None, False).run()
        ptr, sources, positions = Submatrix("train", links.by_target, nodes, nodes, False).run()
        weights = None if links.weights is None else links.weights[positions]
        own = Links.of_pattern(Pattern(ptr, sources, len(nodes)), weights)
        degrees = own.degrees() if site.needs_degrees else None
        edges = own.edge_index.long().to(site.hardware.device)
        block = site.scaled(Block(edges, None, site.moved(weights), site.moved(degrees)))
        x = None if site.features is None else site.standardise(site.features(nodes))
        return Inputs(x, site.moved(nodes), [block] * site.layers, site.moved(starts))

    def steps(self, links: Links, seeds: Sequence[Tensor], seed: int) -> Iterator[Step]:
        for graphs, places in zip(*distinct(seeds), strict=True):
            yield Step(self._inputs(links, graphs), places)
