"""The causal paper's six panels, their controls, and accuracy against a guaranteed epsilon."""

from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import NullLocator

from jaxdgp.reports import names
from jaxdgp.reports.papers.network_entries import (
    ASSOCIATIONAL,
    CAUSAL,
    LAPLACE,
    TRUE_TABLE,
    Data,
    Entries,
)
from jaxdgp.reports.render import panels
from jaxdgp.reports.render.figures import GREY, Figure, Panel, Style, style
from jaxdgp.results.metrics import ACCURACY, HOLDOUT, Metric, leakage
from jaxdgp.results.statistics.estimate import Estimate

_ACCURACIES = {"P": HOLDOUT, "P*": ACCURACY}
_ATTACKS = {"P": leakage("iid", "classifier"), "P*": leakage("ood", "classifier")}
_ACCURACY_AXIS, _ATTACK_AXIS = "Accuracy (%)", "Attack accuracy (%)"
_FIXED_STYLES = {
    f"{CAUSAL}, P*": style(0),
    f"{CAUSAL}, P": style(6),
    f"{ASSOCIATIONAL}, P*": style(1),
    f"{ASSOCIATIONAL}, P": style(4),
    f"{TRUE_TABLE}, P*": style(5),
}
_FREE_STYLES = (2, 3, 7, 8, 9, 10, 11)

Series = Mapping[str, Sequence[Estimate | None]]


def _series(
    entries: Entries, along: Sequence[Data], models: Sequence[str], metrics: Mapping[str, Metric]
) -> Series:
    found = {
        f"{model}, {test}": [entries.get(data, model, metric) for data in along]
        for model in models
        for test, metric in metrics.items()
        if (model, test) != (TRUE_TABLE, "P")
    }
    return {name: each for name, each in found.items() if sum(map(bool, each)) > (len(each) > 1)}


def _styles(series: Series) -> dict[str, Style]:
    free = [name for name in series if name not in _FIXED_STYLES]
    spare = {name: style(_FREE_STYLES[i % len(_FREE_STYLES)]) for i, name in enumerate(free)}
    return _FIXED_STYLES | spare


def _sweep(
    title: str, subtitle: str, x: Sequence[float], series: Series, x_axis: str, y_axis: str
) -> Panel | None:
    """A line per series. The horizontal axis is logarithmic if it spans more than tenfold."""
    if len(x) < 2 or not series:
        return None
    looks = _styles(series)

    def draw(axes: Axes) -> None:
        points = {
            name: [(at, e) for at, e in zip(x, each, strict=True) if e]
            for name, each in series.items()
        }
        for name, own in points.items():
            xs, ys = [at for at, _ in own], [100 * e.value for _, e in own]
            axes.plot(xs, ys, color=looks[name].colour, marker=looks[name].marker, lw=1.1, ms=4)
        if y_axis == _ATTACK_AXIS:
            axes.axhline(50, color=GREY, lw=0.8, ls=(0, (3, 2)), zorder=1)
        panels.label_axes(axes, x_axis, y_axis)
        if 0 < 10 * min(x) < max(x):
            axes.set_xscale("log")
            axes.xaxis.set_minor_locator(NullLocator())
        axes.set_xticks(x, [f"{at / 1000:g}k" if at >= 1000 else f"{at:g}" for at in x])
        # The means set the range: over few seeds, one wide interval would flatten every line.
        axes.margins(0.08, 0.15)
        axes.set_ylim(axes.get_ylim())
        for name, own in points.items():
            bars = [[(at, end) for end in e.span(100)] for at, e in own]
            faint = LineCollection(bars, color=looks[name].colour, lw=0.8, alpha=0.35, zorder=1)
            axes.add_collection(faint, autolim=False)

    return Panel(title, draw, subtitle, legend={name: looks[name] for name in series})


def _by_task(
    title: str, subtitle: str, tasks: Sequence[Data], series: Series, axis: str
) -> Panel | None:
    if not series:
        return None
    return panels.dots(
        title,
        [data.task for data in tasks],
        series,
        axis=axis,
        subtitle=subtitle,
        reference=0.5 if axis == _ATTACK_AXIS else None,
        styles=_styles(series),
        height=max(1.9, 0.36 * len(tasks)),
    )


def _figure(name: str, caption: str, found: Sequence[Panel | None]) -> Figure | None:
    shown = [panel for panel in found if panel]
    return Figure(name, caption, shown) if shown else None


def _main_models(entries: Entries) -> list[str]:
    """Every model but the causal one's variations."""
    own = (e.model for e in entries.all if e.runs[0].candidate.method != "causal")
    return [CAUSAL, *dict.fromkeys(own)]


def sweeps(entries: Entries) -> Figure | None:
    sizes, noises, models = entries.by_rows, entries.by_noise, _main_models(entries)
    rows, task = [data.rows for data in sizes], entries.base.task
    found = [
        _sweep(title, task, rows, _series(entries, sizes, models, metrics), "Rows", axis)
        for title, metrics, axis in (
            ("Accuracy by dataset size", _ACCURACIES, _ACCURACY_AXIS),
            ("Attack by dataset size", _ATTACKS, _ATTACK_AXIS),
        )
    ]
    by_noise = _sweep(
        "Attack by noise",
        f"{task}, {noises[0].rows:,} rows",
        [data.noise for data in noises],
        _series(entries, noises, [*models, TRUE_TABLE], {"P*": _ATTACKS["P*"]}),
        "Noise in P* (1 redraws the tables)",
        _ATTACK_AXIS,
    )
    caption = (
        "The classifier attack tells training rows from test rows of P (the `iid` contrast) or of "
        "P* (`ood`). Points are means over seeds; 95% intervals may run off the axes."
    )
    return _figure("sweeps", caption, [*found, by_noise])


def networks(entries: Entries) -> Figure | None:
    tasks, models = entries.by_task, [*_main_models(entries), TRUE_TABLE]
    size = f"{entries.base.rows:,} rows"
    found = [
        _by_task(title, size, tasks, _series(entries, tasks, models, metrics), axis)
        for title, metrics, axis in (
            ("Accuracy by network", _ACCURACIES, _ACCURACY_AXIS),
            ("Attack by network", _ATTACKS, _ATTACK_AXIS),
        )
    ]
    varied = [e for e in entries.all if e.data in tasks and e.model not in (*models, LAPLACE)]
    along = list(dict.fromkeys(each.data for each in varied))
    structures = [CAUSAL, *dict.fromkeys(each.model for each in varied), ASSOCIATIONAL]
    series = _series(entries, along, structures, {"P*": _ATTACKS["P*"]})
    found.append(_by_task("Attack by structure", size, along, series, _ATTACK_AXIS))
    caption = (
        "Each row is a network and its outcome. `+ 1` and `+ 2` add non-parents to the true "
        "parents. Each seed draws its own P*, which widens the 95% intervals there."
    )
    return _figure("networks", caption, found)


def contrasts(entries: Entries) -> Figure | None:
    tasks, models = entries.by_task, [*_main_models(entries), TRUE_TABLE]
    columns = {
        name: {m: [entries.get(d, m, leakage(name, "classifier")) for d in tasks] for m in models}
        for name in names.CONTRASTS
    }
    every = [e for series in columns.values() for each in series.values() for e in each if e]
    if not every:
        return None
    looks = {m: _FIXED_STYLES.get(f"{m}, P*", style(i + 1)) for i, m in enumerate(models)}
    found = [
        panels.dots(
            names.titled_contrast(name),
            [data.task for data in tasks],
            {model: each for model, each in series.items() if any(each)},
            axis=_ATTACK_AXIS,
            subtitle=names.CONTRASTS[name][1],
            reference=0.5,
            limits=(min(e.span()[0] for e in every), max(e.span()[1] for e in every)),
            styles=looks,
        )
        for name, series in columns.items()
    ]
    caption = (
        "The classifier attack on each contrast. The true table has seen no row, so all that an "
        "attack gains on it comes from the shift."
    )
    return Figure("contrasts", caption, found)


def laplace(entries: Entries) -> Figure | None:
    own = [each for each in entries.all if (each.data, each.model) == (entries.base, LAPLACE)]
    own.sort(key=lambda each: each.epsilon or 0)
    series = {
        f"{CAUSAL}, {test}": [each.values.get(metric) for each in own]
        for test, metric in _ACCURACIES.items()
    }
    panel = _sweep(
        "Accuracy against epsilon",
        f"{entries.base.task}, {entries.base.rows:,} rows",
        [each.epsilon or 0 for each in own],
        series,
        "Epsilon, guaranteed (delta 0)",
        _ACCURACY_AXIS,
    )
    caption = "The causal model with Laplace noise on its counts. This epsilon is a guarantee."
    return _figure("laplace", caption, [panel])
