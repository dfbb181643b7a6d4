import pytest
import reference
import torch
from hypothesis import given
from hypothesis import strategies as st
from reference import BASIC, assert_matches

import edgewise as ew


@given(st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(0, 5)))
def test_index_sort_of_any_values(route, values):
    result, order = ew.index_sort(torch.tensor(values, dtype=torch.int64))
    assert result.tolist() == sorted(values)
    assert order.tolist() == sorted(range(len(values)), key=values.__getitem__)


@pytest.mark.parametrize("bound", [1, 700, 200_000, 2**31 - 1])
@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
def test_index_sort_of_many_values(bound, dtype):
    index = torch.randint(bound, (200_000,), dtype=dtype)
    for values in (index, index.sort().values):
        torch.testing.assert_close(
            ew.index_sort(values), tuple(values.sort(stable=True)), rtol=0, atol=0
        )


@given(
    edges=st.lists(st.tuples(*[st.sampled_from([0, 1, 2, 3, 10**12, 2**62])] * 2), max_size=30),
    sort_by_row=st.booleans(),
    reduce=st.sampled_from(BASIC),
)
def test_coalesce(route, edges, sort_by_row, reduce):
    edge_index = torch.tensor(edges, dtype=torch.int64).reshape(-1, 2).T
    attr = torch.randn(len(edges), 2)
    distinct = sorted(set(edges), key=lambda edge: edge if sort_by_row else edge[::-1])
    places = torch.tensor([distinct.index(edge) for edge in edges])
    merged, merged_attr = ew.coalesce(edge_index, attr, reduce=reduce, sort_by_row=sort_by_row)
    assert list(map(tuple, merged.T.tolist())) == distinct
    assert_matches(merged_attr, reference.scatter(attr, places, len(distinct), reduce))


def test_coalesce_of_many_edges():
    edge_index = torch.randint(400, (2, 100_000), dtype=torch.int32)
    merged, attr = ew.coalesce(edge_index, num_nodes=400)
    assert attr is None
    assert merged.dtype == torch.int32
    assert torch.equal(merged[0] * 400 + merged[1], (edge_index[0] * 400 + edge_index[1]).unique())
