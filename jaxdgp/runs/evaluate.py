"""From a trained model to predictions, and to the measures that need the model itself."""

import functools

import numpy as np

from jaxdgp.errors import RunFailed
from jaxdgp.evaluation.stability import stability_measures
from jaxdgp.training.predictor import get_predictor
from jaxdgp.training.trainee import Trainee
from jaxdgp.types import Measure, Predictions


def _logits(trainee: Trainee, rows: np.ndarray, augmented: bool = False) -> np.ndarray:
    dataset = trainee.recipe.dataset
    predict = get_predictor(trainee.recipe.config.model, dataset.spec)
    logits = predict(trainee.kept_variables, dataset.take, rows, augmented=augmented)
    if not np.isfinite(logits).all():
        raise RunFailed(
            "The kept model gives NaN or infinite outputs for some rows. "
            "Look for extreme values in the data, or lower optim.learning_rate."
        )
    return logits


def all_logits(trainee: Trainee) -> np.ndarray:
    """The kept model's logits for every row of the dataset."""
    return _logits(trainee, np.arange(len(trainee.recipe.dataset.labels)))


def members(trainee: Trainee) -> np.ndarray:
    """For every row of the dataset, whether the kept model was really trained on it."""
    member = np.zeros(len(trainee.recipe.dataset.labels), bool)
    member[trainee.recipe.rows] = trainee.kept_seen > 0
    return member


def predict_all(trainee: Trainee) -> Predictions:
    dataset = trainee.recipe.dataset
    return Predictions(
        logits=all_logits(trainee),
        labels=dataset.labels,
        member=members(trainee),
        class_names=dataset.class_names,
        ids=dataset.ids,
        domains=dataset.domains,
        splits=dataset.splits,
        objects=dataset.objects,
        groups=dataset.groups,
        attributes=dataset.attributes,
    )


def measure_stability(
    trainee: Trainee, predictions: Predictions
) -> tuple[list[Measure], list[str]]:
    dataset = trainee.recipe.dataset
    augmented = functools.partial(_logits, trainee, augmented=True)
    return stability_measures(
        predictions,
        sources=dataset.sources,
        targets=dataset.targets,
        target_objects=dataset.target_objects,
        augmented_logits=None if dataset.image is None else augmented,
    )
