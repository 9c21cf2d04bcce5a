"""The kinds of panel that reports draw: dots with intervals, curves and scatters."""

import functools
import re
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.ticker import MaxNLocator

from jaxdgp.reports.render import text
from jaxdgp.reports.render.figures import GREY, INK, Panel, Style, style
from jaxdgp.results.statistics.estimate import Estimate

_LABEL_WIDTH = 22
# The width of a letter and the height of a line, as shares of the axes.
_LETTER, _LINE = 0.021, 0.05


def dots(
    title: str,
    labels: Sequence[str],
    series: Mapping[str, Sequence[Estimate | None]],
    *,
    axis: str,
    subtitle: str = "",
    scale: float = 100.0,
    reference: float | None = None,
    reference_name: str = "chance",
    limits: tuple[float, float] | None = None,
    styles: Mapping[str, Style] | None = None,
    height: float | None = None,
) -> Panel:
    """A row per label, in which each series has a dot and its interval.

    Dots, unlike bars, do not mislead on an axis that starts above zero.

    Args:
      series: for each name, one estimate per label. The name "" stays out of the legend.
      scale: multiplies the estimates, ``reference`` and ``limits``.
      reference: where to draw a dashed line.
      limits: a range that the axis must cover, to give several panels one scale.
    """
    looks = styles or {name: style(index) for index, name in enumerate(series)}
    names = _label_lines(labels)
    gap = 0.72 / max(len(series), 3)

    def draw(axes: Axes) -> None:
        for index, (name, estimates) in enumerate(series.items()):
            offset = (index - (len(series) - 1) / 2) * gap
            found = [(row + offset, e) for row, e in enumerate(estimates) if e is not None]
            if not found:
                continue
            rows, look = [row for row, _ in found], looks[name]
            lows, highs = zip(*(e.span(scale) for _, e in found), strict=True)
            axes.hlines(rows, lows, highs, color=look.colour, lw=1.1)
            values = [scale * e.value for _, e in found]
            axes.plot(values, rows, ls="", marker=look.marker, color=look.colour, ms=4.2)
        stripes = [
            [(0, y - 0.5), (1, y - 0.5), (1, y + 0.5), (0, y + 0.5)]
            for y in range(0, len(names), 2)
        ]
        bands = PolyCollection(
            stripes, transform=axes.get_yaxis_transform(), fc="#f5f7fa", zorder=0
        )
        axes.add_collection(bands, autolim=False)
        if reference is not None:
            axes.axvline(scale * reference, color=GREY, lw=0.8, ls=(0, (3, 2)), zorder=1)
            axes.text(
                scale * reference,
                1.0,
                text.for_figure(reference_name),
                transform=axes.get_xaxis_transform(),
                ha="center",
                va="bottom",
                color=GREY,
                size=7,
            )
        if limits is not None:
            axes.update_datalim([(scale * limit, 0) for limit in limits])
        axes.margins(x=0.07)
        axes.set_yticks(range(len(names)), ["\n".join(map(text.for_figure, n)) for n in names])
        axes.set_ylim(len(names) - 0.5, -0.5)
        axes.tick_params(axis="y", length=0)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.grid(axis="x")
        axes.set_xlabel(text.for_figure(axis))

    return Panel(
        title,
        draw,
        subtitle,
        height=height or dots_height(labels, len(series)),
        left=0.22 + 0.066 * max((len(line) for name in names for line in name), default=0),
        legend={name: looks[name] for name in series if name},
    )


def dots_height(labels: Sequence[str], series: int) -> float:
    """The height of a `dots` panel, in inches."""
    lines = max(map(len, _label_lines(labels)), default=1)
    return max(0.9, len(labels) * max(0.1 + 0.14 * lines, 0.04 + 0.09 * series))


def _label_lines(labels: Sequence[str]) -> list[list[str]]:
    """If any ``Method (variant)`` is long, each on several lines, to leave room for the data."""
    wrap = any(len(label) > _LABEL_WIDTH for label in labels)
    found = []
    for label in labels:
        head, bracket, rest = label.partition(" (")
        split = wrap and bracket and rest.endswith(")")
        lines = [head, *re.split(r", ?", rest[:-1], maxsplit=2)] if split else [label]
        found.append([text.shorten(line, _LABEL_WIDTH) for line in lines])
    return found


def scatter(
    title: str,
    series: Mapping[str, Sequence[tuple[Estimate, Estimate]]],
    *,
    x_axis: str,
    y_axis: str,
    styles: Mapping[str, Style],
    subtitle: str = "",
    x_scale: float = 100.0,
    joined: bool = False,
    front: Sequence[tuple[float, float]] = (),
    named: str = "",
) -> Panel:
    """Points with both intervals. The vertical axis is in percent.

    Args:
      joined: whether a line runs through each series, in its order.
      front: points to ring and join by steps, from left to right.
      named: a series whose name is written at its first point.
    """

    def draw(axes: Axes) -> None:
        # The first series, the baseline, lies on top.
        for name, points in reversed(list(series.items())):
            look = styles[name]
            xs, ys = [x_scale * x.value for x, _ in points], [100 * y.value for _, y in points]
            line = "-" if joined else ""
            axes.plot(xs, ys, color=look.colour, marker=look.marker, ms=5, lw=0.9, ls=line)
        if front:
            xs, ys = [x_scale * x for x, _ in front], [100 * y for _, y in front]
            axes.plot(xs, ys, color=GREY, lw=0.8, ls="--", drawstyle="steps-pre", zorder=1)
            axes.plot(xs, ys, "o", ms=10, mfc="none", mec=INK, mew=0.7)
        # The points set the range: over few seeds, one wide interval would squeeze them together.
        axes.margins(0.14)
        axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
        for name, points in series.items():
            bars = [
                bar
                for x, y in points
                for bar in (
                    [(end, 100 * y.value) for end in x.span(x_scale)],
                    [(x_scale * x.value, end) for end in y.span(100)],
                )
            ]
            faint = LineCollection(bars, color=styles[name].colour, lw=0.8, alpha=0.35, zorder=1)
            axes.add_collection(faint, autolim=False)
        label_axes(axes, x_axis, y_axis)
        for x, y in series.get(named, ())[:1]:
            name_points(axes, {named: (x_scale * x.value, 100 * y.value)})

    return Panel(title, draw, subtitle, 2.4, legend={name: styles[name] for name in series})


def name_points(axes: Axes, places: Mapping[str, Sequence[float]]) -> None:
    """Writes each name where its own point is clearly the nearest, and off the lines if it can.

    A name with no such place is left to the legend, but the first gets a line to its point.
    """
    points = (axes.transData - axes.transAxes).transform(list(places.values()))
    paths = [
        (line.get_transform() - axes.transAxes).transform(line.get_xydata())
        for line in axes.lines
        if line.get_linestyle() != "None"
    ]
    ink = np.concatenate([points, *(np.linspace(p[:-1], p[1:], 30).reshape(-1, 2) for p in paths)])
    taken: list[np.ndarray] = []

    def faults(box: np.ndarray, own: int) -> tuple[bool, bool]:
        """Whether a name there could be misread, and whether it crosses a line."""
        gaps = _gaps(box, points)
        covers = any((box[0] <= other[1]).all() and (other[0] <= box[1]).all() for other in taken)
        unclear = gaps[own] < 0.02 or np.count_nonzero(gaps < 1.7 * gaps[own]) > 1
        return covers or bool(unclear), not _gaps(box, ink).all()

    for index, (name, (x, y)) in enumerate(zip(places, points, strict=True)):
        short = text.shorten(name, 24)
        width = _LETTER * sum(1.3 if letter.isupper() else 1 for letter in short)
        boxes = [
            np.array([(left, bottom), (left + width, bottom + _LINE)])
            for gap in (0.025, 0.06)
            for bottom in (y + gap, y - gap - _LINE, y - _LINE / 2)
            for left in (x - 0.025 - width, x + 0.025, x - width / 2)
            if left > 0 and left + width < 1.05
        ]
        if not boxes:
            continue
        box = min(boxes, key=functools.partial(faults, own=index))
        unclear, _ = faults(box, index)
        if unclear and index > 0:
            continue
        if unclear:
            ends = np.array([points[index].clip(*box), points[index]]).T
            axes.plot(*ends, transform=axes.transAxes, color=INK, lw=0.6, zorder=3)
        taken.append(box)
        (left, bottom), (right, _) = box
        side = {"x": left, "ha": "left"} if left > x else {"x": right, "ha": "right"}
        label = text.for_figure(short)
        axes.text(**side, y=bottom, s=label, transform=axes.transAxes, va="bottom", size=7)


def _gaps(box: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The distance from each point to a box, which is given by two corners."""
    return np.linalg.norm(points - points.clip(*box), axis=1)


def stepwise(
    title: str,
    steps: Sequence[str],
    series: Mapping[str, Sequence[Estimate | None]],
    levels: Mapping[str, float],
    *,
    x_axis: str,
    y_axis: str,
    styles: Mapping[str, Style],
) -> Panel:
    """Percentages at evenly spaced steps, and dashed ``levels`` for what does not move."""

    def draw(axes: Axes) -> None:
        for index, (name, estimates) in enumerate(series.items()):
            offset, look = (index - (len(series) - 1) / 2) * 0.05, styles[name]
            found = [(step + offset, e) for step, e in enumerate(estimates) if e is not None]
            xs = [x for x, _ in found]
            lows, highs = zip(*(e.span(100) for _, e in found), strict=True)
            axes.vlines(xs, lows, highs, color=look.colour, lw=0.8, alpha=0.5)
            values = [100 * e.value for _, e in found]
            axes.plot(xs, values, color=look.colour, marker=look.marker, ms=4, lw=1.1)
        for name, level in levels.items():
            axes.axhline(100 * level, color=styles[name].colour, lw=1, ls="--", zorder=1)
        label_axes(axes, x_axis, y_axis)
        every = 1 + len(steps) // 8
        axes.set_xticks(range(0, len(steps), every), steps[::every])

    return Panel(title, draw, legend={n: s for n, s in styles.items() if n in {*series, *levels}})


def curves(
    title: str,
    series: Mapping[str, tuple[Sequence[float], Sequence[float]]],
    *,
    x_axis: str,
    y_axis: str,
    subtitle: str = "",
    styles: Mapping[str, Style] | None = None,
    whole_x: bool = False,
) -> Panel:
    """A line per series of ``(x, y)``. The name "" stays out of the legend."""
    looks = styles or {name: style(index) for index, name in enumerate(series)}

    def draw(axes: Axes) -> None:
        for index, (name, (x, y)) in enumerate(series.items()):
            every = max(1, len(x) // 4)
            axes.plot(
                x,
                y,
                color=looks[name].colour,
                marker=looks[name].marker if name or len(x) == 1 else None,
                markevery=(index % every, every),
                lw=1.1,
                ms=3.5,
            )
        label_axes(axes, x_axis, y_axis)
        if whole_x:
            axes.xaxis.set_major_locator(
                MaxNLocator(5, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
            )

    return Panel(title, draw, subtitle, legend={name: looks[name] for name in series if name})


def label_axes(axes: Axes, x_axis: str, y_axis: str) -> None:
    """Names both axes, and gives them a light grid."""
    axes.set_xlabel(text.for_figure(x_axis))
    axes.set_ylabel(text.for_figure(y_axis))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.grid()
