"""The entries of a dense matrix that is mostly zero, kept for as long as the matrix has them."""

import weakref
from collections.abc import Hashable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from edgewise import _native
from edgewise.graph.plans import outside_inference_mode
from edgewise.ops.sparse.pattern import Pattern

Nonzeros = tuple[Pattern, Tensor]

_MAX_KEPT = 8  # each in about a quarter of its matrix's memory, both ways round
_TRANSPOSE = "_edgewise_transpose"


class _Kept(NamedTuple):
    nonzeros: Nonzeros
    watcher: weakref.ref[torch.UntypedStorage]


_kept: dict[Hashable, _Kept] = {}  # least recently used first


def _found_in(x: Tensor) -> Nonzeros | None:
    ptr, columns, bits = _native.find_nonzeros(x)
    if ptr is None:
        return None
    values = bits.view(x.dtype)
    vars(values)[_TRANSPOSE] = None  # Nothing writes to these values, so it can be kept with them.
    return Pattern(ptr, columns, x.shape[1]), values


def nonzeros_of(x: Tensor) -> Nonzeros | None:
    """Of a plain, contiguous float32 or float64 matrix on the CPU, if it is mostly zero."""
    key = x.data_ptr(), x.shape, x.dtype
    kept = _kept.pop(key, None)
    # The key is only a hint: writes through NumPy or `.data` leave no other trace.
    if kept is None or not _native.has_nonzeros(x, *kept.nonzeros):
        found = outside_inference_mode(partial(_found_in, x))
        if found is None:
            return None
        kept = _Kept(found, weakref.ref(x.untyped_storage(), partial(_kept.pop, key)))
    _kept[key] = kept
    for oldest in list(_kept)[:-_MAX_KEPT]:
        _kept.pop(oldest, None)
    return kept.nonzeros


def transposed(pattern: Pattern, values: Tensor) -> Nonzeros:
    found: Nonzeros | None = vars(values).get(_TRANSPOSE)
    if found is None:
        ptr, rows, moved = _native.transpose(pattern, None)
        found = Pattern(ptr, rows, pattern.height), values.index_select(0, moved)
        if _TRANSPOSE in vars(values):
            vars(values)[_TRANSPOSE] = found
    return found
