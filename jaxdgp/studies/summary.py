"""Means over seeds, with their 95% intervals. No jax."""

import math
from collections.abc import Iterator, Mapping, Sequence

from jaxdgp.reports.inference import t_test
from jaxdgp.results.metrics import metric_range, over_targets
from jaxdgp.results.rows import MEAN_TARGET, ResultRow, SummaryRow
from jaxdgp.studies.record import PlannedRun


def mean_and_interval(rows: Sequence[ResultRow]) -> tuple[float, float | None, float | None]:
    """One metric's mean over seeds and Student's interval, or a single run's own interval."""
    if len(rows) == 1:
        return rows[0].value, rows[0].ci_low, rows[0].ci_high
    values = [row.value for row in rows]
    if not all(map(math.isfinite, values)):
        return sum(values), None, None
    estimate, (least, most) = t_test(values).estimate, metric_range(rows[0].metric)
    mean, (low, high) = estimate.value, estimate.span()
    return mean, min(max(low, least), mean), max(min(high, most), mean)


def summarise(
    runs: Sequence[PlannedRun], selected: Mapping[str, Sequence[ResultRow]], selection: str
) -> list[SummaryRow]:
    """The rows of ``summary.csv``.

    Args:
      runs: all of the study's runs, finished or not.
      selected: the results of each run that counts, by its name.
      selection: the name of the rule that chose them.
    """
    whole = {
        name: [row for row in rows if not row.slice and not math.isnan(row.value)]
        for name, rows in selected.items()
    }
    own = [
        row._replace(variant=run.searched_variant)
        for run in runs
        for row in whole.get(run.name, ())
    ]
    groups: dict[tuple[str, str, str, str], dict[str, list[ResultRow]]] = {}
    for row in (*own, *_means_over_targets(runs, whole)):
        group = groups.setdefault((row.dataset, row.target, row.method, row.variant), {})
        group.setdefault(row.metric, []).append(row)
    return [
        SummaryRow(*key, selection, metric, *mean_and_interval(rows), len(rows))
        for key, group in groups.items()
        for metric, rows in group.items()
    ]


def _means_over_targets(
    runs: Sequence[PlannedRun], results: Mapping[str, Sequence[ResultRow]]
) -> Iterator[ResultRow]:
    """Each seed's mean over the domains left out in turn, of what it has for every one of them."""
    targets: dict[tuple[str, str], set[str]] = {}
    found: dict[tuple[str, str, int, str], list[ResultRow]] = {}
    for run in runs:
        if run.target is not None:
            targets.setdefault((run.method, run.setting), set()).add(run.target)
            for row in results.get(run.name, ()):
                found.setdefault((run.method, run.setting, run.seed, row.metric), []).append(row)
    for (method, setting, seed, metric), rows in found.items():
        if len(rows) == len(targets[method, setting]):
            value = over_targets(metric, [row.value for row in rows])
            dataset = rows[0].dataset
            yield ResultRow("", dataset, MEAN_TARGET, method, setting, seed, metric, "", value)
