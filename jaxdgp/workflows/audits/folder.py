"""An audit's folder: ``audit.json``, ``results.csv``, ``records.csv`` and the report."""

import contextlib
import logging
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jaxdgp.errors import InputError
from jaxdgp.results.rows import ResultRow, write_results
from jaxdgp.storage import files, formats
from jaxdgp.storage.swap import LockedFolder, locked
from jaxdgp.workflows.audits.findings import Findings
from jaxdgp.workflows.audits.records import write_records

_LOG = logging.getLogger(__name__)
_OURS = ("audit.json", "results.csv", "records.csv", "report.html")


def check_folder(workdir: files.PathLike, inputs: Sequence[files.PathLike] = ()) -> files.Path:
    """Makes the folder, unless the audit would write over anything but an earlier audit."""
    folder = files.make_workdir(workdir)
    files.refuse_other_kinds(folder, "audit", _OURS)
    if files.kind_of(folder):
        formats.read_record(folder / "audit.json")
    for path in map(files.as_path, inputs):
        if path.name in _OURS and path.parent == folder:
            raise InputError(f"The audit would overwrite {path}. Choose another --workdir.")
    return folder


@contextlib.contextmanager
def claim_folder(workdir: files.PathLike | None) -> Iterator[LockedFolder | None]:
    """Checks the folder, if there is one, and keeps other processes out of it."""
    if workdir is None:
        yield None
    else:
        with locked(check_folder(workdir), "audit") as folder:
            yield folder


def write_folder(
    folder: LockedFolder,
    record: dict[str, Any],
    findings: Findings,
    scores: dict[str, np.ndarray],
) -> files.Path:
    """Returns the report's path. ``scores`` are those of ``records.csv``."""
    from jaxdgp.reports.audit.report import write_audit_report
    from jaxdgp.reports.render.exports import exported

    def write(draft: files.Path) -> None:
        targets, seed = "+".join(findings.targets), int(findings.settings.seed)
        labels = ("audit", record["name"], targets, "", "", seed)
        write_results(
            draft / "results.csv",
            [
                ResultRow(*labels, m.metric, m.slice, m.value, m.ci_low, m.ci_high)
                for m in findings.measures
            ],
        )
        write_records(draft / "records.csv", findings, scores)
        formats.write_record(draft / "audit.json", record)
        write_audit_report(draft)

    old = []
    if (folder.path / "audit.json").exists():
        _LOG.info("Replacing the earlier audit in %s.", folder.path)
        old = [*_OURS, *exported(folder.path)]
    folder.replace(old, write)
    return folder.path / "report.html"
