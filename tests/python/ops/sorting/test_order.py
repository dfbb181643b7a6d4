"""Checking and undoing an order, and finding keys."""

import pytest
import torch

from edgewise.ops.sorting.lookup import SortedKeys
from edgewise.ops.sorting.order import as_sorted_index, inverse_permutation


def test_only_the_last_dimension_must_be_sorted():
    index = torch.tensor([[2, 3], [0, 0]])
    assert as_sorted_index("test", index) is index
    for unsorted in (index.t(), index.flatten()):
        with pytest.raises(ValueError, match="test: index must be sorted"):
            as_sorted_index("test", unsorted)


def test_the_places_of_a_permutation_are_its_inverse():
    order = torch.randperm(20)
    assert inverse_permutation(order).equal(order.argsort())
    assert SortedKeys("test", order).positions_of(torch.arange(20)).equal(order.argsort())


def test_a_missing_key_has_no_position_and_a_repeated_one_is_refused():
    keys = torch.tensor([4, 2])
    assert SortedKeys("test", keys).positions_of(torch.tensor([1, 3, 5])).tolist() == [-1] * 3
    assert SortedKeys("test", keys[:0]).positions_of(keys).tolist() == [-1] * 2
    with pytest.raises(RuntimeError, match="test: a key is repeated"):
        SortedKeys("test", keys.repeat(2))
