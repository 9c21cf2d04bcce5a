"""`jaxdgp.audit`: what a model leaks, from its predictions."""

import dataclasses
import html
import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxdgp.errors import InputError
from jaxdgp.reports.audit.sign_off import Outcome, outcomes
from jaxdgp.reports.audit.words import STAND_IN
from jaxdgp.results.frames import MEASURE_COLUMNS, as_html, frame_of
from jaxdgp.storage import files
from jaxdgp.storage.swap import LockedFolder
from jaxdgp.types import Measure, Predictions, References
from jaxdgp.workflows.audits.audit_input import AuditInput, as_array, as_text, in_arrays
from jaxdgp.workflows.audits.checks import check_predictions
from jaxdgp.workflows.audits.covariates import as_covariates
from jaxdgp.workflows.audits.description import describe_audit
from jaxdgp.workflows.audits.findings import Settings, examine
from jaxdgp.workflows.audits.folder import claim_folder, write_folder
from jaxdgp.workflows.audits.inspection import Inspection
from jaxdgp.workflows.audits.misreading import find_misreading
from jaxdgp.workflows.audits.records import record_scores
from jaxdgp.workflows.audits.reference_input import check_references

_LOG = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Audit:
    """The result of `audit`.

    Attributes:
      verdict: ``memorisation``, ``shift``, ``memorisation_or_shift``, ``no_evidence`` or
        ``too_few_rows``.
      alarm: whether the model holds training rows, or any test told the two sides apart.
      summary: the verdict in plain sentences.
      misread: None, or why the outputs seem to have been misread. Then trust no other field.
      strong: whether the attacks had sound reference models. If not, no figure and no verdict
        clears the model.
      checks: the report's page to sign. For each check, its ``result`` (``passed``, ``failed`` or
        ``not possible``) and ``why``.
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
    misread: str | None = dataclasses.field(default=None, repr=False)
    strong: bool = dataclasses.field(repr=False)
    checks: Mapping[str, Outcome] = dataclasses.field(repr=False)
    metrics: Mapping[str, float] = dataclasses.field(repr=False)
    measures: Sequence[Measure] = dataclasses.field(repr=False)
    notes: Sequence[str] = dataclasses.field(repr=False)
    records: Mapping[str, np.ndarray] = dataclasses.field(repr=False)
    report: files.Path | None

    def to_frame(self) -> Any:
        """The ``measures`` as a pandas DataFrame."""
        return frame_of(self.measures, MEASURE_COLUMNS)

    def _repr_html_(self) -> str:
        whole = frame_of((each for each in self.measures if not each.slice), MEASURE_COLUMNS)
        said = "".join(f"<p>{html.escape(each)}</p>" for each in (self.summary, *self.notes))
        return said + as_html(whole)


def audit(
    *,
    member: Any,
    labels: Any = None,
    logits: Any = None,
    probs: Any = None,
    true_class_probs: Any = None,
    predicted: Any = None,
    target: Any = None,
    loss: Any = None,
    classes: Any = None,
    id: Any = None,
    domain: Any = None,
    split: Any = None,
    object: Any = None,
    group: Any = None,
    attributes: Mapping[str, Any] | None = None,
    covariates: Any = None,
    random_split: bool = False,
    reference_logits: Any = None,
    reference_probs: Any = None,
    reference_predicted: Any = None,
    reference_loss: Any = None,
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
      labels: ``[n]`` class numbers or names; for a multi-label model, ``[n, classes]`` of 0 and 1,
        with -1 or NaN where a label is unknown.
      member: whether the model was trained on the row.
      logits: ``[n, classes]``, or ``[n]`` for the positive class of two.
      probs: probabilities, in place of ``logits``.
      true_class_probs: in place of either, the probability that each row's own label was given.
      predicted: in place of any scores, the class that the model names for each row; or, with
        ``target``, the number.
      target: in place of ``labels``, the true number of a regression.
      loss: in place of any outputs, each row's loss under any kind of model. It needs no labels.
      classes: the names of the classes, in the order of the scores.
      id: names the rows in ``records.csv``.
      domain: the site, device or period. Without it, shift cannot be ruled out.
      split: only ``train`` and ``test`` rows enter a contrast.
      object: equal for views of one thing.
      group: equal for rows of one patient.
      attributes: name to values that an attacker may try to infer.
      covariates: a data frame, a mapping of columns or ``[n, columns]``: what describes a record
        apart from the model. Non-members are then also weighted to resemble the members.
      random_split: states that members and non-members are a random split of one population.
      reference_logits: ``[models, n, classes]`` of reference models, for LiRA and RMIA.
      reference_probs: probabilities, in place of ``reference_logits``.
      reference_predicted: ``[models, n]``, in their place for a regression.
      reference_loss: ``[models, n]``, in their place beside ``loss``.
      reference_member: ``[models, n]`` whether each was trained on each row.
      attacks: changes to the ``attacks`` settings, such as ``{"size": 500}``.
      target_objects: ``same`` compares members with their own objects in the other domains.
      delta: of the model's claimed privacy guarantee, for the lower bound on epsilon.
      seed: draws the halves and the attack sets.
      workdir: where to write the results and the report. Nothing is written without it.

    Raises:
      InputError: with the row and column at fault.
    """
    outputs = _arrays(
        logits=logits,
        probs=probs,
        true_class_probs=true_class_probs,
        predicted=predicted,
        loss=loss,
    )
    if len(outputs) != 1:
        raise InputError(
            "Give the model's outputs either as logits= or as probs=, or else as "
            "true_class_probs=, predicted= or loss=."
        )
    if target is not None and (predicted is None or labels is not None):
        raise InputError("A regression is given as target= and predicted=, with no labels=.")
    settings = Settings().changed(
        {f"attacks.{key}": value for key, value in (attacks or {}).items()},
        seed=seed,
        delta=delta,
        target_objects=target_objects,
        random_split=bool(random_split),
    )
    columns = {"id": id, "domain": domain, "split": split, "object": object, "group": group}
    arrays = {"labels": labels, "target": target, "member": member, **outputs, **columns}
    given = input_of(arrays, classes, attributes, covariates)
    predictions, references = check_predictions(given), None
    theirs = _arrays(
        logits=reference_logits,
        probs=reference_probs,
        predicted=reference_predicted,
        loss=reference_loss,
        member=reference_member,
    )
    if theirs:
        references = check_references(theirs, predictions, "the reference arrays", by_id=False)
    with claim_folder(workdir) as folder:
        return run_audit(predictions, references, settings, given.notes, "predictions", folder)


def input_of(
    arrays: Mapping[str, Any], classes: Any, attributes: Mapping[str, Any] | None, covariates: Any
) -> AuditInput:
    """From a Python caller's arguments. ``arrays`` that are None are left out."""
    names = None if classes is None else as_array(classes, "classes").ravel()
    return AuditInput(
        arrays=_arrays(**arrays),
        attributes={str(k): as_array(v, str(k)) for k, v in dict(_or_empty(attributes)).items()},
        covariates={} if covariates is None else as_covariates(covariates),
        classes=None if names is None else tuple(as_text(names).tolist()),
        labels_are_names=names is not None and names.dtype.kind != "U",
        locate=in_arrays(),
        notes=[],
    )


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
    ours: bool = False,
    inspection: Inspection | None = None,
) -> Audit:
    """Audits checked input, and writes the folder if there is one. A run's is ``ours``."""
    misread = None if ours else find_misreading(predictions, references)
    warning = f"The predictions may have been misread. {misread}" if misread else ""
    if warning:
        _LOG.warning("%s", warning)
    findings = examine(predictions, references, settings, notes, inspection)
    scores, verdict = record_scores(findings), findings.verdict
    record = describe_audit(name, findings, next(iter(scores))) | {"misread": misread}
    stand_in = STAND_IN if inspection and inspection.stand_in else ""
    return Audit(
        verdict=verdict.kind,
        alarm=verdict.alarm,
        summary=" ".join(filter(None, [warning, stand_in, verdict.summary])),
        misread=misread,
        strong=findings.leakage.is_strong,
        checks=outcomes(record),
        metrics={each.metric: each.value for each in findings.measures if not each.slice},
        measures=findings.measures,
        notes=[*filter(None, [warning, stand_in]), *findings.notes],
        records=scores,
        report=None if folder is None else write_folder(folder, record, findings, scores),
    )
