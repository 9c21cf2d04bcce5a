"""Accuracy against leakage over a study's settings and trials, with the Pareto front."""

from collections.abc import Mapping, Sequence

from jaxdgp.reports import names
from jaxdgp.reports.papers import BASELINE
from jaxdgp.reports.render import panels, text
from jaxdgp.reports.render.estimates import flagged_cell
from jaxdgp.reports.render.figures import Figure, Panel
from jaxdgp.reports.render.page import Section
from jaxdgp.reports.render.tables import Cell, ReportTable
from jaxdgp.reports.shared.leak import Leak, leaks_by_contrast
from jaxdgp.reports.shared.phrases import counted
from jaxdgp.reports.study.figures import by_method, method_styles
from jaxdgp.results.means import Candidate, Means
from jaxdgp.results.metrics import ACCURACY, Metric, leakage
from jaxdgp.results.statistics.estimate import Estimate
from jaxdgp.results.study import StudyResults

_ACCURACY_AXIS = "Target accuracy (%)"
# The accuracy and the attack of each candidate on a front.
Front = dict[Candidate, tuple[float, float]]


def pareto_front(points: Sequence[tuple[float, float]]) -> list[int]:
    """Of ``(accuracy, leakage)`` pairs, the indices that no other betters, by rising accuracy."""
    kept = [
        index
        for index, own in enumerate(points)
        if not any(other != own and other[0] >= own[0] and other[1] <= own[1] for other in points)
    ]
    return sorted(kept, key=lambda index: points[index])


def tradeoff_section(study: StudyResults) -> Section | None:
    """For a study in which some method has several settings or trials."""
    key, positions = _sweep(study)
    every_trial = bool(study.choices) and all(leakage("ood") in r.values for r in study.finished)
    means = study.trials.means if every_trial else study.means.headline
    if len(means.candidates) == len({c.method for c in means.candidates}) and not study.choices:
        return None
    sweep = _sweep_figure(study, key, positions) if positions else None
    # Settings with different data solve different problems, and share no front.
    leaks = leaks_by_contrast(means).values() if len(study.by_data) == 1 else ()
    fronts = {leak: front for leak in leaks if (front := front_of(means, leak.metric))}
    if not fronts:
        return Section("Trade-off", [sweep])
    labels, along = (_trial_labels(study), {}) if every_trial else (names.labels(means), positions)
    caption = (
        f"Each point is one {'trial' if every_trial else 'setting'}, as the mean of its models; "
        "on `iid` the lower right is best. Rings mark the Pareto front: no other point is "
        "both more accurate and lower in the attack. Intervals may run off the axes."
    )
    return Section(
        "Trade-off",
        [
            "The front is drawn from means, so noise can put a point on it or keep one off. It is "
            "also drawn from the target domains: to pick a setting from it is oracle selection.",
            Figure("tradeoff", caption, [_panel(means, along, *item) for item in fronts.items()]),
            _front_table(means, labels, fronts),
            sweep,
        ],
    )


def _trial_labels(study: StudyResults) -> dict[Candidate, str]:
    labels = {}
    for key, run in study.trials.runs.items():
        parts = names.short_setting(run.plan.setting), f"trial {run.plan.trial}"
        drawn = names.overrides(study.drawn_overrides(run))
        labels[key] = names.with_detail(key.method, *parts, drawn)
    return labels


def front_of(means: Means, leak: Metric) -> Front:
    axes = ACCURACY, leak
    keys = means.having(*axes)
    places = [(means.value(key, axes[0]), means.value(key, axes[1])) for key in keys]
    return {keys[index]: places[index] for index in pareto_front(places)}


def _panel(means: Means, along: Mapping[Candidate, float], leak: Leak, front: Front) -> Panel:
    ordered = means.only(sorted(means.candidates, key=lambda key: along.get(key, 0)))
    return panels.scatter(
        names.titled_contrast(leak.metric.contrast),
        by_method(ordered, ACCURACY, leak.metric),
        subtitle="lines follow the swept value" if along else "",
        x_axis=_ACCURACY_AXIS,
        y_axis=f"{leak.title} (%)",
        styles=method_styles(means),
        joined=bool(along),
        named=names.method(BASELINE),
        front=list(front.values()),
    )


def _front_table(
    means: Means, labels: dict[Candidate, str], fronts: dict[Leak, Front]
) -> ReportTable:
    def row(key: Candidate) -> list[str | Cell]:
        attacks = [
            flagged_cell(means.estimates[key], leak.metric)._replace(strong=key in front)
            for leak, front in fronts.items()
        ]
        accuracy = flagged_cell(means.estimates[key], ACCURACY)
        return [labels[key], str(means.seed_count(key)), accuracy, *attacks]

    listed = [key for key in means.candidates if any(key in front for front in fronts.values())]
    return ReportTable(
        "front",
        "The points of the fronts, in percent. Bold marks the contrast on whose front each lies.",
        [
            "Method",
            counted(means).title(),
            "Target accuracy",
            *(f"{leak.title}, {leak.metric.contrast}" for leak in fronts),
        ],
        [row(key) for key in sorted(listed, key=lambda key: -means.value(key, ACCURACY))],
    )


def _sweep(study: StudyResults) -> tuple[str, dict[Candidate, float]]:
    """The one number that the variants move, and each candidate's value. Empty if there is none."""
    roles = {"data.sources", "data.targets"} if study.in_turn else set()
    settings = {
        key: {k: v for k, v in study.shared_overrides[runs[0].candidate].items() if k not in roles}
        for key in study.means.headline.candidates
        if key.setting and (runs := study.runs_of(key))
    }
    keys = {key for each in settings.values() for key in each}
    values = {key: value for key, each in settings.items() for value in each.values()}
    numeric = all(type(value) in (int, float) for value in values.values())
    if len(keys) != 1 or not numeric or len(set(values.values())) < 2:
        return "", {}
    return keys.pop(), values


def _sweep_figure(study: StudyResults, key: str, positions: Mapping[Candidate, float]) -> Figure:
    means = study.means.headline
    steps = sorted(set(positions.values()))
    panels_of = {ACCURACY: ("Target accuracy", _ACCURACY_AXIS)} | {
        leak.metric: (names.titled_contrast(name), f"{leak.title} (%)")
        for name, leak in leaks_by_contrast(means).items()
    }
    found = []
    for metric, (title, axis) in panels_of.items():
        series: dict[str, list[Estimate | None]] = {}
        levels = {}
        for candidate in means.having(metric):
            if candidate in positions:
                line = series.setdefault(names.method(candidate.method), [None] * len(steps))
                line[steps.index(positions[candidate])] = means.get(candidate, metric)
            else:
                levels[names.method(candidate.method)] = means.value(candidate, metric)
        if series:
            found.append(
                panels.stepwise(
                    title,
                    [f"{step:g}" for step in steps],
                    series,
                    levels,
                    x_axis=text.shorten(key, 36),
                    y_axis=axis,
                    styles=method_styles(means),
                )
            )
    caption = f"Results at each value of `{key}`, with 95% intervals. Values are spaced evenly."
    if len(positions) < len(means.candidates):
        caption += " A dashed line is a method that was run once."
    return Figure("sweep", caption, found)
