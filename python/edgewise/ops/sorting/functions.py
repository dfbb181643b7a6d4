"""Sorting indices, and merging duplicate edges."""

from torch import Tensor

from edgewise import _native
from edgewise.dispatch.checks import (
    as_edge_index,
    as_index,
    as_reduce,
    as_size,
    check_device,
    check_values,
)
from edgewise.dispatch.dtypes import cast, kernel_dtype
from edgewise.dispatch.modes import is_eager_cpu
from edgewise.ops.reduce.groups import Groups
from edgewise.ops.reduce.primitives import Reduce
from edgewise.ops.reduce.scatter import BASIC_REDUCTIONS
from edgewise.ops.sorting.primitives import Coalesce, IndexSort
from edgewise.ops.sparse.compressing import edge_index_of
from edgewise.ops.sparse.entries import merge_entries

_ANY_NODE_COUNT = 2**63 - 1


def index_sort(index: Tensor) -> tuple[Tensor, Tensor]:
    """Sorts a 1-D index stably. Returns the sorted values, and the position each came from."""
    index = as_index("index_sort", "index", index, 1)
    values, order = IndexSort(index).run()
    return cast(values, index.dtype), order


def _dense_node_count(edge_index: Tensor, bound: int) -> int | None:
    """The number of nodes, if the ids are valid and dense enough to be sorted by counting."""
    if not is_eager_cpu(edge_index):
        return None
    least, greatest = _native.index_range(edge_index)
    return greatest + 1 if least >= 0 and greatest < min(bound, 2 * edge_index.shape[1]) else None


def coalesce(
    edge_index: Tensor,
    edge_attr: Tensor | None = None,
    num_nodes: int | None = None,
    reduce: str = "sum",
    *,
    sort_by_row: bool = True,
) -> tuple[Tensor, Tensor | None]:
    """Sorts the edges and merges duplicates. Returns the new `edge_index` and `edge_attr`.

    Args:
        edge_index: [2, E].
        edge_attr: [E, ...], or None.
        num_nodes: if given, every index is checked against it.
        reduce: how duplicates' attributes merge: "sum", "mean", "min", "max" or "mul".
        sort_by_row: sort by source and then target; if False, the other way round.
    """
    edge_index = as_edge_index("coalesce", edge_index)
    reduce = as_reduce("coalesce", reduce, BASIC_REDUCTIONS)
    bound = _ANY_NODE_COUNT if num_nodes is None else as_size("coalesce", "num_nodes", num_nodes)
    if edge_attr is not None:
        check_values("coalesce", "edge_attr", edge_attr)
        check_device("coalesce", "edge_attr", edge_attr, "edge_index", edge_index)
        if edge_attr.shape[0] != edge_index.shape[1]:
            raise ValueError(
                f"coalesce: edge_attr has {edge_attr.shape[0]} rows, but there are "
                f"{edge_index.shape[1]} edges"
            )
    nodes = _dense_node_count(edge_index, bound)
    if nodes is not None:
        rows, columns = edge_index[0 if sort_by_row else 1], edge_index[1 if sort_by_row else 0]
        pattern, edge_attr = merge_entries(
            "coalesce", rows, columns, (nodes, nodes), edge_attr, reduce
        )
        edges = edge_index_of("coalesce", pattern)
        return cast(edges if sort_by_row else edges.flip(0), edge_index.dtype), edge_attr
    edges, places = Coalesce(edge_index, bound, bool(sort_by_row)).run()
    if edge_attr is not None:
        rows = cast(edge_attr, kernel_dtype(edge_attr.dtype))
        edge_attr = cast(
            Reduce(rows, Groups(places), edges.shape[1], reduce).run(), edge_attr.dtype
        )
    return cast(edges, edge_index.dtype), edge_attr
