"""What more than one of the packages offers."""

from typing import Any

import torch
from torch import Tensor

from edgewise.standins.publishing import operator


@operator(
    *(f"{name}::cuda_version" for name in ("torch_scatter", "torch_sparse", "torch_cluster", "pyg"))
)
def cuda_version() -> int:
    return -1


def broadcast(src: Tensor, other: Tensor, dim: int) -> Tensor:
    """`src` in the shape of `other`: a vector lies along `dim`, and anything else leads."""
    before = dim % other.dim() if src.dim() == 1 else 0
    after = other.dim() - before - src.dim()
    return src.view([1] * before + list(src.shape) + [1] * after).expand_as(other)


def devices_to_test() -> list[torch.device]:
    return [torch.device(name) for name in ["cpu", "cuda:0"][: 1 + torch.cuda.is_available()]]


def _devices_on_demand(name: str) -> list[torch.device]:
    """Asking about CUDA starts its driver, which importing a package must not do."""
    if name != "devices":
        raise AttributeError(name)
    return devices_to_test()


def testing_names(grad_dtypes: list[torch.dtype]) -> dict[str, Any]:
    """The contents of a `testing` module."""

    def tensor(x: Any, dtype: torch.dtype, device: torch.device) -> Tensor | None:
        return (
            None
            if x is None
            else torch.tensor(x, dtype=torch.float64, device="cpu").to(device, dtype)
        )

    floats = [torch.half, torch.bfloat16, torch.float, torch.double]
    return {
        "tensor": tensor,
        "reductions": ["sum", "add", "mean", "min", "max"],
        "dtypes": [*floats, torch.int, torch.long],
        "floating_dtypes": floats,
        "grad_dtypes": grad_dtypes,
        "__getattr__": _devices_on_demand,
    }
