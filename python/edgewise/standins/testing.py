"""What the packages' `testing` modules have in common."""

import torch
from torch import Tensor


def devices_to_test() -> list[torch.device]:
    return [torch.device(name) for name in ["cpu", "cuda:0"][: 1 + torch.cuda.is_available()]]


def _devices_on_demand(name: str) -> list[torch.device]:
    """Asking about CUDA starts its driver, which importing a package must not do."""
    if name != "devices":
        raise AttributeError(name)
    return devices_to_test()


def testing_names(grad_dtypes: list[torch.dtype]) -> dict[str, object]:
    """The contents of a `testing` module."""

    def tensor(x: object, dtype: torch.dtype, device: torch.device) -> Tensor | None:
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
