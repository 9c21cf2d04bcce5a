"""ROC curves on logarithmic axes."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullLocator

from jaxdgp.reports.render.figures import GREY, Panel, Style

EXPLAINED = (
    "ROC curves on logarithmic axes. The lower left is what matters to a person: a curve well "
    "above the dashed line there means that some members are found almost without error. In "
    "the shaded part fewer than 10 false accusations are expected, and the curves are noisy."
)

Rates = Sequence[float] | np.ndarray


def roc_panel(
    title: str,
    subtitle: str,
    curves: Mapping[str, tuple[Rates, Rates]],
    styles: Mapping[str, Style],
    others: int,
) -> Panel:
    """``curves`` holds false-positive and true-positive rates, from ``others`` non-members."""
    low = min(max(10.0 ** -math.floor(math.log10(others)), 1e-5), 0.01)

    def draw(axes: Axes) -> None:
        axes.axvspan(low, min(max(10 / others, low), 1), color="#f2f4f7", lw=0, zorder=0)
        axes.plot([low, 1], [low, 1], color=GREY, lw=0.8, ls=(0, (3, 2)))
        for index, (name, (x, found)) in enumerate(curves.items()):
            # A rate of zero has no logarithm, so it is drawn just below the axes.
            y, look = np.maximum(found, low / 2), styles[name]
            spacing = (0.03 * index + 0.02, 0.25)
            axes.plot(x, y, color=look.colour, lw=1.1, marker=look.marker, ms=3, markevery=spacing)
        axes.set(xscale="log", yscale="log", xlim=(low, 1), ylim=(low, 1))
        axes.set(xlabel="Others wrongly accused", ylabel="Members found")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(FuncFormatter(lambda rate, _: f"{100 * rate:g}%"))
            axis.set_minor_locator(NullLocator())
        axes.grid()

    legend = {name: styles[name] for name in curves}
    return Panel(title, draw, subtitle, height=2.3, left=0.82, legend=legend)
