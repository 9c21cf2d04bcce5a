"""Accuracy against leakage over a study's settings and trials, with the Pareto front."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from jaxdgp.reports import names
from jaxdgp.reports.names import short_setting
from jaxdgp.reports.render import panels, text
from jaxdgp.reports.render.estimates import cell
from jaxdgp.reports.render.figures import Figure, Panel
from jaxdgp.reports.render.page import Section
from jaxdgp.reports.render.tables import Cell, Table
from jaxdgp.reports.study.figures import method_styles
from jaxdgp.results.means import Candidate
from jaxdgp.results.metrics import ACCURACY, leakage
from jaxdgp.results.rows import Values
from jaxdgp.results.study import StudyResults
from jaxdgp.statistics.estimate import Estimate

_CONTRASTS = ("ood", "iid")
_AXES = {
    ACCURACY: "Target accuracy (%)",
    **{leakage(contrast): "Loss attack accuracy (%)" for contrast in _CONTRASTS},
}


class Point(NamedTuple):
    """A setting or a trial, over its seeds. ``position`` is its swept value, if it has one."""

    method: str
    name: str
    seeds: int
    values: Values
    position: float | None = None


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
    points = _trial_points(study) if every_trial else _setting_points(study, positions)
    if len(points) == len({point.method for point in points}) and not study.choices:
        return None
    sweep = _sweep_figure(study, key, positions) if positions else None
    # Settings with different data solve different problems, and share no front.
    fronts = {name: _front(points, name) for name in _CONTRASTS if len(study.by_data) == 1}
    fronts = {name: front for name, front in fronts.items() if front}
    if not fronts:
        return Section("Trade-off", [sweep])
    caption = (
        f"Each point is one {'trial' if every_trial else 'setting'}, as the mean of its seeds; "
        "on `iid` the lower right is best. Rings mark the Pareto front: no other point is "
        "both more accurate and lower in the attack. Intervals may run off the axes."
    )
    return Section(
        "Trade-off",
        [
            "The front is drawn from means, so noise can put a point on it or keep one off. It is "
            "also drawn from the target domains: to pick a setting from it is oracle selection.",
            Figure("tradeoff", caption, [_panel(points, *item) for item in fronts.items()]),
            _front_table(points, fronts),
            sweep,
        ],
    )


def _setting_points(study: StudyResults, positions: Mapping[Candidate, float]) -> list[Point]:
    means = study.means.headline
    return [
        Point(
            a.method,
            names.labels(means)[a],
            means.seed_count(a),
            means.estimates[a],
            positions.get(a),
        )
        for a in means.candidates
    ]


def _trial_points(study: StudyResults) -> list[Point]:
    """A point for each trial, selected or not."""
    means, points = study.trials.means, []
    for key, run in study.trials.runs.items():
        drawn = names.overrides(study.drawn_overrides(run))
        parts = short_setting(run.plan.setting), f"trial {run.plan.trial}", drawn
        name = names.with_detail(key.method, *parts)
        points.append(Point(key.method, name, means.seed_count(key), means.estimates[key]))
    return points


def _measured(points: Sequence[Point], contrast: str) -> list[Point]:
    return [point for point in points if {ACCURACY, leakage(contrast)} <= point.values.keys()]


def _place(point: Point, contrast: str) -> tuple[float, float]:
    return point.values[ACCURACY].value, point.values[leakage(contrast)].value


def _front(points: Sequence[Point], contrast: str) -> list[Point]:
    measured = _measured(points, contrast)
    return [measured[i] for i in pareto_front([_place(point, contrast) for point in measured])]


def _panel(points: Sequence[Point], contrast: str, front: Sequence[Point]) -> Panel:
    styles = method_styles(point.method for point in points)
    series: dict[str, list[tuple[Estimate, Estimate]]] = {name: [] for name in styles}
    for point in sorted(_measured(points, contrast), key=lambda point: point.position or 0):
        pair = point.values[ACCURACY], point.values[leakage(contrast)]
        series[names.method(point.method)].append(pair)
    joined = any(point.position is not None for point in points)
    return panels.scatter(
        names.titled_contrast(contrast),
        series,
        subtitle="lines follow the swept value" if joined else "",
        x_axis=_AXES[ACCURACY],
        y_axis=_AXES[leakage(contrast)],
        styles=styles,
        joined=joined,
        front=[_place(point, contrast) for point in front],
    )


def _front_table(points: Sequence[Point], fronts: Mapping[str, Sequence[Point]]) -> Table:
    def row(point: Point) -> list[str | Cell]:
        attacks = [
            cell(point.values.get(leakage(name)), leakage(name))._replace(strong=point in front)
            for name, front in fronts.items()
        ]
        return [point.name, str(point.seeds), cell(point.values[ACCURACY], ACCURACY), *attacks]

    listed = [point for point in points if any(point in front for front in fronts.values())]
    return Table(
        "front",
        "The points of the fronts, in percent. Bold marks the contrast on whose front each lies.",
        ["Method", "Seeds", "Target accuracy", *(f"Attack, {name}" for name in fronts)],
        [row(point) for point in sorted(listed, key=lambda p: -p.values[ACCURACY].value)],
    )


def _sweep(study: StudyResults) -> tuple[str, dict[Candidate, float]]:
    """The one number that the variants move, and each candidate's value. Empty if there is none."""
    roles = {"data.sources", "data.targets"} if study.in_turn else set()
    settings = {
        candidate: {
            k: v for k, v in study.shared_overrides[runs[0].candidate].items() if k not in roles
        }
        for candidate in study.means.headline.candidates
        if candidate.setting and (runs := study.runs_of(candidate))
    }
    keys = {key for each in settings.values() for key in each}
    values = {candidate: value for candidate, each in settings.items() for value in each.values()}
    numeric = all(type(value) in (int, float) for value in values.values())
    if len(keys) != 1 or not numeric or len(set(values.values())) < 2:
        return "", {}
    return keys.pop(), values


def _sweep_figure(study: StudyResults, key: str, positions: Mapping[Candidate, float]) -> Figure:
    means = study.means.headline
    steps = sorted(set(positions.values()))
    titles = {ACCURACY: "Target accuracy"} | {
        leakage(contrast): names.titled_contrast(contrast) for contrast in _CONTRASTS
    }
    found = []
    for metric, title in titles.items():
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
                    y_axis=_AXES[metric],
                    styles=method_styles(candidate.method for candidate in means.candidates),
                )
            )
    caption = f"Results at each value of `{key}`, with 95% intervals. Values are spaced evenly."
    if len(positions) < len(means.candidates):
        caption += " A dashed line is a method that was run once."
    return Figure("sweep", caption, found)
