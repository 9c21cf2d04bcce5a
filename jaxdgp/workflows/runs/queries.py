"""What the attacks ask of a trained model, beyond one output a row, while it is still at hand."""

import functools
import itertools

import numpy as np

from jaxdgp.attacks.core.arrays import Array, namespace
from jaxdgp.attacks.core.head import head_signals
from jaxdgp.attacks.core.rows import scaled_margins
from jaxdgp.errors import InputError
from jaxdgp.evaluation.panels import FEWEST_MODELS
from jaxdgp.models.frozen.extractor import View
from jaxdgp.models.frozen.features import features_of
from jaxdgp.models.nn.classifier import is_linear
from jaxdgp.training.predictor import get_predictor, predict
from jaxdgp.training.run_setup import RunSetup
from jaxdgp.training.run_state import RunState
from jaxdgp.types import CANARY, TEST, TRAIN

# Down and to the right, in sixteenths of a side. The nearest come first.
_SHIFTS = sorted(itertools.product((0, 1, -1), repeat=2), key=np.count_nonzero)


def queries(setup: RunSetup) -> dict[str, str]:
    """The `Predictions.signals` that the attacks need, and each one's name in a model's file."""
    attacks, asked = setup.config.attacks, {}
    if count := len(_views(setup)):
        asked["views"] = f"views_{count}"
    wanted = attacks.weights
    if is_linear(setup.model, setup.model_config, setup.spec) if wanted is None else wanted:
        asked["weights"] = "weights"
    return asked


def check_queries(setup: RunSetup, has_others: bool) -> None:
    """``has_others`` is whether it needs no references of its own, as a fleet does not."""
    attacks = setup.config.attacks
    if attacks.image_views and setup.original.image is None:
        raise InputError("attacks.image_views is for images, and this is a table. Set it to 0.")
    for key in ("image_views", "weights"):
        if attacks[key] and not has_others and attacks.reference_models < FEWEST_MODELS:
            raise InputError(
                f"attacks.{key} learns from reference models. Set attacks.reference_models to "
                f"{FEWEST_MODELS} or more."
            )


def query(run: RunState, logits: np.ndarray) -> dict[str, np.ndarray]:
    """The signals. They are 0 for rows that no model could have been trained on."""
    setup, data, found = run.setup, run.setup.original, {}
    pool = np.isin(data.domains, data.sources) & np.isin(data.splits, (TRAIN, TEST, *CANARY))
    rows, asked = np.flatnonzero(pool), queries(setup)
    labels = data.labels[rows]
    if "views" in asked:
        each = [scaled_margins(_view_logits(run, rows, *view), labels) for view in _views(setup)]
        found["views"] = np.mean(each, 0)[None]
    if "weights" in asked:
        features = predict(setup, run.kept_variables, rows, "features")
        kernel = np.asarray(run.kept_variables["params"]["head"]["kernel"])
        found["weights"] = head_signals(features, kernel, logits[rows], labels)
    signals = {name: np.zeros((len(each), len(pool)), np.float32) for name, each in found.items()}
    for name, each in found.items():
        signals[name][:, rows] = each
    return signals


def _views(setup: RunSetup) -> list[tuple[tuple[int, ...], bool]]:
    """Each is a shift, and whether it is mirrored. An image that may not be has only eight."""
    image = setup.original.image
    every = itertools.product(_SHIFTS, (False, True) if image and image.flip else (False,))
    return list(every)[1 : 1 + setup.config.attacks.image_views] if image else []


def _view_logits(
    run: RunState, rows: np.ndarray, shift: tuple[int, ...], mirror: bool
) -> np.ndarray:
    setup, moved = run.setup, functools.partial(_moved, shift=shift, mirror=mirror)
    predictor = get_predictor(setup.model_config, setup.spec)
    if setup.extractor is None:
        return predictor(run.kept_variables, lambda at: moved(setup.dataset.take(at)), rows)
    view = View(f"shift {shift}, mirror {mirror}", 0, lambda _, image: moved(image))
    features = features_of(setup.original, setup.extractor, rows, view)
    return predictor(run.kept_variables, features.__getitem__, np.arange(len(rows)))


def _moved(images: Array, shift: tuple[int, ...], mirror: bool) -> Array:
    """``[..., height, width, channels]``. The edge's pixels fill what is left empty."""
    for axis, steps in zip((-3, -2), shift, strict=True):
        size = images.shape[axis]
        at = np.clip(np.arange(size) - steps * max(size // 16, 1), 0, size - 1)
        images = namespace(images).take(images, at, axis)
    return images[..., ::-1, :] if mirror else images
