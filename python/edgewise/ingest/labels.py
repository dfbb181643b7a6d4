"""What is to be predicted."""

from pathlib import Path

import numpy as np

from edgewise.ingest.datasets import Bundle
from edgewise.ingest.files import InputError
from edgewise.ingest.nodes import Labels
from edgewise.store.folder import Writer

# A column of whole numbers with more distinct values is taken for a quantity.
MOST_NUMBERED_CLASSES = 200


def write_labels(writer: Writer, path: Path, found: Labels, most_classes: int) -> str:
    """Whole numbers may be classes or a quantity, so they are stored as both."""
    labels, classes = found
    if classes is None:
        given = ~np.isnan(labels)
        distinct, codes = np.unique(labels[given], return_inverse=True)
        if len(distinct) == 0 or abs(distinct).max() > np.finfo(np.float32).max:
            raise InputError(f"{path}: its labels are all missing, or one is not a finite float32")
        writer.add("values", labels.astype(np.float32))
        if len(distinct) > most_classes or (distinct != distinct.round()).any():
            span = f"{distinct[0]:g} to {distinct[-1]:g}"
            return f"numbers from {span}; {(~given).sum():,} nodes unlabelled"
        classes, labels = [str(int(value)) for value in distinct], np.full(len(labels), -1)
        labels[given] = codes
    writer.add("labels", labels.astype(np.int64))
    writer.details["classes"] = classes
    shown = ", ".join(classes[:8]) + ", …" * (len(classes) > 8)
    return f"{len(classes):,} classes ({shown}); {(labels < 0).sum():,} nodes unlabelled"


def labels_of(bundle: Bundle, nodes: int) -> Labels:
    labels = np.asarray(bundle.labels)
    if labels.size != nodes or labels.dtype.kind not in "biufU":
        shape = f"{labels.dtype} {list(labels.shape)}"
        raise InputError(
            f"{bundle.path}: its labels are {shape}, not one for each of {nodes:,} nodes"
        )
    if labels.dtype.kind == "U":
        classes, codes = np.unique(labels.ravel(), return_inverse=True)
        return Labels(codes, classes.tolist())
    values = labels.ravel().astype(np.float64)
    if labels.dtype.kind == "i" and values.min() == -1 and (values == 0).any():  # PyG's "no label"
        values[values < 0] = np.nan
    return Labels(values, None)
