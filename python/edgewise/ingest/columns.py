"""What a column of a node table holds, and turning it into numbers."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from edgewise.ingest.files import InputError
from edgewise.ingest.numbers import as_array
from edgewise.ingest.tables import Chunk
from edgewise.store.folder import Array
from edgewise.store.splits import TEST, TRAIN, UNUSED, VALIDATION

_PARTS = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "dev"), VALIDATION),
    **dict.fromkeys(("test", "testing"), TEST),
    **dict.fromkeys(("", "none", "na", "nan"), UNUSED),
}


def _folded(text: pa.StringArray) -> pa.StringArray:
    return pc.utf8_lower(pc.utf8_normalize(pc.utf8_trim_whitespace(text), "NFC"))


def _places(text: pa.StringArray, among: list[str]) -> Array:
    return as_array(pc.index_in(_folded(text), pa.array(among, pa.string())).fill_null(-1))


def split_of(chunk: Chunk, column: int) -> Array:
    places = _places(chunk.text(column), list(_PARTS))
    chunk.refuse(places < 0, column, "but must be train, validation, test or empty")
    return np.array(list(_PARTS.values()), np.int8)[places]


class Column:
    """It sees every chunk once, and can then encode them. Categories ignore letter case."""

    def __init__(self, number: int, name: str, most_categories: int, is_categorical: bool) -> None:
        self.number, self.name, self._most = number, name, most_categories
        self.count = self.missing = 0
        self.mean = self._squares = 0.0
        self._is_categorical, self._words = is_categorical, 0
        self._first_word: InputError | None = None
        self._spellings: dict[str, str] = {}

    def see(self, chunk: Chunk) -> None:
        if not self._is_categorical:
            self._see_numbers(chunk)
        if len(self._spellings) <= self._most:
            distinct = pc.utf8_trim_whitespace(chunk.text(self.number).unique()[: 8 * self._most])
            for key, spelling in zip(
                _folded(distinct).to_pylist(), distinct.to_pylist(), strict=True
            ):
                if key:
                    self._spellings.setdefault(key, spelling)

    def _see_numbers(self, chunk: Chunk) -> None:
        values, is_word = chunk.parsed(self.number)
        self._words += int(is_word.sum())
        if self._first_word is None and is_word.any():
            try:
                chunk.refuse(is_word, self.number, "among numbers; fix it, or pass --categorical")
            except InputError as error:
                self._first_word = error
        given = values[np.isfinite(values)]
        self.missing += len(values) - len(given)
        if len(given) > 0:  # Chan's update, which is exact far from zero too.
            shift, count = given.mean() - self.mean, self.count + len(given)
            self._squares += given.var() * len(given) + shift**2 * self.count * len(given) / count
            self.mean, self.count = self.mean + shift * len(given) / count, count

    def is_numeric(self) -> bool:
        if self._first_word is not None and self._words <= self.count:
            raise self._first_word
        return self.count > 0 and self._words == 0

    @property
    def deviation(self) -> float:
        return float(np.sqrt(self._squares / max(1, self.count))) or 1.0

    def categories(self) -> list[str] | None:
        """None if there are too many."""
        if len(self._spellings) > self._most:
            return None
        return [self._spellings[key] for key in sorted(self._spellings)]

    def codes(self, chunk: Chunk) -> Array:
        """-1 for an empty cell."""
        return _places(chunk.text(self.number), sorted(self._spellings))
