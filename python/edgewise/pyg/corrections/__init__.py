"""Keeping PyG's answers right on a stand-in's branch, on another device, or on large indices.

A correction stands in front of PyG's own code only. A user's patch or override stays as it is.
"""

import sys
from collections.abc import Callable
from functools import cache

import torch_geometric.typing

from edgewise.pyg.corrections import layouts, overflow, reductions, typed_layers
from edgewise.pyg.corrections.placing import replacements
from edgewise.pyg.patching import rebind


def _uses_stand_in(package: str) -> bool:
    """It does not if PyG was imported first."""
    module = getattr(torch_geometric.typing, package, None)
    return getattr(module, "__version__", "").endswith("+edgewise")


@cache
def _place() -> dict[int, Callable[..., object]]:
    layouts.correct()
    overflow.correct()
    typed_layers.correct()
    if _uses_stand_in("torch_scatter"):
        reductions.correct()
    # Importing these two registers operators under the real packages' names.
    if _uses_stand_in("torch_sparse"):
        from edgewise.pyg.corrections import products

        products.correct()
    if _uses_stand_in("pyg_lib"):
        from edgewise.pyg.corrections import clouds

        clouds.correct()
    return replacements


def correct_pyg() -> None:
    """Applies every correction, also in the modules that have imported PyG's functions already."""
    corrected = _place()
    for module in list(sys.modules.values()):
        rebind(module, corrected)
