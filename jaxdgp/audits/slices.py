"""Who leaks: the attacks again, within each class, domain, attribute value and correctness."""

from collections.abc import Iterator

import numpy as np

from jaxdgp.evaluation.attributes import MOST_VALUES
from jaxdgp.evaluation.contrasts import Contrast
from jaxdgp.evaluation.membership import ranking_measures
from jaxdgp.evaluation.privacy import Privacy
from jaxdgp.evaluation.scores import is_correct
from jaxdgp.types import Measure, Predictions


def slice_measures(predictions: Predictions, privacy: Privacy, notes: list[str]) -> list[Measure]:
    """The AUC and true-positive rates of the loss attack, and of LiRA if there are references."""
    if len(predictions.class_names) > MOST_VALUES:
        notes.append(f"Only the {MOST_VALUES} most common classes have a slice of their own.")
    correct = is_correct(predictions.logits, predictions.labels)
    measures: list[Measure] = []
    for name, contrast in privacy.design.contrasts.items():
        scores = privacy.scores[name]
        attacks = ["loss", *[attack for attack in ("lira", "lira_offline") if attack in scores][:1]]
        for title, chosen in _slices(predictions, privacy, contrast, correct):
            sample = contrast.whole.take(chosen)
            for attack in attacks if len(sample) and 0 not in sample.sizes else ():
                measures += ranking_measures(f"mi/{name}/{attack}", sample, scores[attack], title)
    return measures


def _slices(
    predictions: Predictions, privacy: Privacy, contrast: Contrast, correct: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    rows, names = contrast.whole.rows, predictions.class_names
    labels = predictions.labels[rows]
    counts = labels.sum(0) if labels.ndim == 2 else np.bincount(labels)
    for code in np.sort(np.argsort(-counts, kind="stable")[:MOST_VALUES]):
        yield f"class={names[code]}", labels[:, code] if labels.ndim == 2 else labels == code
    for attribute in privacy.attributes:
        codes = attribute.codes[rows]
        # A target domain has no members of its own, so it is set against the whole other side.
        across = attribute.name == "domain" and contrast.name in ("ood", "shift")
        for code, value in sorted(enumerate(attribute.values), key=lambda item: item[1]):
            chosen = codes == code
            yield (
                f"{attribute.name}={value}",
                chosen | contrast.whole.positive if across else chosen,
            )
    yield "correct=yes", correct[rows]
    yield "correct=no", ~correct[rows]
