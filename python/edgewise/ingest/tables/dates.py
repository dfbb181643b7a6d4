"""Dates and times as people write them, in microseconds since 1970. Without a zone they are UTC."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from edgewise.ingest.tables.numbers import as_array
from edgewise.store.folder import Array

DAY = 86_400_000_000

_SAMPLE = 200
_MAY_BE_DATE = re.compile(r"\d[-/., a-z]+\d\d", re.IGNORECASE)
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july", "august", "september"),
    *("october", "november", "december"),
)
_MONTH_NAMES = [*_MONTHS, *(name[:3] for name in _MONTHS), *(name[:4] for name in _MONTHS)]
_DAY, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<year>\d{4}|\d\d)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_CLOCK = (
    r"(?:(?:t|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<part>\d+))?)?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?)?$"
)
_PLAIN_FORMS = (
    r"^(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    r"^(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4})",
    rf"^{_WEEKDAY}{_DAY}\.?[- /](?P<name>[a-z]+)\.?,?[- /]{_YEAR}",
    rf"^{_WEEKDAY}(?P<name>[a-z]+)\.? {_DAY},? {_YEAR}",
)
# The day and the month may be the other way round.
_DOUBTFUL_FORMS = (
    rf"^(?P<day>\d\d?)/(?P<month>\d\d?)/{_YEAR}",
    r"^(?P<day>\d\d?)-(?P<month>\d\d?)-(?P<year>\d{4})",
)


class Dates(NamedTuple):
    values: Array
    is_date: Array


def is_typed(kind: pa.DataType) -> bool:
    return pa.types.is_temporal(kind) and not pa.types.is_interval(kind)


def of_typed(values: pa.Array) -> Array:
    """A null gives 0."""
    kind = values.type
    whole = values.view(pa.int32() if kind.bit_width == 32 else pa.int64())
    counts = as_array(whole.fill_null(0)).astype(np.int64)
    unit = "D" if pa.types.is_date32(kind) else getattr(kind, "unit", "ms")
    return counts.view(f"m8[{unit}]").astype("m8[us]").view(np.int64)


def _found(text: pa.StringArray, form: str) -> tuple[Array, dict[str, pa.StringArray]]:
    """The rows that have this form, and their fields."""
    matches = pc.extract_regex(text, form + _CLOCK)
    rows, matches = np.flatnonzero(as_array(matches.is_valid())), matches.drop_null()
    return rows, {field.name: matches.field(field.name) for field in matches.type}


def _number(digits: pa.StringArray) -> Array:
    return as_array(pc.utf8_lpad(digits, 1, "0").cast(pa.int64()))


def _moments(fields: dict[str, pa.StringArray]) -> Dates:
    year, day, hour, minute, second, zone_hours, zone_minutes = (
        _number(fields[name])
        for name in ("year", "day", "hour", "minute", "second", "hours", "minutes")
    )
    if "name" in fields:
        place = as_array(pc.index_in(fields["name"], pa.array(_MONTH_NAMES)).fill_null(-1))
        month = np.where(place < 0, 0, place % 12 + 1)
    else:
        month = _number(fields["month"])
    is_short = as_array(pc.binary_length(fields["year"])) == 2
    year = np.where(is_short, (year + 31) % 100 + 1969, year)  # as POSIX has it
    start, end = (
        ((year - 1970) * 12 + month - 1 + i).astype("M8[M]").astype("M8[D]").view(np.int64)
        for i in range(2)
    )
    is_am, is_pm = (as_array(pc.equal(fields["half"], half)) for half in ("am", "pm"))
    is_date = (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start)
    is_date &= (hour <= np.where(is_am | is_pm, 12, 24)) & (minute < 60) & (second <= 60)
    hour = np.where(is_am | is_pm, hour % 12 + 12 * is_pm, hour)
    zone = np.where(as_array(pc.equal(fields["sign"], "-")), -1, 1) * (
        60 * zone_hours + zone_minutes
    )
    part = _number(pc.utf8_rpad(pc.utf8_slice_codeunits(fields["part"], 0, 6), 6, "0"))
    seconds = (60 * hour + minute - zone) * 60 + second
    return Dates((start + day - 1) * DAY + seconds * 1_000_000 + part, is_date)


def _tidied(text: pa.StringArray) -> pa.StringArray:
    return pc.ascii_lower(pc.utf8_trim_whitespace(text))


def proven_order(text: pa.StringArray) -> str | None:
    """What a date such as 31/01/2024 shows about the others."""
    for form in _DOUBTFUL_FORMS:
        _, fields = _found(_tidied(text), form)
        first, second = _number(fields["day"]), _number(fields["month"])
        if len(proofs := np.flatnonzero((first > 12) != (second > 12))):
            return "dmy" if first[proofs[0]] > 12 else "mdy"
    return None


def parse(text: pa.StringArray, order_of: Callable[[Array], str]) -> Dates:
    """`order_of(is_doubtful)` is asked for "dmy" or "mdy" if some cell could be either."""
    for zone in None, "UTC":
        with suppress(pa.ArrowInvalid):
            return Dates(of_typed(text.cast(pa.timestamp("us", zone))), np.ones(len(text), bool))
    text, found = _tidied(text), Dates(np.zeros(len(text), np.int64), np.zeros(len(text), bool))
    for form in *_PLAIN_FORMS, *_DOUBTFUL_FORMS:
        rows, fields = _found(text, form)
        if len(rows) == 0:
            continue
        moments = _moments(fields)
        if form in _DOUBTFUL_FORMS:
            swapped = _moments({**fields, "day": fields["month"], "month": fields["day"]})
            is_doubtful = np.zeros(len(text), bool)
            is_doubtful[rows] = (moments.is_date | swapped.is_date) & (
                moments.values != swapped.values
            )
            if is_doubtful.any() and order_of(is_doubtful) == "mdy":
                moments = swapped
        found.values[rows], found.is_date[rows] = moments
        if found.is_date.all():
            break
    return found


def looks_like_dates(text: pa.StringArray) -> bool:
    """Whether most of the first cells are dates, in either order."""
    sample = text[:_SAMPLE]
    if not any(_MAY_BE_DATE.search(cell) for cell in sample.to_pylist()):
        return False
    is_date = parse(sample, lambda _: "dmy").is_date | parse(sample, lambda _: "mdy").is_date
    return 2 * int(is_date.sum()) > len(sample)
