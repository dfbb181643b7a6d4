"""Which modules of a model `accelerate` marks."""

from collections.abc import Iterator

import torch
from torch.nn import Module
from torch_geometric import nn


def callers_of_pyg(module: Module) -> Iterator[Module]:
    """The message-passing layers, and the modules around them that may call a pool."""
    if isinstance(module, nn.MessagePassing):
        yield from (inner for inner in module.modules() if isinstance(inner, nn.MessagePassing))
        return
    if not type(module).__module__.startswith("torch.") and type(module) is not nn.Linear:
        yield module
    if not isinstance(module, torch.jit.ScriptModule):
        for child in module.children():
            yield from callers_of_pyg(child)
