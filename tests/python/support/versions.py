"""Skips for what the oldest torch and PyG cannot do, with or without Edgewise."""

import pytest
import torch
from torch.utils import backend_registration
from torch_geometric import __version__

PYG = tuple(map(int, __version__.split(".")[:3]))

needs_subclassing = pytest.mark.skipif(
    PYG == (2, 5, 0), reason="this PyG cannot subclass its layers in another module"
)
needs_restricted_device = pytest.mark.skipif(
    not hasattr(backend_registration, "_setup_privateuseone_for_python_backend"),
    reason="this torch cannot define a device in Python",
)
has_old_compiler = torch.__version__ < "2.7"
