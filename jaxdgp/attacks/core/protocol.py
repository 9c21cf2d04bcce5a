"""What an attack's file is given. docs/extending.md has an example.

A file defines ``default_config()`` and ``score(config, evidence)``, which gives a number a row,
higher for members, or None where the attack does not apply. It may also define:

- ``NEEDS``, the parts of the `Evidence` that it reads; by default ``("outputs",)``. It runs
  wherever they are at hand.
- ``CONTRASTS``, if it suits only some, and ``AUDITS_ONLY``.
- ``ROW_BY_ROW = True``, if a row's score follows from that row's evidence alone, and ``score`` can
  be traced by JAX. A fleet then scores all of its models in one compiled program, and counts the
  attack in ``best_rounded`` and in its jackknife. Such an attack may need ``outputs``,
  ``top_class``, ``references`` and ``online``. With references it reads only ``labels``,
  ``classes``, ``margins``, ``online``, ``trained_with`` and ``trained_without``.
- ``fit(config, practice)``, with the need ``panel``. Such an attack learns from models whose
  members are known: ``practice`` is a `Panel` of the fitting half, or None if they are too few.
  ``score`` must be traceable, reads only ``panel``, ``fitted`` and ``online``, and gives scores in
  the shape of `Panel.attacked`. It does not run where ``fit`` gives None.
- ``ACCESS``, ``"views"`` or ``"weights"``, if its panel is to hold those signals too. It then
  counts for ``best_views`` or ``best_weights`` and not for ``best``, and its scores are added up
  over the rows of a patient or object.
- ``SCALE_FREE = True``, if multiplying the logits changes no score. A built-in without it counts
  for ``best`` only where it is clearly stronger.
- ``READS_CLASSES = True``, if it means nothing for a model that is known only by its loss.
- ``RANKS_AS``, the name of an attack whose scores it shares, if it differs only in ``decide``.
- ``decide(config, scores, cut)``, the chance that it says "member" for each of some scores; by
  default ``cut(scores)``.
"""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from ml_collections import ConfigDict

from jaxdgp.attacks.core.panel import Panel
from jaxdgp.attacks.core.references import Answers
from jaxdgp.config.attacks import NEEDS, attack_defaults
from jaxdgp.errors import InputError


class Evidence:
    """What an attack knows of ``n`` rows: their labels, and what its ``NEEDS`` names.

    Attributes:
      labels: ``[n]`` classes; for a multi-label model ``[n, classes]`` of 1, 0, and -1 for unknown.
      classes: ``[n]`` the class, or a code for the set of labels.
      logits: ``outputs``. ``[n, classes]``.
      margins: ``outputs``. ``[n]`` log-odds of the true class.
      correct: ``top_class``. ``[n]`` whether the model is right.
      reference_logits: ``references``. ``[models, n, classes]``.
      reference_margins: ``references``. ``[models, n]``.
      reference_member: ``references``. ``[models, n]`` whether each was trained on each row.
      trained_with: ``references``. The `Answers` of those that were trained with each row: the
        ``count``, and the ``mean`` and ``variance`` of their margins, each ``[n]``.
      trained_without: ``references``. The same of the others.
      objects: ``records``. ``[n]`` what each row shows, or None.
      groups: ``records``. ``[n]`` each row's patient, or None.
      online: ``online``. Whether the contrast's rows have references trained with and without them.
      population: ``population``. ``[n]`` marks the fitting half's unseen source rows.
      covariates: ``covariates``. ``[n, columns]``, with NaN for a blank and a code for text.
      known_members: ``fitting_half``. ``[n]`` marks the members of one half. The attack is called
        once for each half, and a row takes its score from the call that did not know it.
      known_others: ``fitting_half``. ``[n]`` marks that half's non-members.
      learnt: ``learner``. ``[n]`` log-odds of "member" by the MLP of the fitting set.
      panel: ``panel``. Every model's signals, on a block of the rows.
      fitted: ``panel``. What ``fit`` gave: numbers or arrays, in tuples or dicts.
    """

    labels: np.ndarray
    classes: np.ndarray
    logits: np.ndarray
    margins: np.ndarray
    correct: np.ndarray
    reference_logits: np.ndarray
    reference_margins: np.ndarray
    reference_member: np.ndarray
    trained_with: Answers
    trained_without: Answers
    objects: np.ndarray | None
    groups: np.ndarray | None
    online: bool
    population: np.ndarray
    covariates: np.ndarray
    known_members: np.ndarray
    known_others: np.ndarray
    learnt: np.ndarray
    panel: Panel
    fitted: Any

    def __init__(self, **parts: Any) -> None:
        vars(self).update(parts)

    def __getattr__(self, name: str) -> Any:
        for need, parts in NEEDS.items():
            if name in parts:
                raise InputError(f"It reads evidence.{name}, so its NEEDS must name '{need}'.")
        raise AttributeError(f"The evidence has no '{name}'. It holds {', '.join(vars(self))}.")


class Cut(Protocol):
    """Fits a threshold on the fitting set, and says which of the scores reach it."""

    def __call__(
        self, scores: np.ndarray, rule: str = "best", by_class: bool = False
    ) -> np.ndarray: ...


def shared_options(*keys: str) -> Callable[[], ConfigDict]:
    """The ``default_config`` of a built-in, whose options are keys of the ``attacks`` section."""
    return lambda: ConfigDict({key: attack_defaults()[key] for key in keys})
