"""Runs every attack on a model's predictions. Runs, studies and audits all come through here."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from jaxdgp.attacks.core.rows import is_correct, margins
from jaxdgp.errors import RunFailed
from jaxdgp.evaluation import membership
from jaxdgp.evaluation.attackers import (
    OFFLINE_CONTRASTS,
    Attack,
    load_attacks,
    read_only,
    score_contrasts,
    trusted,
)
from jaxdgp.evaluation.attributes import Attribute, categorise, plan_inference
from jaxdgp.evaluation.canaries import add_canaries, canary_rows, one_run_bounds, one_score_each
from jaxdgp.evaluation.columns import record_groups
from jaxdgp.evaluation.contrasts import Design, design_contrasts
from jaxdgp.evaluation.epsilon import epsilon_lower_bound
from jaxdgp.evaluation.learners import Task, fit_learners
from jaxdgp.evaluation.matched import covariate_table, match, scores_to_match
from jaxdgp.evaluation.panels import Panels
from jaxdgp.evaluation.references import reference_evidence
from jaxdgp.evaluation.rounding import rounded_measures
from jaxdgp.types import Measure, Predictions, References

Scores = Mapping[Attack, np.ndarray]
# These read class probabilities, which a model that is known by its loss does not have.
_OF_CLASSES = ("bounded_loss", "entropy", "modified_entropy", "label_only")


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Leakage:
    """What the attacks found.

    Attributes:
      measures: ``mi/*``, ``ai/*`` and the lower bounds on epsilon.
      notes: sentences that a reader of the measures needs.
      evidence: what the attacks were given, by the names of `Evidence`.
      scores: by contrast and attack, a score for every row, higher for members.
      biased: whether the references by themselves give membership away.
      best: by contrast and statistic, the strongest attack with all the access that it had.
    """

    measures: list[Measure]
    notes: list[str]
    design: Design
    attributes: Sequence[Attribute]
    evidence: Mapping[str, Any]
    scores: Mapping[str, Scores]
    biased: bool
    best: Mapping[str, Mapping[str, Attack]]

    @property
    def is_strong(self) -> bool:
        """Whether attacks with reference models compete for ``best``."""
        return "reference_member" in self.evidence and not self.biased


def evaluate_leakage(
    predictions: Predictions,
    config: ConfigDict,
    *,
    sources: Sequence[str],
    targets: Sequence[str],
    target_objects: str,
    seed: int,
    references: References | None = None,
    delta: float = 0.0,
    audit: bool = False,
    random_split: bool = False,
) -> Leakage:
    """Attacks membership on each contrast that the rows allow, and infers each attribute.

    Args:
      config: the ``attacks`` section.
      delta: of the privacy guarantee, if the model claims one, for the bound on epsilon.
      audit: adds the attacks that are for audits only, and ``best`` even without references.
      random_split: whether members and non-members are one population, if there are no domains.
    """
    for given in (predictions, references):
        if given is not None and not np.isfinite(given.logits).all():
            raise RunFailed("A model's outputs are NaN or infinite. Try a lower learning rate.")
    design = design_contrasts(
        predictions,
        sources=sources,
        targets=targets,
        target_objects=target_objects,
        size=config.size,
        seed=seed,
        random_split=random_split,
    )
    canaries = canary_rows(predictions, sources)
    add_canaries(design, predictions, canaries, config.size, seed)
    notes, groups = [*design.notes], record_groups(predictions)
    attacks, attributes = load_attacks(config, audit), categorise(predictions, notes)
    if predictions.loss_only:
        attacks = [attack for attack in attacks if attack.name not in _OF_CLASSES]
    evidence, biased = gather_evidence(predictions, references, design, notes)
    if audit and "logits" in evidence and "panel" not in evidence:
        nobody = np.zeros((0, len(groups)), bool)
        labels, logits = predictions.labels, [predictions.logits]
        evidence["panel"] = Panels(labels, logits, nobody, fitting=design.fitting)
    scores, inferred = run_attacks(
        predictions, design, attacks, attributes, evidence, groups, config, seed, notes
    )
    if "canary" in scores:
        scores["canary"] = one_score_each(scores["canary"], canaries, design.units)
    if "covariates" in evidence and design.home and design.home.has_halves:
        home = scores_to_match(design.home, scores[design.home.name])
        if matched := match(design.home, home, evidence["covariates"], design.classes, seed, notes):
            design.contrasts[matched.name], scores[matched.name] = matched, home

    measures, best = [], {}
    for name, contrast in design.contrasts.items():
        picks = {}
        if contrast.has_halves and (audit or "reference_member" in evidence):
            rivals = membership.by_access(trusted(scores[name], biased))
            picks = {title: membership.pick_best(contrast, each) for title, each in rivals.items()}
            best[name] = [*picks.values()][-1]
        measures += membership.membership_measures(
            contrast, scores[name], picks, design.classes, seed, groups
        )
    if design.home and design.home.name in best and not predictions.loss_only:
        made = scores[design.home.name]
        measures += rounded_measures(design.home, made, evidence, design, biased, seed, groups)
    measures += [*inferred, *epsilon_measures(design, scores, biased, delta, seed)]
    return Leakage(
        measures=measures,
        notes=[*notes, *_flag_notes(design)],
        design=design,
        attributes=attributes,
        evidence=evidence,
        scores=scores,
        biased=biased,
        best=best,
    )


def run_attacks(
    predictions: Predictions,
    design: Design,
    attacks: Sequence[Attack],
    attributes: Sequence[Attribute],
    evidence: Mapping[str, Any],
    groups: np.ndarray,
    config: ConfigDict,
    seed: int,
    notes: list[str],
) -> tuple[dict[str, dict[Attack, np.ndarray]], list[Measure]]:
    """The scores by contrast and attack, and the ``ai/`` measures: their learners train as one."""
    attributes = () if predictions.loss_only else attributes
    planned = [plan_inference(each, predictions, design, notes) for each in attributes]
    inferences = [each for each in planned if each is not None and config.steps]
    tasks = {
        name: Task(contrast.fit_set.rows, contrast.fit_set.positive)
        for name, contrast in design.contrasts.items()
        if contrast.has_halves and "logits" in evidence and name != "canary"
    }
    for inference in inferences:
        tasks |= inference.tasks(config.size, seed)
    by_contrast = {contrast: dict(evidence) for contrast in design.contrasts.values()}
    for contrast, parts in by_contrast.items():
        if "online" in parts and contrast.name in OFFLINE_CONTRASTS:
            parts["online"] = False
    # The learners compile and train on one core, while the other attacks take another.
    with ThreadPoolExecutor(1) as pool:
        training = pool.submit(fit_learners, tasks, predictions, config, seed)
        plain = score_contrasts(attacks, by_contrast, design.fitting)
        learners = training.result()
    for contrast, parts in by_contrast.items():
        if contrast.name in learners:
            parts["learnt"] = learners[contrast.name].membership()
    learning = [attack for attack in attacks if "learner" in attack.needs]
    scores = {
        name: {a: found[a] for a in attacks if a in (found := plain[name] | learnt)}
        for name, learnt in score_contrasts(learning, by_contrast, design.fitting).items()
    }
    for attack in attacks:
        if attack.is_users and not any(attack in each for each in scores.values()):
            lacking = " and ".join(attack.missing(evidence))
            why = f"it needs {lacking}" if lacking else "it gave no scores on these contrasts"
            notes.append(f"The attack '{attack.name}' did not run: {why}.")
    return scores, [m for each in inferences for m in each.measures(learners, design, groups)]


def epsilon_measures(
    design: Design, scores: Mapping[str, Scores], biased: bool, delta: float, seed: int
) -> Iterator[Measure]:
    """The lower bounds on epsilon, from the canaries and from ``iid``."""
    if "canary" in design.contrasts:
        fair = trusted(scores["canary"], biased)
        yield from one_run_bounds(design.contrasts["canary"], fair, delta, seed)
    if "iid" in design.contrasts:
        # The learnt attacker looks better on the rows that it was fitted on, and would be picked.
        fair = {a: v for a, v in trusted(scores["iid"], biased).items() if "learner" not in a.needs}
        # Leaving these out where others exist gives a run and its audit one bound.
        shared = [v for a, v in fair.items() if not a.audits_only] or list(fair.values())
        bound = epsilon_lower_bound(design.contrasts["iid"], shared, delta, seed)
        yield Measure("privacy/epsilon_lower_bound", bound)


def gather_evidence(
    predictions: Predictions, references: References | None, design: Design, notes: list[str]
) -> tuple[dict[str, Any], bool]:
    """The evidence that all contrasts share, and whether the references are biased."""
    logits, labels, biased = predictions.logits, predictions.labels, False
    parts: dict[str, Any] = {
        "labels": labels,
        "classes": design.classes,
        "correct": is_correct(logits, labels),
    }
    parts |= {"objects": predictions.objects, "groups": predictions.groups}
    if predictions.covariates:
        parts["covariates"] = covariate_table(predictions.covariates, notes)
    if (population := design.unseen & design.fitting).any():
        parts["population"] = population
    if not predictions.top_class_only:
        parts |= {"logits": logits, "margins": margins(logits, labels)}
    if references is not None and predictions.top_class_only:
        notes.append("The reference models were not used: their attacks need the model's scores.")
    elif references is not None and len(references.logits):
        theirs, biased = reference_evidence(
            predictions, references, parts["margins"], design, notes
        )
        parts |= theirs
    return read_only(parts), biased


def _flag_notes(design: Design) -> Iterator[str]:
    for rate in membership.RATES:
        if few := [n for n, c in design.contrasts.items() if membership.is_flagged(c.whole, rate)]:
            yield (
                f"True-positive rates at {100 * rate:g}% false positives are flagged as unreliable "
                f"({', '.join(few)}): they need "
                f"{round(membership.LEAST_FALSE_POSITIVES / rate):,} non-members."
            )
