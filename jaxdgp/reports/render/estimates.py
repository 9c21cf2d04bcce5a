"""A number with its interval, as tables and sentences show it."""

from jaxdgp.reports import names
from jaxdgp.reports.render import text
from jaxdgp.reports.render.tables import Cell, interval_cell
from jaxdgp.results.metrics import Metric
from jaxdgp.results.rows import Values
from jaxdgp.results.statistics.estimate import Estimate


def cell(estimate: Estimate | None, metric: Metric, *, signed: bool = False) -> Cell:
    """A table's cell, in the unit and precision of its metric."""
    if estimate is None:
        return Cell(text.MISSING)
    if metric.is_fraction:
        return interval_cell(*estimate, digits=2 if metric.rate == 0.001 else 1, signed=signed)
    if metric.family == "match":
        return interval_cell(*estimate, scale=1, signed=signed)
    if 0 < abs(estimate.value) < 0.01:
        return Cell(f"{estimate.value:.2g}")
    return interval_cell(*estimate, scale=1, digits=2, signed=signed)


def flagged_cell(values: Values, metric: Metric) -> Cell:
    """The cell of ``metric``, marked if it is a rate that the evaluation flagged."""
    shown = cell(values.get(metric), metric)
    flag = values.get(metric.flag) if metric.flag else None
    return shown._replace(value=shown.value + names.FLAG) if flag and flag.value else shown


def error_cell(value: float | None, error: float | None) -> Cell:
    """As papers print it: a value, plus or minus its standard error."""
    detail = "" if error is None else f"\N{PLUS-MINUS SIGN} {text.number(error)}"
    return Cell(text.number(value), detail)


def spoken(estimate: Estimate, unit: str = "%") -> str:
    """For a sentence: ``64.2% (62.0 to 66.4)``. Units are ``%``, `` points`` or none."""
    scale = 100 if unit else 1
    value = f"{text.number(scale * estimate.value)}{unit}"
    if estimate.low is None or estimate.high is None:
        return value
    return f"{value} ({' to '.join(map(text.number, estimate.span(scale)))})"
