"""Opening pickles of the first release, which name a function or class by its module of that time.

A model that holds `ew.scatter` or `torch_cluster.knn` as an attribute is such a pickle. The
entry point of the compile backend named its module too.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING, cast

from edgewise import imports

if TYPE_CHECKING:  # It is slow to import.
    from importlib.abc import Loader

# For each module of that release: where its names are now.
_MOVED: dict[str, dict[str, str]] = {
    "compiler": {"fusion.backend": "backend"},
    "compiler.rewrite": {"fusion.compiled.rewrite": "fuse_message_passing"},
    "devices": {},
    "devices.comparing": {"doctor.comparing": "Departure compare"},
    "devices.routes": {"dispatch.routes": "set_route"},
    "ops.attention": {"ops.attention.functions": "dot_attention gat_attention gatv2_attention"},
    "ops.downsampling": {"ops.spatial.downsampling": "fps graclus voxel_grid"},
    "ops.matmul": {"ops.matmul.functions": "grouped_matmul segment_matmul"},
    "ops.multi": {"ops.summary.functions": "multi_scatter multi_spmm"},
    "ops.neighbors": {"ops.spatial.neighbors": "knn knn_graph nearest radius radius_graph"},
    "ops.ordering": {"ops.ordering.functions": "partition reorder reverse_cuthill_mckee"},
    "ops.scatter": {"ops.reduce.scatter": "gather scatter segment"},
    "ops.softmax": {"ops.reduce.softmax": "log_softmax softmax"},
    "ops.sort": {"ops.sorting.functions": "coalesce index_sort"},
    "ops.spline": {"ops.spline.functions": "spline_basis spline_weighting"},
    "ops.spmm": {"ops.spmm.functions": "sddmm spmm"},
    "ops.subgraph_samplers": {
        "ops.sampling.subgraph_samplers": "EgoNetworks Subgraph ego_networks hgt_sample "
        "saint_subgraph"
    },
    "ops.subgraphs": {"ops.sampling.subgraphs": "k_hop_subgraph subgraph"},
    "ops.walks": {"ops.sampling.walks": "metapath_walk random_walk"},
    "pyg.records": {"pyg.reports": "LayerReport Report"},
    "runtime": {"dispatch.runtime": "instruction_set"},
    "standins.clustering": {
        "standins.cluster.clouds": "fps knn knn_graph nearest radius radius_graph",
        "standins.cluster.graphs": "graclus_cluster neighbor_sampler random_walk",
    },
    "standins.common": {
        "standins.scatter.functions": "broadcast",
        "standins.version": "cuda_version",
    },
    "standins.geometry": {"standins.pyg_lib.clouds": "fps"},
    "standins.library_extras": {
        "standins.pyg_lib.hash_map": "CPUHashMap",
        "standins.pyg_lib.home": "get_home_dir set_home_dir",
        "standins.pyg_lib.sampler": "hetero_neighbor_sample remap_keys",
    },
    "standins.library_ops": {
        "standins.pyg_lib.clouds": "knn radius",
        "standins.pyg_lib.matmul": "grouped_matmul segment_matmul",
        "standins.pyg_lib.sampled": "sampled_add sampled_div sampled_mul sampled_sub",
        "standins.pyg_lib.segments": "scatter_log_softmax scatter_logsumexp segment_csr "
        "segment_max_csr segment_min_csr segment_sum_csr "
        "softmax_csr",
        "standins.pyg_lib.splines": "spline_basis spline_weighting",
        "standins.sorting": "index_sort",
    },
    "standins.reductions": {
        "standins.scatter.functions": "scatter_logsumexp segment_max_csr segment_min_csr "
        "segment_sum_csr"
    },
    "standins.sparse.algebra": {
        "standins.sparse.elementwise": "add add_ add_nnz add_nnz_ mul mul_ mul_nnz mul_nnz_",
        "standins.sparse.multiplying": "matmul spmm spmm_max spmm_mean spmm_min spmm_sum spspmm "
        "spspmm_sum",
        "standins.sparse.statistics": "reduction",
    },
    "standins.sparse.selection": {"standins.sparse.joining": "cat cat_diag cat_first cat_second"},
    "standins.traversal": {"standins.pyg_lib.sampler": "subgraph"},
}


def _moved(old: str, name: str) -> object:
    for new, names in _MOVED[old].items():
        if name in names.split():
            return getattr(import_module(f"edgewise.{new}"), name)
    raise AttributeError(f"module 'edgewise.{old}' has no attribute {name!r}")


class _Gone:
    """Supplies, empty, the modules that no other finder has."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        is_ours = name.startswith("edgewise.") and name.removeprefix("edgewise.") in _MOVED
        return ModuleSpec(name, cast("Loader", self), is_package=True) if is_ours else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        return None


@contextmanager
def _given_its_old_names(old: str) -> Iterator[None]:
    yield
    vars(sys.modules[f"edgewise.{old}"])["__getattr__"] = partial(_moved, old)


def open_old_pickles() -> None:
    sys.meta_path.append(_Gone())
    for old in _MOVED:
        imports.surround(f"edgewise.{old}", partial(_given_its_old_names, old))
