"""The rules that choose one trial of a search, for each method, variant and seed. No jax."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from jaxdgp.results.metrics import selected_by
from jaxdgp.results.record import PlannedRun
from jaxdgp.results.rows import TARGET_ORACLE

SOURCE_VALIDATION = "source_validation"
LEAVE_ONE_SOURCE_OUT = "leave_one_source_out"
# What a run that holds a source out scores on that source's validation split.
HELD_OUT_ACCURACY = "accuracy/held_out"
# The metric that each rule maximises.
RULES = {
    SOURCE_VALIDATION: "accuracy/val",
    LEAVE_ONE_SOURCE_OUT: HELD_OUT_ACCURACY,
    TARGET_ORACLE: "accuracy/ood",
}


class Choice(NamedTuple):
    """The outcome of one search.

    Attributes:
      runs: all of the search's runs.
      selected: None if no trial could be scored.
      score: the selected trial's.
      trials: how many were compared.
      left_out: the runs that have no result, and so kept their trial from being compared.
    """

    runs: tuple[PlannedRun, ...]
    selected: PlannedRun | None
    score: float | None
    trials: int
    left_out: tuple[str, ...]


def select(
    runs: Sequence[PlannedRun], metrics: Mapping[str, Mapping[str, float]], rule: str
) -> list[Choice]:
    """The best trial of each search; of equals, the first.

    Args:
      runs: a study's runs. Without a search, each is the one trial of its own.
      metrics: the values of each finished run, by its name.
      rule: one of `RULES`.
    """
    searches: dict[tuple[str, str, int], list[PlannedRun]] = {}
    for run in runs:
        searches.setdefault((run.method, run.searched_variant, run.seed), []).append(run)
    return [_choose(members, metrics, rule) for members in searches.values()]


def _score(values: Mapping[str, float], metric: str) -> float:
    return values.get(selected_by(values, metric), math.nan)


def _choose(
    runs: Sequence[PlannedRun], metrics: Mapping[str, Mapping[str, float]], rule: str
) -> Choice:
    trials = sorted((run for run in runs if run.held_out is None), key=lambda run: run.trial or 0)
    if len(trials) == 1 and trials[0].name in metrics:
        return Choice(tuple(runs), trials[0], metrics[trials[0].name].get(RULES[rule]), 1, ())
    scored, left_out = [], []
    for trial in trials:
        judges = [trial]
        if rule == LEAVE_ONE_SOURCE_OUT:
            folds = [run for run in runs if run.trial == trial.trial and run.held_out is not None]
            judges = folds or judges
        scores = {run.name: _score(metrics.get(run.name, {}), RULES[rule]) for run in judges}
        # A mean over the folds that happen to be there would favour a trial that lost a hard one.
        lacking = [name for name, score in scores.items() if math.isnan(score)]
        if trial.name not in metrics and trial.name not in lacking:
            lacking.append(trial.name)
        left_out += lacking
        if not lacking:
            scored.append((math.fsum(scores.values()) / len(scores), trial))
    score, best = max(scored, key=lambda pair: pair[0]) if scored else (None, None)
    return Choice(tuple(runs), best, score, len(scored), tuple(left_out))
