"""Samples of sparse algebra."""

from torch import Tensor

from edgewise.dispatch.samples import add_utility
from edgewise.ops.sparse.combining import Intersect
from edgewise.ops.sparse.compressing import Compress, IsSorted
from edgewise.ops.sparse.matrix import SparseMatrix
from edgewise.ops.sparse.pattern import Pattern


def _matrix(x: Tensor, edges: Tensor) -> SparseMatrix:
    return SparseMatrix.from_edges(edges, x[edges[0], 0], x.shape[0])


def _parts(matrix: SparseMatrix) -> tuple[Tensor, Tensor, Tensor]:
    return matrix.ptr, matrix.columns, matrix.values


def _patterns(x: Tensor, edges: Tensor) -> tuple[Tensor, ...]:
    matrix, nodes = _matrix(x, edges), x.shape[0]
    own, mirrored = (Pattern(each.ptr, each.columns, nodes) for each in (matrix, matrix.t()))
    ptr = Compress("sample", matrix.edge_index[0], nodes).run()
    return ptr, IsSorted("sample", own, True).run(), *Intersect("sample", own, mirrored).run()


add_utility("product", lambda x, edges: _parts(_matrix(x, edges) @ _matrix(x, edges).t()))
add_utility("diagonal", lambda x, edges: _parts(_matrix(x, edges).with_diagonal()))
add_utility("select", lambda x, edges: _parts(_matrix(x, edges).select(edges[0], edges[1, :9999])))
add_utility("patterns", _patterns)
