"""A file's text, in blocks of whole lines of a bounded length."""

import codecs
import io
import re
from collections.abc import Iterator
from pathlib import Path

from edgewise.ingest.files import LONGEST_LINE, InputError, open_bytes, reading


def _pieces(path: Path, encoding: str | None, size: int, errors: str) -> Iterator[str]:
    with open_bytes(path) as file:
        is_wide = file.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = io.TextIOWrapper(file, "utf-16" if is_wide else encoding or "utf-8", errors)
        yield from iter(lambda: text.read(min(size, LONGEST_LINE)), "")


def _refusal(path: Path, encoding: str | None, letter: str, cause: str) -> InputError:
    line = 1
    for piece in _pieces(path, encoding, 1 << 20, "replace"):
        line += piece.partition(letter)[0].count("\n")
        if letter in piece:
            break
    return InputError(f"{path}, line {line}: {cause}; pass --encoding, such as cp1252")


def blocks(path: Path, encoding: str | None, size: int, start: int = 0) -> Iterator[str]:
    """From line `start` on, about `size` characters at a time, without any BOM."""
    rest = ""
    with reading(path):
        try:
            for piece in _pieces(path, encoding, size, "strict"):
                end = piece.rfind("\n") + 1
                if len(rest) + (piece.index("\n") if end else len(piece)) > LONGEST_LINE:
                    raise InputError(f"{path} has a line of over {LONGEST_LINE:,} characters")
                if "\0" in piece:
                    raise _refusal(path, encoding, "\0", "it has a NUL, so it may be no text")
                block, rest = (rest + piece[:end], piece[end:]) if end else ("", rest + piece)
                *above, block = block.split("\n", start)
                start -= len(above)
                yield re.sub("(?m)^\ufeff", "", block) if "\ufeff" in block else block
        except UnicodeError:
            raise _refusal(path, encoding, "\ufffd", f"it is not {encoding or 'utf-8'}") from None
    if rest and not start:
        yield rest.lstrip("\ufeff") + "\n"
