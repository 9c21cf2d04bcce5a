"""`jaxdgp.report`: redraws any folder's report from its stored results. No jax."""

from jaxdgp.errors import InputError
from jaxdgp.results.record import read_record
from jaxdgp.storage import files
from jaxdgp.storage.swap import locked
from jaxdgp.workflows.studies.gather import RunStatus, fault_of, gather, read_status, warn_of_gaps


def report(workdir: files.PathLike) -> files.Path:
    """Redraws the report of a run, a study, an audit or a choice, and returns its path.

    For a study it first gathers the runs that are there, and lists those that are not. It runs
    no code from the folder.
    """
    folder = files.as_path(workdir)
    if not folder.exists():
        raise InputError(f"There is no folder {folder}. Give a --workdir that was used before.")
    if not folder.is_dir():
        raise InputError(f"{folder} is a file. Give the folder of a run, a study or an audit.")
    if (kind := files.kind_of(folder)) is None:
        raise InputError(
            f"{folder} has no study.json, run.json or audit.json. "
            "Give the --workdir of `jaxdgp study`, `train` or `audit`."
        )
    files.make_workdir(folder)
    if kind == "study":
        report_study(folder)
        return folder / "report.html"
    if kind == "run":
        from jaxdgp.reports.run.report import write_run_report

        if read_status(folder).status == "finished" and (fault := fault_of(folder)):
            raise InputError(f"In {folder}, {fault} Run the command that made it again.")
        return write_run_report(folder)
    if kind == "choice":
        from jaxdgp.reports.choice.card import write_model_card

        return write_model_card(folder)
    from jaxdgp.reports.audit.report import write_audit_report

    with locked(folder, "audit"):
        return write_audit_report(folder)


def report_study(folder: files.Path) -> dict[str, RunStatus]:
    """Gathers a study's runs and draws its report. Other workers may be doing the same."""
    from jaxdgp.reports.study.report import write_study_report

    record = read_record(folder)

    def statuses() -> list[RunStatus]:
        return [read_status(run.folder(folder)) for run in record.runs]

    while True:
        before = statuses()
        found, study = gather(folder, record)
        write_study_report(study)
        after = statuses()
        # The last worker may have finished, and written newer files, while this one was drawing.
        # One that is still running will write them again anyway.
        if after == before or any(each.status == "running" for each in after):
            warn_of_gaps(found)
            return found
