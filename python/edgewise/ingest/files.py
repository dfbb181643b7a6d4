"""Opening files, whatever their compression, and mapping their arrays. No pickle is ever run."""

import bz2
import gzip
import hashlib
import io
import lzma
import math
import os
import shutil
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, TypeAlias, cast

import numpy as np
import pyarrow as pa

from edgewise.errors import CommandError
from edgewise.ingest import formats
from edgewise.store.folder import Array

if TYPE_CHECKING:
    from scipy.sparse import spmatrix

Matrix: TypeAlias = "Array | spmatrix"
Scratch = Callable[[str], Path]

MOST_COLUMNS = 100_000
LONGEST_CELL = 1 << 20  # in characters
LONGEST_LINE = 1 << 22

_START_BYTES = 1 << 13
_VALUES_AT_ONCE = 1 << 22
_BAD_CONTENTS = (
    *(ValueError, EOFError, OverflowError, RecursionError, NotImplementedError, KeyError),
    *(zlib.error, lzma.LZMAError, zipfile.BadZipFile, tokenize.TokenError, pa.ArrowException),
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
    except MemoryError:
        raise InputError(f"{path} needs more memory than there is") from None
    except (*_BAD_CONTENTS, OSError) as error:
        if getattr(error, "errno", None):  # such as a full disk
            raise
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"{path} cannot be read: {cause}") from None


def _members(path: Path) -> list[str]:
    """Of a zip, without its folders and what macOS adds."""
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
    if any(member.flag_bits & 1 for member in members):
        raise InputError(f"{path} is a zip with a password; unpack it")
    return [
        member.filename
        for member in members
        if not (member.is_dir() or Path(member.filename).name.startswith("."))
    ]


def _compression(path: Path) -> str | None:
    with path.open("rb") as file:
        found = formats.compression_of(file.read(16))
    return None if found == "zip" and formats.of_members(_members(path)) else found


def _only_member(path: Path) -> IO[bytes]:
    members = _members(path)
    if len(members) != 1:
        shown = f" ({', '.join(members[:4])}{', …' * (len(members) > 4)})" * bool(members)
        raise InputError(f"{path} is a zip of {len(members):,} files{shown}, not one; unpack it")
    with zipfile.ZipFile(path) as archive:
        return archive.open(members[0])


def open_bytes(path: Path) -> io.BufferedReader:
    """Unpacked as it is read. It may not be able to seek."""
    compression = _compression(path)
    if compression is None:
        return path.open("rb")
    openers: dict[str, Callable[[Path], object]] = {
        "gzip": gzip.open,
        "bz2": bz2.open,
        "xz": lzma.open,
        "zip": _only_member,
    }
    unpacked = openers.get(compression, partial(pa.input_stream, compression=compression))(path)
    return io.BufferedReader(cast(io.RawIOBase, unpacked))


def _format_of(path: Path) -> str:
    with reading(path), open_bytes(path) as file:
        start = file.read(_START_BYTES)
        if formats.compression_of(start) == "zip":
            if _compression(path) is None:
                return formats.of_members(_members(path)) or "zip"
            return "npz" if b".npy" in start else "excel" if b".xml" in start else "a zip in a zip"
        if formats.of_start(start) == "json":  # Its first line may be a long row.
            start += file.read(LONGEST_LINE)
        return formats.of_start(start)


def kind_of(path: Path) -> str:
    """One of `formats.TABLES` or `formats.OTHERS`."""
    if not path.is_file():
        raise InputError(f"{path} is not a file" if path.exists() else f"{path} does not exist")
    kind = _format_of(path)
    if kind == "pickle":
        raise InputError(f"{path} is a pickle, which could run any code; save it as .npy or CSV")
    if kind not in formats.TABLES + formats.OTHERS:
        raise InputError(f"{path} cannot be read: it is {kind}; give CSV, Parquet, GraphML or .npy")
    return kind


def kind_of_all(paths: Sequence[Path]) -> str:
    """Either "table" or one of `formats.OTHERS`. Only a table may come in parts."""
    kind = "text" if len(paths) > 1 or paths[0].is_dir() else kind_of(paths[0])
    return kind if kind in formats.OTHERS else "table"


def refuse_too_wide(path: Path, width: int) -> None:
    if width > MOST_COLUMNS:
        raise InputError(f"{path} is over the limit of {MOST_COLUMNS:,} columns; save it as .npy")


def refuse_long_runs(path: Path, marks: bytes) -> None:
    """For a format that a library reads, whose values end at one of `marks`."""
    with reading(path), open_bytes(path) as file:
        while len(piece := file.read(4 * LONGEST_CELL + 1)) > 4 * LONGEST_CELL:
            if not any(mark in piece for mark in marks):
                raise InputError(
                    f"{path} has a value over the limit of {LONGEST_CELL:,} characters"
                )


def scratch_for(path: Path, scratch: Scratch, purpose: str) -> Path:
    """A scratch file that no other input shares."""
    return scratch(hashlib.sha256(os.fsencode(f"{purpose}/{path}")).hexdigest()[:24])


def _copied(original: IO[bytes], copy: Path) -> Path:
    copy.unlink(missing_ok=True)  # An earlier copy may still be mapped.
    with original, copy.open("wb") as file:
        shutil.copyfileobj(original, file)
    return copy


def seekable(path: Path, scratch: Scratch) -> Path:
    with reading(path):
        if _compression(path) is None:
            return path
        return _copied(open_bytes(path), scratch_for(path, scratch, "unpacked"))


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
            raise InputError(f"{path} holds no arrays")

    def has(self, name: str) -> bool:
        return name in self._members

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


def row_ranges(rows: int, width: int) -> Iterator[slice]:
    step = 1 + _VALUES_AT_ONCE // max(1, width)
    return (slice(begin, min(begin + step, rows)) for begin in range(0, rows, step))
