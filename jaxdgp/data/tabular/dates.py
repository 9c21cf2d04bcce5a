"""Dates and times as days since 1970. An exported model reads them by the same expressions."""

import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxdgp.data.tables.table import Table, shown
from jaxdgp.errors import InputError

# The kinds. Plain dates start with the year or name their month, which the next two may as well.
DATES, DAY_FIRST, MONTH_FIRST, TIMES = "dates", "dates, day first", "dates, month first", "times"
ORDERS = {"dmy": DAY_FIRST, "mdy": MONTH_FIRST}
# As in spreadsheets, the year 29 is 2029 and the year 30 is 1930.
LAST_SHORT_YEAR = 29
SECONDS_A_DAY = 86_400

_SHORT, _TWO = r"(?:\d)?\d", r"\d\d"
NUMBERS = {
    "year": r"\d\d\d\d",
    "short_year": _TWO,
    "month": _SHORT,
    "day": _SHORT,
    "days": r"(?:(?:(?:(?:\d)?\d)?\d)?\d)?\d",
    "hour": _SHORT,
    "minute": _TWO,
    "second": _TWO,
    "zone_hour": _TWO,
    "zone_minute": _TWO,
}
# A word counts as its place here, from 1. A field that a cell lacks is 0.
WORDS = {
    "name": (
        *("jan(?:uary)?", "feb(?:ruary)?", "mar(?:ch)?", "apr(?:il)?", "may", "june?", "july?"),
        *("aug(?:ust)?", "sep(?:t|tember)?", "oct(?:ober)?", "nov(?:ember)?", "dec(?:ember)?"),
    ),
    "half": (r"a\.?m\.?", r"p\.?m\.?"),
    "sign": (r"\+", "-"),
    "minus": ("-",),
}
FIELDS = NUMBERS | {name: "|".join(words) for name, words in WORDS.items()}

_CLOCK = r"{hour}:{minute}(?::{second}(?:[.,]\d+)?)?\s*{half}?"
_AT = (
    rf"(?:(?:t|:|,?\s+){_CLOCK}" + r"\s*(?:z|utc|gmt)?(?:{sign}{zone_hour}(?::?{zone_minute})?)?)?"
)
_YEAR = "(?:{year}|{short_year})"
_PLAIN = (
    "{year}[-/.年]{month}[-/.月]{day}日?" + _AT,
    "{year}-{month}",
    "{day}(?:st|nd|rd|th)?[-/. ]*{name}[-/., ]*" + _YEAR + _AT,
    "{name}[. ]*{day}(?:st|nd|rd|th)?,? +{year}" + _AT,
    "{name}[-,. ]*{year}",
)
LAYOUTS = {
    DATES: _PLAIN,
    DAY_FIRST: (*_PLAIN, "{day}[-/.] ?{month}[-/.] ?" + _YEAR + _AT),
    MONTH_FIRST: (*_PLAIN, "{month}[-/.] ?{day}[-/.] ?" + _YEAR + _AT),
    TIMES: (_CLOCK, r"{minus}?{days} days?(?:,? \+?" + _CLOCK + ")?"),
}
SHORT_YEARS = r"\d\d?([-/.] ?\d\d?[-/.] ?|[-/. ]*[a-z]+[-/., ]*)\d\d(\D.*)?"
# A column with fewer different dates among other text is one of categories.
_FEW_DATES = 10
_SAMPLE = 2_000
# In days: the years 1850 to 2150. Outside them lie codes for a blank, and what only looks a date.
_LIKELY = (-43_829, 65_744)


def pattern(kind: str, fields: Mapping[str, str] = FIELDS) -> str:
    """Matches the cells of a kind whose ``fields`` are as given. It is in the syntax of RE2."""
    groups = {name: f"(?:{each})" for name, each in fields.items()}
    return f"(?i:{'|'.join(layout.format_map(groups) for layout in LAYOUTS[kind])})"


_ANY = "|".join(map(pattern, (DAY_FIRST, TIMES)))


def _fields(cells: pa.Array, kind: str) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Each field's value, -1 where a cell lacks it; and which cells have one of the layouts."""
    fields, found = {name: np.full(len(cells), -1) for name in FIELDS}, np.zeros(len(cells), bool)
    groups = {name: f"(?P<{name}>{each})" for name, each in FIELDS.items()}
    for layout in LAYOUTS[kind]:
        parts = pc.extract_regex(cells.filter(~found), f"(?i)^{layout.format_map(groups)}$")
        rows = np.flatnonzero(~found)[parts.is_valid().to_numpy(zero_copy_only=False)]
        found[rows], parts = True, parts.drop_null()
        for field in parts.type:
            texts = parts.field(field.name).dictionary_encode()
            values = [_value(field.name, text) for text in texts.dictionary.to_pylist()]
            fields[field.name][rows] = np.array(values, int)[texts.indices.to_numpy()]
    return fields, found


def _value(field: str, text: str) -> int:
    if field in NUMBERS or not text:
        return int(text or -1)
    return next(n for n, word in enumerate(WORDS[field], 1) if re.fullmatch(word, text, re.I))


def to_days(cells: list[str], kind: str) -> np.ndarray:
    """NaN for a cell that is not of the kind, or names a day that does not exist."""
    given, sound = _fields(pa.array(cells, pa.string()), kind)
    value = {name: np.maximum(each, 0) for name, each in given.items()}
    days = np.where(value["minus"], -value["days"], value["days"])
    if kind != TIMES:
        short = given["short_year"]
        year = np.where(short < 0, value["year"], short + 1900 + 100 * (short <= LAST_SHORT_YEAR))
        month, day = value["month"] + value["name"], np.abs(given["day"])
        months = (12 * (year - 1970) + month - 1).astype("datetime64[M]")
        dates = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
        sound &= (month >= 1) & (month <= 12) & (dates.astype("datetime64[M]") == months)
        days = dates.astype(int)
    hour = np.where(value["half"], value["hour"] % 12 + 12 * (value["half"] - 1), value["hour"])
    zone = (60 * value["zone_hour"] + value["zone_minute"]) * (3 - 2 * value["sign"])
    seconds = 60 * (60 * hour + value["minute"] - zone) + value["second"]
    sound &= (value["minute"] < 60) & (value["second"] <= 60)
    return np.where(sound, days + seconds / SECONDS_A_DAY, np.nan)


def _filled(table: Table, column: str) -> np.ndarray:
    # As MySQL and pandas write no date.
    return ~(table.blank_numbers(column) | table.matches(column, r"0000-00-00[ 0:]*|nat"))


def read_dates(table: Table, column: str, kind: str) -> np.ndarray:
    """A column's days, with NaN for a blank. Any other cell is refused."""
    cells, codes = table.distinct(column)
    filled, days = _filled(table, column), to_days(cells, kind)[codes]
    if kind == DATES and np.isnan(days[filled]).any():
        days = to_days(cells, _order(table, column, None, "Write them as 2024-12-31."))[codes]
    for row in np.flatnonzero(filled & np.isnan(days)):
        raise InputError(
            f"Found {shown(cells[codes[row]])} on {table.where(row, column)}, in a column of "
            f"{kind}. Mend it, or leave it blank."
        )
    return np.where(filled, days, np.nan)


def holds_dates(table: Table, column: str, rows: np.ndarray) -> str | None:
    """`TIMES`, or `DATES` in any order, if that is what the ``rows`` mostly hold."""
    if (typed := table.typed(column)).has_numbers:
        return TIMES if typed.declared == TIMES else None
    if not table.matches(column, _ANY).any():
        return None
    rows = rows[_filled(table, column)[rows]]
    cells = typed.text.take(rows[:: len(rows) // _SAMPLE + 1]).to_pylist()
    days = np.fmin(to_days(cells, DAY_FIRST), to_days(cells, MONTH_FIRST))
    for kind, each in ((DATES, days), (TIMES, to_days(cells, TIMES))):
        distinct = np.unique(each[~np.isnan(each)])
        is_likely = 2 * np.sum((distinct > _LIKELY[0]) & (distinct < _LIKELY[1])) >= len(distinct)
        share = np.mean(~np.isnan(each)) if cells else 0
        if is_likely and (share == 1 or (share > 0.5 and len(distinct) > _FEW_DATES)):
            return kind
    return None


def date_kind(table: Table, column: str, order: str | None) -> str:
    """Of a column of dates. ``order`` is a key of `ORDERS`, for cells that do not settle it."""
    if not table.matches(column, r"\d\d?[-/.] ?\d\d?[-/.].*").any():
        return ORDERS.get(order or "", DATES)
    return _order(table, column, order, "Set data.dates to dmy or mdy.")


def _order(table: Table, column: str, order: str | None, advice: str) -> str:
    cells, codes = table.distinct(column)
    by_day, by_month = (to_days(cells, kind)[codes] for kind in (DAY_FIRST, MONTH_FIRST))
    only_day, only_month = (
        np.isnan(by_month) > np.isnan(by_day),
        np.isnan(by_day) > np.isnan(by_month),
    )

    def first(rows: np.ndarray) -> str:
        return f"{shown(cells[codes[rows.argmax()]])} on {table.where(rows.argmax(), column)}"

    if only_day.any() and only_month.any():
        raise InputError(
            f"The day comes first in {first(only_day)}, and the month in {first(only_month)}. "
            "Write all dates in one way."
        )
    if only_day.any() or only_month.any():
        return DAY_FIRST if only_day.any() else MONTH_FIRST
    if order is None and (differs := np.abs(by_day - by_month) > 0).any():
        raise InputError(
            f"Day and month cannot be told apart in {first(differs)}, nor by any other cell of "
            f"the column. {advice}"
        )
    return ORDERS[order or "dmy"]
