"""`jaxdgp.audit`: what a model leaks, from its predictions."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxdgp.audits.audit_input import AuditInput, as_array, as_text, in_arrays
from jaxdgp.audits.checks import check_predictions
from jaxdgp.audits.findings import Settings, examine
from jaxdgp.audits.folder import claim_folder, write_folder
from jaxdgp.audits.records import record_scores
from jaxdgp.audits.reference_input import check_references
from jaxdgp.errors import InputError
from jaxdgp.storage import files
from jaxdgp.storage.swap import LockedFolder
from jaxdgp.types import Measure, Predictions, References


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Audit:
    """The result of `audit`.

    Attributes:
      verdict: ``memorisation``, ``shift``, ``memorisation_or_shift``, ``no_evidence`` or
        ``too_few_rows``.
      alarm: whether any test told the two sides of a contrast apart.
      summary: the verdict in plain sentences.
      metrics: the value of each metric, such as ``mi/iid/loss/auc``.
      measures: the rows of ``results.csv``, slices too: ``metric``, ``value``, ``ci_low``,
        ``ci_high`` and ``slice``.
      notes: warnings that a reader of the figures needs.
      records: the score columns of ``records.csv``, in the order of the rows given.
      report: the path of ``report.html``, if there was a ``workdir``.
    """

    verdict: str
    alarm: bool
    summary: str
    metrics: Mapping[str, float] = dataclasses.field(repr=False)
    measures: Sequence[Measure] = dataclasses.field(repr=False)
    notes: Sequence[str] = dataclasses.field(repr=False)
    records: Mapping[str, np.ndarray] = dataclasses.field(repr=False)
    report: files.Path | None


def audit(
    *,
    labels: Any,
    member: Any,
    logits: Any = None,
    probs: Any = None,
    classes: Any = None,
    id: Any = None,
    domain: Any = None,
    split: Any = None,
    object: Any = None,
    group: Any = None,
    attributes: Mapping[str, Any] | None = None,
    reference_logits: Any = None,
    reference_probs: Any = None,
    reference_member: Any = None,
    attacks: Mapping[str, Any] | None = None,
    target_objects: str | None = None,
    delta: float = 0.0,
    seed: int = 0,
    workdir: files.PathLike | None = None,
) -> Audit:
    """Attacks a model's predictions, and says whether a leak is memorisation or only shift.

    Arrays may be lists, or come from NumPy, JAX, PyTorch or pandas. All have one entry a row.

    Args:
      labels: ``[n]`` class numbers or names; for a multi-label model, ``[n, classes]`` of 0 and 1.
      member: whether the model was trained on the row.
      logits: ``[n, classes]``, or ``[n]`` for the positive class of two.
      probs: probabilities, in place of ``logits``.
      classes: the names of the classes, in the order of the scores.
      id: names the rows in ``records.csv``.
      domain: the site, device or period. Without it, shift cannot be ruled out.
      split: only ``train`` and ``test`` rows enter a contrast.
      object: equal for views of one thing.
      group: equal for rows of one patient.
      attributes: name to values that an attacker may try to infer.
      reference_logits: ``[models, n, classes]`` of reference models, for LiRA and RMIA.
      reference_probs: probabilities, in place of ``reference_logits``.
      reference_member: ``[models, n]`` whether each was trained on each row.
      attacks: changes to the ``attacks`` settings, such as ``{"size": 500}``.
      target_objects: ``same`` compares members with their own objects in the other domains.
      delta: of the model's claimed privacy guarantee, for the lower bound on epsilon.
      seed: draws the halves and the attack sets.
      workdir: where to write the results and the report. Nothing is written without it.

    Raises:
      InputError: with the row and column at fault.
    """
    if (logits is None) == (probs is None):
        raise InputError("Give the model's outputs either as logits= or as probs=.")
    settings = Settings().changed(
        {f"attacks.{key}": value for key, value in (attacks or {}).items()},
        seed=seed,
        delta=delta,
        target_objects=target_objects,
    )
    columns = {"id": id, "domain": domain, "split": split, "object": object, "group": group}
    names = None if classes is None else as_array(classes, "classes").ravel()
    given = AuditInput(
        arrays=_arrays(labels=labels, member=member, logits=logits, probs=probs, **columns),
        attributes={str(k): as_array(v, str(k)) for k, v in dict(_or_empty(attributes)).items()},
        classes=None if names is None else tuple(as_text(names).tolist()),
        labels_are_names=names is not None and names.dtype.kind != "U",
        locate=in_arrays(),
        notes=[],
    )
    predictions, references = check_predictions(given), None
    theirs = _arrays(logits=reference_logits, probs=reference_probs, member=reference_member)
    if theirs:
        references = check_references(theirs, predictions, "the reference arrays", by_id=False)
    with claim_folder(workdir) as folder:
        return run_audit(predictions, references, settings, given.notes, "predictions", folder)


def _or_empty(attributes: Mapping[str, Any] | None) -> Mapping[str, Any]:
    # A DataFrame serves as well as a dict, but has no truth value.
    if attributes is not None and not hasattr(attributes, "keys"):
        raise InputError('attributes= maps names to arrays, such as {"sex": sex}.')
    return {} if attributes is None else attributes


def _arrays(**named: Any) -> dict[str, np.ndarray]:
    return {name: as_array(value, name) for name, value in named.items() if value is not None}


def run_audit(
    predictions: Predictions,
    references: References | None,
    settings: Settings,
    notes: list[str],
    name: str,
    folder: LockedFolder | None,
) -> Audit:
    """Audits checked input, and writes the folder if there is one."""
    findings = examine(predictions, references, settings, notes)
    scores, verdict = record_scores(findings), findings.verdict
    return Audit(
        verdict=verdict.kind,
        alarm=verdict.alarm,
        summary=f"{verdict.headline} {verdict.explanation}",
        metrics={each.metric: each.value for each in findings.measures if not each.slice},
        measures=findings.measures,
        notes=findings.notes,
        records=scores,
        report=None if folder is None else write_folder(folder, name, findings, scores),
    )
