"""Segments with a ptr for each leading index, and the small helpers beside them."""

import pytest
import torch

from edgewise.ops.reduce.batched import BatchedSegments
from edgewise.ops.reduce.positions import added_up, rows_of
from edgewise.ops.reduce.rounding import truncated_mean


def test_each_leading_index_has_its_own_bounds():
    rows, ptr = torch.tensor([[1.0, 5, 2], [7, 3, 4]]), torch.tensor([[0, 2, 2], [1, 2, 3]])
    segments = BatchedSegments("test", ptr, rows.shape[:1], 3)
    sums = segments.reduce(rows, "sum")
    assert sums.tolist() == [[6, 0], [3, 4]]
    assert segments.reduce_arg(rows, "max")[1].tolist() == [[1, 3], [1, 2]]
    assert segments.spread(sums).tolist() == [[6, 6, 0], [0, 3, 4]]
    with pytest.raises(ValueError, match="test: indptr runs from 0 to 3, but there are 2 rows"):
        BatchedSegments("test", ptr, rows.shape[:1], 2)


@pytest.mark.parametrize("count", [7, 1 << 15])
def test_rows_are_read_and_added_at_positions(count):
    values, positions = torch.arange(5), torch.randint(5, (count,))
    assert rows_of(values, positions).equal(positions)
    assert added_up(positions, positions, 5).equal(values * positions.bincount(minlength=5))


def test_a_mean_is_rounded_towards_zero():
    rows = torch.tensor([[-128, -127], [3, 4]], dtype=torch.int8)
    assert truncated_mean(lambda wide: wide.sum(1) // 2, rows).tolist() == [-127, 3]
