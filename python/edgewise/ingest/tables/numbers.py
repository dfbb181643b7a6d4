"""Numbers as people write them."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from edgewise.store.folder import Array

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?")

_NUMBER = re.compile(r"[-+\u2212]?(?=[.,]?\d)[\d.,'\u00a0\u202f]+([eE][-+]?\d+)?")
# Either thousands, or three decimals.
_EITHER = r"[1-9]\d{0,2}[%s]\d{3}"
_CURRENCY = "[A-Z]{0,2}[$]|[€£¥₹₩₽₺₪]|USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR|SEK|NOK|DKK|PLN|BRL"
_GAP = "[ \u00a0\u202f]*"
# Accountants put a loss in brackets.
_QUANTITY = (
    f"^(?P<open>[(]?)(?P<sign>[-+\u2212]?)(?P<before>{_CURRENCY}|){_GAP}"
    f"(?P<number>[-+\u2212]?[0-9.,](?:[0-9.,' \u00a0\u202f]*[0-9])?){_GAP}"
    f"(?P<after>{_CURRENCY}|%|)(?P<close>[)]?)$"
)
# Any sign and unit around a number. Without groups to extract, a match is several times as fast.
_BEFORE = f"^[-+\u2212(]*(?:{_CURRENCY})?{_GAP}[-+\u2212]?"
_AFTER = f"{_GAP}(?:{_CURRENCY}|%)?[)]?$"


class Parsed(NamedTuple):
    values: Array  # NaN where there is none
    is_word: Array  # neither a number nor missing


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell)) and cell[-1].isdigit()


def is_word(cell: str) -> bool:
    return not is_number(cell) and cell.lower() not in MISSING


def _proves(cells: pa.StringArray, mark: str) -> bool:
    whole = "[0-9'\u00a0\u202f" + ".,".replace(mark, "") + "]*"
    decimals = rf"{_BEFORE}{whole}[{mark}]\d+(?:[eE][-+]?\d+)?{_AFTER}"
    found = cells.filter(pc.match_substring_regex(cells, decimals))
    return pc.match_substring_regex(found, _BEFORE + _EITHER % mark + _AFTER).false_count > 0


def decimal_mark(rows: list[list[str]]) -> str | None:
    """The mark that these cells prove, if they prove just one."""
    cells = pa.array(rows, pa.list_(pa.string())).flatten()
    proven = [mark for mark in ".," if _proves(cells, mark)]
    return proven[0] if len(proven) == 1 else None


def undecided(text: pa.StringArray, marks: str) -> Array:
    """Which cells, such as 1,234, depend on what these marks mean."""
    pattern = f"^[-+]?{_EITHER % marks}$"
    return as_array(pc.match_substring_regex(pc.utf8_trim_whitespace(text), pattern))


def as_array(values: pa.Array) -> Array:
    return values.to_numpy(zero_copy_only=False)


def parse(text: pa.StringArray, mark: str) -> Parsed:
    if mark == ".":
        try:
            values = as_array(text.cast(pa.float64()))
            return Parsed(values, np.isinf(values))
        except pa.ArrowInvalid:
            pass
    text = pc.replace_substring(pc.utf8_trim_whitespace(text), "\u2212", "-")
    gap = "[" + ("," if mark == "." else ".") + " '\u00a0\u202f]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({gap}\d{{3}})+)"
    pattern = rf"^[-+]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$"
    is_valid = pc.match_substring_regex(text, pattern)
    plain = pc.replace_substring(pc.replace_substring_regex(text, gap, ""), mark, ".")
    values = as_array(pc.if_else(is_valid, plain, "nan").cast(pa.float64()))
    is_missing = pc.is_in(pc.utf8_lower(text), pa.array(MISSING))
    return Parsed(values, ~as_array(pc.or_(is_valid, is_missing)) | np.isinf(values))


def split_units(text: pa.StringArray) -> tuple[pa.StringArray, pa.StringArray]:
    """Each cell without its currency or per cent sign, and that sign, if it has one."""
    found = pc.extract_regex(pc.utf8_trim_whitespace(text), _QUANTITY)
    opening, sign, before, number, after, closing = found.flatten()
    is_paired = pc.equal(pc.binary_length(opening), pc.binary_length(closing))
    units = pc.if_else(is_paired, pc.binary_join_element_wise(before, after, ""), "").fill_null("")
    amounts = pc.binary_join_element_wise(pc.replace_substring(opening, "(", "-"), sign, number, "")
    return pc.if_else(pc.equal(units, ""), text, amounts), units
