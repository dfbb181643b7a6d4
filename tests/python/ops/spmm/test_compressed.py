"""A matrix in compressed rows as a graph."""

import torch

from edgewise.ops.sparse.pattern import Pattern
from edgewise.ops.spmm.compressed import edges_into_rows
from edgewise.ops.spmm.primitives import Spmm


def test_columns_are_sources_and_rows_are_targets():
    edges = edges_into_rows(Pattern(torch.tensor([0, 2, 2]), torch.tensor([2, 0]), 3))
    assert Spmm(edges, torch.eye(3)).run().tolist() == [[1, 0, 1], [0, 0, 0]]
