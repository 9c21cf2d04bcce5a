"""The pieces from which a study's findings are worded."""

import re
from collections.abc import Sequence

from jaxdgp.reports import names
from jaxdgp.reports.render import text
from jaxdgp.results.means import Candidate, Means
from jaxdgp.results.metrics import Metric

# An opening sentence, and its evidence.
Finding = tuple[str, str]


def counted(means: Means) -> str:
    """What a mean is over."""
    return "models" if means.fleet else "seeds"


def _shown(metric: Metric, value: float) -> str:
    return text.percent(value) if metric.is_fraction else text.number(value)


def span(means: Means, metric: Metric) -> str:
    """``from 51.1% for ERM to 54.7% for IRM``, or the one value that there is."""
    values = {names.labels(means)[each]: means.value(each, metric) for each in means.having(metric)}
    order = sorted(values, key=values.__getitem__)
    if len(order) == 1:
        return _shown(metric, values[order[0]])
    low, *_, high = (f"{_shown(metric, values[label])} for {label}" for label in order)
    return f"from {low} to {high}"


def runs(means: Means, metric: Metric) -> str:
    """`span` with its verb."""
    return f"{'runs' if len(means.having(metric)) > 1 else 'is'} {span(means, metric)}"


def ends(means: Means, metric: Metric) -> str:
    values = [each.value for each in means.column(metric) if each]
    return " to ".join(dict.fromkeys(_shown(metric, end(values)) for end in (min, max)))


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
