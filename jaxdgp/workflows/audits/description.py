"""What ``audit.json`` says of an audit."""

import importlib.metadata
from typing import Any

import numpy as np

from jaxdgp import __version__
from jaxdgp.config.attacks import attack_identity
from jaxdgp.evaluation.contrasts import Contrast
from jaxdgp.evaluation.intervals import count_units
from jaxdgp.results.curves import RATES, Curve
from jaxdgp.workflows.audits.findings import TRAINING_KEYS, Findings
from jaxdgp.workflows.audits.losses import Losses

_VERDICT = ("kind", "headline", "explanation", "level", "alarm", "contrast", "sides_differ", "size")


def describe_audit(name: str, findings: Findings, ranked_by: str) -> dict[str, Any]:
    """It holds no row and no id: like the report, it may be passed on."""
    predictions, verdict, settings = findings.predictions, findings.verdict, findings.settings
    leakage, exposure = findings.leakage, verdict.exposure
    # By name and content: a path may name people or projects.
    attacks = settings.attacks.to_dict() | {
        "extra": attack_identity(settings.attacks)["attacks.extra"]
    }
    losses = None
    if isinstance(predictions, Losses):
        kind = "losses" if predictions.target is None else "predictions"
        losses = {"given_as": kind, "rounded_to": predictions.steps}
    unit = "object" if predictions.objects is not None else "row"
    return {
        "status": "finished",
        "name": name,
        "verdict": {
            **{key: getattr(verdict, key) for key in _VERDICT},
            "checks": [check._asdict() for check in verdict.checks],
            "blind": verdict.blind and verdict.blind._asdict(),
            "exposure": exposure
            and {
                "contrast": exposure.contrast.name,
                "attack": exposure.attack.name,
                "rate": exposure.rate,
                "detectable": exposure.detectable,
            },
        },
        "attacks": {
            attack.name: (attack.module.__doc__ or "").strip().partition("\n")[0]
            for scores in leakage.scores.values()
            for attack in scores
            if attack.is_users
        },
        "notes": findings.notes,
        "model": findings.inspection and findings.inspection.described(),
        "data": {
            "rows": len(predictions.member),
            "members": int(predictions.member.sum()),
            "classes": len(predictions.class_names),
            "multi_label": predictions.labels.ndim == 2,
            "unit": unit if predictions.groups is None else "group",
            "sources": findings.sources,
            "targets": findings.targets,
            "reference_models": len(findings.references.member) if findings.references else 0,
            "references_biased": leakage.biased,
            "covariates": len(predictions.covariates),
            "top_class_only": predictions.top_class_only,
            "records_ranked_by": ranked_by,
            "losses": losses,
        },
        "contrasts": {key: _describe(c, findings) for key, c in leakage.design.contrasts.items()},
        "settings": {
            "seed": int(settings.seed),
            "delta": float(settings.delta),
            "target_objects": settings.target_objects,
            "random_split": bool(settings.random_split),
            "attacks": {k: v for k, v in attacks.items() if k not in TRAINING_KEYS},
        },
        "versions": {
            "jaxdgp": __version__,
            **{package: importlib.metadata.version(package) for package in ("jax", "numpy")},
        },
    }


def _describe(contrast: Contrast, findings: Findings) -> dict[str, Any]:
    leakage, predictions = findings.leakage, findings.predictions
    whole, scores = contrast.whole, leakage.scores[contrast.name]
    figure, values = "accuracy", leakage.evidence["correct"]
    if isinstance(predictions, Losses):
        figure = "loss" if predictions.target is None else "error"
        values = predictions.losses(predictions.outputs)
    mass = np.ones(len(whole)) if whole.mass is None else whole.mass
    sides = [
        {
            "rows": int(side.sum()),
            "units": count_units(whole.units[side]),
            figure: float(np.average(values[whole.rows[side]], weights=mass[side])),
        }
        for side in (whole.positive, ~whole.positive)
    ]
    # Attacks that rank alike share one curve.
    curves = leakage.curves[contrast.name]
    return {
        "sides": sides,
        "curves": {
            attack.name: _curve(curves[attack.name]) for attack in scores if attack.name in curves
        },
        "best": {key: attack.name for key, attack in leakage.best.get(contrast.name, {}).items()},
    }


def _curve(curve: Curve) -> dict[str, list[float]]:
    """The ROC curve at false-positive rates that are evenly spread on a logarithmic axis."""
    return {"fpr": RATES.round(9).tolist(), "tpr": curve.tpr.round(9).tolist()}
