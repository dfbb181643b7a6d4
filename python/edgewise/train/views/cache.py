"""The features that are likeliest to be sampled, kept on the device."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch_geometric.data import Data

from edgewise.store.ranking import inclusion_probability, most_likely
from edgewise.store.rows import dense
from edgewise.train.links import Links
from edgewise.train.views.base import Site


class DeviceCache:
    def __init__(
        self,
        site: Site,
        links: Links,
        share: float,
        seeds: Tensor,
        size: int,
        fanout: Sequence[int],
    ) -> None:
        assert site.features is not None
        chances = inclusion_probability(links.edge_index, links.ptr.diff(), seeds, size, fanout)
        nodes = most_likely(chances, torch.arange(links.num_nodes), share)
        self._features = site.features
        self._rows = dense(site.features(nodes)).to(site.hardware.device)
        self._slots = torch.full((links.num_nodes,), -1, dtype=torch.int32)
        self._slots[nodes] = torch.arange(len(nodes), dtype=torch.int32)

    def on_host(self, batch: Data) -> Data:
        slots = self._slots[batch.n_id]
        batch.slots, batch.misses = slots.clamp(min=0), (slots < 0).nonzero()[:, 0]
        batch.x = dense(self._features(batch.n_id[batch.misses]))
        return batch

    def on_device(self, batch: Data) -> Data:
        if len(self._rows) > 0:
            batch.x = self._rows.index_select(0, batch.slots).index_copy_(0, batch.misses, batch.x)
        return batch
