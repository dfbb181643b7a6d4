"""Importing PyG with no help from Edgewise, which may be another release, or absent."""

from importlib import import_module
from unittest.mock import patch

import torch


def import_pyg():
    """PyG 2.8 scripts two classes as it is imported, and torch 2.16 has no `jit.script`."""
    script = getattr(torch.jit, "script", lambda code, **_: code)
    with patch.object(torch.jit, "script", script, create=True):
        import_module("torch_geometric")
