"""Columns that are the label in disguise.

Only an exact match counts, so a feature that is merely very good stays; and only one that chance
would hardly give, unless the column's name or words betray it too.
"""

from collections.abc import Iterator
from math import lgamma, log
from typing import NamedTuple

import numpy as np

from edgewise.ingest.features.blocks import Block
from edgewise.ingest.features.scaling import Survey
from edgewise.ingest.tables.chunks import simplified
from edgewise.store.folder import Array

_CHANCE = 1e-3  # that some innocent column of a file matches
_SMALLEST_CLASS = 3  # that one column alone can be seen to mark
_SAMPLE = 64
_FEWEST_WHOLE_POINTS, _FEWEST_POINTS = 8, 5  # that show a line
_NEAR_LINE = 0.99  # a squared correlation that is worth a closer look
_MOST_ROUNDING = 0.02  # of a deviation


class Target(NamedTuple):
    """For each node that may be looked at, its label; for the rest, NaN."""

    name: str | None
    labels: Array
    is_numeric: bool
    classes: list[str]


class _Match(NamedTuple):
    surprise: float  # -log of the chance that a shuffled column would match
    is_marker: bool  # of a single class among several


def _log_factorials(counts: Array) -> float:
    return sum(lgamma(count + 1) for count in counts.tolist())


def _match(values: Array, classes: Array) -> _Match | None:
    """If the values are the classes by other names, or tell just one class from the rest."""
    _, codes, sizes = np.unique(values, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        return None
    by_class = np.zeros(classes.max() + 1, np.int64)
    by_class[classes] = codes
    if (by_class[classes] != codes).any():
        return None
    shares = np.bincount(by_class[np.unique(classes)])
    orders = lgamma(len(values) + 1) - _log_factorials(sizes)
    if shares.max() == 1:
        # Groups of one size may swap names, so a column of unique values proves nothing.
        return _Match(orders - _log_factorials(np.bincount(sizes)), False)
    if len(sizes) == 2 and shares.min() == 1:
        is_large = sizes[shares.argmin()] >= _SMALLEST_CLASS
        return _Match((orders - log(shares.sum())) * is_large, True)
    return None


def _rounding(values: Array) -> float:
    """How far they may be from the truth, by their digits and by float32."""
    noise = 2.0**-23 * abs(values).max()
    for digits in range(7):
        if abs(values.round(digits) - values).max() <= noise:
            return noise + 0.5 * 10.0**-digits
    return noise


def _forms(labels: Array) -> Iterator[tuple[Array, Array]]:
    """The label as it is often copied, with its slope."""
    yield labels, np.ones_like(labels)
    for added in (0, 1):
        if labels.min() + added > 0:
            yield np.log(labels + added), 1 / (labels + added)


def _is_on_a_line(values: Array, labels: Array) -> bool:
    for form, steepness in _forms(labels):
        x, y = form - form.mean(), values - values.mean()
        slope = (x @ y) / (x @ x)
        rounding = np.maximum(_rounding(values), abs(slope) * steepness * _rounding(labels))
        rounding *= 1 + 4 / len(x) ** 0.5  # The line is off a little, too.
        if (abs(y - slope * x) < np.minimum(rounding, _MOST_ROUNDING * y.std())).all():
            return True
    return False


def _steady_columns(block: Block, rows: Array, classes: Array, varying: Array) -> Array:
    """Those in which no row differs from the last one of its class."""
    order = classes.argsort(kind="stable")
    is_pair = np.diff(classes[order]) == 0
    earlier, later = rows[order[:-1][is_pair]], rows[order[1:][is_pair]]
    if len(later) == 0:
        return varying[:0]
    if block.is_sparse:
        seen = block.rows[later]
        return np.setdiff1d(seen.indices, (seen != block.rows[earlier]).indices)
    order = later.argsort()  # as they lie on the disk
    for part in block.chunks(len(order)):
        if len(varying) == 0:
            break
        one, other = (block.rows[np.ix_(each[order[part]], varying)] for each in (earlier, later))
        is_given = (one >= 0) & (other >= 0) | ~np.isin(varying, list(block.categories))
        varying = varying[~(((one < other) | (one > other)) & is_given).any(0)]
    return varying


def _straight_columns(block: Block, rows: Array, labels: Array, varying: Array) -> Array:
    """Those that follow the label closely, in a sample that spans it."""
    firsts = np.unique(labels, return_index=True)[1]
    if len(firsts) < 3:
        return varying[:0]
    firsts = firsts[np.linspace(0, len(firsts) - 1, min(_SAMPLE, len(firsts))).astype(int)]
    sample = block.rows[rows[firsts]]
    if block.is_sparse:
        varying = np.flatnonzero(2 * np.bincount(sample.indices) > len(firsts))
    values = sample[:, varying].toarray() if block.is_sparse else sample[:, varying]
    is_given, is_near = ~np.isnan(values), np.zeros(len(varying), bool)

    def centred(columns: Array) -> Array:
        columns = np.where(is_given, columns, np.float64(0)).astype(np.float64)
        return (columns - columns.sum(0) / is_given.sum(0).clip(1)) * is_given

    y = centred(values)
    for form, _ in _forms(labels[firsts]):
        x = centred(form[:, None])
        is_near |= (x * y).sum(0) ** 2 > _NEAR_LINE * (x * x).sum(0) * (y * y).sum(0)
    return varying[is_near]


def _is_alike(block: Block, column: int, target: Target) -> bool:
    """Whether its name holds the label's, or its categories are the classes."""
    if block.kind != "table":
        return False
    label, name = simplified(target.name or ""), block.names[column]
    first = simplified(name.replace("_", " ").replace("=", " ").partition(" ")[0])
    words = {word.casefold() for word in block.categories.get(column, ())}
    is_named = bool(label) and (first == label or (len(label) > 2 and label in simplified(name)))
    return is_named or (len(words) > 1 and words == {name.casefold() for name in target.classes})


def _copies(block: Block, found: Survey, target: Target) -> Iterator[int]:
    rows = np.flatnonzero(~np.isnan(target.labels[block.nodes]))
    if len(rows) < 2:
        return
    labels = target.labels[block.nodes[rows]]
    classes = np.unique(labels, return_inverse=True)[1]
    varying = np.flatnonzero(found.least < found.most)
    straight = _straight_columns(block, rows, labels, varying) if target.is_numeric else varying[:0]
    suspects = np.union1d(_steady_columns(block, rows, classes, varying), straight)
    needed, matches = log(len(block.names) / _CHANCE), {}
    for column, values in zip(suspects.tolist(), block.columns(rows, suspects), strict=True):
        is_text, is_alike = column in block.categories, _is_alike(block, column, target)
        is_given = values >= 0 if is_text else ~np.isnan(values)
        given, own = values[is_given], labels[is_given]
        if column in straight and not is_text:
            is_telling = is_alike or (own % 1 != 0).any()
            fewest = _FEWEST_POINTS if is_telling else _FEWEST_WHOLE_POINTS
            if len(np.unique(own)) >= fewest and _is_on_a_line(given, own):
                yield column
                continue
        # An empty cell may mark a class, too.
        match = _match(given, classes[is_given]) or (_match(values, classes) if is_text else None)
        if match and (is_alike or match.surprise > needed):
            yield column
        if match and match.is_marker:
            matches[column] = match.surprise
    if any(surprise > needed for surprise in matches.values()):
        yield from matches  # The markers of small classes come with those of large ones.


def label_columns(block: Block, found: Survey, target: Target) -> list[int]:
    named = []
    if block.kind == "table" and target.name:
        label = simplified(target.name) or target.name
        named = [i for i, name in enumerate(block.names) if (simplified(name) or name) == label]
    return sorted({*named, *_copies(block, found, target)} - block.unused)
