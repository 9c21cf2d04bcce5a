"""A trained run as a model that predicts."""

import dataclasses
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from jaxdgp import registry
from jaxdgp.config.defaults import model_section
from jaxdgp.datasets.new_inputs import read_inputs
from jaxdgp.errors import InputError
from jaxdgp.frozen.extractor import Extractor, get_extractor
from jaxdgp.runs import folder as run_folder
from jaxdgp.runtime.cache import enable_compilation_cache
from jaxdgp.storage import files
from jaxdgp.training.checkpoints import read_model
from jaxdgp.training.predictor import Predictor, get_predictor


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Prediction:
    """What `Model.predict` returns. As an array, it is its ``probabilities``.

    Attributes:
      ids: ``[n]`` file names, a table's ids or row numbers, or indices into an array.
      classes: ``[n]`` the name of each row's most probable class.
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


class Model:
    """The model that a run kept, with the run's own preprocessing. Made by `load_model`.

    Attributes:
      class_names: in the order of the probabilities.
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

    def predict(self, x: Any, *, encoding: str | None = None) -> Prediction:
        """Classes and probabilities of new examples, which need no label and no domain.

        Args:
          x: for images: an array, a file, a list of files, a folder, a manifest, an NPZ file or
            ``tfds:NAME``. For a table: a file, a DataFrame, a dict of columns, a list of dicts,
            or an array with the training columns in order. Values are raw, as training read them.
          encoding: of a table's text, where that is not UTF-8.
        """
        spec, class_names, stored, *_ = self._interface
        ids, blocks = read_inputs(x, spec, stored, encoding)
        if self._extractor is not None:
            blocks = map(self._extractor, blocks)
        logits = np.concatenate(
            [self._predictor(self.variables, b.__getitem__, np.arange(len(b))) for b in blocks]
        )
        if len(bad := np.flatnonzero(~np.isfinite(logits).all(1))):
            raise InputError(f"The model gives NaN for '{ids[bad[0]]}'. Look for extreme values.")
        weights = np.exp(logits.astype(np.float64) - logits.max(1, keepdims=True))
        return Prediction(
            ids=ids,
            classes=np.array(class_names)[logits.argmax(1)],
            probabilities=weights / weights.sum(1, keepdims=True),
            logits=logits,
            class_names=class_names,
        )


def load_model(workdir: files.PathLike, *, trust_code: bool = False) -> Model:
    """The model of a trained run. It needs the run's folder, and any frozen backbone's weights.

    Args:
      workdir: a run's folder; in a study, one under ``runs/``.
      trust_code: whether to run the folder's copy of a user's own model. Nothing else in a
        folder is ever run.
    """
    folder = files.as_path(workdir)
    _require_run(folder)
    try:
        interface = run_folder.read_interface(folder)
        section = dict(files.read_json(folder / "config.json")["model"])
        if interface.trained and not interface.backbone:
            section = dict(interface.trained)
        is_users = registry.is_users(section["name"])
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"config.json or model.json in {folder} is damaged ({error!r}). Restore it from a copy."
        ) from error
    enable_compilation_cache()
    variables = read_model(folder)
    with tempfile.TemporaryDirectory() as scratch:
        if is_users:
            section["name"] = str(_own_code(folder, Path(scratch), trust_code))
        if interface.backbone is None:
            return Model(interface, get_predictor(_complete(section), interface.spec), variables)
        extractor = get_extractor(_complete(section), interface.spec)
    if extractor.digest != interface.backbone:
        raise InputError(
            f"The frozen weights in {section['pretrained']} are not those that the run in {folder} "
            "was trained on. Restore them, or train again in another folder."
        )
    predictor = get_predictor(
        _complete(interface.trained or {}), interface.spec.of_features(extractor.width)
    )
    return Model(interface, predictor, variables, extractor)


def _complete(section: Mapping[str, Any]) -> ConfigDict:
    """A stored ``model`` section. A key that it lacks is newer, and had its default."""
    return model_section(files.with_tuples(section))


def _require_run(folder: files.Path) -> None:
    if files.kind_of(folder) == "study":
        runs = folder / "runs"
        names = sorted(entry.name for entry in runs.iterdir()) if runs.exists() else []
        example = f", such as {runs / names[0]}" if names else ""
        raise InputError(f"{folder} holds a study. Give the folder of one of its runs{example}.")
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
