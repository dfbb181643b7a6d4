"""Each error has the right type, and names the op, the argument and the value."""

import pytest
import torch
from torch import ones, tensor

import edgewise as ew
from edgewise import geot

EDGES = tensor([[0, 6], [1, 2]])
INDEX = tensor([0, 1])

BAD_INDEX = {
    "scatter: index.* -1": lambda: ew.scatter(ones(2), tensor([0, -1])),
    "scatter: index.* -7": lambda: ew.scatter(ones(1), tensor([-7])),
    r"scatter: index.* 3.*\[0, 3\)": lambda: ew.scatter(ones(2, 40), tensor([3, 0]), 0, 3, "max"),
    "scatter: index.* 4": lambda: ew.scatter(ones(2, 0), tensor([0, 4]), 0, 3),
    "scatter: index.* 2": lambda: ew.scatter(ones(2, 2), tensor([[0, 2], [1, 0]]), 1, 2),
    "scatter: index.* 5": lambda: ew.scatter(ones(2), tensor([5, 5]), 0, 2, "min", return_arg=True),
    "scatter: index.* -9223372036854775808": lambda: ew.scatter(ones(2), tensor([1, -(2**63)])),
    "softmax: index.* 9": lambda: ew.softmax(ones(2), tensor([0, 9]), num_nodes=2),
    "gather: index.* 2": lambda: ew.gather(ones(2), tensor([2])),
    "gather: index.* 3": lambda: ew.gather(ones(2, 2), tensor([[0, 3]])),
    r"Graph: edge_index\[0\].* 6": lambda: ew.Graph(EDGES, 3),
    r"Graph: edge_index\[1\].* -2": lambda: ew.Graph(tensor([[0], [-2]])),
    r"Graph: edge_index\[0\].* 4294967296": lambda: ew.Graph(tensor([[2**32], [0]]), 3),
    r"spmm: edge_index\[1\].* 2": lambda: ew.spmm(EDGES, ones(7), size=(7, 2)),
    r"sddmm: edge_index\[0\].* 6": lambda: ew.sddmm(EDGES, ones(3), ones(3)),
    "coalesce: edge_index.* 6": lambda: ew.coalesce(EDGES, num_nodes=6),
    "coalesce: edge_index.* -6": lambda: ew.coalesce(-EDGES[:1].repeat(2, 1)),
}
BAD_VALUE = {
    "segment: ptr.*5": lambda: ew.segment(ones(3), tensor([0, 5])),
    "segment: ptr.*1": lambda: ew.segment(ones(3), tensor([0, 2, 1, 3])),
    "segment: ptr.*-1": lambda: ew.segment(ones(3), tensor([-1, 3])),
    "segment: ptr is empty": lambda: ew.segment(ones(3), INDEX[:0]),
    "segment: ptr has 2 dimensions": lambda: ew.segment(ones(3), EDGES),
    "log_softmax: ptr.*4": lambda: ew.log_softmax(ones(3), ptr=tensor([0, 4])),
    "softmax: give index or ptr": lambda: ew.softmax(ones(3)),
    "gather: ptr describes 1 groups, but src has 3": lambda: ew.gather(ones(3), ptr=INDEX),
    "gather: ptr.*3": lambda: ew.gather(ones(1), ptr=tensor([0, 3]), dim_size=2),
    "gather: give either": lambda: ew.gather(ones(1), INDEX, ptr=INDEX),
    "scatter: index has 2 entries, but src has 3": lambda: ew.scatter(ones(3), INDEX),
    r"scatter: index has the shape \[2, 2\]": lambda: ew.scatter(ones(2, 3), EDGES),
    "scatter: dim is 1": lambda: ew.scatter(ones(2), INDEX, 1),
    "scatter: dim_size is -1": lambda: ew.scatter(ones(2), INDEX, 0, -1),
    "scatter: reduce is 'median'": lambda: ew.scatter(ones(2), INDEX, reduce="median"),
    "scatter: return_arg.*'sum'": lambda: ew.scatter(ones(2), INDEX, return_arg=True),
    "scatter: src is a scalar": lambda: ew.scatter(tensor(1.0), INDEX),
    "scatter: index is on meta": lambda: ew.scatter(ones(2), INDEX.to("meta"), 0, 2),
    "spmm: x has 5 rows, but the graph has 7 source": lambda: ew.spmm(ew.Graph(EDGES), ones(5)),
    "spmm: x has 5 rows, but the graph has 7": lambda: ew.spmm(EDGES, ones(5), size=7),
    "spmm: weight has 3 rows.* 2 edges": lambda: ew.spmm(EDGES, ones(7), ones(3)),
    r"spmm: weight has the shape \[2, 3\]": lambda: ew.spmm(EDGES, ones(7, 2, 3), ones(2, 3)),
    "spmm: reduce is 'mul'": lambda: ew.spmm(EDGES, ones(7), reduce="mul"),
    "spmm: size is 8": lambda: ew.spmm(ew.Graph(EDGES), ones(7), size=8),
    r"Graph: edge_index has the shape \[2\]": lambda: ew.Graph(INDEX),
    r"Graph: size is \(1, 2, 3\)": lambda: ew.Graph(EDGES, (1, 2, 3)),
    "sddmm: b has 2 rows": lambda: ew.sddmm(ew.Graph(EDGES), ones(7), ones(2)),
    r"sddmm: a has the shape \[7, 2\]": lambda: ew.sddmm(EDGES, ones(7, 2), ones(7, 3)),
    "sddmm: op is 'pow'": lambda: ew.sddmm(EDGES, ones(7), ones(7), "pow"),
    "coalesce: edge_attr has 3 rows": lambda: ew.coalesce(EDGES, ones(3)),
    r"index_scatter: index\[2\] is 0 after 1": lambda: geot.index_scatter(
        0, tensor([0, 1, 0]), ones(3), "mean"
    ),
    "gather_scatter: src_index has 2": lambda: geot.gather_scatter(INDEX, INDEX[:1], ones(2)),
}
BAD_TYPE = {
    "scatter: index is torch.float32": lambda: ew.scatter(ones(2), ones(2)),
    "scatter: index is a list": lambda: ew.scatter(ones(2), [0, 1]),
    "scatter: src is torch.complex64": lambda: ew.scatter(ones(2) * 1j, INDEX),
    "scatter: src is torch.int64": lambda: ew.scatter(INDEX, INDEX, reduce="std"),
    "scatter: src has the layout": lambda: ew.scatter(ones(2).to_sparse(), INDEX),
    "scatter: dim_size is 2.0": lambda: ew.scatter(ones(2), INDEX, 0, 2.0),
    "softmax: src is torch.int64": lambda: ew.softmax(INDEX, INDEX),
    "Graph: edge_index is torch.bool": lambda: ew.Graph(EDGES > 0),
    "spmm: edge_index is a NoneType": lambda: ew.spmm(None, ones(2)),
    "sddmm: a is torch.int64": lambda: ew.sddmm(EDGES, EDGES[0], ones(2), "div"),
    "index_sort: index is torch.float32": lambda: ew.index_sort(ones(2)),
    "accelerate: model is a str": lambda: ew.accelerate("gcn"),
}
CASES = [
    pytest.param(error, pattern, call, id=pattern)
    for error, table in [(IndexError, BAD_INDEX), (ValueError, BAD_VALUE), (TypeError, BAD_TYPE)]
    for pattern, call in table.items()
]


@pytest.mark.parametrize(("error", "pattern", "call"), CASES)
def test_error(route, error, pattern, call):
    with pytest.raises(error, match=f"^{pattern}"):
        call()


@pytest.mark.parametrize("error", [ValueError, IndexError])
def test_too_few_rows_for_a_bare_edge_index(error):
    with pytest.raises(error, match=r"spmm: edge_index\[0\]\[1\] is 6.*x has 5 rows"):
        ew.spmm(EDGES, ones(5, 3))


@pytest.mark.parametrize("width", [1, 40])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_one_bad_index_among_many(width, is_sorted):
    index = torch.randint(5000, (200_000,))
    index = index.sort().values if is_sorted else index
    index[199_999] = 5000
    with pytest.raises(IndexError, match=r"index\[199999\] is 5000"):
        ew.scatter(ones(200_000, width), index, 0, 5000)


@pytest.mark.parametrize(
    "call",
    [
        lambda: ew.scatter(ones(2), INDEX, 0, 10**15),
        lambda: ew.scatter(ones(2), INDEX, 0, 10**30),
        lambda: ew.scatter(ones(2, 2), EDGES, 0, 2**62),
        lambda: ew.scatter(ones(1), tensor([10**12])),
        lambda: ew.scatter(ones(1), tensor([2**63 - 1])),
        lambda: ew.softmax(ones(1), tensor([10**12])),
        lambda: ew.gather(ones(1), ptr=tensor([0, 10**15])),
        lambda: ew.Graph(tensor([[0], [10**12]])),
        lambda: ew.spmm(EDGES, ones(7), size=(7, 10**15)),
        lambda: geot.gather_scatter(INDEX, INDEX * 10**12, ones(2)),
    ],
)
def test_a_size_that_cannot_be_allocated(call):
    with pytest.raises(MemoryError, match=r"cannot (be )?allocate"):
        call()
