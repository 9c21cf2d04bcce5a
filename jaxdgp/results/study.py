"""A study's results, as its folder holds them."""

import dataclasses
import functools
import json
from typing import Any, NamedTuple

from jaxdgp.results import rows
from jaxdgp.results.errors import StoredErrors, read_errors
from jaxdgp.results.margins import Margins
from jaxdgp.results.means import Candidate, Means, average
from jaxdgp.results.record import PlannedRun, Record, join, part, read_record
from jaxdgp.results.run import RunResults
from jaxdgp.storage import files, formats


@dataclasses.dataclass(frozen=True, eq=False)
class StudyRun(RunResults):
    """A run that has results in its study."""

    plan: PlannedRun
    candidate: Candidate


class Trials(NamedTuple):
    """The means of every trial of a search, selected or not, and a run of each."""

    means: Means
    runs: dict[Candidate, StudyRun]


@dataclasses.dataclass(frozen=True, eq=False)
class StudyResults:
    """A study's folder, after its runs were gathered.

    Attributes:
      gathered: its record and its results by run, from a caller that has them at hand.
    """

    folder: files.Path
    gathered: tuple[Record, dict[str, list[rows.ResultRow]]] | None = None

    @functools.cached_property
    def record(self) -> Record:
        return self.gathered[0] if self.gathered else read_record(self.folder)

    @functools.cached_property
    def config(self) -> dict[str, Any]:
        path = self.folder / "config.json"
        return formats.read_config(path) if path.exists() else {}

    @functools.cached_property
    def unfinished(self) -> list[rows.StatusRow]:
        listed = rows.read_rows(self.folder / "runs.csv", rows.StatusRow)
        return [row for row in listed if row.status != "finished"]

    @functools.cached_property
    def choices(self) -> list[rows.SelectedRow]:
        """The trial that each search selected. Empty for a study without a search."""
        path = self.folder / "selected.csv"
        return rows.read_rows(path, rows.SelectedRow) if self.record.has_search else []

    @property
    def is_oracle(self) -> bool:
        return self.record.selection == rows.TARGET_ORACLE

    @property
    def budgets(self) -> list[float]:
        return self.config.get("budgets", [])

    @property
    def in_turn(self) -> bool:
        """Whether it leaves each domain out in turn."""
        return any(run.target is not None for run in self.record.runs)

    @functools.cached_property
    def _rows(self) -> dict[str, list[rows.ResultRow]]:
        if self.gathered is not None:
            return {name: each for name, each in self.gathered[1].items() if each}
        by_run: dict[str, list[rows.ResultRow]] = {}
        for row in rows.read_results(self.folder / "results.csv"):
            by_run.setdefault(row.run, []).append(row)
        return by_run

    @functools.cached_property
    def finished(self) -> list[StudyRun]:
        """Every run with results, whether or not a search selected it."""
        return [
            StudyRun(
                run.folder(self.folder),
                run,
                Candidate(run.method, run.searched_variant, self._rows[run.name][0].target),
            )
            for run in self.record.runs
            if run.name in self._rows
        ]

    @functools.cached_property
    def selected(self) -> list[StudyRun]:
        """The runs behind ``summary.csv``."""
        chosen = {choice.run for choice in self.choices}
        return [run for run in self.finished if not chosen or run.plan.name in chosen]

    def runs_of(self, candidate: Candidate) -> list[StudyRun]:
        """A candidate's selected runs; of a mean over targets, those of every target."""
        return [r for r in self.selected if candidate in (r.candidate, r.candidate.over_targets)]

    @functools.cached_property
    def _errors(self) -> dict[str, StoredErrors]:
        return {run.plan.name: read_errors(run.folder) for run in self.finished}

    @property
    def lacks_errors(self) -> bool:
        return not all(each.errors for each in self._errors.values())

    @functools.cached_property
    def means(self) -> Means:
        results = {run.plan.name: self._rows[run.plan.name] for run in self.selected}
        margins = Margins.of_config(self.config)
        return average(self.record.runs, results, self._errors, margins, self.budgets)

    @functools.cached_property
    def trials(self) -> Trials:
        """A trial has the same values for every seed, so it can be averaged as a setting is."""
        apart = {
            run.name: dataclasses.replace(run, setting=join(run.setting, part("trial", run.trial)))
            for run in self.record.runs
        }
        means = average(list(apart.values()), self._rows, self._errors, self.means.margins).headline
        runs = {(r.plan.method, apart[r.plan.name].setting): r for r in reversed(self.finished)}
        return Trials(means, {key: runs[key.method, key.setting] for key in means.candidates})

    @functools.cached_property
    def by_data(self) -> list[Means]:
        """The headline means, grouped by their data. Only those of one group can be rivals."""
        groups: dict[str, list[Candidate]] = {}
        for candidate in self.means.headline.candidates:
            data = {
                json.dumps(item)
                for run in self.runs_of(candidate)
                for item in self.shared_overrides[run.candidate].items()
                if item[0].startswith("data.")
            }
            groups.setdefault(repr(sorted(data)), []).append(candidate)
        return [self.means.only(candidates) for candidates in groups.values()]

    @functools.cached_property
    def shared_overrides(self) -> dict[Candidate, dict[str, Any]]:
        """Those that all trials of a search share."""
        shared: dict[Candidate, dict[str, Any]] = {}
        for run in self.finished:
            own = run.plan.overrides
            so_far = shared.get(run.candidate, own)
            shared[run.candidate] = {k: v for k, v in so_far.items() if own.get(k) == v}
        return shared

    def drawn_overrides(self, run: StudyRun) -> dict[str, Any]:
        """The values that a search drew for a run."""
        shared = self.shared_overrides[run.candidate]
        return {key: value for key, value in run.plan.overrides.items() if key not in shared}
