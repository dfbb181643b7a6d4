"""A device that holds its data on the CPU, and refuses what accelerators are known to get wrong.

Importing this registers it for the whole process. FAULTS, or RESTRICTED_FAULTS, names ops that are
to be "missing", "wrong", "crash" or be "full".
"""

import json
import os

import torch
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("restricted")
DEVICE = torch.device("restricted:0")
FAULTS = json.loads(os.environ.get("RESTRICTED_FAULTS", "{}"))
REFUSED = {"nonzero", "masked_select", "_unique2", "unique_dim", "searchsorted", "bincount"}
# The largest tensor made so far; whether a value may be read back; whether anything is refused; and
# what runs each op, given it and its arguments with and without their device.
STATE = {
    "largest": 0,
    "reads": True,
    "refuses": True,
    "run": lambda function, given, args, kwargs: function(*args, **kwargs),
}


def _map_tensors(function, value):
    """Torch's pytree would take most of this device's time."""
    if isinstance(value, (list, tuple)):
        return type(value)([_map_tensors(function, item) for item in value])
    if isinstance(value, dict):
        return {key: _map_tensors(function, item) for key, item in value.items()}
    return function(value) if isinstance(value, torch.Tensor) else value


def _check(name, arguments):
    given = []
    _map_tensors(given.append, arguments)
    tensors = [x for x in given if isinstance(x, Held)]
    is_masking = name.startswith("index") and any(x.dtype == torch.bool for x in tensors[1:])
    is_refused = STATE["refuses"] and (name in REFUSED or is_masking)
    if is_refused or "sparse" in name or FAULTS.get(name) == "missing":
        raise NotImplementedError(f"{name} is not supported on this device")
    if name == "_local_scalar_dense" and not STATE["reads"]:
        raise RuntimeError("a value was read back")
    if FAULTS.get(name) == "full":
        raise torch.OutOfMemoryError("the device is out of memory")
    if FAULTS.get(name) == "crash":
        os._exit(70)
    strays = [x for x in given if type(x) is torch.Tensor and x.ndim > 0]
    if strays and name not in ("copy_", "index", "index_put", "index_put_"):
        raise RuntimeError(f"{name} got tensors on two devices")


class Held(torch.Tensor):
    @staticmethod
    def __new__(cls, data):
        if data.dtype == torch.float64 and STATE["refuses"]:
            raise TypeError("this device has no float64")
        STATE["largest"] = max(STATE["largest"], data.untyped_storage().nbytes())
        layout = {"strides": data.stride(), "storage_offset": data.storage_offset()}
        tensor = cls._make_wrapper_subclass(
            cls, data.shape, dtype=data.dtype, device=DEVICE, **layout
        )
        tensor.held = data
        return tensor

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __repr__(self):
        return f"Held({self.held})"

    def tolist(self):
        _check("_local_scalar_dense", ())
        return self.cpu().tolist()

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        if any(hasattr(kind, "as_tensor") for kind in types):  # PyG's EdgeIndex and Index go first.
            return NotImplemented
        name, kwargs = function.overloadpacket.__name__, kwargs or {}
        _check(name, (args, kwargs))
        plain, options = _map_tensors(lambda x: getattr(x, "held", x), (args, kwargs))
        leaves = options.get("device") is not None and options["device"].type == "cpu"
        if "device" in options:
            options["device"] = torch.device("cpu")
        out = STATE["run"](function, (args, kwargs), plain, options)
        if leaves or (name == "copy_" and not isinstance(args[0], Held)):
            return out
        if FAULTS.get(name) == "wrong":
            out = out * 0.5
        return return_and_correct_aliasing(function, args, kwargs, _map_tensors(Held, out))


_library = torch.library.Library("aten", "IMPL")
_FACTORIES = {"empty.memory_format": torch.empty, "empty_strided": torch.empty_strided}
_FACTORIES |= dict.fromkeys(("arange", "arange.start", "arange.start_step"), torch.arange)
for _name, _make in _FACTORIES.items():
    _library.impl(
        _name,
        lambda *args, make=_make, dtype=None, **_: Held(make(*args, dtype=dtype)),
        "PrivateUse1",
    )
