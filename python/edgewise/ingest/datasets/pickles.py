"""Reading what `torch.save` wrote of NumPy's arrays, without running any of it."""

import pickle
import re
import zipfile
from pathlib import Path
from typing import IO

import numpy as np

from edgewise.ingest.files import InputError, reading
from edgewise.store.folder import Array

_PREAMBLES = 3  # Before the object, torch's older format has a signature, a version and a platform.


class _Recipe:
    """Stands in for an array or its type, and only notes how NumPy was to make it."""

    def __init__(self, *arguments: object) -> None:
        self.arguments = arguments
        self.state: tuple[object, ...] = ()

    def __setstate__(self, state: tuple[object, ...]) -> None:
        self.state = state

    def array(self) -> Array:
        match self.state:
            case (_, tuple(shape), _Recipe() as kind, is_fortran, content):
                name = f"{kind.state[1]}{kind.arguments[0]}"
                if not (re.fullmatch(r"[<>|][biufU]\d+", name) and isinstance(content, bytes)):
                    raise ValueError(f"it holds an array of {name}")
                return np.frombuffer(content, name).reshape(shape, order="F" if is_fortran else "C")
        raise ValueError("it holds a damaged array")


class _HoldsTensorsError(Exception):
    pass


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> object:
        if module.split(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype"):
            return _Recipe
        if (module, name) == ("_codecs", "encode"):  # how protocol 2 spells bytes
            return lambda text, _: text.encode("latin-1")
        if (module, name) == ("__builtin__", "bytes"):
            return lambda: b""
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            raise _HoldsTensorsError
        raise ValueError(f"it would run {module}.{name}")


def _unpickled(file: IO[bytes], skipped: int) -> object:
    for _ in range(skipped):
        _Unpickler(file).load()
    return _Unpickler(file).load()


def _load(path: Path) -> object:
    try:
        if not zipfile.is_zipfile(path):
            with path.open("rb") as file:
                return _unpickled(file, _PREAMBLES)
        with zipfile.ZipFile(path) as archive:
            folder = archive.namelist()[0].partition("/")[0]
            with archive.open(f"{folder}/data.pkl") as member:
                return _unpickled(member, 0)
    except _HoldsTensorsError:
        import torch

        return torch.load(path, "cpu", weights_only=True)


def _flattened(found: object, prefix: str) -> dict[str, Array]:
    if not isinstance(found, dict):
        return {prefix: found.array() if isinstance(found, _Recipe) else np.asarray(found)}
    return {
        name: array
        for key, inner in found.items()
        for name, array in _flattened(inner, f"{prefix}/{key}".lstrip("/")).items()
    }


def load_arrays(path: Path) -> dict[str, Array]:
    """Those in nested dictionaries, under names such as `valid/edge`."""
    with reading(path):
        try:
            return _flattened(_load(path), "")
        except (pickle.UnpicklingError, AttributeError, IndexError, RuntimeError, TypeError):
            raise InputError(f"{path} is damaged, or holds more than arrays or tensors") from None
