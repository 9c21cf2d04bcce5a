"""Gives a study's runs the values that a finished search selected."""

import dataclasses
from typing import Any

from ml_collections import ConfigDict

from jaxdgp.errors import InputError
from jaxdgp.results.record import FILE, PlannedRun
from jaxdgp.results.study import StudyResults, StudyRun
from jaxdgp.storage import files

# Values chosen on other domains may have been chosen on this study's target.
_SAME_DATA = ("name", "sources", "targets")


class Tuning:
    """The search in the folder that a study's ``tuned_by`` names."""

    def __init__(self, folder: str) -> None:
        self._place = f"tuned_by={folder}"
        self._search = search = StudyResults(files.as_path(folder))
        if not all((search.folder / name).exists() for name in (FILE, "runs.csv")):
            raise InputError(f"{self._place} holds no finished study. Run the search first.")
        if not search.record.has_search:
            raise InputError(f"{self._place} is no search. Run it with --config.search.trials=N.")
        if search.is_oracle:
            raise InputError(
                f"{self._place} selected on the targets. Run it again with "
                "--config.selection=source_validation: no trial is retrained."
            )
        if left := [row.run for row in search.unfinished if row.status != "failed"]:
            raise InputError(f"{self._place} has not finished {left[0]}. Run its command again.")
        self.methods = {run.method for run in search.record.runs}

    def apply(self, run: PlannedRun, data: ConfigDict) -> PlannedRun:
        """``run`` with the values selected for its method, variant and seed, if it was searched."""
        if run.method not in self.methods:
            return run
        wanted = _search_of(run)
        best = next((r for r in self._search.selected if _search_of(r.plan) == wanted), None)
        if best is None:
            raise InputError(
                f"{self._place} selected no trial for {run.name}. Give the search the same "
                "variants and seeds."
            )
        for key in _SAME_DATA:
            theirs, ours = _plain(best.config["data"].get(key)), _plain(data.get(key))
            if theirs != ours:
                raise InputError(
                    f"{self._place} has data.{key}={theirs}, and {run.name} has {ours}. "
                    "Search on the same domains."
                )
        return dataclasses.replace(run, overrides={**run.overrides, **self._drawn(best)})

    def _drawn(self, best: StudyRun) -> dict[str, Any]:
        """What a trial sets beyond trial 0."""
        first = dataclasses.replace(best.plan, trial=0).variant
        runs = self._search.record.runs
        given = next(r for r in runs if (r.method, r.variant) == (best.plan.method, first))
        return {k: v for k, v in best.plan.overrides.items() if k not in given.overrides}


def _search_of(run: PlannedRun) -> tuple[str, str, int]:
    return run.method, run.searched_variant, run.seed


def _plain(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else value
