"""Mapping NumPy's and SciPy's arrays. No pickle is ever run."""

import math
import zipfile
from pathlib import Path
from typing import IO

import numpy as np

from edgewise.ingest.files import (
    BAD_CONTENTS,
    InputError,
    Matrix,
    Scratch,
    copied,
    reading,
    seekable,
)
from edgewise.store.folder import Array

_OF_SCIPY = {"format", "shape", "data"}


def _check_claim(file: IO[bytes], size: int, origin: Path) -> None:
    """An .npy header may claim any shape."""
    npy = np.lib.format
    read = (
        npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    )
    shape, _, dtype = read(file)
    most = (size - file.tell()) // max(1, dtype.itemsize)
    if math.prod(shape) > most and not dtype.hasobject:
        raise InputError(
            f"{origin} cannot be read: it claims the shape {list(shape)}, "
            f"but has room for only {most:,} values"
        )


def _mapped(file: Path, origin: Path) -> Array:
    with reading(origin), file.open("rb") as header:
        _check_claim(header, file.stat().st_size, origin)
    try:
        return np.load(file, mmap_mode="r", allow_pickle=False)
    except BAD_CONTENTS as error:
        cause = "it holds Python objects, which are pickles" if "object" in str(error) else error
        raise InputError(f"{origin} cannot be read: {cause}") from None


def load_array(path: Path, scratch: Scratch) -> Array:
    return _mapped(seekable(path, scratch), path)


class Archive:
    """An .npz file. Arrays are unpacked to the disk, not to memory."""

    def __init__(self, path: Path, scratch: Scratch) -> None:
        self.path, self._scratch = path, scratch
        with reading(path):
            self._zip = zipfile.ZipFile(seekable(path, scratch))
        members = [name for name in self._zip.namelist() if name.endswith(".npy")]
        self._members = {name.removesuffix(".npy").lower(): name for name in members}
        self._found: set[str] = set()
        if not members:
            raise InputError(f"{path} holds no arrays")

    def has(self, name: str) -> bool:
        return name in self._members

    def find(self, *names: str) -> Array | None:
        member = next((self._members[name] for name in names if name in self._members), None)
        if member is None:
            return None
        self._found.add(member)
        with reading(self.path):
            return _mapped(copied(self._zip.open(member), self._scratch("member")), self.path)

    def others(self, *names: str) -> list[str]:
        """Its arrays but for these and those that were found, unless they are all one matrix."""
        if len(self._members) == 1 or self._members.keys() >= _OF_SCIPY:
            return []
        return [
            n for n, file in self._members.items() if n not in names and file not in self._found
        ]

    def main(self, *names: str) -> Matrix:
        """A SciPy matrix, the array of one of these names, or the only one."""
        if self._members.keys() >= _OF_SCIPY:
            import scipy.sparse

            with reading(self.path):
                for member in self._members.values():
                    with self._zip.open(member) as file:
                        _check_claim(file, self._zip.getinfo(member).file_size, self.path)
                matrix = scipy.sparse.load_npz(self._zip.filename)
                if hasattr(matrix, "check_format"):  # SciPy trusts its indices.
                    matrix.check_format()
                return matrix
        found = self.find(*names, *(self._members if len(self._members) == 1 else ()))
        if found is None:
            held = ", ".join(self._members)
            raise InputError(f"{self.path} holds {held}, but none of {', '.join(names)}")
        return found
