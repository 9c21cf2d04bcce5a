"""From a trained model to predictions, and to the measures that need the model itself."""

import functools
from typing import Any

import numpy as np

from jaxdgp.data.transforms.images import augment
from jaxdgp.errors import RunFailed
from jaxdgp.evaluation.stability import stability_measures
from jaxdgp.models.frozen.extractor import View
from jaxdgp.models.frozen.features import features_of
from jaxdgp.results.metrics import THRESHOLD
from jaxdgp.training.predictor import get_predictor, predict
from jaxdgp.training.run_state import RunState
from jaxdgp.types import TARGET_SPLITS, Measure, Predictions

# Each view of an image is one more pass of the frozen backbone.
_FROZEN_VIEWS = 300
_COLUMNS = ("logits", "labels", "member", "domains", "splits", "groups")


def _logits(run: RunState, rows: np.ndarray, augmented: bool = False) -> np.ndarray:
    logits = predict(run.setup, run.kept_variables, rows, augmented=augmented)
    if not np.isfinite(logits).all():
        raise RunFailed(
            "The kept model gives NaN or infinite outputs for some rows. "
            "Look for extreme values in the data, or lower optim.learning_rate."
        )
    return logits


def all_logits(run: RunState) -> np.ndarray:
    """The kept model's logits for every row of the dataset."""
    return _logits(run, np.arange(len(run.setup.dataset.labels)))


def members(run: RunState) -> np.ndarray:
    """For every row of the dataset, whether the kept model was really trained on it."""
    member = np.zeros(len(run.setup.dataset.labels), bool)
    member[run.setup.rows] = run.kept_seen > 0
    return member


def predict_all(run: RunState) -> Predictions:
    dataset = run.setup.dataset
    return Predictions(
        logits=all_logits(run),
        labels=dataset.labels,
        member=members(run),
        class_names=dataset.class_names,
        ids=dataset.ids,
        domains=dataset.domains,
        splits=dataset.splits,
        objects=dataset.objects,
        groups=dataset.groups,
        attributes=dataset.attributes,
        threshold=run.declared["metrics"].get(THRESHOLD),
    )


def measure_stability(run: RunState, predictions: Predictions) -> tuple[list[Measure], list[str]]:
    setup = run.setup
    if setup.config.attacks.mean_rank is False:
        return [], []
    data, notes = setup.original, []
    rows = np.arange(len(data.labels))
    if setup.extractor and data.objects is None:
        counted = np.isin(data.splits, TARGET_SPLITS[data.target_objects])
        each = (rows[counted & (data.domains == name)] for name in data.targets or data.sources)
        rows = np.concatenate([part[:: -(-len(part) // _FROZEN_VIEWS) or 1] for part in each])
        notes = [
            f"With a frozen backbone, mean rank takes at most {_FROZEN_VIEWS} images a domain."
        ]
        columns = {name: getattr(predictions, name) for name in _COLUMNS}
        taken: dict[str, Any] = {k: v if v is None else v[rows] for k, v in columns.items()}
        predictions = Predictions(class_names=data.class_names, **taken)
    measures, own = stability_measures(
        predictions,
        sources=data.sources,
        targets=data.targets,
        target_objects=data.target_objects,
        augmented_logits=None if data.image is None else lambda at: _view_logits(run, rows[at]),
    )
    return measures, own + notes


def _view_logits(run: RunState, rows: np.ndarray) -> np.ndarray:
    """The logits of one random crop of each image."""
    setup, image = run.setup, run.setup.original.image
    if setup.extractor is None or image is None:
        return _logits(run, rows, augmented=True)
    view = View("crop", 0, functools.partial(augment, flip=image.flip))
    features = features_of(setup.original, setup.extractor, rows, view)
    predictor = get_predictor(setup.model_config, setup.spec)
    return predictor(run.kept_variables, features.__getitem__, np.arange(len(rows)))
