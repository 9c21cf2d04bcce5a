"""A trained run as a model that predicts."""

import dataclasses
import logging
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from jaxdgp import registry
from jaxdgp.config.defaults import model_section
from jaxdgp.data.new_inputs import read_inputs
from jaxdgp.errors import InputError
from jaxdgp.evaluation.accuracy import named_classes
from jaxdgp.models.frozen.extractor import Extractor, get_extractor
from jaxdgp.results.frames import as_html
from jaxdgp.results.metrics import THRESHOLD
from jaxdgp.storage import files, formats
from jaxdgp.training.checkpoints import MODEL, Checkpoints, Damaged
from jaxdgp.training.predictor import Predictor, get_predictor
from jaxdgp.training.run_setup import RunSetup
from jaxdgp.training.runtime.cache import enable_compilation_cache
from jaxdgp.training.snapshot import nest
from jaxdgp.workflows.runs import folder as run_folder

_LOG = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Prediction:
    """What `Model.predict` returns. As an array, it is its ``probabilities``.

    Attributes:
      ids: ``[n]`` file names, a table's ids or row numbers, or indices into an array.
      classes: ``[n]`` the name of each row's likeliest class, or the one past its threshold.
      probabilities: ``[n, classes]``, in the order of ``class_names``.
      logits: ``[n, classes]``.
    """

    ids: np.ndarray
    classes: np.ndarray
    probabilities: np.ndarray
    logits: np.ndarray
    class_names: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.ids)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.probabilities, dtype, copy=copy)

    def to_frame(self) -> pd.DataFrame:
        """The columns that `jaxdgp predict` writes."""
        names = (f"prob_{name}" for name in self.class_names)
        chances = dict(zip(names, self.probabilities.T, strict=True))
        return pd.DataFrame({"id": self.ids, "prediction": self.classes, **chances})

    def _repr_html_(self) -> str:
        return as_html(self.to_frame())


class Model:
    """The model that a run kept, with the run's own preprocessing. Made by `load_model`.

    Attributes:
      class_names: in the order of the probabilities.
      threshold: for a rare outcome, the probability from which it names the second class.
      variables: the Flax variables, as NumPy arrays. Those of a frozen backbone are left out.
    """

    def __init__(
        self,
        interface: run_folder.Interface,
        predictor: Predictor,
        variables: Any,
        extractor: Extractor | None = None,
    ) -> None:
        self._interface, self._predictor, self._extractor = interface, predictor, extractor
        self.class_names, self.variables = interface.class_names, variables
        self.threshold: float | None = None

    def predict(self, x: Any, *, encoding: str | None = None) -> Prediction:
        """Classes and probabilities of new examples, which need no label and no domain.

        Args:
          x: for images: an array, a file, a list of files, a folder, a manifest, an NPZ file or
            ``tfds:NAME``. For a table: a file, a DataFrame, a dict of columns, a list of dicts,
            or an array with the training columns in order. Values are raw, as training read them.
          encoding: of a table's text, where that is not UTF-8.
        """
        class_names, (ids, blocks) = self.class_names, self._read(x, encoding)
        logits = self._logits(blocks)
        if len(bad := np.flatnonzero(~np.isfinite(logits).all(1))):
            raise InputError(f"The model gives NaN for '{ids[bad[0]]}'. Look for extreme values.")
        weights = np.exp(logits.astype(np.float64) - logits.max(1, keepdims=True))
        return Prediction(
            ids=ids,
            classes=np.array(class_names)[named_classes(logits, self.threshold)],
            probabilities=weights / weights.sum(1, keepdims=True),
            logits=logits,
            class_names=class_names,
        )

    def features(self, x: Any) -> np.ndarray:
        """``[n, width]``: what the last layer takes, of the same ``x`` as `predict`."""
        return self._logits(self._read(x)[1], "features")

    def _read(self, x: Any, charset: str | None = None) -> tuple[np.ndarray, Iterable[np.ndarray]]:
        """The ids, and in blocks what the trained part takes."""
        ids, blocks = read_inputs(x, self._interface.spec, self._interface.encoding, charset)
        return ids, blocks if self._extractor is None else map(self._extractor, blocks)

    def _logits(self, blocks: Iterable[np.ndarray], layer: str = "logits") -> np.ndarray:
        return np.concatenate(
            [
                self._predictor(self.variables, b.__getitem__, np.arange(len(b)), layer)
                for b in blocks
            ]
        )


def interface_of(setup: RunSetup) -> run_folder.Interface:
    dataset, model = setup.original, setup.model_config
    trained = None if model is setup.config.model else model.to_dict()
    backbone = setup.extractor.digest if setup.extractor else None
    spec, encoding = dataset.spec, dataset.encoding
    if setup.encodes:  # The dataset's own encoding is not private, and must not be stored.
        spec, encoding = setup.spec, {} if setup.dataset is dataset else setup.dataset.encoding
    return run_folder.Interface(spec, dataset.class_names, dict(encoding), trained, backbone)


def make_model(
    interface: run_folder.Interface,
    section: Mapping[str, Any],
    variables: Any,
    float32: bool = False,
) -> Model:
    """A model from what a run keeps. ``section`` is the ``model`` section of its config.

    Args:
      float32: whether to compute in float32, whatever ``model.dtype`` is.
    """
    spec, wider = interface.spec, {"dtype": "float32"} if float32 else {}
    if interface.backbone is None:
        own = _complete({**(interface.trained or section), **wider})
        return Model(interface, get_predictor(own, spec), variables)
    if get_extractor(_complete(section), spec).digest != interface.backbone:
        raise InputError(
            f"The frozen weights in {section['pretrained']} are not those that the run "
            "was trained on. Restore them, or train again in another folder."
        )
    extractor = get_extractor(_complete({**section, **wider}), spec)
    predictor = get_predictor(_complete(interface.trained or {}), spec.of_features(extractor.width))
    return Model(interface, predictor, variables, extractor)


def load_model(workdir: files.PathLike, *, trust_code: bool = False) -> Model:
    """The model of a trained run. It needs the run's folder, and any frozen backbone's weights.

    Args:
      workdir: a run's folder; in a study, one under ``runs/``.
      trust_code: whether to run the folder's copy of a user's own model. Nothing else in a
        folder is ever run.
    """
    return open_model(workdir, trust_code)


def open_model(workdir: files.PathLike, trust_code: bool, float32: bool = False) -> Model:
    """See `load_model` and `make_model`."""
    folder = files.as_path(workdir)
    _require_run(folder)
    try:
        interface = run_folder.read_interface(folder)
        section = dict(formats.read_config(folder / "config.json")["model"])
        if interface.trained and not interface.backbone:
            section, interface = dict(interface.trained), interface._replace(trained=None)
        is_users = registry.is_users(section["name"])
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"config.json or model.json in {folder} is damaged ({error!r}). Restore it from a copy."
        ) from error
    enable_compilation_cache()
    variables, metrics = _read_model(folder)
    with tempfile.TemporaryDirectory() as scratch:
        if is_users:
            section["name"] = str(_own_code(folder, Path(scratch), trust_code))
        if float32 and section.get("dtype") == "bfloat16":
            _LOG.warning(
                "The run computes in bfloat16, and this model in float32, so their probabilities "
                "differ by bfloat16's rounding."
            )
        model = make_model(interface, section, variables, float32)
    model.threshold = metrics.get(THRESHOLD)
    return model


def _read_model(folder: files.Path) -> tuple[dict[str, Any], dict[str, float]]:
    """The Flax variables that a run kept, and the metrics that its training declared."""
    try:
        values, arrays = Checkpoints(folder / "checkpoints").read(MODEL)
    except Damaged as error:
        raise Damaged(f"{error} Run its training command again, or restore it.") from error
    return nest(MODEL, arrays), values["declared"]["metrics"]


def _complete(section: Mapping[str, Any]) -> ConfigDict:
    """A stored ``model`` section."""
    return model_section(files.with_tuples(section))


def _require_run(folder: files.Path) -> None:
    if files.kind_of(folder) == "study":
        runs = folder / "runs"
        names = sorted(entry.name for entry in runs.iterdir()) if runs.exists() else []
        example = f", such as {runs / names[0]}" if names else ""
        raise InputError(f"{folder} holds a study. Give the folder of one of its runs{example}.")
    if files.kind_of(folder) == "choice":
        raise InputError(f"{folder} holds a choice. Give its model's folder, {folder / 'final'}.")
    record = run_folder.read_run(folder)
    if record is None:
        raise InputError(f"{folder} holds no run: it has no run.json. Give a --workdir of `train`.")
    if not (folder / "checkpoints" / "model.json").exists():
        raise InputError(
            f"The run in {folder} has no trained model; its status is '{record.get('status')}'. "
            "Run its command again to finish it."
        )


def _own_code(folder: files.Path, scratch: Path, trust_code: bool) -> Path:
    """The run's copy of the model's file, on a disk. The original may have changed or gone."""
    code = run_folder.code_path(folder, "model")
    if not trust_code:
        raise InputError(
            f"This run's model is defined by the Python file {code}, and loading it runs that "
            "code. If you trust it, pass --trust-code (from Python, trust_code=True)."
        )
    if not code.exists():
        raise InputError(f"The model's code {code} is missing. Restore it from a copy.")
    (scratch / "model.py").write_bytes(code.read_bytes())
    return scratch / "model.py"
