"""Draws the README's picture from the figures in ``experiments/results``.

python docs/picture.py
"""

import dataclasses
from pathlib import Path

from jaxdgp.reports.render.figures import Figure, Panel, to_files
from jaxdgp.reports.shared.leak import headline_leak
from jaxdgp.reports.study.answer import answer_panel, drawn
from jaxdgp.reports.study.figures import method_styles
from jaxdgp.results.means import Means
from jaxdgp.results.rows import read_summary

DOCS = Path(__file__).parent
_STUDIES = {
    "pacs_answer": ("PACS", "pictures in a new style, on frozen features"),
    "diabetes_answer": ("Diabetes readmission", "patients from the emergency room"),
}


def _panel(study: str) -> Panel:
    rows = read_summary(DOCS.parent / "experiments" / "results" / study / "summary.csv")
    means = Means.of_rows(rows).headline
    leak, (title, subtitle) = headline_leak(means), _STUDIES[study]
    assert leak is not None
    # The trees leak so much that the others would lie on one line.
    shown = [key for key in drawn(means, leak) if key.method not in ("forest", "boosting")]
    panel = answer_panel(means.only(shown), leak, {}, method_styles(means), False)
    return dataclasses.replace(panel, title=title, subtitle=subtitle)


if __name__ == "__main__":
    figure = Figure("answer", "", [_panel(study) for study in _STUDIES])
    (DOCS / "images" / "answer.png").write_bytes(to_files(figure, ["png"])["png"])
