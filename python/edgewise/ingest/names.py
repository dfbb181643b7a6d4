"""Node ids, which are text, and their numbers."""

from pathlib import Path
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from edgewise import _native
from edgewise.ingest.files import InputError, row_ranges
from edgewise.store.folder import Array

Ids: TypeAlias = range | pa.StringArray


def as_text(values: Array) -> pa.StringArray:
    return pa.array(values).cast(pa.string())


class Names:
    def __init__(self) -> None:
        self._table = _native.NameTable()

    def __len__(self) -> int:
        return len(self._table)

    def encode(self, text: pa.StringArray, grows: bool) -> Array:
        """-1 for an empty id, and for a new one unless this grows."""
        numbers = np.empty(len(text), np.int32)
        if len(text) > 0:
            _, ends, letters = text.buffers()
            bounds = np.frombuffer(ends, np.int32, len(text) + 1, 4 * text.offset)
            self._table.encode(np.frombuffer(letters or b"", np.uint8), bounds, grows, numbers)
        return numbers

    def encode_ids(self, ids: Ids | pa.LargeStringArray, grows: bool) -> Array:
        """As `encode`, for any number of them."""
        numbers = np.empty(len(ids), np.int32)
        for part in row_ranges(len(ids), 16):
            own = ids[part]
            if isinstance(own, range):
                text = as_text(np.arange(own.start, own.stop))
            else:  # A copy, whose offsets start from 0.
                text = pa.concat_arrays([own]).cast(pa.string())
            numbers[part] = self.encode(text, grows)
        return numbers

    def text(self) -> pa.LargeStringArray:
        letters, ends = map(pa.py_buffer, self._table.contents())
        return pa.LargeStringArray.from_buffers(len(self), ends, letters)


def natural_order(ids: pa.LargeStringArray) -> Array:
    """Shorter ids come first, which sorts whole numbers by value."""
    lengths = pc.binary_length(ids)
    if pc.all(pc.ascii_is_decimal(ids)).as_py() and pc.max(lengths).as_py() < 19:
        values = ids.cast(pa.int64()).to_numpy() + 10 ** lengths.to_numpy()
        if values.max() >= 1 << 32:
            return values.argsort()
        return np.sort(values << 31 | np.arange(len(ids))) % (1 << 31)  # several times faster
    keys = pa.table({"length": lengths, "text": ids})
    return pc.sort_indices(keys, [("length", "ascending"), ("text", "ascending")]).to_numpy()


def refuse_two_spellings(path: Path | str, words: pa.LargeStringArray, names: Names) -> None:
    """Such as 4 and 4.0, or an accent as one letter and as two: a program's doing, not a user's."""
    floats = words.filter(pc.match_substring_regex(words, r"^-?\d+(\.0+|(\.\d+)?[eE]\+\d+)$"))
    accented = words.filter(pc.invert(pc.string_is_ascii(words)))
    for written, plain in (
        (floats, pa.array([f"{float(each):.17g}" for each in floats.to_pylist()], pa.string())),
        (
            accented,
            pc.replace_substring(
                pc.utf8_normalize(accented.cast(pa.string()), "NFC"), "\u00a0", " "
            ),
        ),
    ):
        twins = names.encode(plain, False)
        is_twin = (twins >= 0) & (twins != names.encode(written.cast(pa.string()), False))
        if is_twin.any():
            one, other = (ascii(text[int(is_twin.argmax())].as_py()) for text in (written, plain))
            raise InputError(f"{path}: the ids {one} and {other} seem to be one; spell them alike")
