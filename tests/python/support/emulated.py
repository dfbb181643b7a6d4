"""Makes the restricted device a CUDA one, with the kernels as built for EDGEWISE_EMULATOR."""

import ctypes
import os
import sys
from functools import partial
from importlib import import_module

import metering
import restricted
import torch

from edgewise.dispatch import modes, routes
from edgewise.dispatch.cuda import driver
from edgewise.standins.gpu import serving

sys.path.append(os.environ["EDGEWISE_EMULATOR"])
_kernels = import_module("_cuda")
_meter = ctypes.CDLL(_kernels.__file__)
_meter.meter_watch.argtypes = ctypes.c_size_t, ctypes.c_size_t
_meter.meter_take_launches.restype = _meter.meter_take_bytes.restype = ctypes.c_int64


def _address(tensor):
    if metering.is_on():
        storage = tensor.held.untyped_storage()
        _meter.meter_watch(storage.data_ptr(), storage.nbytes())
    return tensor.held.data_ptr()


def _call(name, *arguments):
    _meter.meter_thin(metering.settings["is_hollow"])
    try:
        getattr(_kernels, name)(*arguments)
    finally:
        _meter.meter_unwatch()
        metering.spend(name, _meter.meter_take_launches(), _meter.meter_take_bytes())


class _Extension:
    def __getattr__(self, name):
        return partial(_call, name)


def _multiply(*tensors, stock=driver.multiply):
    return restricted.Held(stock(*(x.held for x in tensors)))


def _refusing_what_varies(function, given, args, kwargs):
    is_product = (
        function.overloadpacket.__name__.startswith("scatter_reduce") and "prod" in args[4:]
    )
    if is_product and torch.are_deterministic_algorithms_enabled():
        raise RuntimeError("scatter_reduce's product has no deterministic implementation")
    return function(*args, **kwargs)


def _copy_from(source, target, non_blocking=False):
    """For `torch.tensor(..., device=...)`, which goes round a subclass."""
    target.held.copy_(source)
    metering.spend("_copy_from", 1, 2 * source.nbytes, waits=1)
    return target


_library = torch.library.Library("aten", "IMPL")
_library.impl("_copy_from", _copy_from, "PrivateUse1")
driver.extension, driver.address, driver.multiply = _Extension, _address, _multiply
driver.stream, driver.is_capturing = lambda device: 0, lambda: False
modes.has_device_memory = lambda tensor: isinstance(tensor, restricted.Held)
routes.kinds_with_kernels.add("restricted")
serving.GPU_KINDS.add("restricted")
restricted.Held.is_cuda = True
restricted.STATE.update(refuses=False, run=_refusing_what_varies)
