"""A study's figures of results."""

import dataclasses

from jaxdgp.config.attacks import BEST
from jaxdgp.reports import names
from jaxdgp.reports.papers import BASELINE, COMPARED
from jaxdgp.reports.render import panels, roc
from jaxdgp.reports.render.figures import Figure, Style, style
from jaxdgp.reports.shared.figures import accuracy_panel, training_figure
from jaxdgp.reports.shared.leak import leaks_by_contrast
from jaxdgp.results.curves import RATES, mean_curve, read_curves
from jaxdgp.results.means import Candidate, Means
from jaxdgp.results.metrics import CHANCE_RANK, RANK, Metric, leakage
from jaxdgp.results.statistics.estimate import Estimate
from jaxdgp.results.study import StudyResults

_RANK = Style("#882255", "o", "\N{BLACK CIRCLE}")
_MOST_CURVES = 12


def method_styles(means: Means) -> dict[str, Style]:
    """By a method's printed name. A built-in one looks the same in every report where it can."""
    methods = list({key.method: None for key in means.candidates})
    fixed = {name: index for index, name in enumerate(COMPARED) if name in methods}
    free = (index for index in range(len(methods) + len(COMPARED)) if index not in fixed.values())
    return {names.method(m): style(fixed[m] if m in fixed else next(free)) for m in methods}


def overview(means: Means) -> Figure:
    """The paper's Figure 1: accuracy, attack accuracy and mean rank."""
    labels, found = list(names.labels(means).values()), [accuracy_panel(means)]
    attacks = {
        f"{names.attack(attack)} attack": means.column(leakage("ood", attack))
        for attack in ("loss", "classifier", "entropy")
        if means.having(leakage("ood", attack))
    }
    if attacks:
        panel = panels.dots(
            "Membership inference (ood)",
            labels,
            attacks,
            subtitle=names.CONTRASTS["ood"][0].lower(),
            axis="Attack accuracy (%)",
            reference=0.5,
        )
        found.append(panel)
    if RANK in means.metrics:
        chances = [each.value for each in means.column(CHANCE_RANK) if each]
        one_chance = chances and max(chances) < 1.05 * min(chances)
        panel = panels.dots(
            "Mean rank",
            labels,
            {"": means.column(RANK)},
            subtitle="lower is more stable",
            axis="Rank of the true match",
            scale=1,
            limits=(1, 1),
            reference=sum(chances) / len(chances) if one_chance else None,
            styles={"": _RANK},
        )
        found.append(panel)
    caption = "Laid out as Figure 1 of the stable-features paper. Lines are 95% intervals."
    if attacks:
        caption += " A lower attack on `ood` need not mean more privacy: see `iid` for that."
    return Figure(
        "overview", caption, [dataclasses.replace(each, height=found[0].height) for each in found]
    )


def curves(study: StudyResults) -> Figure | None:
    """The best attack's ROC curve on each method."""
    means = study.means.headline
    drawn, styles = _lines(means)
    found = {}
    for key, label in drawn.items():
        stored = [read_curves(run.folder).get(BEST) for run in study.runs_of(key)]
        if all(stored):
            found[label] = mean_curve(filter(None, stored))
    if not found:
        return None
    lines = {label: (RATES, each.tpr) for label, each in found.items()}
    others = min(each.others for each in found.values())
    panel = roc.roc_panel("The best attack", "on iid, mean over models", lines, styles, others)
    return Figure("roc", roc.EXPLAINED, [panel])


def _lines(means: Means) -> tuple[dict[Candidate, str], dict[str, Style]]:
    """The candidates that get a line, with their labels; of too many, each method's first."""
    drawn, labels, looks = means.candidates, names.labels(means), method_styles(means)
    if len(drawn) > _MOST_CURVES:
        drawn = list({key.method: key for key in reversed(drawn)}.values())[::-1]
    styles = {labels[key]: looks[names.method(key.method)] for key in drawn}
    if len(looks) < len(drawn):
        styles = {label: style(index) for index, label in enumerate(styles)}
    return {key: labels[key] for key in drawn}, styles


def relations(means: Means) -> Figure | None:
    """Leakage against mean rank."""
    found = [
        panels.scatter(
            f"Leakage ({contrast}) and mean rank",
            by_method(means, RANK, leak.metric),
            x_axis="Mean rank",
            y_axis=f"{leak.title} (%)",
            x_scale=1,
            styles=method_styles(means),
            named=names.method(BASELINE),
        )
        for contrast, leak in leaks_by_contrast(means).items()
        if len(means.having(RANK, leak.metric)) >= 3
    ]
    caption = "A lower rank is more stable. Each point is a mean; intervals may run off the axes."
    return Figure("relations", caption, found) if found else None


def by_method(means: Means, x: Metric, y: Metric) -> dict[str, list[tuple[Estimate, Estimate]]]:
    """The points of a scatter, by their method's title."""
    series: dict[str, list[tuple[Estimate, Estimate]]] = {}
    for key in means.having(x, y):
        point = means.estimates[key][x], means.estimates[key][y]
        series.setdefault(names.method(key.method), []).append(point)
    return series


def training(study: StudyResults) -> Figure | None:
    means = study.means.headline
    drawn, styles = _lines(means)
    whose = "The first model of each fleet" if means.fleet else "The mean of each method's runs"
    caption = f"{whose}, in its last phase. Losses include penalties."
    if len(drawn) < len(means.candidates):
        caption += " Only each method's first variant is drawn."
    histories = {label: [run.history for run in study.runs_of(key)] for key, label in drawn.items()}
    return training_figure(histories, caption, styles)
