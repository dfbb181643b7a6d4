"""Makes the restricted device act as a GPU: it takes any op, and notes what goes to the host."""

import contextlib

import restricted
import torch
from restricted import DEVICE, Held

from edgewise.dispatch import modes
from edgewise.standins.gpu import serving

# The most elements that one copy has taken to the host, and the current stream.
STATE = {"copied": 0, "stream": "default"}


def _run(function, given, args, kwargs):
    destination = given[1].get("device")
    if function is torch.ops.aten._to_copy.default and destination == torch.device("cpu"):
        STATE["copied"] = max(STATE["copied"], args[0].numel())
    return function(*args, **kwargs)


restricted.STATE.update(refuses=False, run=_run)
modes.has_device_memory = lambda tensor: isinstance(tensor, Held)
serving.GPU_KINDS.add(DEVICE.type)
_module = torch.get_device_module(DEVICE)
_module.device = lambda device: contextlib.nullcontext()
_module.get_device_name = lambda device: "simulated"
_module.current_stream = lambda device=None: STATE["stream"]
_module.default_stream = lambda device=None: "default"
_module.get_rng_state = lambda device: torch.get_rng_state()
_module.set_rng_state = lambda state, device: torch.set_rng_state(state)
_module.manual_seed = torch.default_generator.manual_seed
