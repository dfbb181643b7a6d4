"""Gives the restricted device the CUDA kernels, as built for the emulator in EDGEWISE_EMULATOR."""

import os
import sys
from importlib import import_module

import restricted

from edgewise.dispatch import modes, routes
from edgewise.dispatch.cuda import driver

sys.path.append(os.environ["EDGEWISE_EMULATOR"])
driver.extension = lambda: import_module("_cuda")
driver.stream = lambda device: 0
driver.address = lambda tensor: tensor.held.data_ptr()
modes.has_device_memory = lambda tensor: isinstance(tensor, restricted.Held)
routes.kinds_with_kernels.add("restricted")
