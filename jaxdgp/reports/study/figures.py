"""A study's figures of results."""

from collections.abc import Mapping, Sequence

from jaxdgp.config.attacks import BEST
from jaxdgp.reports import names
from jaxdgp.reports.papers import COMPARED
from jaxdgp.reports.render import panels, roc, text
from jaxdgp.reports.render.figures import Figure, Panel, Style, style
from jaxdgp.reports.run.history import history_panels
from jaxdgp.reports.study.leak import Leak, leaks_by_contrast
from jaxdgp.results.curves import RATES, mean_curve, read_curves
from jaxdgp.results.means import Candidate, Means
from jaxdgp.results.metrics import ACCURACY, CHANCE_RANK, RANK, Metric, leakage, on_split
from jaxdgp.results.statistics.comparisons import rank_correlation
from jaxdgp.results.statistics.estimate import Estimate
from jaxdgp.results.study import StudyResults

_TRAINING = Style("#98a2b3", "o", "\N{BLACK CIRCLE}")
_PLAIN = Style("#222222", "D", "\N{BLACK DIAMOND}")
_RANK = Style("#882255", "o", "\N{BLACK CIRCLE}")
_MOST_CURVES = 12


def method_styles(means: Means) -> dict[str, Style]:
    """By a method's printed name. A built-in one looks the same in every report where it can."""
    methods = list({key.method: None for key in means.candidates})
    fixed = {name: index for index, name in enumerate(COMPARED) if name in methods}
    free = (index for index in range(len(methods) + len(COMPARED)) if index not in fixed.values())
    return {names.method(m): style(fixed[m] if m in fixed else next(free)) for m in methods}


def _series(means: Means, metrics: Mapping[Metric, str]) -> dict[str, Sequence[Estimate | None]]:
    return {
        name: means.column(metric) for metric, name in metrics.items() if metric in means.metrics
    }


def overview(means: Means) -> Figure | None:
    """The paper's Figure 1: accuracy, attack accuracy and mean rank."""
    labels = list(names.labels(means).values())
    accuracy = _series(means, {on_split("train"): "Training accuracy", ACCURACY: "Target accuracy"})
    contrast = "ood" if leakage("ood") in means.metrics else "iid"
    shown = ("loss", "classifier", "entropy")
    attacks = _series(means, {leakage(contrast, a): f"{names.attack(a)} attack" for a in shown})
    height = panels.dots_height(labels, max(len(accuracy), len(attacks)))
    found = []
    if accuracy:
        found.append(
            panels.dots(
                "Accuracy",
                labels,
                accuracy,
                subtitle="higher is better",
                axis="Accuracy (%)",
                styles={"Training accuracy": _TRAINING, "Target accuracy": _PLAIN},
                height=height,
            )
        )
    if attacks:
        found.append(
            panels.dots(
                f"Membership inference ({contrast})",
                labels,
                attacks,
                subtitle=names.CONTRASTS[contrast][0].lower(),
                axis="Attack accuracy (%)",
                reference=0.5,
                height=height,
            )
        )
    if RANK in means.metrics:
        chances = [each.value for each in means.column(CHANCE_RANK) if each]
        one_chance = chances and max(chances) < 1.05 * min(chances)
        found.append(
            panels.dots(
                "Mean rank",
                labels,
                {"": means.column(RANK)},
                subtitle="lower is more stable",
                axis="Rank of the true match",
                scale=1,
                limits=(1, 1),
                reference=sum(chances) / len(chances) if one_chance else None,
                styles={"": _RANK},
                height=height,
            )
        )
    caption = (
        "Each method's results, laid out as in Figure 1 of the stable-features paper. "
        "Lines are 95% intervals."
    )
    if attacks and contrast == "ood":
        caption += " A lower attack on `ood` need not mean more privacy: see `iid` for that."
    return Figure("overview", caption, found) if found else None


def contrasts(means: Means) -> Figure | None:
    """The loss attack on each contrast, on one scale."""
    present = [name for name in names.CONTRASTS if leakage(name) in means.metrics]
    if not present:
        return None
    ends = [end for c in present for e in means.column(leakage(c)) if e for end in e.span()]
    found = [
        panels.dots(
            names.titled_contrast(name),
            list(names.labels(means).values()),
            {"": means.column(leakage(name))},
            subtitle=names.CONTRASTS[name][1],
            axis="Loss attack accuracy (%)",
            reference=0.5,
            limits=(min(ends), max(ends)),
        )
        for name in present
    ]
    caption = "The loss attack on each contrast, with 95% intervals. The contrasts do not add up."
    return Figure("contrasts", caption, found)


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
    """Leakage against mean rank and against accuracy."""
    predictors = {RANK: "Mean rank", ACCURACY: "Target accuracy (%)"}
    found = [
        _relation(means, leak, metric, axis)
        for leak in leaks_by_contrast(means).values()
        for metric, axis in predictors.items()
        if len(means.having(metric, leak.metric)) >= 3
    ]
    caption = (
        "Leakage against stability and accuracy. Each point is a method's mean; "
        "intervals may run off the axes. The correlations are Spearman's, and describe these "
        "points only."
    )
    return Figure("relations", caption, found) if found else None


def _relation(means: Means, leak: Leak, metric: Metric, axis: str) -> Panel:
    series = by_method(means, metric, leak.metric)
    pairs = [(x.value, y.value) for points in series.values() for x, y in points]
    rho = rank_correlation(*zip(*pairs, strict=True))
    return panels.scatter(
        f"Leakage ({leak.metric.contrast}) and {axis.removesuffix(' (%)').lower()}",
        series,
        subtitle=f"rank correlation {text.number(rho, 2, signed=True)} over {len(pairs)} points",
        x_axis=axis,
        y_axis=f"{leak.title} (%)",
        x_scale=1 if metric == RANK else 100,
        styles=method_styles(means),
    )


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
    found = history_panels(histories, styles)
    return Figure("training", caption, found) if found else None
