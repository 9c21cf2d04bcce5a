"""From a trained model to predictions, and to the measures that need the model itself."""

import functools

import numpy as np

from jaxdgp.errors import RunFailed
from jaxdgp.evaluation.stability import stability_measures
from jaxdgp.training.predictor import predict
from jaxdgp.training.run_state import RunState
from jaxdgp.types import Measure, Predictions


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
    )


def measure_stability(run: RunState, predictions: Predictions) -> tuple[list[Measure], list[str]]:
    dataset = run.setup.dataset
    augmented = functools.partial(_logits, run, augmented=True)
    return stability_measures(
        predictions,
        sources=dataset.sources,
        targets=dataset.targets,
        target_objects=dataset.target_objects,
        augmented_logits=None if dataset.image is None else augmented,
    )
