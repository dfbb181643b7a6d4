"""Whether the code that the loaders stand in for is still PyG's own."""

from operator import attrgetter

import torch_geometric

from edgewise.compat import is_pygs


class _Functions:
    """Those at some paths within PyG. It is asked for every batch, so it remembers its answer."""

    def __init__(self, *paths: str) -> None:
        self._current = attrgetter(*paths)
        self._approved: tuple[object, ...] = ()

    def are_pygs(self) -> bool:
        current = self._current(torch_geometric)
        if current != self._approved and all(map(is_pygs, current)):
            self._approved = current
        return bool(current == self._approved)


SLICING = _Functions(
    "loader.node_loader.filter_data",
    "loader.node_loader.filter_hetero_data",
    "loader.link_loader.filter_data",
    "loader.link_loader.filter_hetero_data",
    "loader.utils.filter_node_store_",
    "loader.utils.filter_edge_store_",
    "loader.utils.index_select",
)
SAMPLING = _Functions(
    "sampler.NeighborSampler.sample_from_nodes",
    "sampler.NeighborSampler.sample_from_edges",
    "sampler.NeighborSampler._sample",
    "sampler.neighbor_sampler.node_sample",
    "sampler.neighbor_sampler.edge_sample",
    "sampler.neighbor_sampler.neg_sample",
)
