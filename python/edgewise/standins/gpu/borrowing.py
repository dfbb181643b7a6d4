"""A real package's kernel for a device, loaded at its first use if it has passed its trial."""

import os
import threading
import warnings
from functools import cache

import torch

from edgewise.dispatch import routes
from edgewise.standins.gpu import kernels, names
from edgewise.standins.gpu.kernels import Kernel
from edgewise.standins.gpu.libraries import NAMESPACES, gpu_libraries
from edgewise.standins.gpu.verdicts import verdict_on

_loading = threading.RLock()


def _load(package: str) -> str:
    """What kept it from being loaded, if anything."""
    libraries = gpu_libraries(package)
    if torch.ops.loaded_libraries.issuperset(map(os.path.realpath, libraries)):
        return ""
    if names.is_taken(NAMESPACES[package]):
        return "its operators' names are taken, as by a loaded TorchScript module"
    try:
        kernels.load(libraries)
    except OSError as error:
        return str(error.__cause__ or error)
    return ""


@cache
def _lent_by(package: str, device: torch.device) -> dict[str, Kernel]:
    verdict = verdict_on(package, device)
    obstacle = _load(package) if verdict.working else ""
    if complaint := obstacle or verdict.complaint:
        warnings.warn(
            f"edgewise: on {device}, its own code runs in place of the installed {package}'s "
            f"({complaint}). `edgewise doctor --device {device}` tries that again.",
            stacklevel=2,
        )
    if obstacle or not verdict.working:
        return {}
    found = kernels.kernels_of(package, device)
    return {name: kernel for name, kernel in found.items() if name in verdict.working}


@cache
def _lenders(name: str) -> list[str]:
    return [package for package in kernels.LENDERS[name] if gpu_libraries(package)]


def borrowed(name: str, device: torch.device, in_place_of: str | None = None) -> Kernel | None:
    """`in_place_of` names an op of ours, which keeps the work unless it takes plain torch ops."""
    if not _lenders(name):
        return None
    if in_place_of and routes.route_for(in_place_of, str(device)) not in ("portable", "basic"):
        return None
    with _loading:
        offers = (_lent_by(package, device).get(name) for package in _lenders(name))
        return next(filter(None, offers), None)
