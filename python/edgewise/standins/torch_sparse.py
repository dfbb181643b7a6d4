"""Edgewise's stand-in for torch_sparse."""

import torch

from edgewise.standins import common, library_ops
from edgewise.standins.publishing import named, publish
from edgewise.standins.sparse import (
    algebra,
    coordinates,
    diagonal,
    graphs,
    python_only,
    selection,
    statistics,
    storage,
    tensor,
    torch_names,
)
from edgewise.standins.sparse.storage import SparseStorage
from edgewise.standins.sparse.tensor import SparseTensor

__version__ = "0.6.18+edgewise"

# Each of these is a method too.
_ON_MATRICES = {
    "add": named(algebra, "add add_ add_nnz add_nnz_"),
    "bandwidth": named(graphs, "reverse_cuthill_mckee"),
    "diag": named(diagonal, "remove_diag set_diag fill_diag get_diag"),
    "index_select": named(selection, "index_select index_select_nnz"),
    "masked_select": named(selection, "masked_select masked_select_nnz"),
    "matmul": named(algebra, "matmul spmm spspmm"),
    "metis": named(graphs, "partition"),
    "mul": named(algebra, "mul mul_ mul_nnz mul_nnz_"),
    "narrow": {"narrow": selection.narrow, "__narrow_diag__": selection.narrow_diag},
    "permute": named(selection, "permute"),
    "reduce": named(statistics, "sum mean min max"),
    "rw": named(graphs, "random_walk"),
    "saint": named(graphs, "saint_subgraph"),
    "sample": named(graphs, "sample sample_adj"),
    "select": named(selection, "select"),
    "transpose": named(selection, "t"),
}
_ON_OTHERS = {
    "cat": named(selection, "cat"),
    "convert": named(coordinates, "to_torch_sparse from_torch_sparse to_scipy from_scipy"),
    **{
        name: named(coordinates, name)
        for name in ("coalesce", "eye", "spadd", "spmm", "spspmm", "transpose")
    },
}
_INNER = {
    "cat": named(selection, "cat_first cat_second cat_diag"),
    "matmul": {
        **named(algebra, "spmm_sum spmm_mean spmm_min spmm_max spspmm_sum"),
        "spmm_add": algebra.spmm_sum,
        "spspmm_add": algebra.spspmm_sum,
    },
    "metis": named(graphs, "weight2metis"),
    "reduce": named(algebra, "reduction"),
    "testing": common.testing_names([torch.half, torch.float, torch.double, torch.bfloat16]),
    "typing": {"WITH_PYG_LIB": True, "WITH_INDEX_SORT": True},
    "utils": {"index_sort": library_ops.index_sort, "is_scalar": python_only.is_scalar},
}


def _flat(*groups: dict[str, dict[str, object]]) -> dict[str, object]:
    return {
        name: value for group in groups for part in group.values() for name, value in part.items()
    }


_OPERATORS = {
    **dict.fromkeys(("__add__", "__radd__"), algebra.add),
    **dict.fromkeys(("__mul__", "__rmul__"), algebra.mul),
    "__iadd__": algebra.add_,
    "__imul__": algebra.mul_,
    "__matmul__": algebra.matmul,
}
_METHODS = _flat(_ON_MATRICES) | _OPERATORS | python_only.METHODS | torch_names.METHODS
for _name, _method in _METHODS.items():
    setattr(SparseTensor, _name, _method)
for _name in ("share_memory_", "is_shared"):
    setattr(SparseStorage, _name, python_only.METHODS[_name])

_PUBLIC = _flat(_ON_MATRICES, _ON_OTHERS)
globals().update(_PUBLIC, storage=storage, tensor=tensor)
__all__ = ["SparseStorage", "SparseTensor", "__version__", *_PUBLIC]

publish(
    __name__,
    {
        name: _ON_MATRICES.get(name, {}) | _ON_OTHERS.get(name, {}) | _INNER.get(name, {})
        for name in _ON_MATRICES | _ON_OTHERS | _INNER
    },
)
