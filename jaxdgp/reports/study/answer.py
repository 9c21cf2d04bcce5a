"""One picture of the answer: target accuracy against leakage."""

import dataclasses
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes

from jaxdgp.config.attacks import BEST_VIEWS
from jaxdgp.reports import names
from jaxdgp.reports.papers import BASELINE
from jaxdgp.reports.render import panels
from jaxdgp.reports.render.figures import GREY, Figure, Panel, Style
from jaxdgp.reports.shared.leak import Leak, headline_leak
from jaxdgp.reports.shared.phrases import named
from jaxdgp.reports.study.figures import by_method, method_styles
from jaxdgp.reports.study.tradeoff import Front, front_of
from jaxdgp.results.frontier import snapshots_in
from jaxdgp.results.means import Candidate, Means
from jaxdgp.results.metrics import ACCURACY, STEP, Metric, leakage
from jaxdgp.results.study import StudyResults

_MOST_PANELS = 6
# Past so many times chance, the axis of leakage is logarithmic.
_WIDEST_LINEAR = 25
# The points of accuracy, below the least accurate kept model, in which paths are still shown.
_LEAD_IN = 12


def answer_figure(study: StudyResults) -> Figure | None:
    means = study.means.headline
    if (leak := headline_leak(means)) is None:
        return None
    # Settings with different data solve different problems, and share no front.
    groups = [each.only(field) for each in study.by_data if (field := drawn(each, leak))]
    if len(groups) > 1:
        groups = [each for each in groups if len(each.candidates) > 1]
    if not groups:
        return None
    shown, styles = groups[:_MOST_PANELS], method_styles(means)
    # A front of the kept models alone would mislead beside their paths.
    has_paths = any(_path(means, key, leak) for key in means.candidates)
    fronts = [front_of(m, leak.metric) if m.candidates[1:] and not has_paths else {} for m in shown]
    found = [
        answer_panel(each, leak, front, styles, len(study.by_data) > 1)
        for each, front in zip(shown, fronts, strict=True)
    ]
    views = leak._replace(metric=leakage("iid", BEST_VIEWS, leak.metric.statistic))
    if len(study.by_data) == 1 and (field := drawn(means, views)):
        panel = answer_panel(means.only(field), views, {}, styles, False)
        found.append(dataclasses.replace(panel, title=f"With {names.ACCESS['views']}"))
    caption = "The lower right is best. Crosses are 95% intervals."
    if has_paths:
        caption += (
            " A line follows a method through its training, with a dot at each snapshot. The large "
            "mark is the model that was kept."
        )
    if best := [key for front in fronts for key in front]:
        caption += (
            f" Rings mark the best trade-offs, {named(means, best)}: by the means, nothing else is "
            "both more accurate and leaks less. Where intervals overlap, noise can move a ring."
        )
    if any(map(means.is_constant, means.candidates)):
        caption += " Constant models are left out."
    if leak.is_weak:
        caption += " This attack is weak, and a strong one may order the methods otherwise."
    if len(shown) < len(groups):
        caption += f" Only the first {len(shown)} of {len(groups)} variants of the data are drawn."
    return Figure("answer", caption, found)


def drawn(means: Means, leak: Leak) -> list[Candidate]:
    """A constant model would squeeze all the others into a corner."""
    return [key for key in means.having(ACCURACY, leak.metric) if not means.is_constant(key)]


def answer_panel(
    means: Means, leak: Leak, front: Front, styles: Mapping[str, Style], in_variant: bool
) -> Panel:
    points = [
        (means.estimates[k][ACCURACY], means.estimates[k][leak.metric]) for k in means.candidates
    ]
    subtitle = f"by {leak.attack}" + (", which is weak" if leak.is_weak else "")
    setting = names.short_setting(min((key.setting for key in means.candidates), key=len))
    base = panels.scatter(
        (setting if in_variant else "") or "Accuracy against leakage",
        by_method(means, ACCURACY, leak.metric),
        subtitle=subtitle,
        x_axis="Target accuracy (%)",
        y_axis=f"{leak.title} (%)",
        styles=styles,
        front=list(front.values()),
    )

    def draw(axes: Axes) -> None:
        base.draw(axes)
        xs, ys = (np.array([point[side].span(100) for point in points]) for side in (0, 1))
        ys = np.append(ys, 100 * leak.chance)
        least = xs.min() - max(np.ptp(xs), _LEAD_IN)
        for key in means.candidates:
            if path := _path(means, key, leak):
                x, y = 100 * np.array(path).T
                colour = styles[names.method(key.method)].colour
                axes.plot(x, y, color=colour, lw=0.9, marker=".", ms=4, alpha=0.7, zorder=1.5)
                # A barely trained model would squeeze all the others into a corner.
                xs, ys = np.append(xs, x.clip(least)), np.append(ys, y)
        axes.set(xlim=_limits(xs), ylim=_limits(ys))
        if ys.max() > _WIDEST_LINEAR * 100 * leak.chance:
            axes.set(yscale="log", ylim=np.exp(_limits(np.log(ys.clip(50 * leak.chance)))))
            ticks = [tick for tick in (1, 2, 5, 10, 20, 50, 100) if tick <= axes.get_ylim()[1]]
            axes.set_yticks(ticks, map(str, ticks))
            axes.minorticks_off()
        axes.axhline(100 * leak.chance, color=GREY, lw=0.8, ls=(0, (3, 2)), zorder=1)
        beside = axes.get_yaxis_transform()
        axes.text(0.01, 100 * leak.chance, "chance", transform=beside, va="top", color=GREY, size=7)
        # The baseline goes first, and so is always named.
        keys = sorted(means.candidates, key=lambda key: key.method != BASELINE)
        labels = names.labels(means)
        places = {
            labels[key]: [100 * means.value(key, m) for m in (ACCURACY, leak.metric)]
            for key in keys
        }
        panels.name_points(axes, places)

    return dataclasses.replace(base, draw=draw, height=2.7)


def _path(means: Means, key: Candidate, leak: Leak) -> list[tuple[float, float]]:
    """The accuracy and the leakage of each snapshot, with the kept model in its place."""
    values = means.estimates[key]
    parts = list(snapshots_in(values))
    if parts and STEP in values:
        parts = sorted([*parts, ""], key=lambda part: values[Metric(STEP, part)].value)
    pairs = ([Metric(each, part) for each in (ACCURACY, leak.metric)] for part in parts)
    return [(values[x].value, values[y].value) for x, y in pairs if x in values and y in values]


def _limits(values: np.ndarray) -> tuple[float, float]:
    room = 0.08 * np.ptp(values) or 1.0
    return values.min() - room, values.max() + room
