"""Counts what torch's ops on the restricted device would cost on a GPU.

An op is one launch, unless it only makes a view or empty memory. It reads each operand and writes
each result once, and gathers and scatters touch only the rows that they name. That is the least
that torch could cost.
"""

from collections import Counter
from contextlib import contextmanager

import restricted
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

FREE = {"_unsafe_view", "lift_fresh", "is_same_size", "record_stream", "resize_", "set_"}
GATHERS = {"index_select", "gather", "index", "embedding"}
SCATTERS = {"scatter", "scatter_add", "scatter_reduce", "index_add", "index_put", "index_copy"}
OVERWRITING = {"copy_", "fill_", "zero_", "bernoulli_", "normal_", "uniform_", "random_"}
READING_BACK = {"_local_scalar_dense", "equal", "nonzero", "masked_select", "bincount", "_unique2"}
HOLLOW_FROM = 1 << 17

counts = Counter()
log = []  # of (the op, its launches, its bytes)
settings = {"is_hollow": False}


def tensors_in(value):
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def bytes_of(tensors):
    """A dimension that is broadcast is read once."""
    shapes = (
        (
            torch.Size(
                size if stride else 1 for size, stride in zip(x.shape, x.stride(), strict=True)
            ),
            x,
        )
        for x in tensors
    )
    return sum(shape.numel() * x.element_size() for shape, x in shapes if x.numel())


def spend(name, launches, moved, waits=0):
    counts.update(launches=launches, bytes=moved, waits=waits)
    log.append((name, launches, moved))


def is_masking(name, inputs):
    return name.startswith("index") and any(x.dtype == torch.bool for x in inputs[1:])


def count(function, given, inputs, outputs):
    name = function.overloadpacket.__name__
    if (
        function.is_view
        or name in FREE
        or "empty" in name
        or torch.Tag.inplace_view in function.tags
    ):
        return
    read, written, launches = bytes_of(inputs), bytes_of(outputs), 1
    if name in GATHERS:
        read = bytes_of(inputs[1:]) + written
    elif name.rstrip("_") in SCATTERS:
        read, written = bytes_of(inputs[1:]), inputs[-1].numel() * inputs[0].element_size()
        if not name.endswith("_"):
            read, launches = read + 2 * bytes_of(outputs), 2
    elif name in OVERWRITING or name.startswith("new_") or name.endswith("_like"):
        read = bytes_of(inputs[1:])
    args, kwargs = given
    leaves = kwargs.get("device") is not None and kwargs["device"].type == "cpu"
    crosses = name == "copy_" and not all(isinstance(x, restricted.Held) for x in args[:2])
    waits = leaves or crosses or name in READING_BACK or is_masking(name, inputs)
    spend(name, launches + is_masking(name, inputs), read + written, int(waits))


def hollow_result(function, args, kwargs):
    """Unwritten memory in place of the results, which costs neither time nor pages."""
    if function._schema.is_mutable:
        return kwargs.get("out", args[0])
    args, kwargs = tree_map_only(torch.Tensor, lambda x: x.to("meta"), (args, kwargs))
    found = function(*args, **(kwargs | {"device": "meta"} if "device" in kwargs else kwargs))
    return tree_map_only(torch.Tensor, lambda x: torch.empty_like(x, device="cpu"), found)


def run(function, given, args, kwargs):
    inputs = tensors_in((args, {key: x for key, x in kwargs.items() if key != "out"}))
    is_hollow = (
        settings["is_hollow"]
        and not (function.is_view or is_masking(function.overloadpacket.__name__, inputs))
        and any(x.is_floating_point() and x.numel() >= HOLLOW_FROM for x in inputs)
    )
    out = hollow_result(function, args, kwargs) if is_hollow else function(*args, **kwargs)
    count(function, given, inputs, tensors_in(out))
    return out


@contextmanager
def metered(is_hollow=False):
    """Gives the counts of what runs inside. If it `is_hollow`, large floats are not computed."""
    spent, before = Counter(), restricted.STATE["run"]
    restricted.STATE["run"], settings["is_hollow"] = run, is_hollow
    counts.clear()
    log.clear()
    try:
        yield spent
    finally:
        restricted.STATE["run"], settings["is_hollow"] = before, False
    spent.update(counts)


def is_on():
    return restricted.STATE["run"] is run
