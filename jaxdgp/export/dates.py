"""Dates and times from text to days, as `data.tabular.dates` reads them.

ONNX cannot parse text, but it can match it. So each bit of each digit is asked for in turn: a cell
stops matching when that digit may only be one without the bit.
"""

import functools
from collections.abc import Iterator

import numpy as np

from jaxdgp.data.tabular import dates
from jaxdgp.export.graph import Graph
from jaxdgp.export.spellings import padded

_DIGIT, _NEVER = r"\d", r"[^\s\S]"
# The days from 1 March to the first of each month. A leap day then ends its year.
_SINCE_MARCH = np.array([306, 337, 0, 31, 61, 92, 122, 153, 184, 214, 245, 275], float)
_MARCH_OF_YEAR_0 = -719_468


def _bits(field: str) -> Iterator[tuple[int, str]]:
    """Each bit's worth, and the field's expression for the values that lack it."""
    if words := dates.WORDS.get(field):
        for bit in (1 << shift for shift in range(len(words).bit_length())):
            lacking = (word for value, word in enumerate(words, 1) if not value & bit)
            yield bit, "|".join(lacking) or _NEVER
        return
    parts = dates.NUMBERS[field].split(_DIGIT)
    for place in range(1, len(parts)):
        for bit in (1, 2, 4, 8):
            others = "".join(str(digit) for digit in range(10) if not digit & bit)
            before, after = _DIGIT.join(parts[:place]), _DIGIT.join(parts[place:])
            yield bit * 10 ** (len(parts) - 1 - place), f"{before}[{others}]{after}"


def add_days(graph: Graph, column: str, kind: str) -> str:
    """``float64`` ``[n, 1]``, with NaN for text that is not of the kind."""

    def op(operator: str, *values: str | float) -> str:
        first, second, *rest = (v if isinstance(v, str) else np.float64(v) for v in values)
        return functools.reduce(
            functools.partial(graph, operator), rest, graph(operator, first, second)
        )

    def unmatched(**fields: str) -> str:
        pattern = padded(dates.pattern(kind, dates.FIELDS | fields))
        return graph("Not", graph("RegexFullMatch", column, pattern=pattern))

    def has(field: str) -> str:
        return graph.cast(unmatched(**{field: _NEVER}), np.float64)

    @functools.cache
    def value(field: str) -> str:
        worths, patterns = zip(*_bits(field), strict=True)
        bits = graph("Concat", *(unmatched(**{field: each}) for each in patterns), axis=1)
        return graph("MatMul", graph.cast(bits, np.float64), np.array(worths, float)[:, None])

    def at_most(number: str, limit: float) -> str:
        return graph.cast(op("LessOrEqual", number, limit), np.float64)

    is_blank, hour = unmatched(), value("hour")
    afternoon = op("Mul", op("Sub", value("half"), 1), 12)
    of_twelve = op("Add", graph("Mod", hour, np.float64(12), fmod=1), afternoon)
    hour = graph("Where", op("Greater", value("half"), 0), of_twelve, hour)
    minutes = op("Add", op("Mul", hour, 60), value("minute"))
    if kind == dates.TIMES:
        days = op("Mul", value("days"), op("Sub", 1, op("Mul", value("minus"), 2)))
    else:
        zone = op("Add", op("Mul", value("zone_hour"), 60), value("zone_minute"))
        minutes = op("Sub", minutes, op("Mul", zone, op("Sub", 3, op("Mul", value("sign"), 2))))
        late = op("Mul", at_most(value("short_year"), dates.LAST_SHORT_YEAR), 100)
        short = op("Mul", has("short_year"), op("Add", value("short_year"), late, 1900))
        month = op("Add", value("month"), value("name"))
        year = op("Sub", op("Add", value("year"), short), at_most(month, 2))
        leaps = [graph("Floor", op("Div", year, each)) for each in (4, 100, 400)]
        place = graph("Clip", op("Sub", month, 1), np.float64(0), np.float64(11))
        first = graph("Gather", _SINCE_MARCH + _MARCH_OF_YEAR_0, graph.cast(place, np.int64))
        days = op("Add", op("Mul", year, 365), op("Sub", leaps[0], leaps[1]), leaps[2], first)
        days = op("Add", days, op("Sub", value("day"), has("day")))
        is_blank = op("Or", is_blank, op("Greater", month, 12), op("Less", month, 1))
    seconds = op("Add", op("Mul", minutes, 60), value("second"))
    days = op("Add", days, op("Div", seconds, dates.SECONDS_A_DAY))
    return graph("Where", is_blank, np.float64(np.nan), days)
