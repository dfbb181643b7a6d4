"""A sparse matrix, and its algebra."""

from collections.abc import Callable
from typing import overload

import torch
from torch import Tensor

from edgewise.dispatch.checks import (
    Selection,
    as_edge_index,
    as_index,
    as_integer,
    as_reduce,
    as_selection,
    check_device,
    check_values,
    count_from,
)
from edgewise.dispatch.dtypes import cast
from edgewise.graph.graph import Graph, Size, as_graph_size
from edgewise.ops.reduce.scatter import BASIC_REDUCTIONS
from edgewise.ops.sparse import entries
from edgewise.ops.sparse.compressing import IsSorted, edge_index_of
from edgewise.ops.sparse.pattern import Pattern
from edgewise.ops.sparse.selecting import FindDiagonal, SelectEntries, Submatrix
from edgewise.ops.spmm.functions import spmm


def _as_values(op: str, values: Tensor | None, count: int, beside: Tensor) -> Tensor:
    if values is None:
        return torch.ones(count, device=beside.device)
    check_values(op, "values", values)
    check_device(op, "values", values, "the indices", beside)
    if values.shape[0] != count:
        raise ValueError(f"{op}: values has {values.shape[0]} rows, but there are {count} entries")
    return values


class SparseMatrix:
    """Compressed sparse rows, each with ascending and distinct columns.

    No method changes a matrix, and gradients flow through all of them to the values.

    Args:
        ptr: [rows + 1]. Row r has the entries from `ptr[r]` up to `ptr[r + 1]`.
        columns: [entries], int32 or int64.
        values: [entries, ...]; by default ones.
        num_columns: by default one more than the largest column.
    """

    def __init__(
        self,
        ptr: Tensor,
        columns: Tensor,
        values: Tensor | None = None,
        *,
        num_columns: int | None = None,
    ) -> None:
        op = "SparseMatrix"
        ptr, columns = as_index(op, "ptr", ptr, 1), as_index(op, "columns", columns, 1)
        check_device(op, "ptr", ptr, "columns", columns)
        width = count_from(columns) if num_columns is None else as_graph_size(op, num_columns)[0]
        self._pattern = Pattern(cast(ptr, torch.int64), columns, width)
        self._values = _as_values(op, values, columns.shape[0], columns)
        self._graph: Graph | None = None
        if not IsSorted(op, self._pattern, True).run():
            raise ValueError(f"{op}: each row's columns must ascend; `from_edges` sorts and merges")

    @staticmethod
    def _of(pattern: Pattern, values: Tensor | None) -> "SparseMatrix":
        assert values is not None
        matrix = object.__new__(SparseMatrix)
        matrix._pattern, matrix._values, matrix._graph = pattern, values, None
        return matrix

    @staticmethod
    def from_edges(
        edge_index: Tensor,
        values: Tensor | None = None,
        shape: Size | None = None,
        *,
        reduce: str = "sum",
    ) -> "SparseMatrix":
        """From rows and columns [2, entries] in any order. `reduce` merges repeated entries."""
        op = "SparseMatrix"
        edge_index = as_edge_index(op, edge_index)
        shape = as_graph_size(op, count_from(edge_index) if shape is None else shape)
        values = _as_values(op, values, edge_index.shape[1], edge_index)
        how = as_reduce(op, reduce, BASIC_REDUCTIONS)
        return SparseMatrix._of(
            *entries.merge_entries(op, edge_index[0], edge_index[1], shape, values, how)
        )

    @property
    def shape(self) -> tuple[int, int]:
        """The number of rows and of columns."""
        return self._pattern.height, self._pattern.width

    @property
    def ptr(self) -> Tensor:
        """[rows + 1]: where each row's entries begin."""
        return self._pattern.ptr

    @property
    def columns(self) -> Tensor:
        """Each entry's column."""
        return self._pattern.columns

    @property
    def values(self) -> Tensor:
        """Each entry's value."""
        return self._values

    @property
    def edge_index(self) -> Tensor:
        """Each entry's row and column, as a new int64 tensor."""
        return edge_index_of("SparseMatrix", self._pattern)

    def with_values(self, values: Tensor) -> "SparseMatrix":
        """The same entries with other values."""
        matrix = self._of(
            self._pattern, _as_values("with_values", values, self.columns.shape[0], self.ptr)
        )
        matrix._graph = self._graph
        return matrix

    def to(self, device: torch.device | str) -> "SparseMatrix":
        """This matrix on `device`."""
        pattern = Pattern(self.ptr.to(device), self.columns.to(device), self.shape[1])
        return self._of(pattern, self._values.to(device))

    def to_dense(self) -> Tensor:
        """A tensor [rows, columns, ...], with zeros where there is no entry."""
        dense = self._values.new_zeros(*self.shape, *self._values.shape[1:])
        return dense.index_put(self.edge_index.unbind(), self._values)

    def t(self) -> "SparseMatrix":
        """The transpose."""
        return self._of(*entries.transpose("transpose", self._pattern, self._values))

    def __add__(self, other: "SparseMatrix") -> "SparseMatrix":
        """The sum of two matrices. Entries that cancel are kept."""
        if not isinstance(other, SparseMatrix):
            return NotImplemented
        check_device("add", "one matrix", self.ptr, "the other", other.ptr)
        if self._values.shape[1:] != other._values.shape[1:]:
            shapes = [list(matrix._values.shape[1:]) for matrix in (self, other)]
            raise ValueError(f"add: the entries have the shapes {shapes[0]} and {shapes[1]}")
        return self._of(
            *entries.add("add", self._pattern, self._values, other._pattern, other._values)
        )

    @overload
    def __matmul__(self, other: "SparseMatrix") -> "SparseMatrix": ...
    @overload
    def __matmul__(self, other: Tensor) -> Tensor: ...
    def __matmul__(self, other: "SparseMatrix | Tensor") -> "SparseMatrix | Tensor":
        """With another sparse matrix, entries that cancel are kept. With a tensor it is `spmm`."""
        if self._values.ndim != 1 or (isinstance(other, SparseMatrix) and other._values.ndim != 1):
            raise ValueError("matmul: each entry must be a single number")
        if isinstance(other, SparseMatrix):
            check_device("matmul", "one matrix", self.ptr, "the other", other.ptr)
            operands = self._pattern, self._values, other._pattern, other._values
            return self._of(*entries.multiply("matmul", *operands))
        if not isinstance(other, Tensor):
            return NotImplemented
        if self._graph is None:
            self._graph = Graph(self.edge_index.flip(0), (self.shape[1], self.shape[0]))
        return spmm(self._graph, other, self._values)

    def _subset(
        self, width: int, ptr: Tensor, columns: Tensor, positions: Tensor
    ) -> "SparseMatrix":
        return self._of(Pattern(ptr, columns, width), entries.values_at(self._values, positions))

    def select(
        self, rows: Selection | None = None, columns: Selection | None = None
    ) -> "SparseMatrix":
        """Those rows and columns, as indices in any order and with repeats, or as masks."""
        height, width = self.shape
        if rows is not None:
            rows = as_selection("select", "rows", rows, height, self.ptr)
        if columns is not None:
            columns = as_selection("select", "columns", columns, width, self.ptr)
            width = columns.shape[0]
        return self._subset(width, *Submatrix("select", self._pattern, rows, columns, True).run())

    def select_entries(self, mask: Tensor) -> "SparseMatrix":
        """The entries where `mask`, which has a bool for each, is true."""
        check_values("select_entries", "mask", mask)
        if mask.dtype != torch.bool or mask.ndim != 1:
            raise TypeError(
                f"select_entries: mask is {mask.ndim}-D {mask.dtype}, but must be 1-D bool"
            )
        found = SelectEntries("select_entries", self._pattern, mask.to(self.ptr.device)).run()
        return self._subset(self.shape[1], *found)

    def permute(self, order: Tensor) -> "SparseMatrix":
        """Node `order[i]` of a square matrix becomes node i."""
        order = as_index("permute", "order", order, 1)
        if self.shape != (order.shape[0], order.shape[0]):
            raise ValueError(
                f"permute: order has {order.shape[0]} entries, but the shape is {self.shape}"
            )
        permuted = self.select(order, order)
        if not torch.compiler.is_compiling() and order.unique().shape != order.shape:
            raise ValueError("permute: order repeats a node")
        return permuted

    def _on_diagonal(self, op: str, offset: int) -> Tensor:
        """Each diagonal entry's position, or else one past the last."""
        offset = as_integer(op, "offset", offset)
        first, length = max(-offset, 0), entries.diagonal_length(*self.shape, offset)
        found = FindDiagonal(op, self._pattern, offset if length else 0).run()[
            first : first + length
        ]
        return torch.where(found < 0, self.columns.shape[0], found)

    def diagonal(self, offset: int = 0) -> Tensor:
        """The values on a diagonal, with zeros where there is no entry."""
        padded = torch.cat([self._values, self._values.new_zeros(1, *self._values.shape[1:])])
        return padded[self._on_diagonal("diagonal", offset)]

    def without_diagonal(self, offset: int = 0) -> "SparseMatrix":
        """Drops the entries of a diagonal. A positive `offset` lies above the main one."""
        mask = torch.ones(self.columns.shape[0] + 1, dtype=torch.bool, device=self.ptr.device)
        return self.select_entries(
            mask.index_fill(0, self._on_diagonal("diagonal", offset), False)[:-1]
        )

    def with_diagonal(self, values: Tensor | float = 1, offset: int = 0) -> "SparseMatrix":
        """Replaces the diagonal by one value, or by one for each of its entries."""
        rest = self.without_diagonal(offset)
        line = entries.diagonal_pattern(*self.shape, offset, self.columns)
        shape = line.columns.shape[0], *self._values.shape[1:]
        if not isinstance(values, Tensor):
            values = torch.as_tensor(values, dtype=self._values.dtype, device="cpu")
        new = values.to(self._values)
        if new.ndim > 0 and new.shape != shape:
            raise ValueError(
                f"with_diagonal: values is {list(new.shape)}, but must be {list(shape)}"
            )
        return rest + self._of(line, new.expand(shape))

    def __reduce__(self) -> tuple[Callable[..., "SparseMatrix"], tuple[object, ...]]:
        return SparseMatrix.from_edges, (self.edge_index, self._values, self.shape)

    def __repr__(self) -> str:
        return f"SparseMatrix(shape={self.shape}, entries={self.columns.shape[0]})"


# Pickles then hold the public names.
SparseMatrix.__module__ = SparseMatrix.from_edges.__module__ = "edgewise"
