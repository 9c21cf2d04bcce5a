"""A table's columns to features, as `datasets.tabular.features` turns them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxdgp.datasets.tabular.features import LIMIT
from jaxdgp.datasets.tabular.kinds import spelling
from jaxdgp.errors import InputError
from jaxdgp.export.graph import OUTPUT, Graph
from jaxdgp.export.spellings import category_pattern, exact_pattern
from jaxdgp.tables.table import MISSING

# The input of a model that was trained on an array, whose columns have no names.
FEATURES = "features"


def add_table(graph: Graph, encoding: Mapping[str, Any], width: int, standardise: bool) -> str:
    """Declares a table's inputs, and returns their ``[n, width]`` features.

    Args:
      standardise: if false, numbers stay as they are given, and a blank stays NaN.
    """

    def encoded(numbers: str) -> str:
        wanted = standardise and "numbers" in encoding
        return _standardised(graph, numbers, encoding["numbers"]) if wanted else numbers

    if not encoding.get("columns"):
        return encoded(graph.input(FEATURES, np.float32, [width]))
    if OUTPUT in encoding["columns"]:
        raise InputError(
            f"The column '{OUTPUT}' has the name of the exported model's output. Rename it, and "
            "train again."
        )
    levels, numbers = encoding["categories"], encoding["numbers"]["columns"]
    for column in encoding["columns"]:
        graph.input(column, object if column in levels else np.float32, [1])
    parts = [encoded(graph("Concat", *numbers, axis=1))] if numbers else []
    parts += [_one_hot(graph, column, levels[column]) for column in levels]
    return graph("Concat", *parts, axis=1)


def _standardised(graph: Graph, numbers: str, encoding: Mapping[str, Any]) -> str:
    median, mean, scale = (np.array(encoding[key], float) for key in ("median", "mean", "scale"))
    filled = graph("Where", graph("IsNaN", numbers), median, graph.cast(numbers, np.float64))
    scores = graph.cast(graph("Mul", graph("Sub", filled, mean), scale), np.float32)
    return graph("Clip", scores, np.float32(-LIMIT), np.float32(LIMIT))


def _one_hot(graph: Graph, column: str, levels: Sequence[str]) -> str:
    matches = []
    for level in levels:
        match = graph("RegexFullMatch", column, pattern=category_pattern(level))
        # Na may be a category, and NA is a blank all the same.
        if blanks := [cell for cell in MISSING if spelling(cell) == level]:
            is_blank = graph("RegexFullMatch", column, pattern=exact_pattern(blanks))
            match = graph("And", match, graph("Not", is_blank))
        matches.append(match)
    return graph.cast(graph("Concat", *matches, axis=1), np.float32)
