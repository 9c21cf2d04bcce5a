"""Gives a study's runs the values that a finished search selected."""

import dataclasses
from collections.abc import Collection

from ml_collections import ConfigDict

from jaxdgp.config.given import changed, flatten
from jaxdgp.config.run import get_config
from jaxdgp.data.tabular.columns import NO_GROUP
from jaxdgp.errors import InputError
from jaxdgp.results.record import FILE, PlannedRun, show
from jaxdgp.results.run import RunResults
from jaxdgp.results.study import StudyResults, StudyRun
from jaxdgp.storage import files
from jaxdgp.workflows.runs.run import dataset_for
from jaxdgp.workflows.studies.per_method import own_settings

# A search on fewer rows, or on another split of them, is still a search on this data.
_SIZES = (
    "seed",
    "canaries",
    "per_domain",
    "rows",
    "val_fraction",
    "test_fraction",
    "keep_copies",
    "canary_copies",
)


class Tuning:
    """The search in the folder that a study's ``tuned_by`` names.

    Attributes:
      kept: the keys that the search drew, and that the study sets itself.
    """

    def __init__(self, folder: str, fixed: Collection[str], base: str) -> None:
        self._fixed, self._base, self.kept = fixed, base, set[str]()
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

    def apply(self, run: PlannedRun, config: ConfigDict) -> PlannedRun:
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
        self._require_same_data(best, config.data, run.name)
        first = self._first_trial(best)
        drawn = {k: v for k, v in best.plan.overrides.items() if k not in first.overrides}
        started, ours = (
            flatten(RunResults(first.folder(self._search.folder)).config),
            flatten(config),
        )
        # A config file set a key for this study if it is neither the search's nor the usual value.
        usual = flatten(get_config(self._base)) if self._base else {}
        usual |= own_settings(self._base, config.method.name)
        given = {*self._fixed, *run.overrides, *changed(usual, changed(started, ours))}
        own = {key for key in drawn if given & {key, f"per_method.{run.method}.{key}"}}
        self.kept |= own
        tuned = {key: value for key, value in drawn.items() if key not in own}
        return dataclasses.replace(run, overrides={**run.overrides, **tuned})

    def _first_trial(self, best: StudyRun) -> PlannedRun:
        first = dataclasses.replace(best.plan, trial=0).variant
        runs = self._search.record.runs
        return next(r for r in runs if (r.method, r.variant) == (best.plan.method, first))

    def _require_same_data(self, best: StudyRun, data: ConfigDict, name: str) -> None:
        """Values chosen on other data suit another task, or were chosen on this study's target."""
        theirs, ours = best.config["data"], data.to_dict()
        sizes = {key: theirs[key] for key in _SIZES if key in ours and key in theirs}
        if ours.get("group", "") is None and theirs.get("group") == NO_GROUP:
            sizes["group"] = NO_GROUP
        ours |= sizes
        if ours["name"] == theirs["name"]:
            dataset = dataset_for(ConfigDict(ours), best.folder)
            if dataset.fingerprint == best.dataset["fingerprint"]:
                return
        keys = sorted(changed(theirs, ours), key=lambda key: key != "name")
        key = next((key for key in keys if not key.endswith("path")), None)
        what = "has other rows than"
        if key is not None:
            what = f"has data.{key}={show(theirs.get(key))}, where it is {show(ours[key])} for"
        raise InputError(f"{self._place} {what} {name}. Search on the same data and domains.")


def _search_of(run: PlannedRun) -> tuple[str, str, int]:
    return run.method, run.searched_variant, run.seed
