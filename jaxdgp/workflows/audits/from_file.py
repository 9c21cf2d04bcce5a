"""Audits a file: a table, an NPZ file, or the predictions in a run's folder."""

import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any

from jaxdgp.config.attacks import attack_names
from jaxdgp.errors import InputError
from jaxdgp.results.rows import read_results
from jaxdgp.storage import files, formats
from jaxdgp.storage.outputs import read_references
from jaxdgp.workflows.audits import archives
from jaxdgp.workflows.audits.audit import Audit, run_audit
from jaxdgp.workflows.audits.checks import check_predictions
from jaxdgp.workflows.audits.findings import Settings
from jaxdgp.workflows.audits.folder import check_folder, claim_folder
from jaxdgp.workflows.audits.limits import Limit, require_attacks
from jaxdgp.workflows.audits.reference_input import check_references
from jaxdgp.workflows.audits.table_file import read_table_file

_LOG = logging.getLogger(__name__)
_SCIKIT_LEARN = (
    "import jaxdgp, joblib",
    "model = joblib.load(PATH)",
    'print(jaxdgp.audit_model(model, X, y, member, workdir="audit").summary)',
)
_PYTORCH = (
    "import jaxdgp, torch",
    "net.load_state_dict(torch.load(PATH))  # net: your network. fit(X, y): trains another",
    'print(jaxdgp.audit_model(net.eval(), X, y, member, fit=fit, workdir="audit").summary)',
)
_MODELS = dict.fromkeys((".joblib", ".pkl", ".pickle", ".sav"), _SCIKIT_LEARN)
_MODELS |= dict.fromkeys((".pt", ".pth", ".ckpt"), _PYTORCH)
_PACKED = (".gz", ".z", ".xz", ".bz2", ".lzma", ".tar")


def audit_file(
    path: files.PathLike,
    workdir: files.PathLike,
    *,
    attributes: Sequence[str] = (),
    classes: tuple[str, ...] | None = None,
    covariates: Sequence[str] = (),
    encoding: str | None = None,
    reference: files.PathLike | None = None,
    limits: Sequence[Limit] = (),
    overrides: Mapping[str, Any] | None = None,
    **chosen: Any,
) -> Audit:
    """``chosen`` holds fields of `Settings`. A run's predictions default to the run's own."""
    _refuse_models(path, reference)
    if (files.as_path(path) / "predictions.npz").exists():
        path = files.as_path(path) / "predictions.npz"
    file = files.as_path(path)
    of_run = file.name == "predictions.npz" and (file.parent / "run.json").exists()
    settings = (_run_settings(file.parent) if of_run else Settings()).changed(
        overrides or {}, **chosen
    )
    require_attacks(limits, attack_names(settings.attacks))
    check_folder(workdir, [path])
    if archives.is_archive(path):
        wanted = attributes or (None if of_run else ())
        given = archives.read_archive(path, wanted, classes, covariates)
    else:
        given = read_table_file(path, attributes, classes, covariates, encoding)
    predictions, notes = check_predictions(given), given.notes
    del given
    references, count = None, settings.attacks.reference_models or 0
    if reference is not None:
        arrays, _ = archives.read_arrays(
            reference, lambda name: name.removeprefix("reference_") in archives.ROLES
        )
        references = check_references(arrays, predictions, str(reference), by_id=True)
        del arrays
    elif of_run and (stored := read_references(file.parent, count)):
        arrays = {"logits": stored.logits, "member": stored.member}
        source = str(file.parent / "references")
        references = check_references(arrays, predictions, source, by_id=False)
    name = file.parent.name if of_run else file.name
    with claim_folder(workdir) as folder:
        return run_audit(
            predictions, references, settings, notes, name, folder, ours=of_run and not classes
        )


def _refuse_models(*paths: files.PathLike | None) -> None:
    """A saved model is a pickle or needs its code, so only its owner's Python can open it."""
    for path in filter(None, paths):
        suffixes = [s for s in map(str.lower, files.as_path(path).suffixes) if s not in _PACKED]
        if suffixes and suffixes[-1] in _MODELS and not files.as_path(path).is_dir():
            lines = "".join(f"\n    {line}" for line in _MODELS[suffixes[-1]])
            raise InputError(
                f"{path} is a saved model or other pickle, and opening one can run any code. If "
                "you trust it, audit it from Python, where X and y are the records and member "
                "marks those that it was trained on:\n"
                f"{lines.replace('PATH', repr(os.fspath(path)))}\n\nSee docs/auditing.md."
            )


def _run_settings(run: files.Path) -> Settings:
    record, config = formats.read_record(run / "run.json"), formats.read_config(run / "config.json")
    _LOG.info("Using the seed, attack settings and reference models of the run in %s.", run)
    settings = Settings()
    stored = files.with_tuples(config["attacks"])
    stored.pop("options", None)
    # A folder may come from someone else, so no file that it names is run.
    if stored.pop("extra", None):
        _LOG.warning("The run's own attacks run only if named again, with --config.attacks.extra.")
    settings.attacks.update(stored)
    if not record.get("attacked", True):
        settings.attacks.reference_models = 0
    results = read_results(run / "results.csv") if (run / "results.csv").exists() else []
    return settings.changed(
        {},
        seed=config["seed"],
        delta=next((row.value for row in results if row.metric == "privacy/delta"), None),
        target_objects=record["dataset"]["target_objects"],
    )
