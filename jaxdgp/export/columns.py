"""A table's columns to features, as `data.tabular.features` turns them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxdgp.data.tables.table import MISSING
from jaxdgp.data.tabular import blank_codes, dates, ticks
from jaxdgp.data.tabular.features import EXACT, LONG, SHORT, SHORT_DIGITS, limits
from jaxdgp.data.tabular.kinds import CATEGORIES, CODES, FLAG_OF, FLAGS, spelling
from jaxdgp.errors import InputError
from jaxdgp.export.dates import add_days
from jaxdgp.export.graph import OUTPUT, Graph, integers
from jaxdgp.export.spellings import box_pattern, category_pattern, exact_pattern

# The input of a model that was trained on an array, whose columns have no names.
FEATURES = "features"
# So many deviations from 0, float32's rounding starts to show in a network's probabilities.
_FAR_FROM_ZERO = 500
_LARGEST = np.float64(1e300)


class Numbers(NamedTuple):
    """How each column of numbers enters the file.

    Attributes:
      precision: what its values need.
      wide: whether its input is ``float64``.
      raw: whether it reaches the model as it is given, with NaN for a blank. Only trees take any.
    """

    precision: np.ndarray
    wide: np.ndarray
    raw: np.ndarray


def dated(encoding: Mapping[str, Any]) -> dict[str, str]:
    """The kinds of the columns of dates and times, which the file takes as text."""
    return {name: kind for name, kind in encoding.get("kinds", {}).items() if kind in dates.LAYOUTS}


def plan_numbers(encoding: Mapping[str, Any], has_trees: bool) -> Numbers:
    """A tree tells any two numbers apart, and a network only those that differ by enough."""
    mean, scale = (np.array(encoding["numbers"][key], float) for key in ("mean", "scale"))
    # A private encoding says nothing of digits, but whole numbers of this size have many.
    largest = np.abs(mean) + 3 / np.where(scale > 0, scale, np.inf)
    guess = np.where(largest < 10**SHORT_DIGITS, SHORT, LONG)
    precision = np.array(encoding["numbers"].get("precision", guess), str)
    wide = (precision != EXACT) & (np.abs(mean) * scale > _FAR_FROM_ZERO)
    wide |= has_trees & (precision == LONG)
    wide |= np.isin(encoding["numbers"].get("columns", [""]), list(dated(encoding)))
    if not encoding.get("columns"):  # An array is one input, of one type.
        wide[:] = wide.any()
    return Numbers(precision, wide, has_trees & (precision == SHORT) & ~wide)


def add_table(graph: Graph, encoding: Mapping[str, Any], width: int, plan: Numbers | None) -> str:
    """Declares a table's inputs, and returns their ``[n, width]`` features."""
    if plan is None:
        return graph.input(FEATURES, np.float32, [width])
    types = [np.float64 if wide else np.float32 for wide in plan.wide]
    if not encoding.get("columns"):
        given = graph.cast(graph.input(FEATURES, types[0], [len(types)]), np.float64)
        return _joined(graph, encoding, width, given, plan.raw, [])
    if OUTPUT in encoding["columns"]:
        raise InputError(
            f"The column '{OUTPUT}' has the name of the exported model's output. Rename it, and "
            "train again."
        )
    kinds, days = encoding.get("kinds", {}), dated(encoding)
    numbers = dict(zip(encoding["numbers"]["columns"], types, strict=True))
    for column in encoding["columns"]:
        graph.input(column, object if column in days else numbers.get(column, object), [1])
    one_hot = [
        _one_hot(graph, column, levels, kinds.get(column, CATEGORIES))
        for column, levels in encoding["categories"].items()
        if levels
    ]
    if not numbers and not one_hot:
        raise InputError("This model uses no column. Train it with more data or a larger epsilon.")
    parts = [
        add_days(graph, column, days[column]) if column in days else graph.cast(column, np.float64)
        for column in numbers
    ]
    given = graph("Concat", *parts, axis=1) if parts else ""
    return _joined(graph, encoding, width, given, plan.raw, one_hot)


def _joined(
    graph: Graph,
    encoding: Mapping[str, Any],
    width: int,
    numbers: str,
    raw: np.ndarray,
    one_hot: list[str],
) -> str:
    """The features of the ``float64`` numbers, if any, of the categories, and of the codes."""
    parts, codes = list(one_hot), encoding.get("codes", ())
    if numbers:
        single = graph.cast(numbers, np.float32)
        if (table := blank_codes.code_table(encoding)).size:
            equal = graph("Equal", graph("Unsqueeze", single, integers(2)), table)
            is_code = graph("ReduceMax", graph.cast(equal, np.float32), integers(2), keepdims=0)
            numbers = graph("Where", graph.cast(is_code, bool), np.float64(np.nan), numbers)
        parts.insert(0, _standardised(graph, numbers, encoding["numbers"], raw))
        if codes:
            places, values = zip(*codes, strict=True)
            own = graph("Gather", single, integers(*places), axis=1)
            parts.append(graph.cast(graph("Equal", own, blank_codes.single(values)), np.float32))
    features = graph("Concat", *parts, axis=1)
    spare = width - len(raw) - len(codes) - sum(map(len, encoding.get("categories", {}).values()))
    return graph("Pad", features, integers(0, 0, 0, spare)) if spare else features


def _standardised(graph: Graph, numbers: str, encoding: Mapping[str, Any], raw: np.ndarray) -> str:
    median, mean, scale = (np.array(encoding[key], float) for key in ("median", "mean", "scale"))
    # Infinity times the scale of a constant column would be NaN.
    filled = graph(
        "Clip", graph("Where", graph("IsNaN", numbers), median, numbers), -_LARGEST, _LARGEST
    )
    scores = graph.cast(graph("Mul", graph("Sub", filled, mean), scale), np.float32)
    limit = limits(encoding).astype(np.float32)
    scores = graph("Min", graph("Max", scores, -limit), limit)
    return graph("Where", raw, graph.cast(numbers, np.float32), scores) if raw.any() else scores


def _one_hot(graph: Graph, column: str, levels: Sequence[str], kind: str) -> str:
    matches = []
    for level in levels:
        if kind in ticks.MARKS:
            pattern = box_pattern(level, ticks.MARKS[kind])
        else:
            digits = [digit for digit, flag in FLAG_OF.items() if (flag, kind) == (level, FLAGS)]
            pattern = "|".join(category_pattern(each, kind == CODES) for each in (level, *digits))
        match = graph("RegexFullMatch", column, pattern=pattern)
        # Na may be a category, and NA is a blank all the same.
        if blanks := [cell for cell in MISSING if spelling(cell) == level]:
            is_blank = graph("RegexFullMatch", column, pattern=exact_pattern(blanks))
            match = graph("And", match, graph("Not", is_blank))
        matches.append(match)
    return graph.cast(graph("Concat", *matches, axis=1), np.float32)
