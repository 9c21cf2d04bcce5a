"""From a trained model to predictions, and to the measures that need the model itself."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxdgp.data.transforms.images import augment
from jaxdgp.errors import RunFailed
from jaxdgp.evaluation.stability import Matches, find_matches
from jaxdgp.models.frozen.extractor import View
from jaxdgp.models.frozen.features import features_of
from jaxdgp.models.nn.classifier import is_small
from jaxdgp.results.metrics import THRESHOLD
from jaxdgp.training.predictor import get_predictor, predict, predict_every_row
from jaxdgp.training.run_state import RunState
from jaxdgp.types import TARGET_SPLITS, Predictions

# Each view of an image is one more pass of the frozen backbone.
_FROZEN_VIEWS = 300
_COLUMNS = ("logits", "labels", "member", "domains", "splits", "groups")


def _checked(logits: np.ndarray) -> np.ndarray:
    if not np.isfinite(logits).all():
        raise RunFailed(
            "The kept model gives NaN or infinite outputs for some rows. "
            "Look for extreme values in the data, or lower optim.learning_rate."
        )
    return logits


def members(run: RunState) -> np.ndarray:
    """For every row of the dataset, whether the kept model was really trained on it."""
    member = np.zeros(len(run.setup.dataset.labels), bool)
    member[run.setup.rows] = run.kept_seen > 0
    return member


def predict_all(run: RunState) -> Predictions:
    """The kept model's outputs for every row of the dataset."""
    return predict_together([run])[0]


def predict_together(runs: Sequence[RunState]) -> list[Predictions]:
    """`predict_all`, of runs that differ only in their rows and seeds. Small ones share a pass."""
    setup = runs[0].setup
    if len(runs) > 1 and is_small(setup.model) and not setup.encodes:
        logits = list(predict_every_row(setup, [run.kept_variables for run in runs]).swapaxes(0, 1))
    else:
        logits = [predict_every_row(run.setup, run.kept_variables) for run in runs]
    return [_predictions(run, each) for run, each in zip(runs, logits, strict=True)]


def _predictions(run: RunState, logits: np.ndarray) -> Predictions:
    dataset = run.setup.dataset
    return Predictions(
        logits=_checked(np.ascontiguousarray(logits)),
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


def matches_of(run: RunState, predictions: Predictions) -> Matches:
    """What the run's mean rank compares."""
    setup = run.setup
    if setup.config.attacks.mean_rank is False:
        return Matches(predictions, [], [])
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
    found = find_matches(
        predictions,
        sources=data.sources,
        targets=data.targets,
        target_objects=data.target_objects,
        augmented_logits=None if data.image is None else lambda at: _view_logits(run, rows[at]),
    )
    return found._replace(notes=found.notes + notes)


def _view_logits(run: RunState, rows: np.ndarray) -> np.ndarray:
    """The logits of one random crop of each image."""
    setup, image = run.setup, run.setup.original.image
    if setup.extractor is None or image is None:
        return _checked(predict(setup, run.kept_variables, rows, augmented=True))
    view = View("crop", 0, functools.partial(augment, flip=image.flip))
    features = features_of(setup.original, setup.extractor, rows, view)
    predictor = get_predictor(setup.model_config, setup.spec)
    return predictor(run.kept_variables, features.__getitem__, np.arange(len(rows)))
