"""All nodes and edges in each step."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import torch
from torch import Tensor

from edgewise.train.inputs import Block, Inputs, Matrix
from edgewise.train.links import Links
from edgewise.train.views.base import Site, Step, View


class Whole(View):
    """`usual` are the links that recur, and so are worth keeping on the device."""

    def __init__(self, site: Site, usual: Links) -> None:
        self._site, self._usual = site, usual

    @cached_property
    def _x(self) -> Matrix | None:
        site = self._site
        if site.features is None:
            return None
        if site.is_recoded or site.placement.owners is not None:
            return site.standardise(site.features(torch.arange(self._usual.num_nodes)))
        return site.standardise(site.placement.store._features())

    def _block(self, links: Links) -> Block:
        site = self._site
        degrees = links.degrees() if site.needs_degrees else None
        # The store's int32 would do for our kernels, but not for every layer and device.
        is_native = site.hardware.device.type == "cpu" and site.model != "gat"
        edges = links.edge_index if is_native else links.edge_index.long().to(site.hardware.device)
        return site.scaled(Block(edges, None, site.moved(links.weights), site.moved(degrees)))

    @cached_property
    def _usual_block(self) -> Block:
        return self._block(self._usual)

    def steps(self, links: Links, seeds: Sequence[Tensor], seed: int) -> Iterator[Step]:
        block = self._usual_block if links is self._usual else self._block(links)
        inputs = Inputs(self._x, None, [block] * self._site.layers)
        return (Step(inputs, nodes) for nodes in seeds)
