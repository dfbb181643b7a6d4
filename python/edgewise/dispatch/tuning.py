"""Where the CUDA kernels are known to pay. `benchmarks/cuda_tuner.py` fits `tuning.json`.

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
_LEAST_DEGREE = 0.75  # A sampled batch has about one edge for each node.
_IN_FLOAT32 = ("attention", "softmax")  # so half precision spares only torch's ops
_COSTS_AS = {"add": "sum", "min": "max", "amin": "max", "amax": "max"}


class Least(NamedTuple):
    """The smallest call that a hook takes."""

    width: int  # of a message, in float32
    elements: int  # edges times that width


_table = json.loads(FILE.read_text())
# By a layer's class, a function, or "cached" for the layers that keep their normalisation. With
# None, the hook takes no call.
hooks: dict[str, Least | None] = {
    name: least and Least(**least) for name, least in _table["hooks"].items()
}
# Powers of two, each of which stands for the widths up to the next.
cusparse_widths: set[int] = set(_table["cusparse_widths"])


def prefers_cusparse(width: int) -> bool:
    return width > 0 and 1 << width.bit_length() - 1 in cusparse_widths


def hook_of_scatter(reduce: str, src: Tensor) -> str:
    kind = _COSTS_AS.get(reduce, reduce)
    # Only its gradient makes torch's own min or max dearer than a sum.
    return "scatter/sum" if kind == "max" and not modes.learns(src) else f"scatter/{kind}"


def objection(hook: str, op: str, x: Tensor, edges: int, nodes: int, width: int) -> str:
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
    share = autocast_dtype(x.dtype, x).itemsize / 4  # of the bytes that float32 would take
    if share < 1 and op == "rectified_sum":
        return "on CUDA, it is not known to be faster in half precision"
    if width * share ** (2 if op in _IN_FLOAT32 else 1) < least.width:
        return "on CUDA, its messages are too narrow to repay a sort"
    if edges * width < max(least.elements, 1) or edges < _LEAST_DEGREE * nodes:
        return "on CUDA, it has too few edges to be faster"
    if not fits(edges + nodes):
        return "the CUDA kernels take fewer than 2^31 nodes and edges"
    is_served = modes.has_device_memory(x) and routes.is_native(op, x.device)
    return "" if is_served else "the CUDA kernels are not in use"
