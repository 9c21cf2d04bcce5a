"""A study in its folder: its runs as jobs, with those that earlier commands left there."""

import dataclasses
from collections import Counter
from collections.abc import Iterable
from typing import Any

from ml_collections import ConfigDict

from jaxdgp import registry
from jaxdgp.config.overrides import flatten
from jaxdgp.datasets.load import keep_reading
from jaxdgp.errors import InputError
from jaxdgp.results.record import FILE, PlannedRun, Record, read_record, write_record
from jaxdgp.results.study import StudyResults
from jaxdgp.runs.jobs import check
from jaxdgp.runs.run import Job, Run
from jaxdgp.runtime import hosts
from jaxdgp.storage import files
from jaxdgp.studies import per_method
from jaxdgp.studies.checks import check_fleet_run
from jaxdgp.studies.config import resolve_study
from jaxdgp.studies.gather import read_status
from jaxdgp.studies.plan import in_working_order, plan, run_config_of
from jaxdgp.studies.selection import LEAVE_ONE_SOURCE_OUT


class Study:
    """Making one checks every run, and writes nothing.

    Attributes:
      config: resolved.
      jobs: by run name, in the order to work in.
    """

    def __init__(self, config: ConfigDict, workdir: files.PathLike) -> None:
        self.config = resolve_study(config)
        self.folder = files.as_path(workdir)
        hosts.from_leader(lambda: files.refuse_other_kinds(self.folder, "study"))
        stored = hosts.from_leader(lambda: StudyResults(self.folder).config)
        keep_reading(self.config.run.data, stored.get("run", {}).get("data"))
        self._planned = plan(self.config)
        self._earlier: list[PlannedRun] = []
        self.jobs = self._jobs(self._planned.runs)
        check(list(self.jobs.values()))
        self.adopt_earlier_runs()
        self._planned = dataclasses.replace(self._planned, advice=self._baseline_advice())

    def _jobs(self, runs: Iterable[PlannedRun]) -> dict[str, Job]:
        by_name = {run.name: run for run in runs}
        configs = {name: run_config_of(self.config, run) for name, run in by_name.items()}
        jobs = {}
        for name in in_working_order(list(by_name.values()), configs):
            run = by_name[name]
            attack = run.held_out is None and (run.trial is None or self.config.search.attack_all)
            if run.fleet:
                check_fleet_run(configs[name])
            folder = run.folder(self.folder)
            jobs[name] = Job(
                name, configs[name], folder, run.stored_variant, attack, fleet=run.fleet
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
                check(list(jobs.values()))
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
        for setup in (Run(job).setup for job in one_each.values()):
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
        """Writes ``config.json`` and ``study.json``."""

        def write() -> None:
            files.make_workdir(self.folder)
            files.write_json(self.folder / "config.json", self.config.to_dict())
            write_record(self.folder, self.record)

        hosts.from_leader(write)


def _kept(run: PlannedRun) -> tuple[str, ...]:
    """The statuses with which an earlier run stays. A fleet may have been stopped while it grew."""
    return ("finished", "running", "interrupted") if run.fleet else ("finished",)
