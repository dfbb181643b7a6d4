"""Opening files, whatever their compression."""

import bz2
import gzip
import hashlib
import io
import lzma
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
BAD_CONTENTS = (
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
    except (*BAD_CONTENTS, OSError) as error:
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


def copied(original: IO[bytes], copy: Path) -> Path:
    copy.unlink(missing_ok=True)  # An earlier copy may still be mapped.
    with original, copy.open("wb") as file:
        shutil.copyfileobj(original, file)
    return copy


def seekable(path: Path, scratch: Scratch) -> Path:
    with reading(path):
        if _compression(path) is None:
            return path
        return copied(open_bytes(path), scratch_for(path, scratch, "unpacked"))


def row_ranges(rows: int, width: int) -> Iterator[slice]:
    step = 1 + _VALUES_AT_ONCE // max(1, width)
    return (slice(begin, min(begin + step, rows)) for begin in range(0, rows, step))
