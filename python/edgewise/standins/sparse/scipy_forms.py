"""A SparseTensor from and to SciPy's matrices."""

from typing import TYPE_CHECKING

import torch

from edgewise.standins.sparse.storage import get_layout
from edgewise.standins.sparse.tensor import SparseTensor

if TYPE_CHECKING:  # It is slow to import.
    from scipy.sparse import spmatrix


def from_scipy(mat: "spmatrix", has_value: bool = True) -> SparseTensor:
    mat = mat.tocsr()
    rowptr, col = (torch.tensor(index, device="cpu") for index in (mat.indptr, mat.indices))
    value = torch.tensor(mat.data, device="cpu") if has_value else None
    return SparseTensor(None, rowptr, col, value, mat.shape)


def to_scipy(
    self: SparseTensor, layout: str | None = None, dtype: torch.dtype | None = None
) -> "spmatrix":
    import scipy.sparse

    if self.dim() != 2:
        raise ValueError("to_scipy: each entry must be a single number")
    layout = get_layout(layout)
    major, minor, value = getattr(self, layout)()
    value = self._values(dtype) if value is None else value
    major, minor, value = (part.numpy(force=True) for part in (major, minor, value))
    parts = (value, (major, minor)) if layout == "coo" else (value, minor, major)
    return getattr(scipy.sparse, f"{layout}_matrix")(parts, self.sparse_sizes())
