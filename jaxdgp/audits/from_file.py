"""Audits a file: a table, an NPZ file, or the predictions in a run's folder."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from jaxdgp.audits import archives
from jaxdgp.audits.audit import Audit, run_audit
from jaxdgp.audits.checks import check_predictions
from jaxdgp.audits.findings import Settings
from jaxdgp.audits.folder import check_folder, claim_folder
from jaxdgp.audits.reference_input import check_references
from jaxdgp.audits.table_file import read_table_file
from jaxdgp.evaluation.predictions import RESERVED
from jaxdgp.results.rows import read_results
from jaxdgp.storage import files
from jaxdgp.types import Predictions, References

_LOG = logging.getLogger(__name__)


def audit_file(
    path: files.PathLike,
    workdir: files.PathLike,
    *,
    attributes: Sequence[str] = (),
    classes: tuple[str, ...] | None = None,
    reference: files.PathLike | None = None,
    overrides: Mapping[str, Any] | None = None,
    **chosen: Any,
) -> Audit:
    """``chosen`` holds fields of `Settings`. A run's predictions default to the run's own."""
    if (files.as_path(path) / "predictions.npz").exists():
        path = files.as_path(path) / "predictions.npz"
    file = files.as_path(path)
    of_run = file.name == "predictions.npz" and (file.parent / "run.json").exists()
    settings = (_run_settings(file.parent) if of_run else Settings()).changed(
        overrides or {}, **chosen
    )
    check_folder(workdir, [path])
    if archives.is_archive(path):
        given = archives.read_archive(path, attributes or (None if of_run else ()), classes)
    else:
        given = read_table_file(path, attributes, classes)
    predictions, notes = check_predictions(given), given.notes
    del given
    references = None
    if reference is not None:
        arrays, _ = archives.read_arrays(reference, lambda name: name in RESERVED)
        references = check_references(arrays, predictions, str(reference), by_id=True)
        del arrays
    elif of_run and settings.attacks.reference_models:
        references = _run_references(file.parent, settings.attacks.reference_models, predictions)
    name = file.parent.name if of_run else file.name
    with claim_folder(workdir) as folder:
        return run_audit(predictions, references, settings, notes, name, folder)


def _run_settings(run: files.Path) -> Settings:
    record, config = files.read_record(run / "run.json"), files.read_json(run / "config.json")
    _LOG.info("Using the seed, attack settings and reference models of the run in %s.", run)
    settings = Settings()
    settings.attacks.update(files.with_tuples(config["attacks"]))
    if not record.get("attacked", True):
        settings.attacks.reference_models = 0
    results = read_results(run / "results.csv") if (run / "results.csv").exists() else []
    return settings.changed(
        {},
        seed=config["seed"],
        delta=next((row.value for row in results if row.metric == "privacy/delta"), None),
        target_objects=record["dataset"]["target_objects"],
    )


def _run_references(run: files.Path, count: int, predictions: Predictions) -> References | None:
    # It brings the whole training stack with it, which no other audit needs.
    from jaxdgp.runs.references import read_references

    stored = read_references(run, count)
    if stored is None:
        return None
    arrays = {"logits": stored.logits, "member": stored.member}
    return check_references(arrays, predictions, str(run / "references"), by_id=False)
