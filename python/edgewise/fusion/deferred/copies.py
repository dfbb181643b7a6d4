"""Private copies of what a deferred op reads, since NumPy and `.data` write unseen."""

import weakref

import torch
from torch import Tensor, UntypedStorage
from torch.utils.weak import TensorWeakRef

from edgewise import _native
from edgewise.dispatch.modes import learns, version_of
from edgewise.graph.plans import outside_inference_mode

_ORIGIN, _HISTORY = "_edgewise_origin", "_edgewise_history"

# The latest copy of something in each storage, while anything still uses that copy.
_latest: weakref.WeakKeyDictionary[UntypedStorage, TensorWeakRef] = weakref.WeakKeyDictionary()


def copy_of(tensor: Tensor) -> Tensor:
    """A gradient flows through it to wherever it would have flowed at this moment."""
    return tensor.clone(memory_format=torch.contiguous_format)


def _has_same_history(copy: Tensor, x: Tensor) -> bool:
    if not learns(x):
        return not copy.requires_grad
    source, version, maker = vars(copy).get(_HISTORY, (None, 0, None))
    return source is not None and source() is x and version == version_of(x) and maker is x.grad_fn


def latest_copy_of(x: Tensor) -> Tensor | None:
    """Of anything in its memory, which may have changed since."""
    latest = _latest.get(x.untyped_storage())
    return None if latest is None else latest()


def shared_copy_of(x: Tensor) -> Tensor:
    """The same copy for as long as the features are the same."""
    storage, copy = x.untyped_storage(), latest_copy_of(x)
    if (
        copy is not None
        and copy.shape == x.shape
        and _has_same_history(copy, x)
        and _native.have_same_bytes(copy.detach(), x.detach())
    ):
        return copy
    if learns(x):
        copy = copy_of(x)
        vars(copy)[_HISTORY] = weakref.ref(x), version_of(x), x.grad_fn
    else:
        copy = outside_inference_mode(lambda: copy_of(x.detach()))
    vars(copy)[_ORIGIN] = weakref.ref(storage)
    _latest[storage] = TensorWeakRef(copy)
    return copy


def origin_of(copy: Tensor) -> UntypedStorage | None:
    """The memory that this is a shared copy of, if the program still has it."""
    origin: weakref.ref[UntypedStorage] | None = vars(copy).get(_ORIGIN)
    return None if origin is None else origin()
