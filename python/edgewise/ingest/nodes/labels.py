"""What is to be predicted."""

import re
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgewise.ingest.features.blocks import Spelled
from edgewise.ingest.files import InputError
from edgewise.ingest.nodes.columns import BOOLEANS, MOST_SPELLINGS, folded
from edgewise.store.folder import Array, Writer

# A column of whole numbers with more distinct values is taken for a quantity.
_MOST_NUMBERED_CLASSES = 200
_MOST_CLASSES = MOST_SPELLINGS
_NO_NUMBER = ("na", "n/a", "#n/a", "nan", "null")
_WHOLE = re.compile(r"([-+]?\d{1,300})([.,]0*)?")


class Labels(NamedTuple):
    """Whole numbers may be classes or a quantity, so they are both."""

    name: str | None
    classes: list[str] | None
    codes: Array | None  # -1 for none
    values: Array | None  # NaN for none


def _numbered_classes(cells: Spelled, values: Array) -> tuple[list[str], Array] | None:
    """By their digits, since floats would merge long ones."""
    numbers = np.full(len(cells.words) + 1, np.nan)
    numbers[cells.codes] = values
    if (numbers % 1 > 0).any():
        return None
    names: dict[int, str] = {}
    keys: list[int | None] = []
    for word, number in zip(cells.words, numbers, strict=False):
        digits = _WHOLE.fullmatch(word)
        if digits and digits[2] and float(digits[1]) != number:  # The mark is for thousands.
            digits = None
        keys.append(key := None if np.isnan(number) else int(digits[1] if digits else number))
        if key is not None:
            names.setdefault(key, digits[1] if digits else word)
    if len(names) > _MOST_NUMBERED_CLASSES:
        return None
    places: dict[int | None, int] = {key: i for i, key in enumerate(sorted(names))}
    codes = np.array([*(places.get(key, -1) for key in keys), -1])
    return [names[key] for key in sorted(names)], codes[cells.codes]


def _without_gaps(cells: Spelled) -> Spelled:
    """Among whole numbers or truth values NA is no class, even if they are categories."""
    is_kept = np.array([word.lower() not in _NO_NUMBER for word in cells.words])
    kept = list(compress(cells.words, is_kept))
    if not kept or not all(_WHOLE.fullmatch(word) or word.lower() in BOOLEANS for word in kept):
        return cells
    return Spelled(kept, np.append(np.where(is_kept, is_kept.cumsum() - 1, -1), -1)[cells.codes])


def _refuse_two_cases(path: Path, name: str, classes: list[str]) -> None:
    keys = folded(classes)
    for i in range(1, len(keys)):
        if keys[i - 1] == keys[i]:
            raise InputError(
                f"{path}: {name} has both {classes[i - 1]!r} and {classes[i]!r}; spell them alike, "
                f"or pass --categorical {name} if they are two classes"
            )


def refuse_gap_as_class(path: Path, labels: Labels) -> None:
    """For a file that has no way to tell a missing value from the word NA."""
    for word in labels.classes or ():
        if word.lower() in _NO_NUMBER:
            raise InputError(
                f"{path}: {labels.name} has {word}, which may mean no label; pass --missing {word} "
                f"if it does, or --categorical {labels.name} if it is a class"
            )


def labels_of_column(
    path: Path, name: str, cells: Spelled | None, values: Array | None, is_forced: bool
) -> Labels:
    """`cells` is None if there are too many, `values` if they are text. `is_forced` by the user."""
    if values is None:
        if cells is None or not 0 < len(cells.words) <= _MOST_CLASSES:
            cause = "no labels" if cells and not cells.words else f"over {_MOST_CLASSES:,} classes"
            raise InputError(f"{path}: {name} has {cause}")
        cells = _without_gaps(cells)
        if not is_forced:
            _refuse_two_cases(path, name, cells.words)
        return Labels(name, cells.words, cells.codes, None)
    classes, codes = (cells and _numbered_classes(cells, values)) or (None, None)
    if classes and np.nanmin(values) == -1 and len(classes) > 1 + (values == 1).any():
        raise InputError(
            f"{path}: {name} has -1, which may mean no label; pass --missing -1 if it does, "
            f"or --categorical {name} if it is a class"
        )
    return Labels(name, classes, codes, values)


def labels_of_array(path: Path, labels: Array, nodes: int) -> Labels:
    if labels.size != nodes or labels.dtype.kind not in "biufU":
        shape = f"{labels.dtype} {list(labels.shape)}"
        raise InputError(f"{path}: its labels are {shape}, not one for each of {nodes:,} nodes")
    labels, codes = labels.ravel(), np.full(nodes, -1)
    if labels.dtype.kind == "U":
        classes, codes[labels != ""] = np.unique(labels[labels != ""], return_inverse=True)
        return Labels(None, classes.tolist(), codes, None)
    values = labels.astype(np.float64)
    if labels.dtype.kind == "i" and values.min() == -1 and (values == 0).any():  # PyG's "no label"
        values[values < 0] = np.nan
    is_given = ~np.isnan(values)
    distinct, codes[is_given] = np.unique(labels[is_given], return_inverse=True)
    if len(distinct) > _MOST_CLASSES or not all(float(each).is_integer() for each in distinct):
        return Labels(None, None, None, values)
    return Labels(None, [str(int(each)) for each in distinct], codes, values)


def write_labels(writer: Writer, path: Path, labels: Labels) -> str:
    name, classes, codes, values = labels
    if name is not None:
        writer.details["label"] = name
    if values is not None:
        given = values[~np.isnan(values)]
        if len(given) == 0 or abs(given).max() > np.finfo(np.float32).max:
            raise InputError(f"{path}: its labels are all missing, or one is not a finite float32")
        writer.add("values", values.astype(np.float32))
        span, unlabelled = f"{given.min():g} to {given.max():g}", len(values) - len(given)
        about_numbers = f"numbers from {span}; {unlabelled:,} nodes unlabelled"
    if classes is None or codes is None:
        return about_numbers
    writer.add("labels", codes.astype(np.int64))
    writer.details["classes"] = classes
    shown = ", ".join(classes[:8]) + ", …" * (len(classes) > 8)
    return f"{len(classes):,} classes ({shown}); {(codes < 0).sum():,} nodes unlabelled"
