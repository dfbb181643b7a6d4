"""Reading a SparseTensor, or one of torch's sparse matrices, as planned edges and their values.

A matrix's rows are the targets, and its columns the sources.
"""

from functools import partial
from types import BuiltinFunctionType
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import torch
from torch import Tensor
from torch.compiler import is_compiling
from torch_geometric import typing, utils
from torch_geometric.nn import conv

from edgewise.dispatch.dtypes import FLOAT_DTYPES, cast
from edgewise.dispatch.modes import has_plain_memory, is_eager_cpu, is_intercepted, learns
from edgewise.dispatch.routes import is_eager_on_kernels
from edgewise.graph import plans
from edgewise.graph.edges import Edges, planned_edges
from edgewise.ops.sparse.offsets import counts_to_ptr
from edgewise.ops.sparse.pattern import Pattern
from edgewise.ops.spmm.compressed import edges_into_rows
from edgewise.ops.spmm.degrees import in_degrees
from edgewise.ops.spmm.primitives import Spmm
from edgewise.ops.spmm.winners import SpmmArg
from edgewise.pyg.guarding import watched
from edgewise.pyg.guards import Binding
from edgewise.pyg.refusal import Unfused, require

if TYPE_CHECKING:
    from edgewise.standins.sparse.tensor import SparseTensor

Matrix: TypeAlias = "Tensor | SparseTensor"

REDUCTIONS = ("sum", "mean", "min", "max")
_LEAST_PRODUCTS, _LEAST_CSR_PRODUCTS, _LEAST_CSR_WIDTH = 1 << 11, 1 << 20, 32
_LAYOUTS = (torch.sparse_csr, torch.sparse_coo, torch.sparse_csc)
_FROM_TORCH_SPARSE = ("matmul", "fill_diag", "set_diag", "sum", "mul")
_ONLY_FOR_TORCHS = {
    conv.appnp: ("to_edge_index", "set_sparse_value"),
    conv.gcn_conv: ("to_edge_index", "set_sparse_value"),
    conv.message_passing: ("to_edge_index", "ptr2index"),
    utils.loop: ("to_edge_index", "to_torch_coo_tensor", "to_torch_csr_tensor"),
}
# The layers' guards do not follow these keys, since plain edges never reach this code.
GUARD = watched(
    *(
        Binding(f"matrices.{home.__name__.rpartition('.')[2]}.{name}", home, name)
        for home, names in _ONLY_FOR_TORCHS.items()
        for name in names
    )
)


class Entries(NamedTuple):
    edges: Edges
    values: Tensor | None


def is_matrix(graph: object) -> bool:
    if isinstance(graph, Tensor):
        return graph.layout in _LAYOUTS
    return type(graph) is typing.SparseTensor


def shape_of(matrix: Matrix) -> tuple[int, int]:
    """It declines a matrix whose entries cannot be read now."""
    unreadable = "its matrix is not on the CPU, or is being traced"
    require(not (is_compiling() or is_intercepted()), unreadable)
    if isinstance(matrix, Tensor):
        require(type(matrix) in (Tensor, torch.nn.Parameter) and matrix.is_cpu, unreadable)
        require(matrix.ndim - matrix.dense_dim() == 2, "its matrix is a batch of them")
        return matrix.shape[0], matrix.shape[1]
    columns = matrix.storage.col()
    require(has_plain_memory(columns) or is_eager_on_kernels("spmm", columns), unreadable)
    # PyG's product then gives the features no gradient at all.
    require(columns.shape[0] > 0, "its SparseTensor is empty")
    return matrix.sparse_sizes()


def device_of(matrix: Matrix) -> torch.device:
    return matrix.device if isinstance(matrix, Tensor) else matrix.storage.col().device


def check_code_for(matrix: Matrix) -> None:
    """Of the code that only a matrix reaches."""
    require(type(torch.sparse.mm) is BuiltinFunctionType, "`torch.sparse.mm` has been replaced")
    if isinstance(matrix, Tensor):
        if objection := GUARD.objection():
            raise Unfused(objection)
        return
    for name in _FROM_TORCH_SPARSE:
        home = getattr(getattr(typing.torch_sparse, name), "__globals__", {}).get("__name__", "")
        if not home.startswith(("torch_sparse.", "edgewise.standins.")):
            raise Unfused(f"`torch_sparse.{name}` has been replaced")


def is_uncoalesced(matrix: Matrix) -> bool:
    return isinstance(matrix, Tensor) and matrix.is_sparse and not matrix.is_coalesced()


def mark_as_pyg_does(matrix: Matrix) -> None:
    """PyG's `to_edge_index` declares any COO matrix coalesced, and later code may count on that.

    The mark has no derivative, so a matrix that learns is spared it.
    """
    if isinstance(matrix, Tensor) and is_uncoalesced(matrix) and not matrix.requires_grad:
        matrix._coalesced_(True)


def _compressed(ptr: Tensor, index: Tensor, count: int, by_columns: bool = False) -> Edges:
    return Edges(plans.planned_rows(ptr, index, count), count, ptr.shape[0] - 1, by_columns)


def _entries_of_torchs(matrix: Tensor, reduce: str) -> Entries:
    height, width = matrix.shape[:2]
    if matrix.layout == torch.sparse_csc:
        if reduce in ("sum", "mean"):
            edges = _compressed(matrix.ccol_indices(), matrix.row_indices(), height, True)
            return Entries(edges, matrix.values())
        matrix = matrix.to_sparse_csr()
    if matrix.layout == torch.sparse_csr:
        edges = _compressed(matrix.crow_indices(), matrix.col_indices(), width)
        return Entries(edges, matrix.values())
    index = matrix._indices()
    if matrix.is_coalesced():
        values = matrix.values()
    elif reduce == "sum" and not learns(matrix):
        values = matrix._values()  # Repeated entries add up in any case.
    else:
        matrix = matrix.coalesce()
        index, values = plans.planned_copy(matrix._indices(), height, width), matrix.values()
    return Entries(planned_edges("spmm", index, height, width, reverse=True), values)


def entries_of(matrix: Matrix, reduce: str = "sum") -> Entries:
    """As a product sees them. The values' gradient goes back in the matrix's own layout."""
    if not isinstance(matrix, Tensor):
        ptr, columns, values = matrix.csr()
        return Entries(edges_into_rows(Pattern(ptr, columns, matrix.sparse_size(1))), values)
    if torch.is_inference_mode_enabled() and not matrix.is_inference():
        # In that mode, torch can make no view of a matrix from outside it.
        with torch.inference_mode(False), torch.no_grad():
            return _entries_of_torchs(matrix, reduce)
    return _entries_of_torchs(matrix, reduce)


def check_factors(matrix: Matrix, x: Tensor) -> None:
    """That torch would multiply them as they are. A SparseTensor takes the features' dtype."""
    if isinstance(matrix, Tensor):
        require(matrix.ndim == x.ndim == 2, "its matrix or its features have further dimensions")
        require(matrix.dtype == x.dtype, "its matrix and its features differ in dtype")
        require(not torch.is_autocast_enabled("cpu"), "it has a torch matrix under autocast")
    else:
        values = matrix.storage.value()
        is_plain = values is None or (values.ndim == 1 and not values.is_complex())
        require(is_plain, "its matrix does not have one number for each entry")


def _row_offsets(edges: Edges) -> Tensor | None:
    return counts_to_ptr(in_degrees(edges)) if (edges.targets.diff() >= 0).all() else None


def multiplied(edges: Edges, x: Tensor, weight: Tensor | None, reduce: str) -> Tensor:
    """As in any sparse product, the first winner of a min or max gets all of the gradient."""
    rows = x if x.ndim == 2 else x.movedim(-2, 0)
    has_winners = reduce in ("min", "max") and learns(x, weight)
    ptr = edges.derived("row offsets", partial(_row_offsets, edges)) if has_winners else None
    if ptr is None:
        out = Spmm(edges, rows, weight, reduce).run()
    else:
        out, _ = SpmmArg(Pattern(ptr, edges.sources, edges.num_sources), rows, weight, reduce).run()
    return out if x.ndim == 2 else out.movedim(0, -2).contiguous()


def is_torch_as_fast(matrix: Matrix, x: Tensor) -> bool:
    """Its CSR product is slow only for wide features, and in the backward pass."""
    if not isinstance(matrix, Tensor) or learns(matrix, x):
        return False
    products = matrix._nnz() * x.shape[-1]
    if matrix.layout == torch.sparse_csr:
        return x.shape[-1] < _LEAST_CSR_WIDTH or products < _LEAST_CSR_PRODUCTS
    return products < _LEAST_PRODUCTS


def product(matrix: Matrix, x: Tensor, reduce: str) -> Tensor:
    require(x.dtype in FLOAT_DTYPES and x.ndim >= 2, "its features are not rows of floats")
    require(shape_of(matrix)[1] == x.shape[-2], "its matrix does not fit its features")
    check_factors(matrix, x)
    edges, values = entries_of(matrix, reduce)
    return multiplied(edges, x, None if values is None else cast(values, x.dtype), reduce)


def spmm(src: Matrix, other: Tensor, reduce: str = "sum") -> Tensor | None:
    """In front of PyG's, which would hand most products to torch.sparse."""
    reduce = "sum" if reduce == "add" else reduce
    if not (is_matrix(src) and is_eager_cpu(other) and reduce in REDUCTIONS):
        return None
    require(other.ndim < 2 or not is_torch_as_fast(src, other), "torch's product is as fast")
    check_code_for(src)
    return product(src, other, reduce)
