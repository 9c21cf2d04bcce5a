"""Draws the README's picture from the figures in ``experiments/results``.

python docs/picture.py
"""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

from jaxdgp.reports.render.figures import Figure, Panel, to_files
from jaxdgp.reports.shared.leak import headline_leak
from jaxdgp.reports.study.answer import answer_panel, drawn
from jaxdgp.reports.study.figures import method_styles
from jaxdgp.results.means import Candidate, Means
from jaxdgp.results.metrics import STEP, Metric, leakage
from jaxdgp.results.rows import FrontierRow, read_rows, read_summary
from jaxdgp.results.statistics.estimate import Estimate

DOCS = Path(__file__).parent
_STUDY = DOCS.parent / "experiments" / "results" / "pacs_answer"
_PATHS = ("erm", "sd", "random_match", "lda", "dp_sgd", "dp_lda")


def _means() -> Means:
    """With the snapshots of the methods whose paths are drawn."""
    means = Means.of_rows(read_summary(_STUDY / "summary.csv")).headline
    for row in read_rows(_STUDY / "frontier.csv", FrontierRow):
        if row.method in _PATHS:
            own, part = means.estimates[Candidate(row.method, "", row.target)], f"step={row.step}"
            own[Metric(STEP, part)] = Estimate(row.step, None, None)
            own[Metric(row.metric, part)] = Estimate(row.mean, row.ci_low, row.ci_high)
    return means


def _panels(means: Means) -> Iterator[Panel]:
    leak, styles = headline_leak(means), method_styles(means)
    assert leak is not None
    shown = means.only([key for key in means.candidates if key.method in _PATHS])
    panel = answer_panel(shown, leak, {}, styles, False)
    yield dataclasses.replace(panel, title="From the outputs", subtitle="PACS, on frozen features")
    leak = leak._replace(metric=leakage("iid", "best_weights", "tpr@0.01"))
    panel = answer_panel(means.only(drawn(means, leak)), leak, {}, styles, False)
    yield dataclasses.replace(panel, title="With the weights", subtitle="the models that were kept")


if __name__ == "__main__":
    figure = Figure("answer", "", list(_panels(_means())))
    (DOCS / "images" / "answer.png").write_bytes(to_files(figure, ["png"])["png"])
