"""Training curves."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from jaxdgp.reports.render import panels
from jaxdgp.reports.render.figures import Panel, Style

History = Sequence[Mapping[str, Any]]

# The key of `metrics.jsonl`, its name, and the factor that it is shown with.
_CURVES = (("loss", "Training loss", 1), ("accuracy/val", "Validation accuracy (%)", 100))


def history_panels(
    histories: Mapping[str, Sequence[History]], styles: Mapping[str, Style] | None = None
) -> list[Panel]:
    """The last phase's loss and validation accuracy: for each name, the mean of its runs."""
    found = []
    for key, title, scale in _CURVES:
        series = {name: _mean_curve(runs, key, scale) for name, runs in histories.items()}
        drawn = {name: curve for name, curve in series.items() if curve[0]}
        if drawn:
            found.append(
                panels.curves(
                    title.removesuffix(" (%)"),
                    drawn,
                    subtitle="source domains",
                    x_axis="Epoch",
                    y_axis=title,
                    styles=styles,
                    whole_x=True,
                )
            )
    return found


def _mean_curve(runs: Sequence[History], key: str, scale: float) -> tuple[list[int], list[float]]:
    values: dict[int, list[float]] = {}
    for history in runs:
        for line in history:
            if line["phase"] == history[-1]["phase"] and line.get(key) is not None:
                values.setdefault(line["epoch"], []).append(scale * line[key])
    # Past the end of the shortest run, the mean would jump as runs drop out of it.
    most = max(map(len, values.values()), default=0)
    epochs = sorted(epoch for epoch, each in values.items() if len(each) == most)
    return epochs, [statistics.fmean(values[epoch]) for epoch in epochs]
