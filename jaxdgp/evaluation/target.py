"""What is done for each attacked model by itself: its contrasts, evidence, cuts and bounds."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from jaxdgp.attacks.core.rows import is_correct, margins
from jaxdgp.evaluation.attackers import (
    OFFLINE_CONTRASTS,
    Attack,
    read_only,
    score_contrasts,
    trusted,
)
from jaxdgp.evaluation.attributes import Attribute, plan_inference
from jaxdgp.evaluation.canaries import one_run_bounds
from jaxdgp.evaluation.contrasts import Contrast, Design
from jaxdgp.evaluation.epsilon import epsilon_lower_bound
from jaxdgp.evaluation.learners import Learner, Task
from jaxdgp.evaluation.matched import covariate_table, match, scores_to_match
from jaxdgp.evaluation.panels import Panels
from jaxdgp.evaluation.references import reference_evidence
from jaxdgp.types import Measure, Predictions, References


@dataclasses.dataclass(eq=False)
class Target:
    """One attacked model.

    Attributes:
      evidence: what its attacks are given, by the names of `Evidence`.
      biased: whether the references by themselves give membership away.
      scores: by contrast and attack, a score for every row, higher for members.
    """

    predictions: Predictions
    design: Design
    seed: int
    notes: list[str]
    evidence: dict[str, Any] = dataclasses.field(default_factory=dict)
    biased: bool = False
    scores: dict[str, dict[Attack, np.ndarray]] = dataclasses.field(default_factory=dict)

    def gather(self, references: References | None, audit: bool) -> None:
        """Sets the evidence that all contrasts share."""
        predictions, design, notes = self.predictions, self.design, self.notes
        logits, labels = predictions.logits, predictions.labels
        parts: dict[str, Any] = {
            "labels": labels,
            "classes": design.classes,
            "correct": is_correct(logits, labels),
            "objects": predictions.objects,
            "groups": predictions.groups,
        }
        if predictions.covariates:
            parts["covariates"] = covariate_table(predictions.covariates, notes)
        if (population := design.unseen & design.fitting).any():
            parts["population"] = population
        if not predictions.top_class_only:
            parts |= {"logits": logits, "margins": margins(logits, labels)}
        if references is not None and predictions.top_class_only:
            notes.append(
                "The reference models were not used: their attacks need the model's scores."
            )
        elif references is not None and len(references.logits):
            theirs, self.biased = reference_evidence(
                predictions, references, parts["margins"], design, notes
            )
            parts |= theirs
        if audit and "logits" in parts and "panel" not in parts:
            nobody = np.zeros((0, len(labels)), bool)
            parts["panel"] = Panels(labels, [logits], nobody, fitting=design.fitting)
        self.evidence = read_only(parts)

    def tasks(self, attributes: Sequence[Attribute], config: ConfigDict) -> dict[str, Task]:
        """For the learnt attackers: of membership on each contrast, and of each attribute."""
        attributes = () if self.predictions.loss_only else attributes
        planned = [plan_inference(a, self.predictions, self.design, self.notes) for a in attributes]
        self._inferences = [each for each in planned if each is not None and config.steps]
        tasks = {
            name: Task(contrast.fit_set.rows, contrast.fit_set.positive)
            for name, contrast in self.design.contrasts.items()
            if contrast.has_halves and "logits" in self.evidence and name != "canary"
        }
        for inference in self._inferences:
            tasks |= inference.tasks(config.size, self.seed)
        return tasks

    def score(self, attacks: Sequence[Attack], learners: Mapping[str, Learner]) -> None:
        """Adds the scores of those attacks whose needs are met."""
        by_contrast: dict[Contrast, dict[str, Any]] = {}
        for name, contrast in self.design.contrasts.items():
            parts = by_contrast[contrast] = dict(self.evidence)
            if "online" in parts and name in OFFLINE_CONTRASTS:
                parts["online"] = False
            if name in learners:
                parts["learnt"] = learners[name].membership()
        for name, found in score_contrasts(attacks, by_contrast, self.design.fitting).items():
            self.scores.setdefault(name, {}).update(found)

    def infer(self, learners: Mapping[str, Learner], groups: np.ndarray) -> list[Measure]:
        """The ``ai/`` measures."""
        return [
            m for each in self._inferences for m in each.measures(learners, self.design, groups)
        ]

    def add_matched(self) -> None:
        """The contrast ``matched``, where there are covariates."""
        design, home = self.design, self.design.home
        if "covariates" in self.evidence and home and home.has_halves:
            scores, table = (
                scores_to_match(home, self.scores[home.name]),
                self.evidence["covariates"],
            )
            if matched := match(home, scores, table, design.classes, self.seed, self.notes):
                design.contrasts[matched.name], self.scores[matched.name] = matched, scores

    def note_idle(self, attacks: Sequence[Attack]) -> None:
        """Says why a user's attack gave no scores."""
        for attack in attacks:
            if attack.is_users and not any(attack in each for each in self.scores.values()):
                lacking = " and ".join(attack.missing(self.evidence))
                why = f"it needs {lacking}" if lacking else "it gave no scores on these contrasts"
                self.notes.append(f"The attack '{attack.name}' did not run: {why}.")

    def epsilon_measures(self, delta: float) -> Iterator[Measure]:
        """The lower bounds on epsilon, from the canaries and from ``iid``."""
        contrasts = self.design.contrasts
        if "canary" in contrasts:
            fair = trusted(self.scores["canary"], self.biased)
            yield from one_run_bounds(contrasts["canary"], fair, delta, self.seed)
        if "iid" in contrasts:
            fair = trusted(self.scores["iid"], self.biased)
            # The learnt attacker looks better on the rows that it was fitted on, and would win.
            fair = {attack: each for attack, each in fair.items() if "learner" not in attack.needs}
            # Leaving these out where others exist gives a run and its audit one bound.
            shared = [v for a, v in fair.items() if not a.audits_only] or list(fair.values())
            bound = epsilon_lower_bound(contrasts["iid"], shared, delta, self.seed)
            yield Measure("privacy/epsilon_lower_bound", bound)
