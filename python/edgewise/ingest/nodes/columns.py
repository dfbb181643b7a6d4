"""What a column of a node table holds, and turning it into numbers."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from edgewise.ingest.features.blocks import Spelled
from edgewise.ingest.files import InputError
from edgewise.ingest.tables.chunks import HEAD_ROWS, Chunk
from edgewise.ingest.tables.numbers import MISSING, as_array, parse, split_units
from edgewise.store.folder import Array
from edgewise.store.splits import TEST, TRAIN, UNUSED, VALIDATION

MOST_SPELLINGS = 10_000
BOOLEANS = {"false": 0, "true": 1}
_PLAIN = r"^(-?\d{1,7}(\.\d+)?([eE][-+]?\d+)?)?$"
_PARTS = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "dev"), VALIDATION),
    **dict.fromkeys(("test", "testing"), TEST),
    **dict.fromkeys(("", "none", "na", "nan"), UNUSED),
}


def _tidied(text: pa.StringArray) -> pa.StringArray:
    return pc.utf8_normalize(pc.utf8_trim_whitespace(text), "NFC")


def folded(words: list[str]) -> list[str]:
    """Categories ignore letter case. By way of capitals, so that ß meets SS."""
    return [word.upper().casefold() for word in _tidied(pa.array(words, pa.string())).to_pylist()]


def _given(chunk: Chunk, column: int) -> pa.StringArray:
    return pc.if_else(chunk.is_missing(column), "", chunk.text(column))


def split_of(chunk: Chunk, column: int) -> Array:
    cells = pc.utf8_lower(_tidied(_given(chunk, column)))
    places = as_array(pc.index_in(cells, pa.array(list(_PARTS))).fill_null(-1))
    chunk.refuse(places < 0, column, "but must be train, validation, test or empty")
    return np.array(list(_PARTS.values()), np.int8)[places]


def is_a_split(categories: list[str]) -> bool:
    parts = {_PARTS.get(word) for word in folded(categories)}
    return None not in parts and TRAIN in parts and len(parts - {UNUSED}) > 1


class Column:
    """It sees every chunk once, and can then encode them."""

    def __init__(self, number: int, name: str, is_categorical: bool, most_numbers: int) -> None:
        """It remembers the spellings of up to `most_numbers` numbers."""
        self.number, self.name, self.is_categorical = number, name, is_categorical
        self._most_numbers, self._numbers, self._words = most_numbers, 0, 0
        self._is_whole, self._has_leading_zeros = True, False
        self._has_other_mark = True  # in all its words, which are numbers but for that
        self._first_word: InputError | None = None
        self._cells: pa.StringArray | None = pa.array([], pa.string())  # None if too many

    def see(self, chunk: Chunk) -> None:
        if not self.is_categorical:
            self._see_numbers(chunk)
        if self._cells is not None:
            cells = pa.concat_arrays([self._cells, _given(chunk, self.number).unique()]).unique()
            has_numbers = self._numbers > self._words == 0 and not self._are_codes()
            most = self._most_numbers if has_numbers else MOST_SPELLINGS
            self._cells = cells if len(cells) <= most + len(MISSING) else None

    def _see_numbers(self, chunk: Chunk) -> None:
        values, is_word = chunk.parsed(self.number)
        self._words += int(is_word.sum())
        if self._has_other_mark and is_word.any():
            amounts, _ = split_units(chunk.text(self.number).filter(pa.array(is_word))[:HEAD_ROWS])
            by_point, by_comma = (parse(amounts, mark).is_word for mark in ".,")
            own = by_point if chunk.spelling.decimal == "." else by_comma
            self._has_other_mark = bool((own & (by_point != by_comma)).all())
        if self._first_word is None and is_word.any():
            cause = "among numbers; fix it, or pass --missing or --categorical"
            if self._has_other_mark:
                mark = chunk.spelling.decimal
                cause = f"but the decimal mark is {mark!r}; pass --decimal or --categorical"
            try:
                chunk.refuse(is_word, self.number, cause)
            except InputError as error:
                self._first_word = error
        given = values[np.isfinite(values)]
        self._numbers += len(given)
        self._is_whole = self._is_whole and bool((given == np.floor(given)).all())
        if self._is_whole and len(given) and not self._has_leading_zeros:
            is_padded = pc.match_substring_regex(chunk.text(self.number), r"^\s*0\d+\s*$")
            self._has_leading_zeros = bool(pc.any(is_padded).as_py())

    def _are_codes(self) -> bool:
        return self._is_whole and self._has_leading_zeros

    def is_numeric(self) -> bool:
        if self._are_codes():
            return False
        if self._first_word is not None and (self._words <= self._numbers or self._has_other_mark):
            raise self._first_word
        return self._numbers > 0 and self._words == 0

    @cached_property
    def _truths(self) -> Array | None:
        """For each distinct cell 0, 1 or NaN, if they are false and true."""
        if self._cells is None or self.is_categorical or self._numbers or not self._words:
            return None
        keys = folded(self._cells.to_pylist())
        is_boolean = all(key in BOOLEANS or key in MISSING for key in keys)
        return np.array([BOOLEANS.get(key, np.nan) for key in keys]) if is_boolean else None

    def is_quantity(self) -> bool:
        """As a feature. False and true are 0 and 1 there, but a label keeps its words."""
        return self.is_numeric() or self._truths is not None

    def values(self, chunk: Chunk) -> Array:
        if self._truths is None:
            return chunk.parsed(self.number).values
        return self._truths[self._places(chunk)]

    def _places(self, chunk: Chunk) -> Array:
        return as_array(pc.index_in(_given(chunk, self.number), self._cells))

    def is_plain(self) -> bool:
        """Whether its numbers tell how they were spelled, as those of dates and prices do not."""
        return self._cells is None or pc.all(pc.match_substring_regex(self._cells, _PLAIN)).as_py()

    def spelled(self, ignores_case: bool) -> Spelled | None:
        """Its distinct words in order, and what `codes` needs. None if there are too many."""
        if self._cells is None:
            return None
        cells = pc.utf8_trim_whitespace(self._cells).to_pylist()
        exact = [""] * len(cells) if ignores_case else _tidied(self._cells).to_pylist()
        keys = list(zip(folded(cells), exact, strict=True))
        missing = MISSING if self._are_codes() and (ignores_case or not self._words) else ("",)
        first = dict(zip(keys[::-1], cells[::-1], strict=True))
        places = {key: i for i, key in enumerate(sorted(k for k in first if k[0] not in missing))}
        codes = np.array([places.get(key, -1) for key in keys], np.int16)
        return Spelled([first[key] for key in places], codes)

    def codes(self, chunk: Chunk, spelled: Spelled) -> Array:
        """-1 for an empty cell."""
        return spelled.codes[self._places(chunk)]
