"""Edgewise: a native engine for graph neural networks in PyTorch.

The names below and `edgewise.geot` are the public interface. Every other module is private.
"""

from edgewise import geot
from edgewise.ops.graph import Graph
from edgewise.ops.scatter import gather, scatter, segment
from edgewise.ops.softmax import log_softmax, softmax
from edgewise.ops.sort import coalesce, index_sort
from edgewise.ops.spmm import sddmm, spmm
from edgewise.pyg import accelerate
from edgewise.runtime import instruction_set

__version__ = "0.1.0"

__all__ = [
    "Graph",
    "accelerate",
    "coalesce",
    "gather",
    "geot",
    "index_sort",
    "instruction_set",
    "log_softmax",
    "scatter",
    "sddmm",
    "segment",
    "softmax",
    "spmm",
]
