"""From a trained model to predictions, and to the measures that need the model itself."""

import functools

import numpy as np

from jaxdgp.errors import RunFailed
from jaxdgp.evaluation.stability import stability_measures
from jaxdgp.training.predictor import get_predictor
from jaxdgp.training.trainee import Trainee
from jaxdgp.types import PERMUTED, Dataset, Measure, Predictions

_EXAMPLES_PER_DOMAIN = 8
_EXAMPLE_SIDE = 96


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


def exposure_notes(trainee: Trainee) -> list[str]:
    """Sentences on rows shown more often than others, or never, since both bear on leakage."""
    dataset, seen = trainee.recipe.dataset, trainee.kept_seen
    domains = trainee.recipe.sources.domains
    shown = np.bincount(domains, seen) / np.bincount(domains)
    least = shown[shown > 0].min(initial=np.inf)
    notes = [
        f"Each row of the source {name} was shown about {times / least:.1f} times as often as "
        "those of the largest source. Repeats raise memorisation."
        for name, times in zip(dataset.sources, shown, strict=True)
        if times / least >= 1.25
    ]
    if (unseen := np.mean(seen == 0)) >= 0.005:
        notes.append(
            f"The kept model was never shown {unseen:.0%} of the training rows. "
            "They do not count as members."
        )
    return notes


def penalty_notes(trainee: Trainee) -> list[str]:
    """A sentence if the kept model comes from before a delayed penalty, so that it is ERM's."""
    numbers = trainee.recipe.phases[-1].numbers
    start = numbers.get("penalty_start_epoch", 0)
    if trainee.kept["epoch"] > start or numbers.get("early_penalty_weight"):
        return []
    return [
        f"The kept model never met its penalty, which starts after epoch {start}: it is ERM's. "
        "Lower method.penalty_start_epoch, or train for longer."
    ]


def example_images(dataset: Dataset) -> dict[str, np.ndarray]:
    """A few small images of each domain: of the same objects, where domains share them."""
    order = dataset.ids if dataset.objects is None else dataset.objects
    rows = []
    for domain in (*dataset.sources, *dataset.targets):
        own = np.flatnonzero((dataset.domains == domain) & (dataset.splits != PERMUTED))
        own = own[np.argsort(order[own], kind="stable")]
        # One of each class first, then a second of each, and so on.
        labels = dataset.labels[own]
        by_class = np.argsort(labels, kind="stable")
        turn = np.arange(len(own)) - np.searchsorted(labels[by_class], labels[by_class])
        rows += own[by_class[np.argsort(turn, kind="stable")]][:_EXAMPLES_PER_DOMAIN].tolist()
    stride = -(-max(dataset.inputs.shape[1:3]) // _EXAMPLE_SIDE)
    return {
        "images": dataset.take(np.array(rows))[:, ::stride, ::stride],
        "domains": dataset.domains[rows].astype(str),
        "labels": np.array(dataset.class_names)[dataset.labels[rows]],
    }
