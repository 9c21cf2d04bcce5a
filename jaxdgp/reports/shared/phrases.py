"""The pieces from which findings are worded."""

import re
from collections.abc import Sequence

from jaxdgp.reports import names
from jaxdgp.reports.render import text
from jaxdgp.reports.render.estimates import spoken
from jaxdgp.results.means import Candidate, Means
from jaxdgp.results.metrics import PERMUTED, Metric, is_imbalanced, on_split


def counted(means: Means) -> str:
    """What a mean is over."""
    return "models" if means.fleet else "seeds"


def _shown(metric: Metric, value: float) -> str:
    return text.percent(value) if metric.is_fraction else text.number(value)


def runs(means: Means, metric: Metric) -> str:
    """``runs from 51.1% for ERM to 54.7% for IRM``, or ``is`` and the one value that there is."""
    order = sorted(means.having(metric), key=lambda each: means.value(each, metric))
    if len(order) == 1:
        return f"is {ends(means, metric)}"
    labels = names.labels(means)
    low, *_, high = (f"{_shown(metric, means.value(k, metric))} for {labels[k]}" for k in order)
    return f"runs from {low} to {high}"


def ends(means: Means, metric: Metric) -> str:
    """``1.4% to 6.1%``, or the one value that there is with its interval."""
    found = [each for each in means.column(metric) if each]
    if len(found) == 1:
        return spoken(found[0], "%" if metric.is_fraction else "")
    values = sorted(each.value for each in found)
    return " to ".join(dict.fromkeys(_shown(metric, x) for x in (*values[:1], *values[-1:])))


def named(means: Means, candidates: Sequence[Candidate]) -> str:
    """Their names, with the values of one swept key gathered: ``IRM (weight=1, 10)``."""
    values: dict[str, list[str]] = {}
    for label in map(names.labels(means).__getitem__, candidates):
        swept = re.fullmatch(r"(.* \([^=,]*=)([^=,]*)\)", label)
        values.setdefault(swept[1] if swept else label, []).extend([swept[2]] if swept else [])
    return text.listing((f"{k}{', '.join(v)})" if v else k for k, v in values.items()), 6)


def noun(candidates: Sequence[Candidate]) -> str:
    return "method" if len({each.method for each in candidates}) == len(candidates) else "setting"


def share(means: Means, some: Sequence[Candidate], of: Sequence[Candidate]) -> str:
    if len(some) == len(of) > 2:
        return f"all {len(of)} {noun(of)}s"
    return named(means, some) if len(some) <= 4 else f"{len(some)} of {len(of)} {noun(of)}s"


def accuracy_caveats(means: Means) -> str:
    """Sentences to follow one on target accuracy."""
    remark, balanced = "", on_split("ood", "balanced_accuracy")
    if PERMUTED in means.metrics:
        remark += f" With the spurious attribute permuted it {runs(means, PERMUTED)}."
    if balanced in means.metrics and any(map(is_imbalanced, means.estimates.values())):
        remark += f" With each class weighted alike it {runs(means, balanced)}."
    return remark
