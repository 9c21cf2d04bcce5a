"""Sorts the arms of a study of Bayesian networks by what they are, whatever they are called."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

from jaxdgp.reports import names
from jaxdgp.reports.estimate import Estimate
from jaxdgp.reports.grid import Arm
from jaxdgp.reports.stored_study import Finished, StoredStudy

CAUSAL, ASSOCIATIONAL, TRUE_TABLE = "Causal", "Associational", "True table"
LAPLACE = "Causal, Laplace"


class Data(NamedTuple):
    """What an arm was trained and tested on. ``task`` is ``network: outcome``."""

    task: str
    rows: int
    noise: float


@dataclasses.dataclass(frozen=True, eq=False)
class Entry:
    """One arm: its data, its kind of model, its estimates and its runs."""

    data: Data
    model: str
    epsilon: float | None
    values: Mapping[str, Estimate]
    runs: list[Finished]

    @property
    def label(self) -> str:
        return self.model if self.epsilon is None else f"{self.model} {self.epsilon:g}"


@dataclasses.dataclass(frozen=True, eq=False)
class Entries:
    """A study's arms. ``base`` is the data from which its sweeps set out."""

    all: list[Entry]
    base: Data

    def get(self, data: Data, model: str, metric: str) -> Estimate | None:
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


def sort_arms(study: StoredStudy) -> Entries | None:
    """None for any other study, such as one whose arms differ in ways that the paper's do not."""
    if study.choices or any(run.stored.dataset["name"] != "bayes_net" for run in study.selected):
        return None
    entries = [_entry(study, arm) for arm in study.grid.arms]
    if len({(each.data, each.label) for each in entries}) < len(entries):
        return None
    unmoved = (
        each.data
        for each in entries
        if not any(key.startswith("data.") for key in each.runs[0].entry["overrides"])
    )
    return Entries(entries, next(unmoved, entries[0].data))


def _entry(study: StoredStudy, arm: Arm) -> Entry:
    runs = study.runs_of(arm)
    stored = runs[0].stored
    data, method = stored.config["data"], stored.config["method"]
    task = stored.dataset["title"].replace(" network, predicting ", ": ")
    epsilon = method["epsilon"] if arm.method == "causal" else None
    model = _causal_model(method) if arm.method == "causal" else names.method(arm.method)
    values = study.grid.estimates[arm]
    return Entry(Data(task, data["rows"], data["noise"]), model, epsilon, values, runs)


def _causal_model(method: Mapping[str, Any]) -> str:
    if method["true_table"]:
        return TRUE_TABLE
    if method["epsilon"] is not None:
        return LAPLACE
    extra = f" + {method['extra_parents']}" if method["extra_parents"] else ""
    return ("Learnt" if method["structure"] == "learnt" else CAUSAL) + extra
