"""Drawing the same number of columns from each row."""

import torch
from distributions import assert_drawn_from

from edgewise.ops.sampling.columns import draw_columns


def test_columns_are_drawn_evenly_and_an_empty_row_gives_itself():
    ptr, columns = torch.tensor([0, 3, 3]), torch.tensor([5, 6, 9])
    empty, full = draw_columns(ptr, columns, ptr.diff(), torch.tensor([1, 0]), 900).tolist()
    assert set(empty) == {1}
    assert_drawn_from(full, {5: 1, 6: 1, 9: 1})
