"""What is kept of a matrix. `drawn/features.py` compares the products with torch's."""

import torch

from edgewise.ops.features import nonzeros
from edgewise.ops.features.nonzeros import nonzeros_of, transposed


def test_they_are_kept_until_the_matrix_changes_or_goes():
    x = torch.eye(40)
    with torch.inference_mode():
        first = nonzeros_of(x)
    assert nonzeros_of(x) is first
    assert transposed(*first) is transposed(*first)
    assert not first[1].is_inference()
    x.numpy()[3, 3] = 5
    assert nonzeros_of(x)[1].sum() == 44
    count = len(nonzeros._kept)
    del x
    assert len(nonzeros._kept) == count - 1


def test_windows_on_one_matrix_do_not_pile_up():
    x = torch.eye(60)
    for first in range(20):
        assert nonzeros_of(x[first : first + 40])[0].columns[0] == first
    assert len(nonzeros._kept) == 8
