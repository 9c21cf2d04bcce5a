"""A number with its interval, as tables and sentences show it."""

from collections.abc import Mapping
from typing import NamedTuple

from jaxdgp.reports import names
from jaxdgp.reports.render import text
from jaxdgp.reports.render.tables import Cell, interval_cell
from jaxdgp.results.metrics import flag_of, is_fraction


class Estimate(NamedTuple):
    """A value with its 95% interval, where it has one."""

    value: float
    low: float | None = None
    high: float | None = None

    def span(self, scale: float = 1.0) -> tuple[float, float]:
        if self.low is None or self.high is None:
            return scale * self.value, scale * self.value
        return scale * self.low, scale * self.high

    def above(self, level: float) -> bool:
        """Whether the whole interval is above ``level``. Without an interval it is not."""
        return self.low is not None and self.low > level

    def bare_if_exact(self) -> "Estimate":
        """Without an interval that has no width."""
        return Estimate(self.value) if self.low == self.high else self


def cell(estimate: Estimate | None, metric: str, *, signed: bool = False) -> Cell:
    """A table's cell, in the unit and precision of its metric."""
    if estimate is None:
        return Cell(text.MISSING)
    if is_fraction(metric):
        return interval_cell(*estimate, digits=2 if "@0.001" in metric else 1, signed=signed)
    if metric.startswith("match/"):
        return interval_cell(*estimate, scale=1, signed=signed)
    if 0 < abs(estimate.value) < 0.01:
        return Cell(f"{estimate.value:.2g}")
    return interval_cell(*estimate, scale=1, digits=2, signed=signed)


def flagged_cell(values: Mapping[str, Estimate], metric: str) -> Cell:
    """The cell of ``metric``, marked if it is a rate that the evaluation flagged."""
    shown = cell(values.get(metric), metric)
    flag = values.get(flag_of(metric))
    return shown._replace(value=shown.value + names.FLAG) if flag and flag.value else shown


def spoken(estimate: Estimate, unit: str = "%") -> str:
    """For a sentence: ``64.2% (62.0 to 66.4)``. Units are ``%``, `` points`` or none."""
    scale = 100 if unit else 1
    value = f"{text.number(scale * estimate.value)}{unit}"
    if estimate.low is None or estimate.high is None:
        return value
    return f"{value} ({' to '.join(map(text.number, estimate.span(scale)))})"
