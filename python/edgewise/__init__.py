"""Edgewise: a native engine for graph neural networks in PyTorch.

The names below and `edgewise.geot` are the public interface. Every other module is private.
torch is imported only when a name needs it, so a program may still set its variables after this.
"""

import sys as _sys
import typing as _typing
from importlib import import_module as _import

from edgewise import compat as _compat
from edgewise import imports as _imports
from edgewise import migration as _migration
from edgewise.pyg import accelerate, install, report

if _typing.TYPE_CHECKING:
    from edgewise import geot
    from edgewise.dispatch.routes import set_route
    from edgewise.dispatch.runtime import instruction_set
    from edgewise.doctor.comparing import compare
    from edgewise.graph.graph import Graph
    from edgewise.loader.loaders import LinkNeighborLoader, NeighborLoader
    from edgewise.ops.attention.functions import dot_attention, gat_attention, gatv2_attention
    from edgewise.ops.matmul.functions import grouped_matmul, segment_matmul
    from edgewise.ops.ordering.functions import partition, reorder, reverse_cuthill_mckee
    from edgewise.ops.reduce.scatter import gather, scatter, segment
    from edgewise.ops.reduce.softmax import log_softmax, softmax
    from edgewise.ops.sampling.subgraph_samplers import ego_networks, hgt_sample, saint_subgraph
    from edgewise.ops.sampling.subgraphs import k_hop_subgraph, subgraph
    from edgewise.ops.sampling.walks import metapath_walk, random_walk
    from edgewise.ops.sorting.functions import coalesce, index_sort
    from edgewise.ops.sparse.matrix import SparseMatrix
    from edgewise.ops.spatial.downsampling import fps, graclus, voxel_grid
    from edgewise.ops.spatial.neighbors import knn, knn_graph, nearest, radius, radius_graph
    from edgewise.ops.spline.functions import spline_basis, spline_weighting
    from edgewise.ops.spmm.functions import sddmm, spmm
    from edgewise.ops.summary.functions import multi_scatter, multi_spmm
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
    "doctor.comparing": ["compare"],
    "dispatch.routes": ["set_route"],
    "loader.loaders": ["LinkNeighborLoader", "NeighborLoader"],
    "ops.attention.functions": ["dot_attention", "gat_attention", "gatv2_attention"],
    "ops.spatial.downsampling": ["fps", "graclus", "voxel_grid"],
    "graph.graph": ["Graph"],
    "ops.matmul.functions": ["grouped_matmul", "segment_matmul"],
    "ops.summary.functions": ["multi_scatter", "multi_spmm"],
    "ops.spatial.neighbors": ["knn", "knn_graph", "nearest", "radius", "radius_graph"],
    "ops.ordering.functions": ["partition", "reorder", "reverse_cuthill_mckee"],
    "ops.reduce.scatter": ["gather", "scatter", "segment"],
    "ops.reduce.softmax": ["log_softmax", "softmax"],
    "ops.sorting.functions": ["coalesce", "index_sort"],
    "ops.sparse.matrix": ["SparseMatrix"],
    "ops.spline.functions": ["spline_basis", "spline_weighting"],
    "ops.spmm.functions": ["sddmm", "spmm"],
    "ops.sampling.subgraph_samplers": ["ego_networks", "hgt_sample", "saint_subgraph"],
    "ops.sampling.subgraphs": ["k_hop_subgraph", "subgraph"],
    "ops.sampling.walks": ["metapath_walk", "random_walk"],
    "dispatch.runtime": ["instruction_set"],
    "store.folder": ["StoreError"],
    "store.store": ["Store"],
}


def _load(name: str) -> object:
    if name == "geot":
        return _import("edgewise.geot")
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            found = getattr(_import(f"edgewise.{module}"), name)
            if not isinstance(found, type):
                found.__module__ = __name__  # Pickles then hold the public name.
            return globals().setdefault(name, found)
    raise AttributeError(f"module 'edgewise' has no attribute {name!r}")


if not _typing.TYPE_CHECKING:  # Or a checker would accept any name.
    __getattr__ = _load


def __dir__() -> list[str]:
    return [*__all__, *(name for name in globals() if name.startswith("__"))]


def _register_operators() -> None:
    """Exported programs name `torch.ops.edgewise.*`, and expect them after `import edgewise`."""
    from edgewise.ops import register_all

    register_all()


_migration.open_old_pickles()
if _compat.PYG not in _sys.modules:  # Any later import of it works, also after one that failed.
    _compat.forget_failed_pyg_import()
    _imports.surround(_compat.PYG, _compat.importing_pyg)
# The operators need the other three whole, so torch's import must not set this off within theirs.
_imports.after_first(
    ("torch", "edgewise.dispatch", "edgewise.graph", "edgewise.ops"), _register_operators
)
