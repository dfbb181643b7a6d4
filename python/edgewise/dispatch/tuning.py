"""Where the CUDA kernels are known to pay. `tools/gpu_run.py tuner` fits `tuning.json`.

Until it has, that is where they take no more launches, bytes or waits than torch's own ops. A hook
that saves few launches must also save enough bytes to make up for its Python.
"""

import json
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from edgewise.dispatch import modes, routes
from edgewise.dispatch.cuda import DTYPES, driver, fits
from edgewise.dispatch.dtypes import autocast_dtype

FILE = Path(__file__).with_suffix(".json")
UNKNOWN = "on CUDA, it is not known to be faster"
LEAST_FOR_CUSPARSE = 1 << 19  # edges; on fewer, its further launches take longer than any kernel
_LEAST_DEGREE = 0.75  # A sampled batch has about one edge for each node.
_LEAST_DEGREE_IN_HALF = 3  # Casting the nodes' rows must be repaid too.
_IN_FLOAT32 = ("attention", "softmax")  # so half precision spares only torch's ops
_COSTS_AS = {"add": "sum", "min": "max", "amin": "max", "amax": "max"}


class Least(NamedTuple):
    """The smallest call that a hook takes."""

    width: int  # of a message, in float32
    elements: int  # edges times that width


class Size(NamedTuple):
    edges: int
    nodes: int
    width: int


_table = json.loads(FILE.read_text())
# By a layer's class, a function, or "cached" for the layers that keep their normalisation. With
# None, the hook takes no call.
hooks: dict[str, Least | None] = {
    name: least and Least(**least) for name, least in _table["hooks"].items()
}
# Powers of two, each of which stands for the widths up to the next.
cusparse_widths: set[int] = set(_table["cusparse_widths"])


def prefers_cusparse(edges: int, width: int) -> bool:
    return (
        edges >= LEAST_FOR_CUSPARSE and width > 0 and 1 << width.bit_length() - 1 in cusparse_widths
    )


def hook_of_scatter(reduce: str, src: Tensor) -> str:
    kind = _COSTS_AS.get(reduce, reduce)
    # Only its gradient makes torch's own min or max dearer than a sum.
    return "scatter/sum" if kind == "max" and not modes.learns(src) else f"scatter/{kind}"


def share_of_bytes(x: Tensor) -> float:
    """That torch's ops on it would move, of those for float32."""
    return autocast_dtype(x.dtype, x).itemsize / 4


def _objection_to_size(least: Least, op: str, share: float, size: Size) -> str:
    edges, nodes, width = size
    if width * share ** (3 if op in _IN_FLOAT32 else 1) < least.width:
        return "on CUDA, its messages are too narrow to repay a sort"
    degree = _LEAST_DEGREE if share == 1 else _LEAST_DEGREE_IN_HALF
    if edges * width < max(least.elements, 1) or edges < degree * nodes:
        return "on CUDA, it has too few edges to be faster"
    return ""


def objection(hook: str, op: str, x: Tensor, size: Size, at_any_size: bool = False) -> str:
    """Why a hook should leave this call on CUDA to PyG, or else "". It would mainly run `op`."""
    if routes.is_forced(x.device.type):
        return ""
    if torch.compiler.is_compiling() or modes.is_intercepted() or driver.is_capturing():
        return "on CUDA, it is being compiled, traced or captured"
    least = hooks.get(hook)
    if least is None:
        return UNKNOWN
    if x.dtype not in DTYPES:
        return f"the CUDA kernels do not take {x.dtype}"
    if not at_any_size and (found := _objection_to_size(least, op, share_of_bytes(x), size)):
        return found
    if not fits(size.edges + size.nodes):
        return "the CUDA kernels take fewer than 2^31 nodes and edges"
    is_served = modes.has_device_memory(x) and routes.is_native(op, x.device)
    return "" if is_served else "the CUDA kernels are not in use"


def objection_to_rows(
    hook: str, op: str, src: Tensor, dim: int, rows: int, groups: int | None
) -> str:
    """For a function that groups or gathers so many rows, each like those of `src` along `dim`."""
    is_leading = dim in (0, -src.ndim)  # Any other is transposed for the kernels, and back.
    size = Size(rows, groups or 0, src.shape[1:].numel())
    return objection(hook if is_leading else "", op, src, size)
