"""Samples of the public `coalesce`."""

from torch import Tensor

from edgewise.dispatch.samples import ROWS, add_sample, add_utility, constant
from edgewise.ops.sorting.functions import coalesce, index_sort

_DUPLICATES = constant([1, 0, 1, 2, 1, 0, 3], [2, 0, 2, 1, 2, 0, 0])


def _merged(edge_index: Tensor, x: Tensor) -> Tensor:
    _, merged = coalesce(edge_index, x, reduce="mean")
    assert merged is not None
    return merged


add_sample("coalesce/mean", _merged, _DUPLICATES, ROWS, is_sized_by_data=True)
add_utility("coalesce", lambda x, edges: coalesce(edges)[0])
add_utility("index_sort", lambda x, edges: index_sort(edges[0]))
