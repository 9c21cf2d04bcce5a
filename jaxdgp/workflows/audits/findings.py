"""Runs an audit on checked predictions."""

import dataclasses
import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from jaxdgp.config.attacks import attack_defaults, check_attacks
from jaxdgp.config.overrides import apply_overrides
from jaxdgp.errors import InputError, require_choice, require_range
from jaxdgp.evaluation.columns import encode
from jaxdgp.evaluation.contrasts import seen_objects
from jaxdgp.evaluation.intervals import count_units
from jaxdgp.evaluation.leakage import Leakage, evaluate_leakage
from jaxdgp.types import TARGET_SPLITS, TEST, TRAIN, Measure, Predictions, References
from jaxdgp.workflows.audits.inspection import Inspection
from jaxdgp.workflows.audits.reference_checks import not_from_their_halves
from jaxdgp.workflows.audits.remedies import remedy_measures
from jaxdgp.workflows.audits.slices import slice_measures
from jaxdgp.workflows.audits.verdict import Verdict, reach_verdict

_LOG = logging.getLogger(__name__)
_FEW_UNITS = 100
# Keys of the ``attacks`` section that mean nothing without a model to train.
TRAINING_KEYS = ("reference_models", "neighbours", "mean_rank")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """An audit's choices.

    Attributes:
      target_objects: None is ``fresh`` where the targets have unseen objects.
      random_split: the user's word that chance alone decided who was trained on.
    """

    attacks: ConfigDict = dataclasses.field(default_factory=attack_defaults)
    seed: int = 0
    delta: float = 0.0
    target_objects: str | None = None
    random_split: bool = False

    def changed(
        self, attacks: Mapping[str, Any], of_model: bool = False, **given: Any
    ) -> "Settings":
        """A checked copy with these ``attacks.KEY`` values, and the others that are not None."""
        for key in TRAINING_KEYS:
            if f"attacks.{key}" in attacks:
                raise InputError(
                    f"attacks.{key} is for a run, which trains models. An audit takes the "
                    "predictions of reference models from --reference."
                )
        config = apply_overrides(ConfigDict({"attacks": self.attacks.to_dict()}), attacks)
        check_attacks(config.attacks)
        if "attacks.image_views" in attacks and config.attacks.image_views:
            raise InputError(
                "attacks.image_views queries the model, which only a run can do. Give an audit "
                "each view as a row, tied to the others by `object` or `group`."
            )
        if "attacks.weights" in attacks and config.attacks.weights and not of_model:
            raise InputError("attacks.weights needs the model itself: use jaxdgp.audit_model.")
        chosen = {key: value for key, value in given.items() if value is not None}
        settings = dataclasses.replace(self, attacks=config.attacks, **chosen)
        if not isinstance(settings.seed, int | np.integer):
            raise InputError(f"The seed must be a whole number, not {settings.seed!r}.")
        if not isinstance(settings.delta, int | float | np.floating):
            raise InputError(f"delta must be a number, not {settings.delta!r}.")
        require_range("The seed", settings.seed, 0, 2**63)
        require_range("delta", settings.delta, 0, 1)
        if settings.target_objects is not None:
            require_choice("target objects", settings.target_objects, TARGET_SPLITS)
        return settings


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Findings:
    """All that an audit's files are written from."""

    predictions: Predictions
    references: References | None
    settings: Settings
    sources: tuple[str, ...]
    targets: tuple[str, ...]
    leakage: Leakage
    verdict: Verdict
    inspection: Inspection | None
    measures: list[Measure]
    notes: list[str]


def examine(
    predictions: Predictions,
    references: References | None,
    settings: Settings,
    notes: list[str],
    inspection: Inspection | None = None,
) -> Findings:
    """A domain with any member is a source, and every other domain is a target."""
    sources: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    if predictions.domains is not None:
        codes, names = encode(predictions.domains)
        trained = np.bincount(codes, predictions.member) > 0
        sources, targets = tuple(names[trained].tolist()), tuple(names[~trained].tolist())
    if settings.target_objects is None:
        settings = dataclasses.replace(
            settings, target_objects=_target_objects(predictions, targets)
        )
    _LOG.info("Attacking %s rows.", f"{len(predictions.member):,}")
    leakage = evaluate_leakage(
        predictions,
        settings.attacks,
        sources=sources,
        targets=targets,
        target_objects=str(settings.target_objects),
        seed=settings.seed,
        references=references,
        delta=settings.delta,
        audit=True,
        random_split=settings.random_split,
    )
    if not leakage.design.contrasts:
        raise InputError(
            "No non-member can be compared with a member. One must share its class with members, "
            "belong to no member's object, and be in the test split if there are splits. "
            + " ".join(leakage.design.notes)
        )
    groups = predictions.groups
    one_each = groups is not None and leakage.design.units.max() + 1 == len(groups)
    if inspection and leakage.is_strong and (stale := not_from_their_halves(leakage)):
        leakage, notes = dataclasses.replace(leakage, biased=True), [*notes, stale]
    who = "patients" if one_each else "records"
    verdict = reach_verdict(leakage, settings.random_split, who, inspection)
    if predictions.loss_only and predictions.attributes:
        notes = [*notes, "Without class scores, attributes are not inferred from the outputs."]
    notes = [*notes, *_cautions(predictions, leakage), *leakage.notes]
    if verdict.sides_differ and "iid" in leakage.design.contrasts:
        notes.append(
            "The blind attack tells the sides of the iid contrast apart, so its figures and the "
            "bound on epsilon include shift."
        )
    measures = [*leakage.measures, *verdict.queries]
    if inspection:
        measures += inspection.contents.measures()
    if verdict.checks or verdict.stored_rows:
        measures.append(Measure("verdict/alarm", float(verdict.alarm)))
    if verdict.contrast or verdict.kind == "memorisation":
        measures.append(Measure("verdict/memorisation", float(verdict.kind == "memorisation")))
    if verdict.exposure:
        measures += remedy_measures(predictions, references, leakage, verdict.exposure.contrast)
    measures += slice_measures(predictions, leakage, notes)
    for note in notes:
        _LOG.warning("%s", note)
    return Findings(
        predictions=predictions,
        references=references,
        settings=settings,
        sources=sources,
        targets=targets,
        leakage=leakage,
        verdict=verdict,
        inspection=inspection,
        measures=measures,
        notes=notes,
    )


def _target_objects(predictions: Predictions, targets: tuple[str, ...]) -> str:
    if predictions.objects is None or predictions.domains is None or not targets:
        return "fresh"
    fresh = np.isin(predictions.domains, targets) & ~seen_objects(predictions)
    if predictions.splits is not None:
        fresh &= predictions.splits == TEST
    return "fresh" if fresh.any() else "same"


def _cautions(predictions: Predictions, leakage: Leakage) -> list[str]:
    """What in the data makes the figures less than they seem."""
    design, member, notes = leakage.design, predictions.member, []
    small = []
    for name, contrast in design.contrasts.items():
        whole = contrast.whole
        fewer = min(count_units(whole.units[side]) for side in (whole.positive, ~whole.positive))
        if fewer < _FEW_UNITS:
            small.append(f"{name}: {fewer}")
    if small:
        notes.append(
            f"Too few rows for firm results: one side has under {_FEW_UNITS} independent records "
            f"({', '.join(small)}). The intervals are wide, and only a gross leak would show."
        )
    entered = np.zeros(len(member), bool)
    for contrast in design.contrasts.values():
        entered[contrast.whole.rows] = True
    related = np.bincount(design.units, member)[design.units] > 0
    if shared := np.count_nonzero(related & design.unseen & entered):
        notes.append(
            f"{shared:,} non-members share a patient or object with a member. The model partly "
            "knows them, so a leak may be understated."
        )
    barred = seen_objects(predictions)
    if predictions.splits is not None:
        barred = (predictions.splits == TRAIN) | (barred & (predictions.splits == TEST))
    if count := np.count_nonzero(barred & ~member & ~entered):
        notes.append(
            f"{count:,} non-members do not count as unseen, and enter no contrast: they share an "
            "object with a member, or lie in the train split."
        )
    return notes
