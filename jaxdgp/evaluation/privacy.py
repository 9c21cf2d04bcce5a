"""Runs every attack on a model's predictions. Runs, studies and audits all come through here."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from ml_collections import ConfigDict

from jaxdgp.errors import RunFailed
from jaxdgp.evaluation import membership
from jaxdgp.evaluation.attributes import Attribute, categorise, plan_inference
from jaxdgp.evaluation.contrasts import Design, design_contrasts
from jaxdgp.evaluation.epsilon import epsilon_lower_bound
from jaxdgp.evaluation.learners import Task, fit_learners
from jaxdgp.evaluation.references import REFERENCE_ATTACKS, ReferenceScores, reference_scores
from jaxdgp.evaluation.scores import plain_scores
from jaxdgp.types import Measure, Predictions, References


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Privacy:
    """What the attacks found.

    Attributes:
      measures: ``mi/*``, ``ai/*`` and ``privacy/epsilon_lower_bound``.
      notes: sentences that a reader of the measures needs.
      scores: by contrast and attack, a score for every row, higher for members.
    """

    measures: list[Measure]
    notes: list[str]
    design: Design
    scores: Mapping[str, Mapping[str, np.ndarray]]
    attributes: Sequence[Attribute]
    references: ReferenceScores

    def trusted_scores(self, contrast: str) -> dict[str, np.ndarray]:
        """The scores that can only have come from the audited model."""
        barred = ("baseline", *(REFERENCE_ATTACKS if self.references.biased else ()))
        return {name: each for name, each in self.scores[contrast].items() if name not in barred}


def evaluate_privacy(
    predictions: Predictions,
    config: ConfigDict,
    *,
    sources: Sequence[str],
    targets: Sequence[str],
    target_objects: str,
    seed: int,
    references: References | None = None,
    delta: float = 0.0,
) -> Privacy:
    """Attacks membership on each contrast that the rows allow, and infers each attribute.

    Args:
      config: the ``attacks`` section.
      delta: of the privacy guarantee, if the model claims one, for the bound on epsilon.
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
    )
    plain = plain_scores(predictions.logits, predictions.labels)
    compared = ReferenceScores({}, {}, False, [])
    if references is not None and len(references.logits):
        compared = reference_scores(predictions, plain["loss"], references, design, config.rmia_a)
    notes = [*design.notes, *compared.notes]
    attributes = categorise(predictions, notes)
    planned = [plan_inference(each, predictions, design, notes) for each in attributes]
    inferences = [each for each in planned if each is not None and config.steps]

    tasks = {
        name: Task(contrast.fit_set.rows, contrast.fit_set.positive)
        for name, contrast in design.contrasts.items()
        if contrast.has_halves
    }
    for inference in inferences:
        tasks |= inference.tasks(config.size, seed)
    learners = fit_learners(tasks, predictions, config, seed)

    measures, scores = [], {}
    for name, contrast in design.contrasts.items():
        found = {"classifier": learners[name].membership()} if name in learners else {}
        found |= plain | (compared.online if name in ("iid", "all") else compared.offline)
        if name == "all" and contrast.has_halves:
            found["baseline"] = membership.label_scores(contrast, design.classes)
        scores[name] = found
        measures += membership.membership_measures(
            contrast, found, design.classes, config.threshold, seed
        )
    for inference in inferences:
        measures += inference.measures(learners, design)
    privacy = Privacy(
        measures=measures,
        notes=[*notes, *_flag_notes(measures)],
        design=design,
        scores=scores,
        attributes=attributes,
        references=compared,
    )
    if "iid" not in design.contrasts:
        return privacy
    # The classifier looks better on the rows that it was fitted on than it is, and would be picked.
    candidates = {k: v for k, v in privacy.trusted_scores("iid").items() if k != "classifier"}
    bound = epsilon_lower_bound(design.contrasts["iid"], candidates, delta, seed)
    measure = Measure("privacy/epsilon_lower_bound", bound)
    return dataclasses.replace(privacy, measures=[*measures, measure])


def _flag_notes(measures: Sequence[Measure]) -> Iterator[str]:
    for rate in membership.RATES:
        flags = [m for m in measures if m.metric.endswith(f"/loss/flagged@{rate}") and m.value]
        if flags:
            yield (
                f"True-positive rates at {100 * rate:g}% false positives are flagged as unreliable "
                f"({', '.join(flag.metric.split('/')[1] for flag in flags)}): they need "
                f"{round(membership.LEAST_FALSE_POSITIVES / rate):,} non-members."
            )
