"""Says in a line how each column of a table was read. It quotes no value but a common code."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxdgp.data.tabular import blank_codes, kinds
from jaxdgp.data.tabular.raw import Columns


def describe_columns(training: Columns, encoding: Mapping[str, Any]) -> dict[str, str]:
    """By name. An array's columns have none, and only those with codes for a blank get a line."""
    found = {name: f"left out: {why}" for name, why in training.left_out.items()}
    codes = blank_codes.own_codes(encoding)
    for place, values in enumerate(training.numbers.T):
        name, own = training.number_name(place), [code for at, code in codes if at == place]
        parts = [training.kinds.get(name, kinds.NUMBERS), *_blanks(np.isnan(values))]
        if own:
            parts.append(f"with {' and '.join(training.show(place, c) for c in own)} for a blank")
        if not encoding["numbers"]["scale"][place]:
            parts.append("not used, as too few values differ")
        elif encoding["numbers"]["limit"][place] < kinds.LIMIT:
            parts.append("kept small, as few rows have it")
        if training.names or own:
            found[name] = ", ".join(parts)
    for name, cells in training.categories.items():
        kind, count = training.kinds[name], len(encoding["categories"][name])
        parts = [kind if kind == kinds.FLAGS else f"{kind} ({count:,})"]
        parts += _blanks(cells == "") + ([] if count else ["not used, as every value is rare"])
        found[name] = ", ".join(parts)
    return found


def _blanks(blank: np.ndarray) -> list[str]:
    return [f"{min(max(blank.mean(), 0.01), 0.99):.0%} blank"] if blank.any() else []
