"""Making stock PyG layers use the fused kernels. PyG is imported only when it is needed."""

from typing import Any, TypeVar

import torch

from edgewise.pyg.importing import import_pyg

Model = TypeVar("Model", bound=torch.nn.Module)


def _fused_classes() -> dict[type, type]:
    import_pyg()
    from edgewise.pyg.fused_classes import FUSED_CLASSES

    return FUSED_CLASSES


def accelerate(model: Model) -> Model:
    """Makes the GCNConv, SAGEConv, GINConv and GraphConv layers in `model` use the fused kernels.

    The model is changed in place and returned. Its parameters and `state_dict` stay as they are.
    A call that the kernels cannot serve runs PyG's own code.
    """
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"accelerate: model is a {type(model).__name__}, but it must be a Module")
    classes = _fused_classes()
    for module in model.modules():
        fused = classes.get(type(module))
        if fused is not None:
            module.__class__ = fused
    return model


def new_fused_layer(stock: type) -> Any:
    """An empty accelerated layer. Pickles name this function, so it must stay where it is."""
    return object.__new__(_fused_classes()[stock])
