"""Attribute inference by query: which value makes the model fit a record's own label best?

Fredrikson et al. (2014). A correlation helps with anyone, so only what the attack gains on members
is a leak (Yeom et al., 2018).
"""

import copy
import dataclasses
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from jaxdgp.errors import InputError
from jaxdgp.evaluation import intervals
from jaxdgp.evaluation.columns import encode, first_rows
from jaxdgp.evaluation.contrasts import Contrast, Sample
from jaxdgp.types import Measure
from jaxdgp.workflows.audits.audit_input import as_text
from jaxdgp.workflows.audits.significance import HypothesisTest, average_test, fewer_units

_MOST_VALUES, _ROWS_A_VALUE = 100, 5


class Guesses(NamedTuple):
    """Codes of each row's true value and of the one named. -1 is a blank, or a tie."""

    truth: np.ndarray
    named: np.ndarray


def guess(
    values: np.ndarray,
    X: Any,
    columns: Iterable[np.ndarray],
    fits: Callable[[Iterable[Any]], np.ndarray],
) -> Guesses | str:
    """The guesses at one attribute, or why there can be none.

    Args:
      columns: those of ``X``. All that follow from the attribute change with it, as one-hot ones.
      fits: from tables like ``X`` to ``[tables, n]``, how well the model fits each row's label.
    """
    text = as_text(values)
    codes, distinct = encode(text)
    most = min(_MOST_VALUES, len(text) // _ROWS_A_VALUE)
    if not 2 <= np.count_nonzero(distinct) <= most:
        return f"The attack needs from 2 to {most} values, and it has {len(distinct):,}."
    first = first_rows(codes)
    follow = [
        index
        for index, column in enumerate(columns)
        if (own := pd.factorize(column)[0]).std() and (own == own[first][codes]).all()
    ]
    if not follow:
        return "No column of X holds it, so there is nothing to try."
    tried = np.flatnonzero(distinct != "")
    try:
        found = fits(_with_cells_of(X, follow, first[code]) for code in tried)
    except (InputError, TypeError) as error:
        cause = type(error.__cause__ or error).__name__
        return f"Trying another value raised {cause}. X may be a pandas frame, an array or a list."
    alone = (found >= found.max(0) - 1e-9).sum(0) == 1
    return Guesses(np.where(text == "", -1, codes), np.where(alone, tried[found.argmax(0)], -1))


def _with_cells_of(X: Any, columns: list[int], row: int) -> Any:
    """A copy in which every row has that row's cells in these columns."""
    if isinstance(X, list | tuple):
        return [[(X[row] if c in columns else own)[c] for c in range(len(own))] for own in X]
    changed = X.tolil(copy=True) if sparse.issparse(X) else copy.deepcopy(X)
    for column in columns:
        if isinstance(X, pd.DataFrame):
            changed.isetitem(column, X.iloc[np.full(len(X), row), column].array)
        else:
            changed[:, column] = changed[row, column]
    return changed.tocsr() if sparse.issparse(X) else changed


def judge_guesses(
    guesses: Mapping[str, Guesses | str], contrast: Contrast | None, classes: np.ndarray
) -> tuple[list[HypothesisTest], list[Measure]]:
    """A test and its figures for each attribute that was guessed on enough rows."""
    tests, measures = [], []
    for name, each in guesses.items():
        if contrast is None or isinstance(each, str):
            continue
        if found := _judge(name, each, contrast, classes):
            tests.append(found[0])
            measures += found[1]
    return tests, measures


def _judge(
    name: str, guesses: Guesses, contrast: Contrast, classes: np.ndarray
) -> tuple[HypothesisTest, list[Measure]] | None:
    """The sides get one mix of classes and values. Nothing is fitted, so both halves count."""
    whole = contrast.whole
    cells = np.stack([whole.strata, classes[whole.rows], guesses.truth[whole.rows]])
    strata = np.unique(cells, axis=1, return_inverse=True)[1]
    sample = dataclasses.replace(whole, strata=strata).take(cells[2] >= 0)
    if not len(sample) or fewer_units(sample) < 2:
        return None
    truth, named = guesses.truth[sample.rows], guesses.named[sample.rows]
    prefix = f"ai/{name}/query"
    members, others = _shares(sample, named == truth)
    wrong = _shares(sample, (named != truth) & (named >= 0))
    shares = {"members": members, "others": others}
    shares |= dict(zip(("members_wrong", "others_wrong"), wrong, strict=True))
    measures = [share.measure(f"{prefix}/{key}") for key, share in shares.items()]
    (own, low, high), (base, least, most) = (np.array(each[1:4]).tolist() for each in measures[:2])
    # Newcombe (1998): the two intervals' distances add in squares.
    below, above = math.hypot(own - low, most - base), math.hypot(high - own, base - least)
    gap = own - base
    p_value = average_test(sample, named == truth)[1]
    test = HypothesisTest(contrast.name, "query", name, own, base, p_value)
    return test, [*measures, Measure(f"{prefix}/advantage", gap, gap - below, gap + above)]


def _shares(sample: Sample, hits: np.ndarray) -> list[intervals.Share]:
    sides = sample.positive, ~sample.positive
    return [intervals.mean(hits[side], sample.units[side], sample.weights[side]) for side in sides]
