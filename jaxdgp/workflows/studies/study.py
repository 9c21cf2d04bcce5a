"""A study in its folder: its runs as jobs, with those that earlier commands left there."""

import contextlib
import dataclasses
import json
from collections import Counter
from collections.abc import Iterable
from typing import Any

from ml_collections import ConfigDict

from jaxdgp import registry
from jaxdgp.config.given import flatten
from jaxdgp.errors import InputError
from jaxdgp.results.record import FILE, PlannedRun, Record, read_record, write_record
from jaxdgp.results.study import StudyResults
from jaxdgp.storage import files
from jaxdgp.training.runtime import hosts
from jaxdgp.workflows.runs.folder import has_begun
from jaxdgp.workflows.runs.jobs import check, make_job
from jaxdgp.workflows.runs.run import Job
from jaxdgp.workflows.studies import per_method
from jaxdgp.workflows.studies.checks import check_fleet_run
from jaxdgp.workflows.studies.config import resolve_study
from jaxdgp.workflows.studies.gather import read_status
from jaxdgp.workflows.studies.plan import in_working_order, plan, run_config_of
from jaxdgp.workflows.studies.selection import LEAVE_ONE_SOURCE_OUT


def stored_config(folder: files.Path) -> dict[str, Any]:
    """The config of the study that a command would continue there, if it has anything to lose."""
    runs = (run for run in files.entries(folder / "runs") if read_status(run).status != "missing")
    with contextlib.suppress(InputError):
        if not any(map(has_begun, runs)):
            return {}
    return StudyResults(folder).config


class Study:
    """Making one checks every run, and writes nothing.

    Attributes:
      config: resolved.
      jobs: by run name, in the order to work in.
    """

    def __init__(self, config: ConfigDict, workdir: files.PathLike) -> None:
        self.folder = files.as_path(workdir)
        hosts.from_leader(lambda: files.refuse_other_kinds(self.folder, "study"))
        stored = hosts.from_leader(lambda: stored_config(self.folder))
        self.config = resolve_study(config, stored)
        self._planned = plan(self.config)
        self._earlier: list[PlannedRun] = []
        self.jobs = self._jobs(self._planned.runs)
        self._checked = check(list(self.jobs.values()))
        self.adopt_earlier_runs()
        misread = next((each.misread for each in self._checked if each.misread), "")
        if misread and not self.is_finished:
            raise InputError(f"The study in {self.folder} cannot grow. {misread}")
        self._planned = dataclasses.replace(self._planned, advice=self._baseline_advice())

    @property
    def is_finished(self) -> bool:
        """Whether every run was, when it was checked."""
        return all(each.finished for each in self._checked)

    def _jobs(self, runs: Iterable[PlannedRun]) -> dict[str, Job]:
        by_name = {run.name: run for run in runs}
        configs = {name: run_config_of(self.config, run) for name, run in by_name.items()}
        jobs = {}
        for name in in_working_order(list(by_name.values()), configs):
            run = by_name[name]
            attack = run.held_out is None and (run.trial is None or self.config.search.attack_all)
            if run.fleet:
                check_fleet_run(configs[name])
            if (run.fleet or run.trial is not None) and not configs[name].attacks.reference_models:
                configs[name].attacks.reference_models = 0
            jobs[name] = make_job(
                name,
                configs[name],
                run.folder(self.folder),
                variant=run.stored_variant,
                attack=attack,
                fleet=run.fleet,
                snapshots=self.config.snapshots,
            )
        return jobs

    def adopt_earlier_runs(self) -> None:
        """Keeps in the study the finished runs that this config does not list.

        They are checked like its own, so runs of different settings are never averaged together.
        """
        stored = hosts.from_leader(self._read_earlier)
        runs = list(Record.from_json(stored["record"]).runs) if stored else []
        if any(bool(run.fleet) != bool(self.config.fleet) for run in runs):
            held = f"fleets of {runs[0].fleet}" if runs[0].fleet else "runs by seed"
            raise InputError(
                f"{self.folder} holds {held}. A fleet's models train on other rows than a seed's, "
                "so the two are never mixed. Choose another --workdir, or set "
                f"--config.fleet={runs[0].fleet}."
            )
        # An attack is stronger with more references, so all fleets of a study have one size.
        runs = [dataclasses.replace(run, fleet=self.config.fleet) for run in runs]
        for run in runs:
            if run.method not in self.config.per_method:
                settings = flatten(stored["per_method"][run.method])
                self.config.per_method[run.method] = per_method.to_section(settings)
        if runs:
            with per_method.blaming("this folder, earlier runs stay part of the study"):
                jobs = self._jobs(runs)
                self._checked += check(list(jobs.values()))
            self._earlier += runs
            self.jobs |= jobs

    def _read_earlier(self) -> dict[str, Any]:
        if not all((self.folder / name).exists() for name in (FILE, "config.json")):
            return {}
        record = read_record(self.folder)
        sections = StudyResults(self.folder).config.get("per_method", {})
        runs = tuple(
            run
            for run in record.runs
            if run.name not in self.jobs
            and run.method in sections
            and (run.held_out is None or self.config.selection == LEAVE_ONE_SOURCE_OUT)
            and read_status(run.folder(self.folder)).status in _kept(run)
        )
        return {"record": dataclasses.replace(record, runs=runs).to_json(), "per_method": sections}

    @property
    def record(self) -> Record:
        runs, notes = [*self._earlier, *self._planned.runs], list(self._planned.notes)
        if self._earlier:
            notes.append(
                f"{len(self._earlier)} of the {len(runs)} runs come from earlier commands in this "
                "folder. The config lists only those of the latest."
            )
        if self._earlier and any(run.trial is not None for run in runs):
            runs = [dataclasses.replace(run, trial=run.trial or 0) for run in runs]
        tried = Counter(
            (run.method, run.searched_variant, run.seed) for run in runs if run.held_out is None
        )
        if (fewest := min(tried.values())) < (most := max(tried.values())):
            notes.append(f"The searches differ in size, from {fewest} to {most} trials.")
        return dataclasses.replace(self._planned, runs=tuple(runs), notes=tuple(notes))

    def _baseline_advice(self) -> str:
        """Names the plain baselines, if they could take the data and only networks are compared."""
        one_each = {job.config.method.name: job for job in self.jobs.values()}
        for setup in (job.setup() for job in one_each.values()):
            if setup.phases[-1].fit or (
                setup.spec.image and setup.config.model.freeze != "backbone"
            ):
                return ""
        names = registry.built_in("method")
        plain = [name for name in names if hasattr(registry.load("method", name), "model")]
        return (
            "On a table or on frozen features, a plain baseline often beats every network. To add "
            f"them, run the same command with `--config.methods={','.join(plain)}`. Finished runs "
            "stay in the study."
        )

    def save(self) -> None:
        """Writes ``config.json`` and ``study.json``, unless they say the same already."""

        def write() -> None:
            files.make_workdir(self.folder)
            config, stored = self.config.to_dict(), StudyResults(self.folder)
            if (self.folder / FILE).exists() and _same(stored.config, config):
                with contextlib.suppress(InputError):
                    # Advice follows today's methods, and is no reason to touch a folder.
                    record = dataclasses.replace(stored.record, advice=self.record.advice)
                    if _same(record.to_json(), self.record.to_json()):
                        return
            files.write_json(self.folder / "config.json", config)
            write_record(self.folder, self.record)

        hosts.from_leader(write)


def _same(first: Any, second: Any) -> bool:
    return json.dumps(first, sort_keys=True) == json.dumps(second, sort_keys=True)


def _kept(run: PlannedRun) -> tuple[str, ...]:
    """The statuses with which an earlier run stays. A fleet may have been stopped while it grew."""
    return ("finished", "running", "interrupted") if run.fleet else ("finished",)
