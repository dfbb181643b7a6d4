"""Writing the features of every file side by side, dense or sparse as their numbers suggest."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from edgewise.ingest.features.aside import Aside
from edgewise.ingest.features.blocks import Block, as_dense, check_width
from edgewise.ingest.features.encoder import Encoder
from edgewise.ingest.features.leaks import Target
from edgewise.ingest.files import row_ranges
from edgewise.store.folder import Array, Writer
from edgewise.store.manifest import Encoding
from edgewise.store.splits import TRAIN, split_by_time, split_of_nodes

_NARROWEST_SPARSE, _FULLEST_SPARSE = 64, 1 / 8


def _is_past(arrays: Mapping[str, Array], nodes: int) -> Array:
    """Which nodes are no later than the last one for training."""
    times = arrays.get("node_times")
    if times is None:
        return np.ones(nodes, bool)
    if "labels" in arrays or "values" in arrays:
        split = split_of_nodes(arrays, 0)
    else:
        split = arrays["split"] if "split" in arrays else split_by_time(times)
    training = times[split == TRAIN]
    return times <= (training if len(training) else times).max()


def _target(writer: Writer, arrays: Mapping[str, Array], is_past: Array) -> Target | None:
    name, classes = writer.details.get("label"), writer.details.get("classes")
    classes = classes if isinstance(classes, list) else []
    labels = arrays.get("values")
    if labels is not None and len(np.unique(labels[~np.isnan(labels)])) < len(classes):
        labels = None  # They are codes, too long for float32.
    is_numeric = labels is not None
    if labels is None:
        if "labels" not in arrays:
            return None
        labels = np.where(arrays["labels"] >= 0, arrays["labels"], np.nan)
    labels = np.where(is_past, labels.astype(np.float64), np.nan)
    return Target(name if isinstance(name, str) else None, labels, is_numeric, classes)


def _write_dense(
    writer: Writer,
    encoders: Sequence[Encoder],
    ids: pa.LargeStringArray,
    dtype: np.dtype[np.floating],
) -> None:
    width = sum(encoder.width for encoder in encoders)

    def parts() -> Iterator[Array]:
        for nodes in row_ranges(len(ids), width):
            dense = [as_dense(encoder.rows(nodes, ids, False)) for encoder in encoders]
            yield np.concatenate(dense, 1) if len(dense) > 1 else dense[0]

    writer.stream("features", dtype, parts(), (len(ids), width))


def _write_sparse(writer: Writer, encoders: Sequence[Encoder], ids: pa.LargeStringArray) -> None:
    from scipy import sparse

    ptr, spool = np.zeros(len(ids) + 1, np.int64), writer.scratch("feature_values")
    held = sum(e.nonzeros_in_a_row() if e.block.is_sparse else e.width for e in encoders)

    def columns() -> Iterator[Array]:
        with spool.open("wb") as values:
            for nodes in row_ranges(len(ids), int(held)):
                found = (encoder.rows(nodes, ids, True) for encoder in encoders)
                parts = [sparse.csr_matrix(rows.astype(np.float32, copy=False)) for rows in found]
                rows = sparse.hstack(parts, "csr") if len(parts) > 1 else parts[0]
                rows.eliminate_zeros()
                rows.sort_indices()
                ptr[nodes.start + 1 : nodes.stop + 1] = ptr[nodes.start] + rows.indptr[1:]
                values.write(rows.data.data)
                yield rows.indices

    writer.stream("feature_columns", np.int32, columns(), (-1,))
    writer.add("feature_ptr", ptr)
    values = np.memmap(spool, np.float32, "r") if ptr[-1] else np.empty(0, np.float32)
    writer.add("feature_values", values)


def _by_place(values: Sequence[Array]) -> dict[str, float]:
    joined = np.concatenate(values)
    return {str(place): float(joined[place]) for place in np.flatnonzero(joined)}


@np.errstate(over="ignore", invalid="ignore")  # A value that is not finite is refused by name.
def write_features(
    writer: Writer, blocks: Sequence[Block], ids: pa.LargeStringArray, float16: bool
) -> list[str]:
    """After the labels, the split and the nodes' times. Returns lines about what it wrote."""
    names = "labels", "values", "split", "node_times"
    arrays = {name: array for name in names if (array := writer.written(name)) is not None}
    is_past = _is_past(arrays, len(ids))
    target = _target(writer, arrays, is_past)
    is_narrow = all(b.is_narrow or len(b.unused) == len(b.names) for b in blocks)
    dtype = np.dtype(np.float16) if float16 or is_narrow else np.dtype(np.float32)
    encoders = [Encoder(block, is_past, target, dtype) for block in blocks]
    used, width = [e for e in encoders if e.width], sum(e.width for e in encoders)
    check_width(blocks[-1].path, width)
    nonzeros = sum(encoder.nonzeros_in_a_row() for encoder in used)
    is_sparse = width >= _NARROWEST_SPARSE and nonzeros <= _FULLEST_SPARSE * width
    lines = [remark for encoder in encoders for remark in encoder.remarks()]
    if used:
        if is_sparse:
            _write_sparse(writer, used, ids)
        else:
            _write_dense(writer, used, ids, dtype)
        writer.details["features"] = [name for encoder in used for name in encoder.names()]
        statistics = np.concatenate([e.statistics() for e in used], 1).astype(np.float32)
        if statistics[0].any() or (statistics[1] != 1).any():
            writer.add("feature_statistics", statistics)
        form = "sparse" if is_sparse else f"as {dtype}"
        lines.insert(0, f"{width:,}, {form}: {'; '.join(e.describe() for e in used)}")
    aside = Aside(encoders, dtype)
    aside.write(writer)
    writer.details["encoding"] = Encoding(
        origins=aside.origins,
        dtype=dtype.name,
        sparse=is_sparse,
        shifts=_by_place([encoder.shifts() for encoder in encoders]),
        fills=_by_place([encoder.fills(is_sparse) for encoder in encoders]),
    )
    return lines
