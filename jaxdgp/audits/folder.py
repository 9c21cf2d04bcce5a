"""An audit's folder: ``audit.json``, ``results.csv``, ``records.csv`` and the report."""

import logging
from collections.abc import Sequence

import numpy as np

from jaxdgp.audits.description import describe_audit
from jaxdgp.audits.findings import Findings
from jaxdgp.audits.records import write_records
from jaxdgp.errors import InputError
from jaxdgp.results.rows import ResultRow, write_results
from jaxdgp.storage import files

_LOG = logging.getLogger(__name__)
_OURS = ("audit.json", "results.csv", "records.csv", "report.html")


def claim_folder(workdir: files.PathLike, inputs: Sequence[files.PathLike] = ()) -> files.Path:
    """Makes the folder, unless the audit would write over anything but an earlier audit."""
    folder = files.make_workdir(workdir)
    files.refuse_other_kinds(folder, "audit")
    taken = [name for name in _OURS if (folder / name).exists()]
    if taken and taken[0] != "audit.json":
        raise InputError(
            f"{folder} holds {taken[0]}, which no audit wrote. Choose another --workdir, so that "
            "nothing there is overwritten."
        )
    if taken:
        files.read_record(folder / "audit.json")
    for path in map(files.as_path, inputs):
        if path.name in _OURS and path.parent == folder:
            raise InputError(f"The audit would overwrite {path}. Choose another --workdir.")
    return folder


def write_folder(
    folder: files.Path, name: str, findings: Findings, scores: dict[str, np.ndarray]
) -> files.Path:
    """Returns the report's path. ``scores`` are those of ``records.csv``."""
    from jaxdgp.reports.audit.report import remove_audit_report, write_audit_report

    if (folder / "audit.json").exists():
        _LOG.info("Replacing the earlier audit in %s.", folder)
    # A stop from here on leaves no old report beside new results.
    files.write_record(folder / "audit.json", {"status": "running"})
    remove_audit_report(folder)
    labels = ("audit", name, "+".join(findings.targets), "", "", int(findings.settings.seed))
    write_results(
        folder / "results.csv",
        [
            ResultRow(*labels, m.metric, m.slice, m.value, m.ci_low, m.ci_high)
            for m in findings.measures
        ],
    )
    write_records(folder / "records.csv", findings, scores)
    files.write_record(folder / "audit.json", describe_audit(name, findings, next(iter(scores))))
    return write_audit_report(folder)
