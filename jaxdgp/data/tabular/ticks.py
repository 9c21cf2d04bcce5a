"""Questions with several ticks in one cell, such as ``2,5`` or ``cough;fever``."""

import collections
import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jaxdgp.data.tables.table import Table, shown
from jaxdgp.errors import InputError

# The kinds, by what stands between two ticks. Only the first three are found without data.ticks.
MARKS = {f"ticks, split at '{mark}'": mark for mark in ";|,/+ "}
KINDS = {mark: kind for kind, mark in MARKS.items()}
# Between the boxes of a cell once it is read. No spelling of a category holds it.
BETWEEN = "\n"
_SAMPLE = 20_000
# So many different pairs, each with the smaller number first, are no decimals.
_ORDERED_PAIRS = 6


def boxes(cells: pd.Categorical) -> tuple[np.ndarray, pd.Categorical]:
    """The row and the box of each tick. A plain category is a single tick."""
    lists = pc.split_pattern(pa.array(cells.categories, pa.string()), BETWEEN)
    if len(names := lists.flatten()) == len(lists):
        return np.arange(len(cells)), cells
    spelt = pd.Categorical(names.to_pylist())
    ticks = pa.ListArray.from_arrays(lists.offsets, spelt.codes).take(cells.codes)
    rows = ticks.value_parent_indices().to_numpy()
    return rows, pd.Categorical.from_codes(ticks.flatten().to_numpy(), spelt.categories)


def named_kind(table: Table, column: str) -> str:
    """Of a column that is known to hold ticks: by the first mark that it has."""
    held = (mark for mark in KINDS if table.matches(column, f"(?s).*[{mark}].*").any())
    return KINDS[next(held, ";")]


def tick_kind(table: Table, column: str, rows: np.ndarray, fewest: int) -> str | None:
    """The kind, if the ``rows`` hold ticks. A box is common if ``fewest`` of them have it."""
    if (typed := table.typed(column)).has_numbers or not table.matches(column, ".*[;|,].*").any():
        return None
    rows = rows[~table.blank_numbers(column)[rows]]
    counts = collections.Counter(typed.text.take(rows[:: len(rows) // _SAMPLE + 1]).to_pylist())
    if 2 * table.looks_numeric(column, units=True)[rows].sum() > len(rows) and _are_numbers(
        table, column, counts
    ):
        return None
    return next((KINDS[mark] for mark in ";|," if _combine(counts, mark, fewest)), None)


def _combine(counts: Mapping[str, int], mark: str, fewest: int) -> bool:
    """Whether a few boxes combine freely into more cells. The parts of ``Leeds, UK`` do not."""
    lists = {cell: [part.strip() for part in cell.split(mark) if part.strip()] for cell in counts}
    several = {cell: parts for cell, parts in lists.items() if len(parts) > 1}
    ticks: collections.Counter[str] = collections.Counter()
    for cell, parts in lists.items():
        ticks.update(dict.fromkeys(parts, counts[cell]))
    common = {box for box, count in ticks.items() if count >= fewest}
    firsts, lasts = ({parts[end] for parts in several.values()} for end in (0, -1))
    is_free = len(set(map(len, lists.values()))) > 1 or bool(firsts & lasts)
    return (
        is_free
        and sum(counts[cell] for cell in several) >= fewest
        and 2 * sum(ticks[box] for box in common) > ticks.total()
        and len({frozenset(parts) & common for parts in lists.values()} - {frozenset()})
        > len(common)
    )


def _are_numbers(table: Table, column: str, counts: Mapping[str, int]) -> bool:
    """Whether the commas in cells that are mostly numbers are the numbers' own."""
    if not all(re.fullmatch(r"(\d|[1-9]\d)([,;|] ?(\d|[1-9]\d))*", cell) for cell in counts):
        return True
    if not all(re.fullmatch(r"\d+(,\d+)?", cell) for cell in counts):
        return False
    pairs = [tuple(map(int, cell.split(","))) for cell in counts if "," in cell]
    lefts, rights = ({pair[end] for pair in pairs} for end in (0, 1))
    # Nobody ticks a box twice, and a box that is ticked second is also ticked first or alone.
    strays = rights - lefts - {int(cell) for cell in counts if "," not in cell}
    if any(left == right for left, right in pairs) or len(strays) > max(1, len(rights) / 5):
        return True
    if min(len(lefts), len(rights)) < 2 or len(counts) <= len(lefts | rights):
        return True
    if len(pairs) >= _ORDERED_PAIRS and len(lefts) > 2 and all(a < b for a, b in pairs):
        return False
    cell = next(cell for cell in counts if "," in cell)
    raise InputError(
        f"In the column '{column}' of {table.path}, {shown(cell)} may be two ticks, or a number "
        "with a decimal comma. Name the column in data.ticks, or in data.numeric."
    )
