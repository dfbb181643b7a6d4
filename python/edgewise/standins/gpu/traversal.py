"""Forms of uniform walks, and of matching without weights."""

import torch
from torch import Tensor

from edgewise.dispatch.runtime import draw_seed
from edgewise.standins.gpu.accepting import (
    MOST_ELEMENTS,
    are_indices,
    hold,
    is_count,
    is_on_default_stream,
    lies_below,
    wide,
)
from edgewise.standins.gpu.borrowing import borrowed
from edgewise.standins.gpu.structure import is_pattern, rows_of

_MOST_NEIGHBOURS = 1 << 16  # The real kernels pick one by a float32, which would favour some.


def walk_rows(
    device: torch.device,
    rowptr: Tensor,
    col: Tensor,
    ids: Tensor | None,
    start: Tensor,
    length: int,
    p: float,
    q: float,
    with_edges: bool,
) -> tuple[Tensor, Tensor] | None:
    is_uniform = all(type(bias) in (int, float) and bias == 1 for bias in (p, q))
    if not (is_uniform and are_indices(device, rowptr, col, start) and is_count(length, 1)):
        return None
    kernel = borrowed("walk_with_edges" if with_edges else "random_walk", device)
    nodes = len(rowptr) - 1
    if kernel is None or len(start) * (length + 1) >= MOST_ELEMENTS:
        return None
    is_even = (rowptr.diff() <= _MOST_NEIGHBOURS).all()
    if not hold(is_pattern(rowptr, col, nodes), lies_below(start, nodes), is_even):
        return None
    found = kernel(wide(rowptr), wide(col), wide(start), length)
    if not with_edges:
        return found, found.new_empty(0)
    walks, edges = found
    return walks, edges if ids is None else torch.where(edges < 0, edges, ids[edges])


def graclus(
    device: torch.device, rowptr: Tensor, col: Tensor, weight: Tensor | None
) -> Tensor | None:
    """With weights, the real kernel gives a node the heaviest of only half of its neighbours."""
    if weight is not None or not are_indices(device, rowptr, col):
        return None
    kernel = borrowed("graclus", device)
    if kernel is None or not is_on_default_stream(device):
        return None
    # It never ends on a loop, and need not on a directed graph.
    rowptr, col, nodes = wide(rowptr), wide(col), len(rowptr) - 1
    row = rows_of(rowptr, len(col))
    forth, back = (row * nodes + col).sort().values, (col * nodes + row).sort().values
    if not hold(is_pattern(rowptr, col, nodes), (forth == back).all(), (row != col).all()):
        return None
    # How many numbers it draws depends on its threads' timing, which must not move later draws.
    module = torch.get_device_module(device)
    state = module.get_rng_state(device)
    try:
        with module.device(device):
            module.manual_seed(int(draw_seed()))
        return kernel(rowptr, col)
    finally:
        module.set_rng_state(state, device)
