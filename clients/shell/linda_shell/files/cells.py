"""The text of a cell as a value, and a value as the text of a cell.

A *reading* gives the value of a cell's text, or None if the text is not of its kind. Text that a spreadsheet would run,
or that a reading would take for something else, is written after an apostrophe. `unguarded` removes exactly those
apostrophes, so `'tis` keeps its own.
"""

import math
import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple
from uuid import UUID

from linda.limits import DEFAULT_LIMITS
from linda.match.values.printing import show


class Reading(NamedTuple):
    read: Callable[[str], Any]
    clause: str = ""  # the clause that chooses between this and its rival, and the value that chooses this
    choice: str = ""


def _numbers(point: str, group: str, zeros: bool) -> Callable[[str], Any]:
    """Reads an int or a Decimal. Without `zeros`, 007 and +4930123 are codes and not numbers."""
    grouped = rf"[1-9]\d{{0,2}}(?:[{group} '\u2019\xa0\u202f]\d{{3}})+"
    sign, whole = (r"[-+\u2212]?", r"\d+") if zeros else (r"(?:[-\u2212]|\+(?=.*[.,]))?", r"0|[1-9]\d*")
    spelling = re.compile(rf"({sign})({whole}|{grouped}|(?=[{point}]))([{point}]\d+)?([eE][-+]?\d{{1,3}})?", re.ASCII)

    def read(text: str) -> int | Decimal | None:
        if len(text) < 20 and text.isdigit() and text.isascii() and text[0] != "0":
            return int(text)  # the commonest cell, spared the pattern
        if len(text) > DEFAULT_LIMITS.digits or not (found := spelling.fullmatch(text)):
            return None
        sign, whole, fraction, exponent = found.groups("")
        if not (whole or fraction):
            return None
        digits = sign.replace("\u2212", "-") + (whole if whole.isdigit() else re.sub(r"\D", "", whole))
        if not (fraction or exponent):
            return int(digits)
        number = Decimal(digits + fraction.replace(",", ".") + exponent)
        return number if zeros or math.isfinite(number) else None

    return read


_DIGIT = re.compile(r"\d")
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d.*", re.ASCII)
_MOMENT = re.compile(
    r"(\d{1,4})([-/.])(\d\d?)\2(\d{1,4})(?:,? (\d\d?):(\d\d)(?::(\d\d))?(?:\s?([AaPp])[Mm])?)?", re.ASCII
)


_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:size]: number for number, name in enumerate(_MONTHS.split(), 1) for size in (3, None)}
_DAY_MONTH = re.compile(r"(?P<day>\d\d?)[ -](?P<month>[a-zA-Z]+)[ -](?P<year>\d{4})", re.ASCII)
_MONTH_DAY = re.compile(r"(?P<month>[a-zA-Z]+) (?P<day>\d\d?), (?P<year>\d{4})", re.ASCII)


def _moment(day_first: bool, text: str) -> date | None:
    """A date or datetime. The year has four digits, and with dots the day comes before the month."""
    with suppress(ValueError):
        if named := _DAY_MONTH.fullmatch(text) or _MONTH_DAY.fullmatch(text):
            return date(int(named["year"]), _MONTH_NUMBERS.get(named["month"].lower(), 0), int(named["day"]))
        if not (found := _MOMENT.fullmatch(text)):
            return datetime.fromisoformat(text) if _ISO.fullmatch(text) else None
        first, mark, second, third, hour, minute, seconds, half = found.groups()
        if len(first) == 4:
            day = date(int(first), int(second), int(third))
        elif len(third) == 4:
            day = date(int(third), *map(int, (second, first) if day_first or mark == "." else (first, second)))
        else:
            return None
        if hour is None:
            return day
        hours = int(hour) % 12 + 12 * (half in "Pp") if half else int(hour)
        return datetime(day.year, day.month, day.day, hours, int(minute), int(seconds or 0))
    return None


def _truth(text: str) -> bool | None:
    return {"true": True, "false": False}.get(text.lower())


def _rival_numbers(zeros: bool) -> tuple[Reading, ...]:
    return tuple(Reading(_numbers(point, group, zeros), "decimal", point) for point, group in (".,", ",."))


NUMBERS = _rival_numbers(zeros=True)
MOMENTS = Reading(partial(_moment, True), "dates", "dmy"), Reading(partial(_moment, False), "dates", "mdy")
TRUTH = Reading(_truth)
INFERRED = (*_rival_numbers(zeros=False), *MOMENTS, TRUTH)


def is_text(cell: str) -> bool:
    """Whether no reading has a value for the cell."""
    text = cell.strip()
    return all(each.read(text) is None for each in (INFERRED if _DIGIT.search(text) else (TRUTH,)))


def _needs_guard(text: str) -> bool:
    bare = text.lstrip("'")
    # Spreadsheets look past spaces, and some take the full-width signs for the plain ones.
    first = next((char for char in bare if char.isprintable() and not char.isspace()), "")
    return not first or bare[0] in "\t\r\n" or unicodedata.normalize("NFKC", first) in "=+-@" or not is_text(bare)


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _needs_guard(cell[1:]) else cell


def written(value: Any) -> Any:
    """A canonical value for `csv.writer`, which leaves numbers bare and quotes the rest."""
    if value is None or type(value) in (bool, int, Decimal, float):
        # -inf is no number to a spreadsheet, which would run it.
        return f"'{value}" if str(value).lower().startswith(("-i", "-n", "-s")) else value
    if type(value) in (date, datetime, UUID):
        return str(value)
    text = value if type(value) is str else show(value)
    return "'" + text if _needs_guard(text) else text
