"""Another store's features, encoded as a run's were."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np
import torch
from torch import Tensor

from edgewise.ingest.features.blocks import as_dense
from edgewise.ingest.features.cells import Cells, Reader, as_matrix, holds_lists
from edgewise.ingest.features.matching import Field, fields_of, origins_by_names, partners
from edgewise.ingest.files import InputError, Matrix
from edgewise.ingest.nodes.columns import folded
from edgewise.ingest.tables.chunks import listed
from edgewise.ops.sparse.pattern import Pattern
from edgewise.store.folder import Array
from edgewise.store.manifest import Encoding, Origin
from edgewise.store.rows import Rows, SparseRows
from edgewise.store.store import Store

_MOST_SHOWN = 3


def _has_lists(origins: Sequence[Origin]) -> bool:
    return any(origin["kind"] == "lists" for origin in origins)


def _by_place(values: dict[str, float], width: int) -> Array:
    out = np.zeros(width)
    out[list(map(int, values))] = list(values.values())
    return out


class Recoding:
    """`statistics` are the run's means and deviations, if it has any."""

    def __init__(
        self,
        store: Store,
        names: Sequence[str],
        encoding: Encoding | None,
        statistics: Array | None,
    ) -> None:
        self.notes: list[str] = []
        own_names, own = store._manifest.get("features") or [], store._manifest.get("encoding")
        self.is_needed = own != encoding or own_names != list(names)
        if not self.is_needed:
            return
        self._path, self._cells, self._width = store.path, Cells(store), len(names)
        self._is_sparse = encoding["sparse"] if encoding else "feature_ptr" in store._arrays
        self._is_half = encoding is not None and encoding["dtype"] == "float16"
        self._shifts = _by_place(encoding["shifts"] if encoding else {}, len(names))
        self._fills = _by_place(encoding["fills"] if encoding else {}, len(names))
        if encoding is None and statistics is not None:
            self._fills = statistics[0]
        # Features that are taken as they are, from place to place, by what marks their gaps.
        self._moves: dict[int | None, list[tuple[int, int]]] = defaultdict(list)
        self._numbers: list[tuple[int, Reader]] = []
        self._categories: list[tuple[Array, Reader]] = []
        origins = encoding["origins"] if encoding else []
        theirs = own["origins"] if own else origins_by_names(own_names, origins, holds_lists(store))
        origins = origins or origins_by_names(names, theirs, _has_lists(theirs))
        self._plan(list(fields_of(names, origins)), list(fields_of(own_names, theirs)))
        self._moved = {mask: np.array(pairs).T for mask, pairs in self._moves.items()}

    def _aligned(self, known: list[Field], offered: list[Field]) -> Iterator[Field]:
        """An array's columns have no names, so only its width tells whether it holds the label."""
        yield from (field for field in offered if field.origin["kind"] != "array")
        for end in (0, 1):
            ours, theirs = (
                [f for f in fields if f.origin["kind"] == "array" and f.origin["end"] == end]
                for fields in (known, offered)
            )
            used = [field.name for field in ours if field.place is not None]
            if not ours or not theirs or len(theirs) == len(ours):
                yield from theirs
                continue
            if len(theirs) != len(used):
                raise InputError(
                    f"{self._path} has an array of {len(theirs):,} features, "
                    f"but the model was trained with one of {len(ours):,}"
                )
            for name, field in zip(used, sorted(theirs, key=lambda f: int(f.name)), strict=True):
                origin = field.origin.copy()
                origin["numbers"] = {} if field.aside is None else {name: field.aside}
                yield Field(name, origin, field.place)

    def _plan(self, known: list[Field], offered: list[Field]) -> None:
        offered = list(self._aligned(known, offered))
        found = partners(known, offered)
        with_lists = {field.origin["end"] for field in offered if field.is_listed}
        with_lists |= {f.origin["end"] for f in compress(known, found) if f.is_listed}
        lacking = []
        for field, partner in zip(known, found, strict=True):
            if field.place is None:
                continue
            if partner is None:
                is_inactive = field.origin["kind"] in ("array", "lists")
                lacking += [field] * (not is_inactive or field.origin["end"] not in with_lists)
            elif field.origin["kind"] == "category":
                self._plan_categories(field, field.place, partner)
            elif (
                partner.place is None
                or partner.aside is not None
                or partner.origin["kind"] == "category"
                or self._shifts[field.place]
            ):
                self._numbers.append((field.place, self._cells.numbers(partner)))
            else:
                self._moves[partner.origin.get("missing")].append((partner.place, field.place))
        if lacking:
            noun = "column" if lacking[0].origin["kind"] in ("number", "category") else "feature"
            names = listed([field.name for field in lacking], _MOST_SHOWN)
            raise InputError(
                f"{self._path} lacks the {noun}{'s' * (len(lacking) > 1)} {names}, "
                "which the model was trained with"
            )
        taken = {partner.place for partner in found if partner}
        self._note_unseen_lists([f for f in offered if f.is_listed and f.place not in taken])

    def _plan_categories(self, field: Field, first: int, partner: Field) -> None:
        cells = self._cells
        words, codes = cells.words(partner) or cells.numbers_as_words(partner, field.categories)
        known = {word: i for i, word in enumerate(folded(list(field.categories)), first)}
        places = np.array([*(known.get(word, -1) for word in folded(list(words))), -1])
        self._categories.append((places, codes))
        if (places[:-1] < 0).any():
            counts = np.bincount(codes(*cells.held) + 1, minlength=len(places))[1:]
            unseen = np.flatnonzero((places[:-1] < 0) & (counts > 0)).tolist()
            self._note(counts[unseen].sum(), f"a {field.name}", [words[i] for i in unseen])

    def _note_unseen_lists(self, fields: list[Field]) -> None:
        names = {field.place: field.name for field in fields if field.place is not None}
        if names:
            is_active = self._cells.held[0][:, list(names)] != 0
            by_field, by_node = (np.asarray(is_active.sum(axis)).ravel() for axis in (0, 1))
            self._note(int((by_node > 0).sum()), "a feature", [*compress(names.values(), by_field)])

    def _note(self, nodes: int, what: str, names: Sequence[str]) -> None:
        if nodes:
            self.notes.append(
                f"{nodes:,} {'node has' if nodes == 1 else 'nodes have'} {what} unseen in "
                f"training, which is ignored: {listed(names, _MOST_SHOWN)}"
            )

    def _parts(self, x: Matrix, nodes: Array) -> Iterator[tuple[Array, Matrix]]:
        """Places among the run's features, and what goes there. They are to be added up."""
        from scipy.sparse import csr_matrix, diags

        for mask, (sources, places) in self._moved.items():
            values = x[:, sources]
            if mask is not None and (is_missing := self._cells.is_missing(mask, nodes)).any():
                values = diags(~is_missing, dtype=np.float32) @ values.astype(np.float32)
                yield (
                    places,
                    csr_matrix(is_missing[:, None]) @ csr_matrix(self._fills[None, places]),
                )
            yield places, values
        for place, read in self._numbers:
            values = read(x, nodes) - self._shifts[place]
            yield np.array([place]), np.where(np.isnan(values), self._fills[place], values)[:, None]
        for by_code, read in self._categories:
            own = by_code[read(x, nodes)]
            places, columns = np.unique(own[own >= 0], return_inverse=True)
            entries = np.ones(len(columns), np.float32), (np.flatnonzero(own >= 0), columns)
            yield places, csr_matrix(entries, (len(nodes), len(places)))

    def _rounded(self, values: Array) -> Array:
        """As the run's store did, but a value too large for that is left alone."""
        if self._is_half:
            fits = abs(values) <= np.finfo(np.float16).max
            values = np.where(fits, np.where(fits, values, 0).astype(np.float16), values)
        return values.astype(np.float32, copy=False)

    def __call__(self, rows: Rows | None, nodes: Tensor) -> Rows:
        """From the store's rows of these nodes, if it has any features."""
        if not self.is_needed and rows is not None:
            return rows
        from scipy.sparse import coo_matrix, csr_matrix

        parts = self._parts(as_matrix(rows, len(nodes)), nodes.numpy())
        shape = len(nodes), self._width
        if not self._is_sparse:
            out = np.zeros(shape, np.float32)
            for places, values in parts:
                out[:, places] += self._rounded(as_dense(values))
            return torch.from_numpy(out)
        entries = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.float32))]
        for places, values in parts:
            part = coo_matrix(values.astype(np.promote_types(values.dtype, np.float32)))
            entries.append((part.row, places[part.col], self._rounded(part.data)))
        row, column, data = map(np.concatenate, zip(*entries, strict=True))
        matrix = csr_matrix((data, (row, column)), shape)
        matrix.eliminate_zeros()
        ptr, columns, stored = map(torch.from_numpy, (matrix.indptr, matrix.indices, matrix.data))
        return SparseRows(Pattern(ptr.long(), columns.int(), self._width), stored)
