"""torch_sparse's functions on an index [2, entries] and its values."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from edgewise.dispatch.checks import as_edge_index
from edgewise.graph import plans
from edgewise.ops.sorting import functions as sort
from edgewise.ops.spmm import functions as message_passing
from edgewise.standins.gpu import structure
from edgewise.standins.gpu.serving import with_gpu_form
from edgewise.standins.registering import operator
from edgewise.standins.sparse import indices, multiplying
from edgewise.standins.sparse.tensor import SparseTensor

if TYPE_CHECKING:  # It is slow to import.
    from scipy.sparse import spmatrix


Entries = tuple[Tensor, Tensor | None]


@operator("edgewise::coordinates_coalesce")
@with_gpu_form(structure.coalesce)
def coalesce(index: Tensor, value: Tensor | None, m: int, n: int, op: str = "add") -> Entries:
    index = as_edge_index("coalesce", index)
    if m != n:
        indices.extent("row", index[0], m, False)
        indices.extent("col", index[1], n, False)
    return sort.coalesce(index, value, max(m, n), op)


def transpose(
    index: Tensor, value: Tensor | None, m: int, n: int, coalesced: bool = True
) -> Entries:
    if coalesced:
        return coalesce(index.flip(0), value, n, m)
    return index.flip(0), value


def eye(
    m: int, dtype: torch.dtype | None = None, device: torch.device | None = None
) -> tuple[Tensor, Tensor]:
    return torch.arange(m, device=device).repeat(2, 1), torch.ones(m, dtype=dtype, device=device)


@operator("edgewise::coordinates_spmm")
def spmm(index: Tensor, value: Tensor, m: int, n: int, matrix: Tensor) -> Tensor:
    rows = matrix.unsqueeze(1) if matrix.ndim == 1 else matrix.movedim(-2, 0)
    edges = plans.planned_copy(as_edge_index("spmm", index).flip(0), n, m)
    out = message_passing.spmm(edges, rows, value, size=(n, m))
    return out.movedim(0, -2).contiguous()


def spspmm(
    indexA: Tensor,
    valueA: Tensor | None,
    indexB: Tensor,
    valueB: Tensor | None,
    m: int,
    k: int,
    n: int,
    coalesced: bool = False,
) -> Entries:
    """The entries may be in any order, whatever `coalesced` says."""
    a = SparseTensor(indexA[0], None, indexA[1], valueA, (m, k), False, False)
    b = SparseTensor(indexB[0], None, indexB[1], valueB, (k, n), False, False)
    row, col, value = multiplying.spspmm(a, b, "sum").coo()
    return torch.stack([row, col]), value


def spadd(
    indexA: Tensor, valueA: Tensor, indexB: Tensor, valueB: Tensor, m: int, n: int
) -> Entries:
    return coalesce(torch.cat([indexA, indexB], 1), torch.cat([valueA, valueB]), m, n)


def to_torch_sparse(index: Tensor, value: Tensor, m: int, n: int) -> Tensor:
    return torch.sparse_coo_tensor(index.detach(), value, (m, n), device=value.device)


def from_torch_sparse(A: Tensor) -> tuple[Tensor, Tensor]:
    return A.indices().detach(), A.values()


def to_scipy(index: Tensor, value: Tensor, m: int, n: int) -> "spmatrix":
    import scipy.sparse

    return scipy.sparse.coo_matrix(
        (value.numpy(force=True), tuple(index.numpy(force=True))), (m, n)
    )


def from_scipy(A: "spmatrix") -> tuple[Tensor, Tensor]:
    A = A.tocoo()
    row, col, value = (torch.tensor(part, device="cpu") for part in (A.row, A.col, A.data))
    return torch.stack([row, col]).long(), value
