"""A file's text, in blocks of whole lines of a bounded length."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from edgewise.ingest.files import LONGEST_LINE, InputError, open_bytes, reading

_AS_NUL = "edgewise.nul"  # Bytes that do not decode are read as NUL, which is no text either.
codecs.register_error(_AS_NUL, lambda error: ("\0", getattr(error, "end", 0)))


@contextmanager
def _opened(path: Path, encoding: str | None) -> Iterator[io.TextIOWrapper]:
    with reading(path), open_bytes(path) as file:
        is_wide = file.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        yield io.TextIOWrapper(file, "utf-16" if is_wide else encoding or "utf-8", _AS_NUL)


def blocks(path: Path, encoding: str | None, size: int, line: int = 0) -> Iterator[str]:
    """From this line on, about `size` characters at a time, without any BOM."""
    with _opened(path, encoding) as text:
        for _ in range(line):
            text.readline()
        while block := text.read(min(size, LONGEST_LINE)) + text.readline(LONGEST_LINE + 1):
            block += "" if block.endswith("\n") else "\n"
            if len(block) - block.rfind("\n", 0, -1) - 2 > LONGEST_LINE:
                raise InputError(f"{path} has a line of over {LONGEST_LINE:,} characters")
            if "\0" in block:
                with _opened(path, encoding) as again:
                    line = next(number for number, each in enumerate(again) if "\0" in each)
                cause = f"it is not {text.encoding} text; pass --encoding, such as cp1252"
                raise InputError(f"{path}, line {line + 1}: {cause}")
            yield re.sub("(?m)^\ufeff", "", block) if "\ufeff" in block else block
