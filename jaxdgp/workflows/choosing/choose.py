"""Measures every candidate in two studies, then trains, audits and exports the one it picks."""

import dataclasses
import logging
import tempfile
from collections.abc import Mapping
from typing import Any

from jaxdgp.data.load import describe, load_dataset
from jaxdgp.errors import InputError
from jaxdgp.progress import silenced
from jaxdgp.reports.choice.card import write_model_card
from jaxdgp.results.choice import (
    CHANCE,
    FINAL,
    MODEL,
    USUAL_LIMIT,
    ChoiceResults,
    mark_running,
    read_choice,
    write_choice,
)
from jaxdgp.results.study import StudyResults
from jaxdgp.storage import files
from jaxdgp.storage.digests import digests
from jaxdgp.storage.swap import locked
from jaxdgp.workflows.choosing.candidates import ChoicePlan
from jaxdgp.workflows.choosing.continuing import asked_before, continued_plan
from jaxdgp.workflows.choosing.final import final_config
from jaxdgp.workflows.choosing.forecast import forecast
from jaxdgp.workflows.choosing.measure import decide, stand_ins
from jaxdgp.workflows.runs.export import export_run, require_onnx
from jaxdgp.workflows.runs.model import load_model
from jaxdgp.workflows.runs.run import Job, Run
from jaxdgp.workflows.runs.train import train
from jaxdgp.workflows.studies.run import run_share
from jaxdgp.workflows.studies.study import Study
from jaxdgp.workflows.studies.workers import at_work, usual_workers

_LOG = logging.getLogger(__name__)
_EARLIER = "earlier"
_PAGES = ("report.html", "candidates.csv")


def rehearse(
    overrides: Mapping[str, Any], workdir: files.PathLike | None, family: str | None
) -> str:
    """What `choose` would do, and how long it should take. It writes nothing."""
    with tempfile.TemporaryDirectory() as empty:
        folder = files.as_path(workdir or empty)
        plan = _plan(overrides, folder, family)
        return f"{_outline(plan)}\n{forecast(*_studies(plan, folder))}"


def choose(
    overrides: Mapping[str, Any], folder: files.Path, limit: float | None, family: str | None
) -> ChoiceResults:
    """Fills the folder, and returns what it chose. Calling it again resumes.

    Args:
      overrides: the data's keys, and any others that the user set.
      limit: of the share of members that the strongest attacker finds at 1% false positives.
      family: of the metric to choose by. Like ``limit``, by default the folder's.
    """
    require_onnx()
    plan = _plan(overrides, folder, family)
    _LOG.info("%s", _outline(plan))
    if stored := _finished(plan, folder, limit):
        return stored
    sites, leakage = _studies(plan, folder)
    if limit is None:
        limit = asked_before(folder).get("limit") or USUAL_LIMIT
    if limit < CHANCE:
        _LOG.warning("Guessing finds 1% of the records, so no model is within --max-leak.")
    with locked(files.make_workdir(folder), "choice"):
        mark_running(
            folder,
            limit=limit,
            family=plan.family,
            every_site=plan.sites.every if plan.sites.unscored else (),
        )
        # They would pass for this command's, if it were stopped.
        for name in _PAGES:
            (folder / name).unlink(missing_ok=True)
        _measure(sites, leakage)
        scores = StudyResults(sites.folder)
        choice = decide(plan, scores, StudyResults(leakage.folder), limit)
        for name in choice.left_out.keys() - plan.left_out.keys():
            _LOG.warning("%s is left out. %s", name, choice.left_out[name])
        choice = _deliver(plan, choice, scores, folder)
        write_choice(folder, choice)
        write_model_card(folder)
        return choice


def _plan(overrides: Mapping[str, Any], folder: files.Path, family: str | None) -> ChoicePlan:
    """Checks the folder, and reads the data."""
    files.refuse_other_kinds(folder, "choice", (MODEL, FINAL, *_PAGES))
    plan = continued_plan(overrides, folder, family)
    data = plan.run_config(plan.candidates[0], plan.on_every_site).data
    _LOG.info("%s", describe(load_dataset(data)))
    return plan


def _studies(plan: ChoicePlan, folder: files.Path, as_stored: bool = False) -> tuple[Study, Study]:
    """Making them checks every run."""
    sites, leakage = plan.study_configs(as_stored)
    with silenced("jaxdgp.workflows.runs.jobs", "jaxdgp.config.given", below=logging.WARNING):
        return Study(sites, folder / "sites"), Study(leakage, folder / "leakage")


def _measure(sites: Study, leakage: Study) -> None:
    """The two studies compile different programs, so each makes good use of cores of its own."""
    leakage.save()
    fleets = list(leakage.jobs.values())
    with silenced("jaxdgp.workflows.studies.run"):
        _LOG.info("Step 1 of 3: leaving each site out.")
        with at_work(leakage.folder, fleets, (0, 1), usual_workers(fleets) - 1):
            run_share(sites, (0, 1))
        _LOG.info("Step 2 of 3: leakage.")
        run_share(leakage, (0, 1), workers=None)


def _finished(plan: ChoicePlan, folder: files.Path, limit: float | None) -> ChoiceResults | None:
    """The folder's choice, if it is whole, and this command asks for nothing else."""
    try:
        stored = read_choice(folder)
        if stored.chosen:
            load_model(folder / FINAL, trust_code=True)
    except InputError:
        return None
    planned = {each.name for each in plan.candidates} - stored.left_out.keys()
    measured = {each.name for each in stored.candidates}
    same = (
        limit in (None, stored.limit)
        and (plan.family, plan.fleet) == (stored.family, stored.fleet)
        and planned <= measured
        and {each.method for each in stored.candidates} <= {c.short_method for c in plan.candidates}
        and not {each.name for each in stored.candidates if each.is_private} - planned
    )
    if not same:
        return None
    sites, leakage = _studies(plan, folder, as_stored=True)
    if not (sites.is_finished and leakage.is_finished) or len(sites.config.seeds) > stored.seeds:
        return None
    names = [*_PAGES, *([MODEL] if stored.chosen else [])]
    found = digests(folder, names)
    return stored if len(found) == len(names) and stored.digests.items() <= found.items() else None


def _outline(plan: ChoicePlan) -> str:
    lines = [f"Candidates: {', '.join(each.name for each in plan.candidates)}."]
    lines += [f"Left out: {name}. {why}" for name, why in plan.left_out.items()]
    lines += [
        f"The site {site} is not scored, but the exported model trains on it. {why}"
        for site, why in plan.sites.unscored.items()
    ]
    return "\n".join(lines)


def _deliver(
    plan: ChoicePlan, choice: ChoiceResults, scores: StudyResults, folder: files.Path
) -> ChoiceResults:
    if choice.chosen is None:
        _retire(folder)
        return choice
    candidate = next(each for each in plan.candidates if each.name == choice.chosen)
    is_private = choice[choice.chosen].is_private
    config, taken = final_config(plan, candidate, stand_ins(scores, choice), is_private)
    try:
        Run(Job(candidate.name, config, folder / FINAL)).check_folder()
    except InputError:
        _retire(folder)
    _LOG.info("Step 3 of 3: training %s on all sites, and exporting it.", candidate.name)
    with silenced("jaxdgp.workflows.runs.jobs", below=logging.WARNING):
        train(config, folder / FINAL)
    exported = export_run(folder / FINAL, folder / MODEL, trust_code=True)
    return dataclasses.replace(
        choice, taken=taken, inputs=list(exported.inputs), digests=digests(folder, [MODEL])
    )


def _retire(folder: files.Path) -> None:
    """Moves an earlier command's model away, so that nobody takes it for this one's."""
    if held := [folder / name for name in (MODEL, FINAL) if (folder / name).exists()]:
        place = files.set_aside(folder, held, _EARLIER)
        _LOG.warning("The model that an earlier command chose is now in %s.", place)
