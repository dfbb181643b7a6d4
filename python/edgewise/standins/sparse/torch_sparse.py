"""Edgewise's stand-in for torch_sparse."""

import torch

from edgewise.standins import (
    sorting,
    testing,
    version,  # noqa: F401  It registers an operator.
)
from edgewise.standins.publishing import named, publish
from edgewise.standins.sparse import (
    coordinates,
    diagonal,
    elementwise,
    graphs,
    joining,
    multiplying,
    python_only,
    scipy_forms,
    selection,
    statistics,
    storage,
    subgraphs,  # noqa: F401  It registers operators.
    subscripts,
    tensor,
    torch_names,
)
from edgewise.standins.sparse.storage import SparseStorage
from edgewise.standins.sparse.tensor import SparseTensor

__version__ = "0.6.18+edgewise"

# Each of these is a method too.
_ON_MATRICES: dict[str, dict[str, object]] = {
    "add": named(elementwise, "add add_ add_nnz add_nnz_"),
    "bandwidth": named(graphs, "reverse_cuthill_mckee"),
    "diag": named(diagonal, "remove_diag set_diag fill_diag get_diag"),
    "index_select": named(selection, "index_select index_select_nnz"),
    "masked_select": named(selection, "masked_select masked_select_nnz"),
    "matmul": named(multiplying, "matmul spmm spspmm"),
    "metis": named(graphs, "partition"),
    "mul": named(elementwise, "mul mul_ mul_nnz mul_nnz_"),
    "narrow": {"narrow": selection.narrow, "__narrow_diag__": selection.narrow_diag},
    "permute": named(selection, "permute"),
    "reduce": named(statistics, "sum mean min max"),
    "rw": named(graphs, "random_walk"),
    "saint": named(graphs, "saint_subgraph"),
    "sample": named(graphs, "sample sample_adj"),
    "select": named(selection, "select"),
    "transpose": named(selection, "t"),
}
_ON_OTHERS: dict[str, dict[str, object]] = {
    "cat": named(joining, "cat"),
    "convert": named(coordinates, "to_torch_sparse from_torch_sparse to_scipy from_scipy"),
    **{
        name: named(coordinates, name)
        for name in ("coalesce", "eye", "spadd", "spmm", "spspmm", "transpose")
    },
}
_INNER: dict[str, dict[str, object]] = {
    "cat": named(joining, "cat_first cat_second cat_diag"),
    "matmul": {
        **named(multiplying, "spmm_sum spmm_mean spmm_min spmm_max spspmm_sum"),
        "spmm_add": multiplying.spmm_sum,
        "spspmm_add": multiplying.spspmm_sum,
    },
    "metis": named(graphs, "weight2metis"),
    "reduce": named(statistics, "reduction"),
    "testing": testing.testing_names([torch.half, torch.float, torch.double, torch.bfloat16]),
    "typing": {"WITH_PYG_LIB": True, "WITH_INDEX_SORT": True},
    "utils": {"index_sort": sorting.index_sort, "is_scalar": python_only.is_scalar},
}


def _flat(*groups: dict[str, dict[str, object]]) -> dict[str, object]:
    return {
        name: value for group in groups for part in group.values() for name, value in part.items()
    }


_OPERATORS = {
    **dict.fromkeys(("__add__", "__radd__"), elementwise.add),
    **dict.fromkeys(("__mul__", "__rmul__"), elementwise.mul),
    "__iadd__": elementwise.add_,
    "__imul__": elementwise.mul_,
    "__matmul__": multiplying.matmul,
}
_UNSCRIPTABLE = {
    **named(python_only, "share_memory_ is_shared to cuda"),
    "__getitem__": subscripts.getitem,
    "__repr__": python_only.describe,
    "from_scipy": staticmethod(scipy_forms.from_scipy),
    "to_scipy": scipy_forms.to_scipy,
}
_METHODS = _flat(_ON_MATRICES) | _OPERATORS | _UNSCRIPTABLE | torch_names.METHODS
for _name, _method in _METHODS.items():
    setattr(SparseTensor, _name, _method)
for _name in ("share_memory_", "is_shared"):
    setattr(SparseStorage, _name, _UNSCRIPTABLE[_name])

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
