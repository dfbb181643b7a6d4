"""Making stock PyG layers use the fused kernels. torch and PyG are imported only when needed."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from edgewise import imports, standins
from edgewise.compat import import_pyg
from edgewise.pyg import children

if TYPE_CHECKING:
    import torch

    from edgewise.pyg.reports import Report

Model = TypeVar("Model", bound="torch.nn.Module")


class _Mark:
    """Stands in an accelerated module's attributes. Loading a pickle of it sets the hooks again."""

    def __init__(self, kind: type["torch.nn.Module"]) -> None:
        self.kind = kind

    def __reduce__(self) -> tuple[Callable[..., "_Mark"], tuple[type]]:
        return restore_mark, (self.kind,)


def restore_mark(kind: type["torch.nn.Module"]) -> _Mark:
    """Pickles of accelerated modules name this function, so it must stay where it is."""
    import_pyg()
    from edgewise.pyg import hooks

    hooks.hook_class(kind)
    return _Mark(kind)


def _check_model(op: str, model: object) -> None:
    import torch

    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"{op}: model is a {type(model).__name__}, but it must be a Module")


def accelerate(model: Model) -> Model:
    """Makes the PyG layers and pools in `model` use Edgewise's kernels.

    The model is changed in place and returned. Its classes, parameters and `state_dict` stay the
    same. A call that the kernels cannot serve runs PyG's own code; `report` tells which did.
    """
    _check_model("accelerate", model)
    import_pyg()
    from edgewise.pyg import callers, hooks, scope

    for module in callers.callers_of_pyg(model):
        hooks.hook_class(type(module))
        vars(module)[scope.MARK] = _Mark(type(module))
    return model


def install() -> None:
    """Does for this process, and those it starts, what `edgewise run` does for a script.

    It accelerates every PyG layer, built before or after the call. If it comes before their
    import, it also stands in for torch_scatter, torch_sparse, torch_cluster and pyg_lib.
    """
    standins.switch_on(quietly=children.are_switched_on())
    accelerate_everything()
    children.switch_on(install)


def accelerate_everything() -> None:
    """At once if PyG has been imported, or else as soon as it is."""
    imports.after_first(("torch_geometric",), _hook_everything)


def _hook_everything() -> None:
    import_pyg()
    from edgewise.pyg import hooks

    hooks.hook_everything()


def report(model: "torch.nn.Module") -> "Report":
    """Says which message-passing layers of `model` are fused, and why any is not. Print it."""
    _check_model("report", model)
    import_pyg()
    from edgewise.pyg import reports

    return reports.of_model(model)
