"""Sampled batches of a store, with their features, wherever those lie."""

import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import Data

from edgewise.dispatch.devices import Hardware
from edgewise.distributed.features import Features, ahead
from edgewise.distributed.placement import Placement
from edgewise.loader import transfer
from edgewise.loader.stats import LoaderStats
from edgewise.ops.reduce.scatter import scatter
from edgewise.store.mapping import read_only
from edgewise.store.ranking import inclusion_probability, most_likely
from edgewise.store.store import Store
from edgewise.train.sampled import LayerwiseLoader


class Links(NamedTuple):
    """The edges that messages pass along."""

    edge_index: Tensor
    weights: Tensor | None
    in_degrees: Tensor

    @classmethod
    def of(cls, store: Store) -> "Links":
        edges, ptr = (read_only(store._arrays[name]) for name in ("edge_index", "ptr"))
        weights = read_only(store._arrays["weights"]) if "weights" in store._arrays else None
        return cls(store._edge_index(edges), weights, ptr.diff())


def seed_for(*purpose: int | str) -> int:
    """No random state outlives an epoch, so a resumed run draws what an unbroken one does."""
    return zlib.crc32(repr(purpose).encode())


class _DeviceCache:
    def __init__(self, features: Features, nodes: Tensor, count: int, device: torch.device) -> None:
        self._features, self._rows = features, features(nodes).to(device)
        self._slots = torch.full((count,), -1, dtype=torch.int32)
        self._slots[nodes] = torch.arange(len(nodes), dtype=torch.int32)

    def on_host(self, batch: Data) -> Data:
        slots = self._slots[batch.n_id]
        batch.slots, batch.misses = slots.clamp(min=0), (slots < 0).nonzero()[:, 0]
        batch.x = self._features(batch.n_id[batch.misses])
        return batch

    def on_device(self, batch: Data) -> Data:
        if len(self._rows) > 0:
            batch.x = self._rows.index_select(0, batch.slots).index_copy_(0, batch.misses, batch.x)
        return batch


class Batches:
    def __init__(self, placement: Placement, links: Links, hardware: Hardware, model: str) -> None:
        store, self._links, self._hardware = placement.store, links, hardware
        self.features = Features(placement) if "features" in store._arrays else None
        self._cache: _DeviceCache | None = None
        self._data = data = Data(edge_index=links.edge_index, num_nodes=store.num_nodes)
        data.edge_weight = links.weights
        if model == "gcn":
            counts = totals = links.in_degrees.float()
            if links.weights is not None:
                totals = scatter(links.weights.abs(), links.edge_index[1], 0, store.num_nodes)
            data.node_degrees = torch.stack([counts, totals], 1)
        if self.features and placement.owners is None:  # The loader's threads can slice them.
            data.x = read_only(store._arrays["features"])
        self._pads = hardware.pads(model)
        self._loaders: dict[tuple[int, ...], LayerwiseLoader] = {}

    def keep_on_device(self, share: float, seeds: Tensor, size: int, fanout: Sequence[int]) -> None:
        if self.features is None or share == 0:
            return
        edges, degrees = self._links.edge_index, self._links.in_degrees
        chances = inclusion_probability(edges, degrees, seeds, size, fanout)
        hot = most_likely(chances, torch.arange(len(degrees)), share)
        self._cache = _DeviceCache(self.features, hot, len(degrees), self._hardware.device)
        self._data.x = None

    def _with_features(self, batch: Data) -> Data:
        if self._cache is not None:
            return self._cache.on_host(batch)
        assert self.features is not None
        batch.x = self.features(batch.n_id)
        return batch

    def around(self, seeds: Sequence[Tensor], fanout: tuple[int, ...], seed: int) -> Iterator[Data]:
        """A batch for each list of nodes."""
        if fanout not in self._loaders:
            self._loaders[fanout] = LayerwiseLoader(
                self._data,
                list(fanout),
                batch_sampler=[],
                generator=torch.Generator(),
                pad=self._pads,
            )
        loader, device = self._loaders[fanout], self._hardware.device
        loader.batch_sampler[:] = seeds
        assert loader.generator is not None
        loader.generator.manual_seed(seed)
        batches = iter(loader)
        if self.features is not None and self._data.x is None:
            batches = ahead(self._with_features, batches)
        if device.type != "cpu":
            pins = transfer.streams_of(device) is not None and transfer.can_pin()
            batches = transfer.Transfer(batches, device, pins, LoaderStats())
        return batches if self._cache is None else map(self._cache.on_device, batches)
