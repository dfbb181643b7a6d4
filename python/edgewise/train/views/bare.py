"""The seeds' own features, and no edges."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from edgewise.train.inputs import Block, Inputs
from edgewise.train.links import Links
from edgewise.train.views.base import Site, Step, View, distinct


class Bare(View):
    def __init__(self, site: Site) -> None:
        self._site = site
        self._blocks = [Block(torch.empty(2, 0, dtype=torch.int64))] * site.layers

    def steps(self, links: Links, seeds: Sequence[Tensor], seed: int) -> Iterator[Step]:
        site = self._site
        assert site.features is not None
        for nodes, places in zip(*distinct(seeds), strict=True):
            x = site.standardise(site.features(nodes))
            yield Step(Inputs(x, site.moved(nodes), self._blocks), places)
