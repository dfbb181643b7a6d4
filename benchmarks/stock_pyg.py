"""Importing PyG with no help from Edgewise, which may be another release, or absent.

`python stock_pyg.py PROGRAM [ARGUMENT ...]` imports it so, and then runs the program.
"""

import runpy
import sys
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import torch


def import_pyg():
    """PyG 2.8 scripts two classes as it is imported, and torch 2.16 has no `jit.script`."""
    script = getattr(torch.jit, "script", lambda code, **_: code)
    with patch.object(torch.jit, "script", script, create=True):
        import_module("torch_geometric")


if __name__ == "__main__":
    del sys.argv[0]
    sys.path[0] = str(Path(sys.argv[0]).resolve().parent)
    import_pyg()
    if "edgewise" in sys.modules:
        sys.exit("This PyG is not stock: Edgewise is linked, or is running this command.")
    runpy.run_path(sys.argv[0], run_name="__main__")
