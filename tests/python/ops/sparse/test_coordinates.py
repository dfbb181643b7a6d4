"""Entries by row and column, and the ptrs that compress them."""

import pytest
import torch

from edgewise.ops.sparse import coordinates, offsets


@pytest.mark.parametrize("size", [4, 1 << 40])
def test_entries_are_sorted_stably_whatever_the_size(size):
    (rows, columns), values = torch.randint(4, (2, 50)), torch.rand(50)
    order = (rows * 4 + columns).argsort(stable=True)
    found = coordinates.sorted_entries("test", rows, columns, values, size, size)
    torch.testing.assert_close(found, (rows[order], columns[order], values[order]))


def test_sorted_entries_are_not_copied():
    given = torch.tensor([0, 0, 2]), torch.tensor([1, 1, 0]), torch.rand(3)
    found = coordinates.sorted_entries("test", *given, 3, 2)
    assert list(map(id, found)) == list(map(id, given))


def test_an_extent_is_found_or_checked():
    index = torch.tensor([3, 0])
    assert [coordinates.checked_extent("test", "row", index, n) for n in (None, 9)] == [4, 9]
    with pytest.raises(IndexError, match="test: row holds 3"):
        coordinates.checked_extent("test", "row", index, 3)


def test_ptrs_are_joined():
    ptrs = [offsets.counts_to_ptr(torch.tensor(counts)) for counts in ([2, 0], [1, 1])]
    assert offsets.ptr2ind(offsets.joined_ptr(ptrs, [0, 2]), 4).tolist() == [0, 0, 2, 3]
