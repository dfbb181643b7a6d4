"""Samples of the searches and of downsampling."""

import torch

from edgewise.dispatch.samples import add_utility
from edgewise.ops.spatial.downsampling import fps, graclus, voxel_grid
from edgewise.ops.spatial.neighbors import knn, knn_graph, nearest, radius, radius_graph
from edgewise.ops.spatial.searches import OtherNeighbors


def _reach(x: torch.Tensor) -> float:
    """A radius that holds a few points."""
    return 0.8 * int(x.shape[0]) ** (-1 / 3)


add_utility("knn", lambda x, edges: knn(x, x[:999], 3))
add_utility("knn_graph", lambda x, edges: knn_graph(x[:2000].repeat(1, 9), 3))
add_utility("radius", lambda x, edges: radius(x, x, _reach(x)))
add_utility(
    "others", lambda x, edges: OtherNeighbors("sample", x, None, x, None, 2, _reach(x), False).run()
)
add_utility(
    "periodic", lambda x, edges: radius_graph(x, _reach(x), cell=torch.eye(3, device="cpu"))
)
add_utility("nearest", lambda x, edges: nearest(x, x[:9]))
add_utility("fps", lambda x, edges: fps(x, edges[0, : x.shape[0]] % 7, 0.1))
add_utility("voxel_grid", lambda x, edges: voxel_grid(x, 0.1))
add_utility("graclus", lambda x, edges: graclus(edges, num_nodes=x.shape[0]))
