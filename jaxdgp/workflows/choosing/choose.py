"""Measures every candidate in two studies, then trains, audits and exports the one it picks."""

import dataclasses
import logging
import tempfile
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxdgp.config.run import continued, resolve
from jaxdgp.data.load import describe, load_dataset
from jaxdgp.errors import InputError
from jaxdgp.progress import silenced
from jaxdgp.reports.choice.card import write_model_card
from jaxdgp.results.choice import (
    CHANCE,
    FINAL,
    MODEL,
    ChoiceResults,
    mark_running,
    read_choice,
    write_choice,
)
from jaxdgp.results.study import StudyResults
from jaxdgp.storage import files
from jaxdgp.storage.digests import digests
from jaxdgp.storage.locks import lock_for
from jaxdgp.types import TARGET_SPLITS
from jaxdgp.workflows.choosing.candidates import ChoicePlan, PlannedCandidate
from jaxdgp.workflows.choosing.continuing import continued_plan
from jaxdgp.workflows.choosing.forecast import forecast
from jaxdgp.workflows.choosing.measure import decide
from jaxdgp.workflows.runs.export import export_run, require_onnx
from jaxdgp.workflows.runs.folder import stored_config
from jaxdgp.workflows.runs.run import Job, Run
from jaxdgp.workflows.runs.train import train
from jaxdgp.workflows.studies.run import run_share
from jaxdgp.workflows.studies.study import Study

_LOG = logging.getLogger(__name__)
_EARLIER = "earlier"


class _Work(NamedTuple):
    plan: ChoicePlan
    sites: Study
    leakage: Study


def rehearse(overrides: Mapping[str, Any], workdir: files.PathLike | None, family: str) -> str:
    """What `choose` would do, and how long it should take. It writes nothing."""
    with tempfile.TemporaryDirectory() as empty:
        work = _prepare(overrides, files.as_path(workdir or empty), family)
        return f"{_outline(work.plan)}\n{forecast(work.sites, work.leakage)}"


def choose(
    overrides: Mapping[str, Any], folder: files.Path, limit: float | None, family: str
) -> ChoiceResults:
    """Fills the folder, and returns what it chose. Calling it again resumes.

    Args:
      overrides: the data's keys, and any others that the user set.
      limit: of the share of members that the best attack finds at 1% false positives.
      family: of the metric to choose by.
    """
    require_onnx()
    plan, sites, leakage = _prepare(overrides, folder, family)
    if limit is not None and limit < CHANCE:
        _LOG.warning("Guessing finds 1% of the records, so no model is within --max-leak.")
    lock = lock_for(files.make_workdir(folder))
    if not lock.acquire():
        raise InputError(f"Another process is at work in {folder}. Wait for it, or stop it.")
    try:
        _LOG.info("%s", _outline(plan))
        if stored := _finished(_Work(plan, sites, leakage), folder, limit, family):
            return stored
        _LOG.info("%s", forecast(sites, leakage))
        mark_running(folder)
        # They would pass for this command's, if it were stopped.
        for name in ("report.html", "candidates.csv"):
            (folder / name).unlink(missing_ok=True)
        for step, study in (("1 of 3: leaving each site out", sites), ("2 of 3: leakage", leakage)):
            _LOG.info("Step %s.", step)
            with silenced("jaxdgp.workflows.studies.run"):
                run_share(study, (0, 1))
        choice = decide(
            plan, StudyResults(sites.folder), StudyResults(leakage.folder), limit, family
        )
        for name in choice.left_out.keys() - plan.left_out.keys():
            _LOG.warning("%s is left out. %s", name, choice.left_out[name])
        choice = _deliver(plan, choice, folder)
        write_choice(folder, choice)
        write_model_card(folder)
        return choice
    finally:
        lock.release()


def _prepare(overrides: Mapping[str, Any], folder: files.Path, family: str) -> _Work:
    """Checks everything that can be checked before training."""
    files.refuse_other_kinds(folder, "choice")
    if files.kind_of(folder) is None:
        for name in (MODEL, FINAL, "report.html", "candidates.csv"):
            if (folder / name).exists():
                raise InputError(f"{folder} holds a {name} of its own. Choose another --workdir.")
    plan = continued_plan(overrides, folder)
    dataset = load_dataset(plan.final_config(plan.candidates[0]).data)
    _LOG.info("%s", describe(dataset))
    with silenced("jaxdgp.workflows.runs.jobs", below=logging.WARNING):
        sites = Study(plan.sites_config(), folder / "sites")
        leakage = Study(plan.leakage_config(), folder / "leakage")
    for job in sites.jobs.values() if family == "auc" else ():
        data = load_dataset(job.config.data)
        counted = np.isin(data.splits, TARGET_SPLITS[data.target_objects])
        if len(set(data.labels[counted & np.isin(data.domains, data.targets)])) < 2:
            raise InputError(
                f"The site '{data.targets[0]}' has one class, and so no AUC. Choose by another "
                "--metric, or leave it out with --config.data.sources."
            )
    return _Work(plan, sites, leakage)


def _finished(
    work: _Work, folder: files.Path, limit: float | None, family: str
) -> ChoiceResults | None:
    """The folder's choice, if it is whole, and is the one that this command would make."""
    plan, studies = work.plan, (work.sites, work.leakage)
    if not all(study.is_finished for study in studies):
        return None
    try:
        stored = read_choice(folder)
        sites, leakage = (StudyResults(study.folder) for study in studies)
        choice = decide(plan, sites, leakage, limit, family)
        if _outcome(stored) != _outcome(choice):
            return None
        candidate = _chosen(plan, choice)
        if candidate and not _final_run(plan, candidate, folder).is_finished():
            return None
    except InputError:
        return None
    names = ["report.html", "candidates.csv", *([MODEL] if candidate else [])]
    found = digests(folder, names)
    return stored if len(found) == len(names) and stored.digests.items() <= found.items() else None


def _outcome(choice: ChoiceResults) -> tuple[Any, ...]:
    names = [each.name for each in choice.candidates]
    return choice.family, choice.limit, choice.seeds, choice.fleet, names, choice.chosen


def _chosen(plan: ChoicePlan, choice: ChoiceResults) -> PlannedCandidate | None:
    return next((each for each in plan.candidates if each.name == choice.chosen), None)


def _final_run(plan: ChoicePlan, candidate: PlannedCandidate, folder: files.Path) -> Run:
    config = continued(plan.final_config(candidate), stored_config(folder / FINAL))
    return Run(Job(candidate.name, resolve(config), folder / FINAL, needs_model=True))


def _outline(plan: ChoicePlan) -> str:
    lines = [f"Candidates, simplest first: {', '.join(each.name for each in plan.candidates)}."]
    return "\n".join(lines + [f"Left out: {name}. {why}" for name, why in plan.left_out.items()])


def _deliver(plan: ChoicePlan, choice: ChoiceResults, folder: files.Path) -> ChoiceResults:
    if (candidate := _chosen(plan, choice)) is None:
        _retire(folder)
        return choice
    try:
        _final_run(plan, candidate, folder).check_folder()
    except InputError:
        _retire(folder)
    _LOG.info("Step 3 of 3: training %s on all sites, auditing and exporting it.", candidate.name)
    with silenced("jaxdgp.workflows.runs.jobs", below=logging.WARNING):
        train(plan.final_config(candidate), folder / FINAL)
    exported = export_run(folder / FINAL, folder / MODEL, trust_code=True)
    return dataclasses.replace(
        choice, inputs=list(exported.inputs), digests=digests(folder, [MODEL])
    )


def _retire(folder: files.Path) -> None:
    """Moves an earlier command's model away, so that nobody takes it for this one's."""
    if held := [folder / name for name in (MODEL, FINAL) if (folder / name).exists()]:
        place = files.set_aside(folder, held, _EARLIER)
        _LOG.warning("The model that an earlier command chose is now in %s.", place)
