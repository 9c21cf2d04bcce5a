"""Who leaks: the attacks again, within each class, domain, attribute value and correctness."""

from collections.abc import Iterable, Iterator

import numpy as np

from jaxdgp.evaluation.attackers import Attack
from jaxdgp.evaluation.attributes import MOST_VALUES
from jaxdgp.evaluation.contrasts import Contrast
from jaxdgp.evaluation.membership import ranking_measures
from jaxdgp.evaluation.privacy import Privacy
from jaxdgp.types import Measure, Predictions


def sliced(attacks: Iterable[Attack]) -> list[Attack]:
    """The first attack on the model alone, the first with references, and all of the user's."""
    first: dict[object, Attack] = {}
    for attack in attacks:
        if attack.is_users or (attack.sees_model and not attack.is_fitted):
            first.setdefault(
                attack.name if attack.is_users else "references" in attack.needs, attack
            )
    return list(first.values())


def slice_measures(predictions: Predictions, privacy: Privacy, notes: list[str]) -> list[Measure]:
    """The AUC and true-positive rates of the attacks that are `sliced`."""
    if len(predictions.class_names) > MOST_VALUES:
        notes.append(f"Only the {MOST_VALUES} most common classes have a slice of their own.")
    measures: list[Measure] = []
    for name, contrast in privacy.design.contrasts.items():
        scores = privacy.scores[name]
        for title, chosen in _slices(predictions, privacy, contrast, privacy.evidence["correct"]):
            whole = contrast.whole.take(chosen)
            for attack in sliced(scores):
                fair = (
                    whole.take(~privacy.design.fitting[whole.rows]) if attack.is_fitted else whole
                )
                if 0 not in fair.sizes:
                    prefix = f"mi/{name}/{attack.name}"
                    measures += ranking_measures(prefix, fair, scores[attack], title)
    return measures


def _slices(
    predictions: Predictions, privacy: Privacy, contrast: Contrast, correct: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    rows, names = contrast.whole.rows, predictions.class_names
    labels = predictions.labels[rows]
    labels = labels > 0 if labels.ndim == 2 else labels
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
