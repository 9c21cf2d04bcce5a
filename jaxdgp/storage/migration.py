"""Gives the files of a format 1 folder in today's terms, as they are read. It writes nothing.

No other module knows that format 1 existed. The values here are history: they must not follow
today's defaults.
"""

import json
from collections.abc import Mapping
from typing import Any

from jaxdgp.errors import InputError
from jaxdgp.storage import files
from jaxdgp.storage.digests import CHECKED, RISKS, digests

_ATTACKS_BEFORE = {
    "attacks.extra": [],
    "attacks.image_views": 0,
    "attacks.weights": False,
    "attacks.mean_rank": None,
}
# What a run did before a key existed: for all runs, and for one dataset's or method's.
_BEFORE: dict[str, Any] = {
    "data.canaries": 0,
    "data.canary_copies": False,
    "model.freeze": "none",
    "model.neck": [],
    "train.augment": "none",
    "train.average": "none",
    "train.ema_decay": 0.999,
    "train.rare_below": None,
    "train.sampling": "balanced",
    "train.threshold": None,
    "train.validate_every": None,
}
_BEFORE_BY_NAME: dict[tuple[str, str], dict[str, Any]] = {
    ("data", "chest_xray"): {"shift_share": 1.0},
    ("data", "pneumonia_sites"): {"shift_share": 1.0},
    ("data", "custom"): {
        **{"encoding": None, "split": None, "window": [], "keep_copies": True},
        **{"numeric": [], "ticks": [], "blanks": [], "dates": "none"},
    },
    ("method", "dp_sgd"): {"accountant": "rdp", "settings": "given"},
    ("method", "irm"): {"penalty_start_step": None},
    ("method", "vrex"): {"penalty_start_step": None},
}
_STUDY_BEFORE = {"fleet": 0, "snapshots": 0, "budgets": [], "tuned_by": ""}
# These took equal rows from each source, whatever `train.sampling` said.
_ALWAYS_BALANCED = (
    *("coral", "csd", "dann", "eqrm", "fishr", "group_dro", "hybrid", "irm", "matchdg"),
    *("mixup", "mmd", "perfect_match", "random_match", "vrex"),
)
_ENCODED_TABLES = ("custom", "diabetes")

_START_ANEW = "Nothing was changed. Run the same command with another --workdir."
_MISREAD = (
    "An earlier jaxdgp began it, and either the data has changed or it was misread then: its own "
    "split, a row of totals, blanks among numbers, or the window of scans. It cannot be trained "
    f"further. {_START_ANEW}"
)
_WEAK_NOISE = (
    "An earlier jaxdgp drew this run's noise without its far tails, so the stated delta is too "
    "small. Epsilon does not cover a table's encoding. For a guarantee, train it again."
)
_RARE_VALUES = (
    "An earlier jaxdgp fitted this model's encoding, which may hold values that a single record "
    "has, word for word. Train it again before you hand it over."
)
_TIED_RMIA = (
    "An earlier jaxdgp ran this RMIA. Its highest scores tied, so it finds too few members at low "
    "false-positive rates. To attack the model again, delete results.csv and run its command."
)
_FOOLED = (
    "An earlier jaxdgp ran these attacks. They depend on the scale of the logits, and may find too "
    "few members. To attack again, delete results.csv in this run's folder and run its command."
)


def is_marked(config: Any) -> bool:
    """Whether a config shows by itself that it is of format 1."""
    run = config.get("run", config) if isinstance(config, dict) else {}
    data = run.get("data", {}) if isinstance(run, dict) else {}
    return isinstance(data, dict) and data.get("name") == "custom" and "reading" in data


def config(stored: dict[str, Any]) -> dict[str, Any]:
    """A run's or a study's config."""
    if "run" not in stored:
        return _nested(_keys(_flat(stored), _BEFORE | _ATTACKS_BEFORE))
    run = _keys(_flat(stored["run"]), _BEFORE | _ATTACKS_BEFORE)
    per_method = {}
    for name, section in stored["per_method"].items():
        own = _flat(section)
        if run["train.sampling"] == "proportional" and name in _ALWAYS_BALANCED:
            own["train.sampling"] = "balanced"
        per_method[name] = _nested(_keys(own, {}))
    return {**_STUDY_BEFORE, **stored, "run": _nested(run), "per_method": per_method}


def run_record(stored: dict[str, Any], folder: files.Path) -> dict[str, Any]:
    """``run.json``."""
    if "identity" not in stored:
        return stored
    identity, evaluation = stored["identity"], stored["evaluation"]
    record = stored | {
        "identity": _keys(identity, _BEFORE),
        "evaluation": _ATTACKS_BEFORE | {"snapshots": 0} | evaluation,
        "keeps_encoding": identity["data.name"] in _ENCODED_TABLES,
    }
    notes = []
    if identity["data.name"] == "custom" and _may_be_misread(folder):
        record["if_data_differs"] = _MISREAD
    if identity["method.name"] == "dp_sgd":
        record["closed"] = f"{_WEAK_NOISE} {_START_ANEW}"
        notes.append(_WEAK_NOISE)
    if evaluation["attacks.reference_models"] or stored.get("fleet"):
        tied = not stored.get("fleet") and "the attacks with references" not in evaluation
        notes.append(_TIED_RMIA if tied else _FOOLED)
        parts = ["/rmia/", "/best", "/epsilon_lower_bound"]
        record["not_comparable"] = parts if tied else [*parts, "exposure/"]
    # A folder of weights was known by its path alone.
    if (path := identity["model.pretrained"]) and not path.startswith("sha256:"):
        record["unchecked"] = ["model.pretrained"] if files.as_path(path).is_dir() else []
    if stored["status"] == "finished":
        record["files"] = _digests(stored, folder)
        record["notes"] = [*notes, *stored["notes"]]
    return record


def interface(stored: dict[str, Any], folder: files.Path) -> dict[str, Any]:
    """``model.json``. A model of scans with no ``window`` shows each format's whole range."""
    run = files.read_json(folder / "config.json")
    caveats = []
    if run["data"]["name"] in _ENCODED_TABLES and "numbers" in stored["encoding"]:
        caveats.append(_RARE_VALUES)
    if run["method"]["name"] == "dp_sgd":
        caveats.append(_WEAK_NOISE)
    encoding = stored["encoding"] | ({"caveats": caveats} if caveats else {})
    return {"trained": None, "backbone": None, **stored, "encoding": encoding}


def _keys(stored: Mapping[str, Any], absent: Mapping[str, Any]) -> dict[str, Any]:
    """Dotted keys of a run, or some of them."""
    keys = {**absent, **stored}
    for (section, name), values in _BEFORE_BY_NAME.items():
        if keys.get(f"{section}.name") == name:
            keys = {f"{section}.{key}": value for key, value in values.items()} | keys
    if keys.get("data.name") == "custom":
        keys.pop("data.reading", None)
        keys["data.group"] = keys.get("data.group") or "none"
    if keys.get("method.name") in _ALWAYS_BALANCED and "train.sampling" in keys:
        keys["train.sampling"] = "balanced"
    return keys


def _may_be_misread(folder: files.Path) -> bool:
    """The first release's reading; or a window of scans, which a single one could decide."""
    try:
        data = files.read_json(folder / "config.json")["data"]
        window = files.read_json(folder / "model.json")["encoding"].get("window", {})
    except InputError:
        return False
    return data.get("reading", 1) == 1 or bool(window.get("span") and not window["forced"])


def _digests(record: Mapping[str, Any], folder: files.Path) -> dict[str, str]:
    """A file that was stored with no digest counts as whole if it ends where it should."""
    known = record.get("files", {})
    unknown = [RISKS] if "files" in record else CHECKED
    found = digests(folder, unknown)
    faulty = [name for name in unknown if not _looks_whole(folder / name, record)]
    return found | dict.fromkeys(faulty, "damaged") | known


def _looks_whole(path: files.Path, record: Mapping[str, Any]) -> bool:
    data = files.read_if_there(path)
    if data is None:
        return path.name not in ("results.csv", "predictions.npz", "metrics.jsonl", "model.json")
    try:
        if path.suffix == ".npz":
            return bool(files.read_arrays(path))
        if path.suffix == ".csv":
            last = _last_metrics(record) if path.stem == "results" else []
            return data.endswith(b"\n") and all(f",{name},".encode() in data for name in last)
        parts = data.splitlines() if path.suffix == ".jsonl" else [data]
        return bool([json.loads(part) for part in parts])
    except ValueError:
        return False


def _last_metrics(record: Mapping[str, Any]) -> list[str]:
    """Accuracies were written first, then the attacks, then the bound on epsilon from `iid`."""
    data = record["dataset"]
    wanted = ["balanced_accuracy/ood" if data["targets"] else "balanced_accuracy/train"]
    has_holdout = any(data["counts"][name].get("test") for name in data["sources"])
    no_iid = any(note.startswith("The iid") and "all of them" in note for note in record["notes"])
    if record["attacked"] and has_holdout and not no_iid:
        wanted.append("privacy/epsilon_lower_bound")
    return wanted


def _flat(config: Mapping[str, Any]) -> dict[str, Any]:
    """Sections are one level deep, but for the options of attacks, which stay as they are."""
    flat: dict[str, Any] = {}
    for name, value in config.items():
        inner = value.items() if isinstance(value, dict) else ()
        flat |= {f"{name}.{key}": each for key, each in inner} or {name: value}
    return flat


def _nested(keys: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in keys.items():
        section, _, leaf = key.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[leaf] = value
    return nested
