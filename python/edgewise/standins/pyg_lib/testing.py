"""The helpers of `pyg_lib.testing`."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import torch
from torch import Tensor

from edgewise.ops.sparse.offsets import ptr2ind
from edgewise.standins.testing import devices_to_test

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def withSeed(test: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    @functools.wraps(test)
    def seeded(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        torch.manual_seed(12345)
        return test(*args, **kwargs)

    return seeded


def onlyCUDA(test: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    import pytest

    return pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA")(test)


def withCUDA(test: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    import pytest

    return pytest.mark.parametrize("device", devices_to_test(), ids=str)(test)


def to_edge_index(rowptr: Tensor, col: Tensor) -> Tensor:
    return torch.stack([ptr2ind(rowptr, len(col)), col])
