"""Matrix Market files."""

import io
import re
from pathlib import Path

from edgewise.ingest import limits
from edgewise.ingest.files import InputError, Matrix, Scratch, open_bytes, reading, refuse_long_runs

_CHUNK_LETTERS = 1 << 22
_BYTES_PER_ENTRY = 16
_REAL = r"-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_MATRIX_VALUES = {
    "pattern": "",
    "integer": r"-?\d+",
    "unsigned-integer": r"\d+",
    "real": _REAL,
    "double": _REAL,
}


def _entries_claimed(path: Path, sizes: str, words: list[str]) -> int:
    """At least, since a symmetric array lists about half of its own."""
    rows, columns, *entries = map(int, sizes.split())
    if max(rows, columns) > limits.MOST_NODES:
        raise InputError(
            f"{path} claims {rows:,} rows and {columns:,} columns, "
            "but a store holds fewer than 2^31 nodes or features"
        )
    if "general" not in words and rows != columns:
        raise InputError(f"{path} is {words[-1]}, but has {rows:,} rows and {columns:,} columns")
    return (
        entries[0] if entries else rows * columns if "general" in words else rows * (rows - 1) // 2
    )


def load_matrix(path: Path, scratch: Scratch) -> Matrix:
    """SciPy reads a tidy copy. It would drop whatever follows a number, as in 1,5."""
    import scipy.io

    refuse_long_runs(path, b"\r\n")
    with reading(path), open_bytes(path) as file:
        encoding = "utf-16" if file.peek(2)[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
        text = io.TextIOWrapper(file, encoding, "replace")
        line, banner = next((i, words) for i, words in enumerate(text, 1) if words.strip())
        words = banner.lower().split()[1:]
        value = next((_MATRIX_VALUES[word] for word in words if word in _MATRIX_VALUES), None)
        if value is None:
            raise InputError(f"{path}, line {line}: the values must be real, integer or pattern")
        entry = value if "array" in words else r"[ \t]+".join(filter(None, [r"\d+", r"\d+", value]))
        wanted = r"\d+([ \t]+\d+){1,2}"  # The sizes come first.
        claimed = 0
        with scratch("matrix").open("w") as copy:
            copy.write(f"%%MatrixMarket {' '.join(words)}\n")
            while block := (text.read(_CHUNK_LETTERS) if wanted is entry else "") + text.readline():
                block = re.sub(r"(?m)^[ \t]*%.*", "", block) if "%" in block else block
                if bad := re.search(rf"(?m)^(?![ \t]*(?:{wanted})?[ \t]*$).+", block):
                    line += 1 + block.count("\n", 0, bad.start())
                    raise InputError(
                        f"{path}, line {line}: {bad[0][:60]!r} does not fit {banner.strip()!r}"
                    )
                line += block.count("\n")
                is_blank = wanted is not entry and not block.strip()
                if wanted is not entry and not is_blank:
                    wanted, claimed = entry, _entries_claimed(path, block, words)
                copy.write("%\n" if is_blank else block)
            copy.write("\n")
        if 2 * claimed > scratch("matrix").stat().st_size:  # Each has a digit and a line end.
            raise InputError(f"{path} claims {claimed:,} entries, more than its lines can hold")
        limits.check_memory(path, claimed, "entries", _BYTES_PER_ENTRY)
        return scipy.io.mmread(str(scratch("matrix")))
