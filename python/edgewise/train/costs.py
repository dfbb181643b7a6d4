"""Rough memory and work, of the whole graph and of samples. Sizes alone decide, never a clock."""

import math
import resource
from collections.abc import Sequence
from typing import NamedTuple

import torch

from edgewise.ingest.limits import memory
from edgewise.store.store import Store
from edgewise.train.layers import MESSAGE_COST

# Work is counted in the multiplications of a dense product. These were fitted on two Zen 3 cores.
_PER_GATHERED_VALUE = 40
_PER_SAMPLED_EDGE = 1500
_PER_BATCH = 30_000_000
_TRAINING = 3  # times the forward pass
_BYTES_PER_EDGE = 56  # the int64 edges, and their plans in both directions
_SHARE_OF_MEMORY = 0.6


def memory_of(device: torch.device) -> int:
    """All that a process may use there. What is free would differ from run to run."""
    if device.type in ("cuda", "xpu"):
        return getattr(torch, device.type).get_device_properties(device).total_memory
    return memory(resource.RLIMIT_DATA, resource.RLIMIT_AS)


class Sizes(NamedTuple):
    nodes: int
    edges: int
    values: float  # of a node's features; a sparse one counts as several dense ones
    hidden: int
    layers: int

    @classmethod
    def of(cls, store: Store, hidden: int, layers: int) -> "Sizes":
        stored, values = store._features(), float(hidden)
        if isinstance(stored, torch.Tensor):
            values = stored.shape[1]
        elif stored is not None:
            values = MESSAGE_COST * len(stored.values) / max(1, len(stored))
        return cls(store.num_nodes, store.num_edges, values, hidden, layers)

    def whole_bytes(self, device: torch.device, is_training: bool) -> float:
        rows = 6 * self.layers + 6 if is_training else 4
        # Without kernels of ours, a device holds a message for each edge.
        messages = 0 if device.type in ("cpu", "cuda") else 4 * self.hidden * self.layers
        per_node = 4 * (3 * self.values + rows * self.hidden)
        return self.nodes * per_node + self.edges * (_BYTES_PER_EDGE + messages)

    def fit(self, device: torch.device, is_training: bool) -> bool:
        return self.whole_bytes(device, is_training) <= _SHARE_OF_MEMORY * memory_of(device)

    def _row_work(self, is_first: bool) -> float:
        return 2 * self.hidden * (self.values if is_first else self.hidden)

    def _whole_pass(self) -> float:
        rows = self._row_work(True) + (self.layers - 1) * self._row_work(False)
        return self.nodes * rows + self.layers * self.edges * self.hidden * MESSAGE_COST

    def whole_epoch(self, steps: int) -> float:
        return (_TRAINING * steps + 1) * self._whole_pass()

    def batch(self, seeds: int, fanout: Sequence[int], is_training: bool) -> float:
        nodes = newest = float(min(seeds, self.nodes))
        edges = computed = 0.0
        for hop, count in enumerate(fanout, 1):
            drawn = newest * min(count, self.edges / self.nodes)
            edges += drawn
            computed += nodes * self._row_work(hop == len(fanout))
            computed += edges * self.hidden * MESSAGE_COST
            newest = (self.nodes - nodes) * -math.expm1(-drawn / self.nodes)
            nodes += newest
        loading = edges * _PER_SAMPLED_EDGE + nodes * self.values * _PER_GATHERED_VALUE
        return _PER_BATCH + loading + computed * (_TRAINING if is_training else 1)
