"""The question itself: do the methods that generalise better also leak less?"""

from collections.abc import Iterator

import numpy as np

from jaxdgp.reports import names
from jaxdgp.reports.papers import BASELINE
from jaxdgp.reports.render import text
from jaxdgp.reports.render.page import Finding
from jaxdgp.reports.shared.phrases import accuracy_caveats, named, noun, runs
from jaxdgp.reports.study.contests import against_baseline
from jaxdgp.results.means import Means
from jaxdgp.results.metrics import ACCURACY, RANK, Metric
from jaxdgp.results.statistics.comparisons import rank_correlations
from jaxdgp.results.statistics.estimate import Estimate
from jaxdgp.results.statistics.verdicts import LEVEL, judge
from jaxdgp.results.study import StudyResults

_UNSHOWN = "are not shown to leak less, or more"
_PREDICTORS = {
    ACCURACY: ("The more accurate", "target accuracy", 1),
    RANK: ("The more stable", "mean rank, where lower is more stable,", -1),
}


def correlation(means: Means, first: Metric, second: Metric) -> Estimate | None:
    """Spearman's, over the ordinary candidates, if they are of enough methods.

    Its interval allows for the noise in their means, and says nothing of methods not tried.
    """
    if (found := means.samples(first, second)) is None or found.shape[1] < 2:
        return None
    value, *others = rank_correlations(*found)
    low, high = np.quantile(others, [LEVEL / 2, 1 - LEVEL / 2])
    return Estimate(float(value), float(min(low, value)), float(max(high, value)))


def correlations(study: StudyResults, leak: Metric) -> Iterator[Finding]:
    means = study.means.headline
    if len(study.by_data) > 1:
        return
    for predictor, (subject, name, good) in _PREDICTORS.items():
        if (rho := correlation(means, predictor, leak)) is None:
            continue
        field = means.ordinary(predictor, leak)
        low, high = sorted(good * end for end in rho.span())
        outcome = "leak more" if low > 0 else "leak less" if high < 0 else _UNSHOWN
        value, *ends = (text.number(each, 2, signed=True) for each in (rho.value, *rho.span()))
        yield (
            f"{subject} of these {noun(field)}s {outcome}.",
            f"The rank correlation of {name} with leakage is {value} [{', '.join(ends)}] over "
            f"{len(field)} {noun(field)}s. Noisy and constant models are left out.",
        )


def both_counts(study: StudyResults, leak: Metric) -> Iterator[Finding]:
    means, baseline = study.means.headline, names.method(BASELINE)
    accuracy, leakage = (judge(against_baseline(study, metric)) for metric in (ACCURACY, leak))
    if not accuracy or not leakage or max(map(means.seed_count, accuracy)) < 2:
        return
    better = [key for key, verdict in accuracy.items() if verdict == "higher"]
    leaky = [key for key in better if leakage.get(key) == "higher"]
    if both := [key for key in better if leakage.get(key) == "lower"]:
        verb = "are" if both[1:] else "is"
        opening = f"{named(means, both)} {verb} more accurate than {baseline}, with less leakage."
    else:
        opening = f"Nothing is shown to be more accurate than {baseline} and also to leak less."
    detail = f"Accuracy on the target domains {runs(means, ACCURACY)}."
    if better:
        detail += f" More accurate than {baseline} beyond the noise: {named(means, better)}."
    if leaky:
        detail += f" Of those, {named(means, leaky)} {'leak' if leaky[1:] else 'leaks'} more."
    yield opening, detail + accuracy_caveats(means)
