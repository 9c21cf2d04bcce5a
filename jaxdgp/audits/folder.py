"""An audit's folder: ``audit.json``, ``results.csv``, ``records.csv`` and the report."""

import dataclasses
import importlib.metadata
import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxdgp import __version__
from jaxdgp.audits.findings import TRAINING_KEYS, Findings
from jaxdgp.audits.records import write_records
from jaxdgp.errors import InputError
from jaxdgp.evaluation.contrasts import Contrast, Sample
from jaxdgp.evaluation.intervals import count_units
from jaxdgp.evaluation.membership import judged_on
from jaxdgp.evaluation.scores import is_correct
from jaxdgp.results.rows import ResultRow, write_results
from jaxdgp.storage import files

_LOG = logging.getLogger(__name__)
_OURS = ("audit.json", "results.csv", "records.csv", "report.html")
_CURVE_POINTS, _LOWEST_RATE = 151, 1e-5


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
    files.write_record(folder / "audit.json", _record(name, findings, next(iter(scores))))
    return write_audit_report(folder)


def _record(name: str, findings: Findings, ranked_by: str) -> dict[str, Any]:
    """It holds no row and no id: like the report, it may be passed on."""
    predictions, verdict, settings = findings.predictions, findings.verdict, findings.settings
    correct = is_correct(predictions.logits, predictions.labels)
    unit = "object" if predictions.objects is not None else "row"
    return {
        "status": "finished",
        "name": name,
        "verdict": {
            **dataclasses.asdict(verdict),
            "alarm": verdict.alarm,
            "checks": [check._asdict() for check in verdict.checks],
        },
        "notes": findings.notes,
        "data": {
            "rows": len(predictions.member),
            "members": int(predictions.member.sum()),
            "classes": len(predictions.class_names),
            "multi_label": predictions.labels.ndim == 2,
            "unit": unit if predictions.groups is None else "group",
            "sources": findings.sources,
            "targets": findings.targets,
            "reference_models": len(findings.references.member) if findings.references else 0,
            "references_biased": findings.privacy.references.biased,
            "records_ranked_by": ranked_by,
        },
        "contrasts": {
            key: _describe(contrast, findings, correct)
            for key, contrast in findings.privacy.design.contrasts.items()
        },
        "settings": {
            "seed": int(settings.seed),
            "delta": float(settings.delta),
            "target_objects": settings.target_objects,
            "attacks": {k: v for k, v in settings.attacks.items() if k not in TRAINING_KEYS},
        },
        "versions": {
            "jaxdgp": __version__,
            **{package: importlib.metadata.version(package) for package in ("jax", "numpy")},
        },
    }


def _describe(contrast: Contrast, findings: Findings, correct: np.ndarray) -> dict[str, Any]:
    whole = contrast.whole
    sides = [
        {
            "rows": int(side.sum()),
            "units": count_units(whole.units[side]),
            "accuracy": float(correct[whole.rows[side]].mean()),
        }
        for side in (whole.positive, ~whole.positive)
    ]
    curves = {
        attack: _curve(sample, scores)
        for attack, scores in findings.privacy.scores[contrast.name].items()
        if len(sample := judged_on(contrast, attack))
    }
    return {"sides": sides, "curves": curves}


def _curve(sample: Sample, scores: np.ndarray) -> dict[str, list[float]]:
    """The ROC curve at false-positive rates that are evenly spread on a logarithmic axis."""
    roc = sample.ranking(scores).roc
    rates = np.geomspace(_LOWEST_RATE, 1, _CURVE_POINTS)
    found = np.interp(rates, roc.fpr, roc.tpr)
    return {"fpr": rates.round(9).tolist(), "tpr": found.round(9).tolist()}
