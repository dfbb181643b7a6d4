"""Telling files apart by their contents, and mapping the arrays in them. No pickle is ever run."""

import gzip
import io
import re
import shutil
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, TypeAlias

import numpy as np

from edgewise.errors import CommandError
from edgewise.store.folder import Array

if TYPE_CHECKING:
    from scipy.sparse import spmatrix

Matrix: TypeAlias = "Array | spmatrix"
Scratch = Callable[[str], Path]

# A table may begin with an id such as PKD1 or PAR1, so the byte after those letters counts too.
_MAGIC = {
    "npy": rb"\x93NUMPY",
    "npz": rb"PK[\x03\x05]",
    "parquet": rb"PAR1[^\t\n\r -~]",
    "matrix": rb"(?i)%%matrixmarket",
}
_PICKLES = tuple(bytes([0x80, version]) for version in range(2, 6))
_VALUES_AT_ONCE = 1 << 22
_BAD_CONTENTS = (
    *(ValueError, EOFError, OverflowError, RecursionError, NotImplementedError, KeyError),
    *(zlib.error, zipfile.BadZipFile, tokenize.TokenError),
)


class InputError(CommandError, ValueError):
    """Its message names the file, the line and the cause."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Names the file in what a library raises about its contents."""
    try:
        yield
    except InputError:
        raise
    except (*_BAD_CONTENTS, OSError) as error:
        if getattr(error, "errno", None):  # such as a full disk
            raise
        raise InputError(f"{path} cannot be read: {error}") from None


def _is_compressed(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def open_bytes(path: Path) -> gzip.GzipFile | io.BufferedReader:
    return gzip.open(path) if _is_compressed(path) else path.open("rb")


def kind_of(path: Path) -> str:
    """One of the keys of `_MAGIC`, "json" or "text"."""
    if not path.is_file():
        raise InputError(f"{path} is not a file" if path.exists() else f"{path} does not exist")
    with reading(path), open_bytes(path) as file:
        start = file.read(256)
    if start.startswith(_PICKLES):
        raise InputError(f"{path} is a pickle, which could run any code; save it as .npy or CSV")
    letters = start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    for kind, magic in _MAGIC.items():
        if re.match(magic, letters if kind == "matrix" else start):
            return kind
    return "json" if letters[:1] in (b"{", b"[") and b"[" in letters else "text"


def kind_of_all(paths: Sequence[Path]) -> str:
    """One of "table", "json", "npy", "npz" and "matrix". Only a table may come in parts."""
    kind = "text" if len(paths) > 1 or paths[0].is_dir() else kind_of(paths[0])
    return kind if kind in ("json", "npy", "npz", "matrix") else "table"


def _copied(original: IO[bytes] | gzip.GzipFile, copy: Path) -> Path:
    copy.unlink(missing_ok=True)  # An earlier copy may still be mapped.
    with original, copy.open("wb") as file:
        shutil.copyfileobj(original, file)
    return copy


def seekable(path: Path, scratch: Scratch) -> Path:
    if not _is_compressed(path):
        return path
    with reading(path):
        return _copied(gzip.open(path), scratch("unpacked"))


def _mapped(file: Path, origin: Path) -> Array:
    try:
        return np.load(file, mmap_mode="r", allow_pickle=False)
    except _BAD_CONTENTS as error:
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
        if not members:
            raise InputError(
                f"{path} holds no arrays; save a spreadsheet or a tensor as CSV or .npy"
            )

    def find(self, *names: str) -> Array | None:
        member = next((self._members[name] for name in names if name in self._members), None)
        if member is None:
            return None
        with reading(self.path):
            return _mapped(_copied(self._zip.open(member), self._scratch("member")), self.path)

    def main(self, *names: str) -> Matrix:
        """A SciPy matrix, the array of one of these names, or the only one."""
        if {"format", "shape", "data"} <= self._members.keys():
            import scipy.sparse

            with reading(self.path):
                matrix = scipy.sparse.load_npz(self._zip.filename)
                if hasattr(matrix, "check_format"):  # SciPy trusts its indices.
                    matrix.check_format()
                return matrix
        found = self.find(*names, *(self._members if len(self._members) == 1 else ()))
        if found is None:
            held = ", ".join(self._members)
            raise InputError(f"{self.path} holds {held}, but none of {', '.join(names)}")
        return found


def row_ranges(rows: int, width: int) -> Iterator[slice]:
    step = 1 + _VALUES_AT_ONCE // max(1, width)
    return (slice(begin, min(begin + step, rows)) for begin in range(0, rows, step))
