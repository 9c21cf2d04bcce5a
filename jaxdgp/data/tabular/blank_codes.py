"""Numbers such as -9999 that stand for a blank, or for a cap.

An encoding lists them in three ways. ``codes`` and ``blanks`` are pairs of a column's place and a
number: both count as blank, and each of the ``codes`` has a feature too. ``far_codes`` count as
blank in any column in which they would be cut off, since each site has codes of its own.

Codes are compared in float32, which is how an exported model may be given them.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxdgp.data.tabular.kinds import FEWEST_UNITS, LIMIT
from jaxdgp.data.tabular.rare import PerUnit

_REPEATED = [int(digit * count) for count in range(3, 10) for digit in "789"]
_NEGATIVE = (-1, -9, -99, -999, -9999, -99999, -999999, -999.9, -9999.9, -32768)
# In days since 1970: 1 January of the years 1, 1753, 1800 and 1900, the day 0 of spreadsheets,
# and the ends of 2999 and 9999.
_NO_DATE = (-719162, -79257, -62091, -25567, -25568, -25569, 376199, 2932896, 2932897)
FAR_CODES = (*_REPEATED, 997, 998, 9997, 9998, 999.9, 9999.9, *_NEGATIVE, *_NO_DATE)
# These are often real values, so they count only where many units have them.
CANDIDATES = (
    *FAR_CODES,
    *(7, 8, 9, 77, 88, 97, 98, 99, 996, 99.9, 99.99, 999.99),
    *(-2, -3, -4, -5, -6, -7, -8, -77, -88, -97, -98, -777, -888, -998, -99.9),
)


def single(values: Any) -> np.ndarray:
    """As codes are compared."""
    with np.errstate(over="ignore"):
        return np.asarray(values, np.float32)


def standing_apart(held: list[float], low: float, high: float, steps: np.ndarray) -> list[float]:
    """Those of the candidates ``held`` that lie far from a column's other values.

    Args:
      low, high: the range of those values.
      steps: from each of them to the next.
    """
    apart = []
    for code in sorted(held, key=lambda code: max(low - code, code - high)):
        gap = max(low - code, code - high)
        # Where nothing else is negative, it takes less.
        least = 2 * np.median(steps) if code < 0 <= low else max(3 * steps.max(), (high - low) / 2)
        if gap > least:
            apart.append(code)
        else:
            low, high = min(low, code), max(high, code)
    return sorted(apart)


def fit_codes(
    values: np.ndarray, per_unit: PerUnit, named: Sequence[tuple[int, float]]
) -> dict[str, list[Any]]:
    """The entries of an encoding. A code has a feature only if enough units have it."""
    codes, blanks = [], []
    for place, column in enumerate(values.T):
        given, cells = [code for own, code in named if own == place], single(column)
        marked = np.isin(cells, single([*CANDIDATES, *given]))
        held = []
        if marked.sum() >= FEWEST_UNITS:
            marks, units = cells[marked], per_unit.codes[marked]
            held = [
                float(code)
                for code in dict.fromkeys([*CANDIDATES, *given])
                if len(np.unique(units[marks == single(code)])) >= FEWEST_UNITS
            ]
        found, rest = [code for code in held if code in given], ~marked & ~np.isnan(column)
        if others := [code for code in held if code not in given]:
            high = per_unit.tenth_largest(np.where(rest, column, -np.inf))
            low = -per_unit.tenth_largest(np.where(rest, -column, -np.inf))
            if low < high:
                steps = np.diff(np.unique(column[rest & (column >= low) & (column <= high)]))
                found += standing_apart(others, float(low), float(high), steps)
        codes += [[place, code] for code in found]
        blanks += [[place, code] for code in given if code not in found]
    return {"codes": codes, "blanks": blanks}


def code_table(encoding: Mapping[str, Any]) -> np.ndarray:
    """``[columns, most]``: the numbers that count as blank in each column, filled up with NaN."""
    mean, scale = (np.array(encoding["numbers"][key])[:, None] for key in ("mean", "scale"))
    far, pairs = np.array(encoding.get("far_codes", ())), own_codes(encoding)
    table = np.where(np.abs(far - mean) * scale > LIMIT, far, np.nan)
    own = np.full((len(mean), len(distinct := sorted({code for _, code in pairs}))), np.nan)
    for place, code in pairs:
        own[place, distinct.index(code)] = code
    table = single(np.hstack([table, own]))
    return table[:, ~np.isnan(table).all(0)]


def own_codes(encoding: Mapping[str, Any]) -> list[tuple[int, float]]:
    return [(place, code) for key in ("codes", "blanks") for place, code in encoding.get(key, ())]


def without_codes(values: np.ndarray, encoding: Mapping[str, Any]) -> np.ndarray:
    """The numbers with NaN for all that the encoding counts as blank."""
    table = code_table(encoding)
    low, high = (single(end.reduce(values))[:, None] for end in (np.fmin, np.fmax))
    places, within = np.nonzero((table >= low) & (table <= high))
    return blanked(values, list(zip(places, table[places, within], strict=True)))


def blanked(values: np.ndarray, pairs: Sequence[tuple[int, float]]) -> np.ndarray:
    """The numbers with NaN for each pair of a column's place and a code."""
    values = values.copy() if pairs else values
    for place, code in pairs:
        values[single(values[:, place]) == single(code), place] = np.nan
    return values
