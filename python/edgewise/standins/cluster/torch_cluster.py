"""Edgewise's stand-in for torch_cluster."""

import torch

from edgewise.standins import (
    geometry,
    testing,
    version,  # noqa: F401  It registers an operator.
)
from edgewise.standins.cluster import clouds, graphs
from edgewise.standins.publishing import named, publish

__version__ = "1.6.3+edgewise"

_MODULES = {
    "fps": named(clouds, "fps"),
    "graclus": named(graphs, "graclus_cluster"),
    "grid": named(geometry, "grid_cluster"),
    "knn": named(clouds, "knn knn_graph"),
    "nearest": named(clouds, "nearest"),
    "radius": named(clouds, "radius radius_graph"),
    "rw": named(graphs, "random_walk"),
    "sampler": named(graphs, "neighbor_sampler"),
}
for _members in _MODULES.values():
    globals().update(_members)
__all__ = [name for members in _MODULES.values() for name in members] + ["__version__"]

publish(
    __name__,
    {
        **_MODULES,
        "testing": testing.testing_names([torch.half, torch.float, torch.double]),
        "typing": {"WITH_PTR_LIST": False},
    },
)
