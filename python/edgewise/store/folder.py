"""A folder of .npy arrays with a manifest, replaced atomically. docs/store.md has the format.

Each write gives its files new names, and takes effect when the manifest is renamed into place.
"""

import errno
import fcntl
import json
import mmap
import os
import re
import secrets
import weakref
import zlib
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from io import BufferedIOBase, BufferedRandom
from math import prod
from operator import index
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import DTypeLike, NDArray

from edgewise.errors import CommandError
from edgewise.store.manifest import ArrayEntry, Manifest

Array = NDArray[Any]  # The type of its elements is known only once a file is read.

VERSION = 2
_READABLE = (1, 2)  # The later only adds arrays and keys.
MANIFEST = "manifest.json"
_OWN_FILE = re.compile(r"[\w.]+\.ew-[0-9a-f]{8}\.(npy|tmp)")
_HEADER_BYTES = 128
_BLOCK_BYTES = 1 << 22
_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
_MALFORMED = AttributeError, KeyError, RecursionError, TypeError, ValueError


class StoreError(CommandError, ValueError):
    """A store or checkpoint that is missing, damaged or from a later release."""

    __module__ = "edgewise"


def _checksum(file: BufferedIOBase) -> int:
    total, block = 0, bytearray(min(_BLOCK_BYTES, file.seek(0, os.SEEK_END)))
    file.seek(0)
    while count := file.readinto(block):
        total = zlib.crc32(memoryview(block)[:count], total)
    return total


def _checksum_of_manifest(manifest: Mapping[str, object]) -> int:
    rest = {key: value for key, value in manifest.items() if key != "crc32"}
    return zlib.crc32(json.dumps(rest, sort_keys=True).encode())


def _header(dtype: DTypeLike, shape: tuple[int, ...]) -> bytes:
    """Of a fixed length, so that it can be written after the data."""
    fields = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": tuple(map(int, shape))}
    text = repr(fields).ljust(_HEADER_BYTES - 11) + "\n"
    if len(text) > _HEADER_BYTES - 10:
        raise ValueError(f"an array of the shape {shape} has too many dimensions to be stored")
    return npy.magic(1, 0) + len(text).to_bytes(2, "little") + text.encode()


def _stored_dtype(dtype: DTypeLike) -> np.dtype[np.generic]:
    if np.dtype(dtype).kind not in "biuf":
        raise ValueError(f"an array of {dtype} cannot be stored")
    return np.dtype(dtype).newbyteorder("<")


class Writer:
    """Leaving its `with` block by an exception, or dying in it, leaves the old contents whole."""

    def __init__(self, path: Path, kind: str) -> None:
        self.path, self.kind = path, kind
        self.details: dict[str, object] = {}
        self._token = secrets.token_hex(4)
        self._arrays: dict[str, dict[str, object]] = {}
        self._files: dict[str, BufferedRandom] = {}

    def __enter__(self) -> "Writer":
        self.path.mkdir(parents=True, exist_ok=True)
        self._lock = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX)
            self._check_target()
            self._remove_unlisted()  # This write may need the room that a killed one took.
        except BaseException:
            os.close(self._lock)
            raise
        return self

    def _check_target(self) -> None:
        names = [file.name for file in self.path.iterdir()]
        ours = [name for name in names if _OWN_FILE.fullmatch(name)]
        if MANIFEST not in names and len(ours) == len(names):
            return
        try:
            is_same_kind = json.loads((self.path / MANIFEST).read_bytes())["format"] == self.kind
        except (OSError, *_MALFORMED):
            is_same_kind = bool(ours)  # a damaged one
        if not is_same_kind:
            raise StoreError(
                f"{self.path} is neither empty nor an {self.kind}, so it is left alone"
            )

    def scratch(self, name: str) -> Path:
        """A file that goes when the block ends."""
        return self.path / f"{name}.ew-{self._token}.tmp"

    def _begin(self, name: str) -> BufferedRandom:
        file_name = f"{name}.ew-{self._token}.npy"
        if name in self._arrays or not _OWN_FILE.fullmatch(file_name):
            raise ValueError(f"{name!r} is taken, or is not made of letters, digits, _ and dots")
        self._arrays[name] = {"file": file_name}
        self._files[name] = (self.path / file_name).open("w+b")
        return self._files[name]

    def _describe(self, name: str, dtype: DTypeLike, shape: tuple[int, ...]) -> None:
        self._files[name].seek(0)
        self._files[name].write(_header(dtype, shape))
        self._files[name].flush()
        self._arrays[name] |= {"dtype": np.dtype(dtype).name, "shape": list(map(int, shape))}

    def stream(
        self, name: str, dtype: DTypeLike, parts: Iterable[Array], shape: tuple[int, ...]
    ) -> None:
        """Writes the parts' elements one after another. One size in `shape` may be -1."""
        dtype, file, count = _stored_dtype(dtype), self._begin(name), 0
        file.seek(_HEADER_BYTES)
        for part in parts:
            file.write(np.ascontiguousarray(part, dtype).reshape(-1).data)
            count += part.size
        known = max(1, abs(prod(shape)))
        shape = tuple(count // known if n < 0 else n for n in shape)
        if prod(shape) != count:
            raise ValueError(f"{name} has {count:,} elements, which is not the shape {shape}")
        self._describe(name, dtype, shape)

    def add(self, name: str, array: Array) -> None:
        self.stream(name, array.dtype, [array], array.shape)

    def zeros(self, name: str, dtype: DTypeLike, shape: tuple[int, ...]) -> Array:
        """Mapped for writing. Its space is taken now, since a full disk would later be a crash."""
        dtype = _stored_dtype(dtype)
        file, size = self._begin(name), _HEADER_BYTES + prod(shape) * dtype.itemsize
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, size)
        else:
            for begin in range(0, size, _BLOCK_BYTES):
                file.write(bytes(min(_BLOCK_BYTES, size - begin)))
        self._describe(name, dtype, shape)
        return np.memmap(file, dtype, "r+", _HEADER_BYTES, shape)

    def written(self, name: str) -> Array | None:
        """An array of this write, mapped for reading."""
        return np.load(self._files[name].name, mmap_mode="r") if name in self._files else None

    def seal(self) -> None:
        """Puts the arrays on the disk, after which committing needs almost no room."""
        for name, file in self._files.items():
            if not file.closed:
                self._arrays[name]["crc32"] = _checksum(file)
                os.fsync(file.fileno())
                file.close()

    def _commit(self) -> None:
        self.seal()
        manifest = {"format": self.kind, "version": VERSION, **self.details, "arrays": self._arrays}
        manifest = json.loads(json.dumps(manifest))
        with self.scratch("manifest").open("w") as file:
            json.dump({**manifest, "crc32": _checksum_of_manifest(manifest)}, file, indent=1)
            file.flush()
            os.fsync(file.fileno())
        os.fsync(self._lock)  # The files' names reach the disk before the manifest's does.
        self.scratch("manifest").replace(self.path / MANIFEST)
        os.fsync(self._lock)

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        with ExitStack() as afterwards:
            afterwards.callback(os.close, self._lock)
            afterwards.callback(self._remove_unlisted)
            try:
                if error is None:
                    self._commit()
            except OSError as failure:
                error = failure
                raise
            finally:
                if isinstance(error, OSError) and error.errno in _NO_ROOM:
                    error.filename = error.filename or str(self.path)

    def _remove_unlisted(self) -> None:
        for file in self._files.values():
            with suppress(OSError):  # The disk is full, and this one is about to go.
                file.close()
        spent = {file.name for file in self.path.iterdir() if _OWN_FILE.fullmatch(file.name)}
        if (self.path / MANIFEST).exists():
            try:
                entries = _read_manifest(self.path, self.kind)["arrays"].values()
                spent -= {entry["file"] for entry in entries}
            except (StoreError, *_MALFORMED):  # Which of the older files matter is unknown.
                spent = {name for name in spent if self._token in name}
        for name in spent:
            (self.path / name).unlink()


class Mapped(NamedTuple):
    """The file is open while the array lives, so both outlive a replacement of the folder."""

    file: BinaryIO
    offset: int
    array: Array


def _read_manifest(path: Path, kind: str) -> Manifest:
    file = path / MANIFEST
    if not file.is_file():
        raise StoreError(f"{path} is not an {kind}: it has no {MANIFEST}")
    try:
        manifest: Manifest = json.loads(file.read_bytes())
        found, version = manifest["format"], manifest["version"]
    except _MALFORMED as error:
        raise StoreError(f"{file} is damaged: {error}") from None
    if found != kind:
        raise StoreError(f"{path} is not an {kind}: its {MANIFEST} has the format {found!r}")
    if version not in _READABLE:
        raise StoreError(
            f"{file} has version {version}, and this release reads up to {VERSION}; upgrade"
        )
    if manifest.get("crc32") != _checksum_of_manifest(manifest):
        raise StoreError(f"{file} has been altered: its checksum does not match")
    if not isinstance(manifest.get("arrays"), dict):
        raise StoreError(f"{file} lists no arrays")
    return manifest


def _map(path: Path, entry: ArrayEntry, verify: bool) -> Mapped:
    try:
        dtype, shape, crc32 = _stored_dtype(entry["dtype"]), tuple(entry["shape"]), entry["crc32"]
        is_valid = _OWN_FILE.fullmatch(entry["file"]) and all(index(n) >= 0 for n in shape)
    except _MALFORMED:
        is_valid = False
    if not is_valid:
        raise StoreError(f"{path / MANIFEST} has a bad entry: {entry}")
    path /= entry["file"]
    with ExitStack() as on_failure:
        try:
            file = on_failure.enter_context(path.open("rb"))
        except FileNotFoundError:
            raise StoreError(f"{path} is missing") from None
        expected = _HEADER_BYTES + prod(shape) * dtype.itemsize
        if (size := os.fstat(file.fileno()).st_size) != expected:
            raise StoreError(f"{path} has {size:,} bytes, but should have {expected:,}")
        if verify and _checksum(file) != crc32:
            raise StoreError(f"{path} has been altered: its checksum does not match")
        pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        array = np.frombuffer(pages, dtype, offset=_HEADER_BYTES).reshape(shape)
        weakref.finalize(array, on_failure.pop_all().close)
    return Mapped(file, _HEADER_BYTES, array)


def read(path: Path, kind: str, verify: bool = True) -> tuple[Manifest, dict[str, Mapped]]:
    """The manifest, and its arrays mapped for reading."""
    while True:
        manifest = _read_manifest(path, kind)
        try:
            entries = manifest["arrays"].items()
            return manifest, {name: _map(path, entry, verify) for name, entry in entries}
        except StoreError:
            # A write may have replaced the files meanwhile.
            if _read_manifest(path, kind)["crc32"] == manifest["crc32"]:
                raise
