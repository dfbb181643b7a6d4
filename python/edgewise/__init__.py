"""Edgewise: a native engine for graph neural networks in PyTorch.

The names below and `edgewise.geot` are the public interface. Every other module is private.
torch is imported only when a name needs it, so a program may still set its variables after this.
"""

import typing as _typing
from importlib import import_module as _import

from edgewise import imports as _imports
from edgewise.pyg import accelerate, install, report
from edgewise.pyg.importing import help_pyg_import as _help_pyg_import

if _typing.TYPE_CHECKING:
    from edgewise import geot
    from edgewise.devices.comparing import compare
    from edgewise.devices.routes import set_route
    from edgewise.loader.loaders import LinkNeighborLoader, NeighborLoader
    from edgewise.ops.attention import dot_attention, gat_attention, gatv2_attention
    from edgewise.ops.downsampling import fps, graclus, voxel_grid
    from edgewise.ops.graph import Graph
    from edgewise.ops.matmul import grouped_matmul, segment_matmul
    from edgewise.ops.multi import multi_scatter, multi_spmm
    from edgewise.ops.neighbors import knn, knn_graph, nearest, radius, radius_graph
    from edgewise.ops.ordering import partition, reorder, reverse_cuthill_mckee
    from edgewise.ops.scatter import gather, scatter, segment
    from edgewise.ops.softmax import log_softmax, softmax
    from edgewise.ops.sort import coalesce, index_sort
    from edgewise.ops.sparse import SparseMatrix
    from edgewise.ops.spline import spline_basis, spline_weighting
    from edgewise.ops.spmm import sddmm, spmm
    from edgewise.ops.subgraph_samplers import ego_networks, hgt_sample, saint_subgraph
    from edgewise.ops.subgraphs import k_hop_subgraph, subgraph
    from edgewise.ops.walks import metapath_walk, random_walk
    from edgewise.runtime import instruction_set
    from edgewise.store.folder import StoreError
    from edgewise.store.store import Store

__version__ = "0.1.0"

__all__ = [
    "Graph",
    "LinkNeighborLoader",
    "NeighborLoader",
    "SparseMatrix",
    "Store",
    "StoreError",
    "accelerate",
    "coalesce",
    "compare",
    "dot_attention",
    "ego_networks",
    "fps",
    "gat_attention",
    "gather",
    "gatv2_attention",
    "geot",
    "graclus",
    "grouped_matmul",
    "hgt_sample",
    "index_sort",
    "install",
    "instruction_set",
    "k_hop_subgraph",
    "knn",
    "knn_graph",
    "log_softmax",
    "metapath_walk",
    "multi_scatter",
    "multi_spmm",
    "nearest",
    "partition",
    "radius",
    "radius_graph",
    "random_walk",
    "reorder",
    "report",
    "reverse_cuthill_mckee",
    "saint_subgraph",
    "scatter",
    "sddmm",
    "segment",
    "segment_matmul",
    "set_route",
    "softmax",
    "spline_basis",
    "spline_weighting",
    "spmm",
    "subgraph",
    "voxel_grid",
]

_NAMES_BY_MODULE = {
    "devices.comparing": ["compare"],
    "devices.routes": ["set_route"],
    "loader.loaders": ["LinkNeighborLoader", "NeighborLoader"],
    "ops.attention": ["dot_attention", "gat_attention", "gatv2_attention"],
    "ops.downsampling": ["fps", "graclus", "voxel_grid"],
    "ops.graph": ["Graph"],
    "ops.matmul": ["grouped_matmul", "segment_matmul"],
    "ops.multi": ["multi_scatter", "multi_spmm"],
    "ops.neighbors": ["knn", "knn_graph", "nearest", "radius", "radius_graph"],
    "ops.ordering": ["partition", "reorder", "reverse_cuthill_mckee"],
    "ops.scatter": ["gather", "scatter", "segment"],
    "ops.softmax": ["log_softmax", "softmax"],
    "ops.sort": ["coalesce", "index_sort"],
    "ops.sparse": ["SparseMatrix"],
    "ops.spline": ["spline_basis", "spline_weighting"],
    "ops.spmm": ["sddmm", "spmm"],
    "ops.subgraph_samplers": ["ego_networks", "hgt_sample", "saint_subgraph"],
    "ops.subgraphs": ["k_hop_subgraph", "subgraph"],
    "ops.walks": ["metapath_walk", "random_walk"],
    "runtime": ["instruction_set"],
    "store.folder": ["StoreError"],
    "store.store": ["Store"],
}


def _load(name: str) -> object:
    if name == "geot":
        return _import("edgewise.geot")
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return globals().setdefault(name, getattr(_import(f"edgewise.{module}"), name))
    raise AttributeError(f"module 'edgewise' has no attribute {name!r}")


if not _typing.TYPE_CHECKING:  # Or a checker would accept any name.
    __getattr__ = _load


def __dir__() -> list[str]:
    return [*__all__, *(name for name in globals() if name.startswith("__"))]


def _register_operators() -> None:
    """Exported programs name `torch.ops.edgewise.*`, and expect them after `import edgewise`."""
    for module in _NAMES_BY_MODULE:
        if module.startswith("ops."):
            _import(f"edgewise.{module}")


_help_pyg_import()
# The operators need the other three whole, so torch's import must not set this off within theirs.
_imports.after_first(
    ("torch", "edgewise.devices", "edgewise.ops", "edgewise.runtime"), _register_operators
)
