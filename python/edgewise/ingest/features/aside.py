"""What features do not tell of their files, kept so that another run can encode them its way."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from edgewise.ingest.features.blocks import Spelled
from edgewise.ingest.features.encoder import Encoder
from edgewise.store.folder import Array, Writer
from edgewise.store.manifest import Origin

# Any rows of a column that had to be shifted are far by this wider measure.
_SLACK = 2


class Aside:
    """Each array has a row for each thing that is kept, which is made only when it is written."""

    def __init__(self, encoders: Sequence[Encoder], dtype: np.dtype[np.floating]) -> None:
        self._dtype = dtype
        self._numbers: list[Callable[[], Array]] = []
        self._codes: list[Callable[[], Array]] = []
        self._missing: list[Callable[[], Array]] = []
        self._words: list[list[str]] = []
        self.origins = [origin for encoder in encoders for origin in self._origins(encoder)]

    def _keep_numbers(self, encoder: Encoder, column: int) -> int:
        self._numbers.append(partial(_by_node, encoder, column))
        return len(self._numbers) - 1

    def _keep_words(self, encoder: Encoder, spelled: Spelled) -> int:
        rows = encoder.row_of
        self._codes.append(lambda: np.where(rows < 0, -1, spelled.codes[rows]))
        self._words.append(spelled.words)
        return len(self._codes) - 1

    def _keep_missing(self, is_missing: Callable[[], Array]) -> int:
        self._missing.append(lambda: np.packbits(is_missing(), bitorder="little"))
        return len(self._missing) - 1

    def _origins(self, encoder: Encoder) -> Iterator[Origin]:
        block = encoder.block
        shared = Origin(
            name="", kind="array", features=encoder.width, end=block.end, prefix=block.prefix
        )
        if block.kind != "lists" and len(block.nodes) < len(encoder.row_of):
            shared["missing"] = self._keep_missing(lambda: encoder.row_of < 0)
        is_lossy = encoder.widths == 0
        if block.rows.dtype.itemsize > self._dtype.itemsize or block.rows.dtype.kind in "iu":
            is_lossy |= encoder.survey.is_far(_SLACK) & (not block.is_narrow)
        if block.kind != "table":
            shared["kind"] = block.kind
            shared["numbers"] = {
                block.names[c]: self._keep_numbers(encoder, c)
                for c in np.flatnonzero(is_lossy).tolist()
            }
            yield shared
            return
        for name in block.free_text:
            yield Origin(name=name, kind="category", features=0, end=block.end, prefix=block.prefix)
        has_gaps = np.zeros(len(block.names), bool)
        for part in block.chunks(len(block.nodes)):
            has_gaps |= np.isnan(block.rows[part]).any(0)
        for column, name in enumerate(block.names):
            origin = shared.copy()
            origin.update({"name": name, "kind": "number", "features": int(encoder.widths[column])})
            if column in block.categories:
                origin["kind"] = "category"
                if not origin["features"]:
                    spelled = Spelled(block.categories[column], block.rows[:, column])
                    origin["words"] = self._keep_words(encoder, spelled)
            elif is_lossy[column]:
                origin["numbers"] = {name: self._keep_numbers(encoder, column)}
            elif has_gaps[column]:
                origin["missing"] = self._keep_missing(partial(_gaps, encoder, column))
            if column in block.spellings:
                origin["words"] = self._keep_words(encoder, block.spellings[column])
            yield origin

    def write(self, writer: Writer) -> None:
        for name, dtype, rows in (
            ("aside_numbers", np.float64, self._numbers),
            ("aside_codes", np.int16, self._codes),
            ("aside_missing", np.uint8, self._missing),
        ):
            if rows:
                writer.stream(name, dtype, (make() for make in rows), (len(rows), -1))
        if self._words:
            writer.add("aside_words", np.frombuffer(json.dumps(self._words).encode(), np.uint8))


def _by_node(encoder: Encoder, column: int) -> Array:
    (values,) = encoder.block.columns(encoder.row_of.clip(0), np.array([column]))
    return np.where(encoder.row_of < 0, np.nan, values)


def _gaps(encoder: Encoder, column: int) -> Array:
    return np.isnan(_by_node(encoder, column))
