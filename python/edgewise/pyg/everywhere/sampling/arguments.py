"""The arguments that these hooks know, in the form that the ops take."""

import random
from numbers import Integral

import torch
from torch import Tensor
from torch_geometric import EdgeIndex

from edgewise.dispatch import modes
from edgewise.dispatch.dtypes import INDEX_DTYPES
from edgewise.pyg.refusal import Unfused, require

_SHORT = (torch.int16, torch.int8, torch.uint8)
LARGEST = (1 << 63) - 1


def plain_index(given: object, ndim: int) -> Tensor:
    """On any device, since PyG's answers may be wrong there too."""
    require(not modes.is_intercepted(), "it is being traced or transformed")
    is_edge_index = type(given) is EdgeIndex
    index = EdgeIndex.as_tensor(given) if is_edge_index else given
    if type(index) is not Tensor or index.layout != torch.strided or index.is_meta:
        raise Unfused("an index is not a plain tensor")
    require(index.ndim == ndim, "an index has another shape")
    if index.dtype in INDEX_DTYPES:
        return index
    require(index.dtype in _SHORT, "an index does not hold integers")
    return index.int()


def plain_edges(given: object) -> Tensor:
    edges = plain_index(given, 2)
    require(edges.shape[0] == 2, "an index has another shape")
    return edges


def natural(given: object) -> int:
    if type(given) is not int and (
        isinstance(given, Integral)
        or (type(given) is Tensor and given.ndim == 0 and given.dtype in INDEX_DTYPES)
    ):
        given = int(given)
    if type(given) is not int or not 0 <= given <= LARGEST:
        raise Unfused("a count is not a natural number")
    return given


def seed_from_python() -> int:
    """For draws that PyG takes from `random`, which is all that a program need seed to repeat them.

    Ranks that share torch's seed still get their own, and torch's later numbers are as under PyG.
    """
    return random.getrandbits(62)
