"""Old names, until the audit's report has moved."""

from jaxdgp.reports.render import estimates
from jaxdgp.reports.render.tables import Cell
from jaxdgp.results.metrics import Metric
from jaxdgp.statistics.estimate import Estimate

__all__ = ["Estimate", "cell"]


def cell(estimate: Estimate | None, metric: str) -> Cell:
    return estimates.cell(estimate, Metric(metric))
