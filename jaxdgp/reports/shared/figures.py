"""The figures that are the same for one model and for many."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from jaxdgp.reports import names
from jaxdgp.reports.render import panels
from jaxdgp.reports.render.figures import Figure, Panel, Style
from jaxdgp.results.means import Means
from jaxdgp.results.metrics import on_split

History = Sequence[Mapping[str, Any]]

_SPLITS = {
    "Training accuracy": Style("#98a2b3", "o", "\N{BLACK CIRCLE}"),
    "Holdout accuracy": Style("#8c6d4f", "s", "\N{BLACK SQUARE}"),
    "Target accuracy": Style("#222222", "D", "\N{BLACK DIAMOND}"),
}
# The key of `metrics.jsonl`, its name, and the factor that it is shown with.
_CURVES = (("loss", "Training loss", 1), ("accuracy/val", "Validation accuracy (%)", 100))


def accuracy_panel(means: Means) -> Panel:
    splits = {"train": "Training", "holdout": "Holdout", "ood": "Target"}
    series = {
        f"{title} accuracy": means.column(on_split(split))
        for split, title in splits.items()
        if means.having(on_split(split))
    }
    labels = list(names.labels(means).values())
    return panels.dots(
        "Accuracy", labels, series, subtitle="higher is better", axis="Accuracy (%)", styles=_SPLITS
    )


def accuracy_figure(means: Means) -> Figure:
    """The picture of a report that has no strong attack to show."""
    caption = "The holdout is unseen examples of the source domains. Lines are 95% intervals."
    return Figure("accuracy", caption, [accuracy_panel(means)])


def training_figure(
    histories: Mapping[str, Sequence[History]],
    caption: str,
    styles: Mapping[str, Style] | None = None,
) -> Figure | None:
    """The last phase's loss and validation accuracy: for each name, the mean of its runs."""
    # A model that is fitted at once has no loss, and no curve.
    last = {
        name: [
            [line for line in run if line["phase"] == run[-1]["phase"]]
            for run in runs
            if any(line.get("loss") is not None for line in run)
        ]
        for name, runs in histories.items()
    }
    epochs = ([line["epoch"] for line in run] for runs in last.values() for run in runs)
    x = "epoch" if all(each == list(range(1, len(each) + 1)) for each in epochs) else "step"
    found = []
    for key, title, scale in _CURVES:
        series = {name: _mean_curve(runs, x, key, scale) for name, runs in last.items()}
        drawn = {name: curve for name, curve in series.items() if curve[0]}
        if drawn:
            found.append(
                panels.curves(
                    title.removesuffix(" (%)"),
                    drawn,
                    subtitle="source domains",
                    x_axis=x.capitalize(),
                    y_axis=title,
                    styles=styles,
                    whole_x=True,
                )
            )
    return Figure("training", caption, found) if found else None


def _mean_curve(
    runs: Sequence[History], x: str, key: str, scale: float
) -> tuple[list[int], list[float]]:
    values: dict[int, list[float]] = {}
    for history in runs:
        for line in history:
            if line.get(key) is not None:
                values.setdefault(line[x], []).append(scale * line[key])
    # Past the end of the shortest run, the mean would jump as runs drop out of it.
    most = max(map(len, values.values()), default=0)
    places = sorted(at for at, each in values.items() if len(each) == most)
    return places, [statistics.fmean(values[at]) for at in places]
