"""Edgewise's stand-in for pyg_lib."""

import torch

from edgewise.standins import geometry, reductions, samplers, sorting, traversal
from edgewise.standins.publishing import named, publish
from edgewise.standins.pyg_lib import (
    clouds,
    hash_map,
    matmul,
    sampled,
    sampler,
    segments,
    splines,
    testing,
)
from edgewise.standins.pyg_lib.home import get_home_dir, set_home_dir
from edgewise.standins.version import cuda_version

__version__ = "0.8.0+edgewise"
__all__ = ["__version__", "cuda_version", "get_home_dir", "set_home_dir"]

_OPS = {
    **named(
        reductions,
        "scatter scatter_sum scatter_mul scatter_mean scatter_min scatter_max scatter_softmax "
        "scatter_std segment_coo segment_sum_coo segment_mean_coo segment_min_coo segment_max_coo "
        "gather_coo segment_mean_csr gather_csr",
    ),
    **named(segments, "softmax_csr segment_csr segment_sum_csr segment_min_csr segment_max_csr"),
    **named(segments, "scatter_log_softmax scatter_logsumexp"),
    **named(matmul, "grouped_matmul segment_matmul"),
    **named(sampled, "sampled_add sampled_sub sampled_mul sampled_div"),
    **named(sorting, "index_sort"),
    **named(splines, "spline_basis spline_weighting"),
    **named(clouds, "knn radius fps"),
    **named(geometry, "grid_cluster nearest"),
    **named(traversal, "graclus_cluster edge_sample"),
    "scatter_add": reductions.scatter_sum,
    "segment_add_coo": reductions.segment_sum_coo,
    "segment_add_csr": segments.segment_sum_csr,
}

publish(
    __name__,
    {
        "ops": {**_OPS, "__all__": list(_OPS)},
        "sampler": {
            **named(samplers, "neighbor_sample"),
            **named(sampler, "hetero_neighbor_sample subgraph"),
            **named(traversal, "random_walk"),
        },
        "partition": named(traversal, "metis"),
        "home": {"get_home_dir": get_home_dir, "set_home_dir": set_home_dir},
        "testing": {
            **named(testing, "withSeed onlyCUDA withCUDA to_edge_index"),
            **named(sampler, "remap_keys"),
        },
    },
)
vars(torch.classes.pyg).update(named(hash_map, "CPUHashMap CUDAHashMap"))
