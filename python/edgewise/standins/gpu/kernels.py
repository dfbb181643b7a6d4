"""The real packages' GPU kernels that are worth borrowing, under one signature each.

Left out are those that cannot keep a promise of ours: min and max lose NaN, `nearest` breaks ties
in any order, biased walks share one random stream, and torch_sparse's walks overrun a dead end.
pyg_lib's `segment_sum_csr` and `gather_csr` skip all rows beyond the threads that fill the card.
"""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import torch
from torch import Tensor
from torch._ops import OpOverloadPacket as Operator

from edgewise.standins.gpu.libraries import NAMESPACES

Kernel = Callable[..., Tensor]


def _as_it_is(op: Operator, *arguments: object) -> Tensor:
    return op(*arguments)


def _knn(op: Operator, *arguments: object) -> Tensor:
    """x, y, ptr_x, ptr_y, k, cosine."""
    return op(*arguments, 1)


def _radius(op: Operator, *arguments: object) -> Tensor:
    """x, y, ptr_x, ptr_y, r, most. Since torch_cluster 1.6.3 one more argument has come."""
    rest = (1, False)[: len(op.default._schema.arguments) - len(arguments)]
    return op(*arguments, *rest)


def _fps_by_tensor(op: Operator, x: Tensor, ptr: Tensor, ratio: float, is_random: bool) -> Tensor:
    return op(x, ptr, x.new_full((1,), ratio, dtype=torch.float32), is_random)


def _walk(op: Operator, *arguments: object) -> Tensor:
    """rowptr, col, start, length. With torch_cluster it gives the nodes and the edges."""
    return op(*arguments, 1.0, 1.0)


def _nodes_of_walk(op: Operator, *arguments: object) -> Tensor:
    return _walk(op, *arguments)[0]


def _without_last(op: Operator, *arguments: object) -> Tensor:
    """No weights, or no `out`."""
    return op(*arguments, None)


# For each kernel, the packages that have it, best first, with their operator and its calling.
LENDERS: dict[str, dict[str, tuple[str, Callable[..., Tensor]]]] = {
    "knn": {"torch_cluster": ("knn", _knn), "pyg_lib": ("knn", _knn)},
    "radius": {"torch_cluster": ("radius", _radius), "pyg_lib": ("radius", _radius)},
    "fps": {"torch_cluster": ("fps", _fps_by_tensor), "pyg_lib": ("fps", _as_it_is)},
    "graclus": {
        "torch_cluster": ("graclus", _without_last),
        "pyg_lib": ("graclus_cluster", _without_last),
    },
    "random_walk": {
        "pyg_lib": ("random_walk", _walk),
        "torch_cluster": ("random_walk", _nodes_of_walk),
    },
    "walk_with_edges": {"torch_cluster": ("random_walk", _walk)},
    "spline_basis": {"pyg_lib": ("spline_basis", _as_it_is)},
    "spline_weighting": {"pyg_lib": ("spline_weighting", _as_it_is)},
    "segment_matmul": {"pyg_lib": ("segment_matmul", _as_it_is)},
    "segment_csr": {"torch_scatter": ("segment_sum_csr", _without_last)},
    "gather_csr": {"torch_scatter": ("gather_csr", _without_last)},
    "spmm": {"torch_sparse": ("spmm_sum", _as_it_is)},
}


def _on_device(kernel: Kernel, device: torch.device, *arguments: object) -> Tensor:
    """pyg_lib's kernels run on the current device, and the others' change which that is."""
    with torch.get_device_module(device).device(device):
        return kernel(*arguments)


def load(libraries: Iterable[Path]) -> None:
    for library in libraries:
        torch.ops.load_library(str(library))


def kernels_of(package: str, device: torch.device) -> dict[str, Kernel]:
    """Those that the loaded release has."""
    real = type(torch.ops.aten)(NAMESPACES[package])  # The one in `torch.ops` holds ours.
    offered = {name: each[package] for name, each in LENDERS.items() if package in each}
    return {
        name: partial(_on_device, partial(call, getattr(real, operator)), device)
        for name, (operator, call) in offered.items()
        if hasattr(real, operator)
    }
