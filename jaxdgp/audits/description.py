"""What ``audit.json`` says of an audit."""

import dataclasses
import importlib.metadata
from typing import Any

import numpy as np

from jaxdgp import __version__
from jaxdgp.audits.findings import TRAINING_KEYS, Findings
from jaxdgp.evaluation.contrasts import Contrast, Sample
from jaxdgp.evaluation.intervals import count_units
from jaxdgp.evaluation.membership import judged_on
from jaxdgp.evaluation.scores import is_correct

_CURVE_POINTS, _LOWEST_RATE = 151, 1e-5


def describe_audit(name: str, findings: Findings, ranked_by: str) -> dict[str, Any]:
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
