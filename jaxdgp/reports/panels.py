"""The kinds of panel that reports draw: dots with intervals, curves and scatters."""

from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from jaxdgp.reports import text
from jaxdgp.reports.estimate import Estimate
from jaxdgp.reports.figures import GREY, Panel, Style, style

_LABEL_WIDTH = 26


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
    names = [text.shorten(label, _LABEL_WIDTH) for label in labels]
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
        axes.set_yticks(range(len(names)), map(text.for_figure, names))
        axes.set_ylim(len(names) - 0.5, -0.5)
        axes.tick_params(axis="y", length=0)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.grid(axis="x")
        axes.set_xlabel(text.for_figure(axis))

    return Panel(
        title,
        draw,
        subtitle,
        height=height or dots_height(len(labels), len(series)),
        left=0.22 + 0.066 * max(map(len, names), default=0),
        legend={name: looks[name] for name in series if name},
    )


def dots_height(labels: int, series: int) -> float:
    """The height of a `dots` panel, in inches."""
    return max(0.9, labels * max(0.24, 0.09 * series + 0.04))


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
                marker=looks[name].marker,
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
