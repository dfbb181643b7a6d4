"""Matrix Market files."""

import io
import re
from pathlib import Path

from edgewise.ingest.files import InputError, Matrix, Scratch, open_bytes, reading

_CHUNK_LETTERS = 1 << 22
_REAL = r"-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_MATRIX_VALUES = {"pattern": "", "integer": r"-?\d+", "real": _REAL, "double": _REAL}


def load_matrix(path: Path, scratch: Scratch) -> Matrix:
    """SciPy reads a tidy copy. It would drop whatever follows a number, as in 1,5."""
    import scipy.io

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
                wanted = wanted if is_blank else entry
                copy.write("%\n" if is_blank else block)
            copy.write("\n")
        return scipy.io.mmread(str(scratch("matrix")))
