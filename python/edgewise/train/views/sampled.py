"""Sampled neighbourhoods, with their features, wherever those lie."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

import torch
from torch import Tensor
from torch_geometric.data import Data

from edgewise.distributed.features import ahead
from edgewise.loader import transfer
from edgewise.loader.loaders import NeighborLoader
from edgewise.loader.stats import LoaderStats
from edgewise.train.inputs import Block, Inputs
from edgewise.train.links import Links, PastDegrees
from edgewise.train.views.base import Site, Step, View, distinct
from edgewise.train.views.cache import DeviceCache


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


class Sampled(View):
    """`usual` are the links that recur, and so are worth keeping a loader for."""

    def __init__(
        self, site: Site, usual: Links, fanout: Sequence[int], cache: DeviceCache | None
    ) -> None:
        self._site, self._usual, self._fanout, self._cache = site, usual, fanout, cache
        self._usual_loader: LayerwiseLoader | None = None
        stored = site.placement.store._features() if site.features else None
        is_plain = not (cache or site.is_recoded) and site.placement.owners is None
        # The loader's threads can slice these.
        self._x = stored if is_plain and isinstance(stored, Tensor) else None
        is_timed = usual.times is not None and site.needs_degrees
        self._past_degrees = PastDegrees(usual, usual.times) if is_timed and usual.times else None

    def _new_loader(self, links: Links) -> LayerwiseLoader:
        site, times = self._site, links.times
        data = Data(x=self._x, edge_index=links.edge_index, num_nodes=links.num_nodes)
        data.edge_weight, data.edge_time = links.weights, times and times.edges
        if site.needs_degrees and times is None:
            data.node_degrees = links.degrees()
        return LayerwiseLoader(
            data,
            list(self._fanout),
            batch_sampler=[],
            generator=torch.Generator(),
            time_attr=times and "edge_time",
            input_time=times and times.nodes,
            pad=site.hardware.pads(site.model),
        )

    def _loader(self, links: Links) -> LayerwiseLoader:
        if links is not self._usual:
            return self._new_loader(links)
        if self._usual_loader is None:
            self._usual_loader = self._new_loader(links)
        return self._usual_loader

    def _completed(self, batch: Data) -> Data:
        if self._past_degrees is not None:
            batch.node_degrees = self._past_degrees(batch.n_id, batch.seed_time[batch.batch])
        if self._cache is not None:
            return self._cache.on_host(batch)
        if self._site.features is not None and self._x is None:
            batch.x = self._site.features(batch.n_id)
        return batch

    def batches(self, links: Links, seeds: Sequence[Tensor], seed: int) -> Iterator[Data]:
        loader, device = self._loader(links), self._site.hardware.device
        loader.batch_sampler[:] = seeds
        assert loader.generator is not None
        loader.generator.manual_seed(seed)
        batches = iter(loader)
        if self._past_degrees or (self._site.features and self._x is None):
            batches = ahead(self._completed, batches)
        if device.type != "cpu":
            pins = transfer.streams_of(device) is not None and transfer.can_pin()
            batches = transfer.Transfer(batches, device, pins, LoaderStats())
        return batches if self._cache is None else map(self._cache.on_device, batches)

    def steps(self, links: Links, seeds: Sequence[Tensor], seed: int) -> Iterator[Step]:
        nodes, places = distinct(seeds)
        for batch, own in zip(self.batches(links, nodes, seed), places, strict=True):
            x = self._site.standardise(batch.get("x"))
            yield Step(Inputs(x, batch.n_id, list(map(self._site.scaled, blocks_of(batch)))), own)
