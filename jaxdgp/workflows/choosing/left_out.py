"""What a candidate's predictions at the sites left out say of its probabilities and of groups."""

from collections import defaultdict

import numpy as np
from scipy import special

from jaxdgp.evaluation import intervals
from jaxdgp.evaluation.accuracy import named_classes
from jaxdgp.evaluation.attributes import categorise
from jaxdgp.evaluation.columns import unit_codes
from jaxdgp.evaluation.predictions import read_predictions
from jaxdgp.results.metrics import THRESHOLD
from jaxdgp.results.statistics.estimate import Estimate
from jaxdgp.results.study import StudyRun
from jaxdgp.types import TARGET_SPLITS, Predictions

_BINS, _FEWEST = 5, 10


def _read(run: StudyRun) -> tuple[Predictions, np.ndarray]:
    """Its predictions, and which of them count at its site."""
    found = read_predictions(run.folder / "predictions.npz")
    assert found.splits is not None
    counted = np.isin(found.splits, TARGET_SPLITS[run.dataset["target_objects"]])
    return found, counted & (found.domains == run.plan.target)


def reliability(runs: list[StudyRun], seeds: int) -> list[list[float]]:
    """For ranges of the stated chance: its mean, the share that came true, and the rows.

    With two classes the chance is that of the second; with more, that of the class predicted.
    """
    stated, true = [], []
    for found, rows in map(_read, runs):
        chances = special.softmax(found.logits[rows].astype(np.float64), axis=1)
        named = np.ones(len(chances), int) if chances.shape[1] == 2 else chances.argmax(1)
        stated.append(chances[np.arange(len(named)), named])
        true.append(found.labels[rows] == named)
    chance, came = np.concatenate(stated), np.concatenate(true)
    bins = np.minimum(chance * _BINS, _BINS - 1).astype(int)
    return [
        [float(chance[own].mean()), float(came[own].mean()), int(own.sum()) // seeds]
        for own in (bins == index for index in range(_BINS))
        if own.sum() >= _FEWEST * seeds
    ]


def by_group(runs: list[StudyRun]) -> dict[str, dict[str, Estimate]]:
    """By ``attribute=value``: accuracy and, of two classes, sensitivity and specificity.

    A figure on fewer than ten records is left out, since the card is passed on.
    """
    answers = defaultdict(list)
    for run in runs:
        found, rows = _read(run)
        threshold = run.values[THRESHOLD].value if THRESHOLD in run.values else None
        right = named_classes(found.logits, threshold) == found.labels
        names = (each for each in (found.groups, found.objects, found.ids) if each is not None)
        records = next(names, unit_codes(found))
        kinds = {"accuracy": rows}
        if len(found.class_names) == 2:
            kinds["sensitivity"] = rows & (found.labels == 1)
            kinds["specificity"] = rows & (found.labels == 0)
        for attribute in categorise(found, [])[1:]:
            for code, value in enumerate(attribute.values):
                for kind, chosen in kinds.items():
                    own = chosen & (attribute.codes == code)
                    answers[f"{attribute.name}={value}", kind].append((right[own], records[own]))
    groups: dict[str, dict[str, Estimate]] = {}
    for (group, kind), parts in answers.items():
        right, records = map(np.concatenate, zip(*parts, strict=True))
        distinct, units = np.unique(records, return_inverse=True)
        if len(distinct) >= _FEWEST:
            share = intervals.mean(right, units).measure(kind)
            groups.setdefault(group, {})[kind] = Estimate(*share[1:4])
    return groups
