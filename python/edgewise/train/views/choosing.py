"""The views that some settings call for."""

from typing import NamedTuple

from torch import Tensor

from edgewise.compat import import_pyg
from edgewise.train.links import Links
from edgewise.train.settings import Settings
from edgewise.train.views.base import Site, View
from edgewise.train.views.graphs import SmallGraphs
from edgewise.train.views.whole import Whole


class Views(NamedTuple):
    training: View
    inference: View


def views_for(site: Site, links: Links, settings: Settings, cached: float, seeds: Tensor) -> Views:
    """`cached` is the share of dense features to keep on the device, for batches of `seeds`."""
    arrays = site.placement.store._arrays
    if "graph_ptr" in arrays:
        return Views(*[SmallGraphs(site)] * 2)
    whole, cache = Whole(site, links), None
    if not (settings.fanout or settings.inference_fanout):
        return Views(whole, whole)
    import_pyg()
    from edgewise.train.views.cache import DeviceCache
    from edgewise.train.views.sampled import Sampled

    if cached and site.features and "features" in arrays and settings.fanout:
        size = settings.batch_size or len(seeds)
        cache = DeviceCache(site, links, cached, seeds, size, settings.fanout)
    fanouts = settings.fanout, settings.inference_fanout
    return Views(*(Sampled(site, links, each, cache) if each else whole for each in fanouts))
