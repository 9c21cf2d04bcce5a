"""Sorts the models of a study of Bayesian networks by what they are, whatever they are called."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

from jaxdgp.reports import names
from jaxdgp.results.means import Candidate
from jaxdgp.results.metrics import Metric
from jaxdgp.results.rows import Values
from jaxdgp.results.statistics.estimate import Estimate
from jaxdgp.results.study import StudyResults, StudyRun

CAUSAL, ASSOCIATIONAL, TRUE_TABLE = "Causal", "Associational", "True table"
LAPLACE = "Causal, Laplace"


class Data(NamedTuple):
    """What a candidate was trained and tested on. ``task`` is ``network: outcome``."""

    task: str
    rows: int
    noise: float


@dataclasses.dataclass(frozen=True, eq=False)
class Entry:
    """One candidate: its data, its kind of model, its estimates and its runs."""

    data: Data
    model: str
    epsilon: float | None
    values: Values
    runs: list[StudyRun]

    @property
    def label(self) -> str:
        return self.model if self.epsilon is None else f"{self.model} {self.epsilon:g}"


@dataclasses.dataclass(frozen=True, eq=False)
class Entries:
    """A study's candidates. ``base`` is the data from which its sweeps set out."""

    all: list[Entry]
    base: Data

    def get(self, data: Data, model: str, metric: Metric) -> Estimate | None:
        found = (each for each in self.all if (each.data, each.model) == (data, model))
        return next((each.values.get(metric) for each in found), None)

    def _varying(self, field: str, fixed: Data) -> list[Data]:
        found = dict.fromkeys(each.data for each in self.all)
        return [data for data in found if data._replace(**{field: getattr(fixed, field)}) == fixed]

    @property
    def by_task(self) -> list[Data]:
        return self._varying("task", self.base)

    @property
    def by_rows(self) -> list[Data]:
        return sorted(self._varying("rows", self.base))

    @property
    def by_noise(self) -> list[Data]:
        """At whichever size has most levels of noise."""
        starts = (each.data._replace(task=self.base.task) for each in self.all)
        sweeps = [self._varying("noise", start) for start in starts]
        longest = max(sweeps, key=len)
        return sorted(longest)


def sort_entries(study: StudyResults) -> Entries | None:
    """None for any other study, such as one that varies what the paper does not."""
    if study.choices or any(run.dataset["name"] != "bayes_net" for run in study.selected):
        return None
    entries = [_entry(study, key) for key in study.means.candidates]
    if len({(each.data, each.label) for each in entries}) < len(entries):
        return None
    unmoved = (
        each.data
        for each in entries
        if not any(key.startswith("data.") for key in each.runs[0].plan.overrides)
    )
    return Entries(entries, next(unmoved, entries[0].data))


def _entry(study: StudyResults, candidate: Candidate) -> Entry:
    runs = study.runs_of(candidate)
    data, method = runs[0].config["data"], runs[0].config["method"]
    task = runs[0].dataset["title"].replace(" network, predicting ", ": ")
    epsilon = method["epsilon"] if candidate.method == "causal" else None
    model = (
        _causal_model(method) if candidate.method == "causal" else names.method(candidate.method)
    )
    values = study.means.estimates[candidate]
    return Entry(Data(task, data["rows"], data["noise"]), model, epsilon, values, runs)


def _causal_model(method: Mapping[str, Any]) -> str:
    if method["true_table"]:
        return TRUE_TABLE
    if method["epsilon"] is not None:
        return LAPLACE
    extra = f" + {method['extra_parents']}" if method["extra_parents"] else ""
    return ("Learnt" if method["structure"] == "learnt" else CAUSAL) + extra
