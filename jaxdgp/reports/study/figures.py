"""A study's figures of results."""

from collections.abc import Iterable, Mapping, Sequence

from jaxdgp.reports import names
from jaxdgp.reports.papers import COMPARED
from jaxdgp.reports.render import panels, text
from jaxdgp.reports.render.figures import Figure, Panel, Style, style
from jaxdgp.reports.run.history import history_panels
from jaxdgp.results.means import Means
from jaxdgp.results.metrics import (
    ACCURACY,
    CHANCE_RANK,
    RANK,
    Metric,
    leakage,
    on_split,
)
from jaxdgp.results.study import StudyResults
from jaxdgp.statistics.comparisons import rank_correlation
from jaxdgp.statistics.estimate import Estimate

_TRAINING = Style("#98a2b3", "o", "\N{BLACK CIRCLE}")
_PLAIN = Style("#222222", "D", "\N{BLACK DIAMOND}")
_RANK = Style("#882255", "o", "\N{BLACK CIRCLE}")
_MOST_CURVES = 12


def method_styles(methods: Iterable[str]) -> dict[str, Style]:
    """By a method's printed name. A built-in one looks the same in every report where it can."""
    methods = list(dict.fromkeys(methods))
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
    ends = [
        end for c in present for each in means.column(leakage(c)) if each for end in each.span()
    ]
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


def relations(means: Means) -> Figure | None:
    """Leakage against mean rank and against accuracy."""
    predictors = {RANK: "Mean rank", ACCURACY: "Target accuracy (%)"}
    found = [
        _relation(means, contrast, metric, axis)
        for contrast in ("ood", "iid")
        for metric, axis in predictors.items()
        if len(means.having(metric, leakage(contrast))) >= 3
    ]
    caption = (
        "The loss attack against stability and accuracy. Each point is a method's mean; "
        "intervals may run off the axes. The correlations are Spearman's, and describe these "
        "points only."
    )
    return Figure("relations", caption, found) if found else None


def _relation(means: Means, contrast: str, metric: Metric, axis: str) -> Panel:
    field = means.having(metric, leakage(contrast))
    series: dict[str, list[tuple[Estimate, Estimate]]] = {}
    for candidate in field:
        point = means.estimates[candidate][metric], means.estimates[candidate][leakage(contrast)]
        series.setdefault(names.method(candidate.method), []).append(point)
    rho = rank_correlation(
        *([means.value(a, m) for a in field] for m in (metric, leakage(contrast)))
    )
    return panels.scatter(
        f"Attack ({contrast}) and {axis.removesuffix(' (%)').lower()}",
        series,
        subtitle=f"rank correlation {text.number(rho, 2, signed=True)} over {len(field)} points",
        x_axis=axis,
        y_axis="Loss attack accuracy (%)",
        x_scale=1 if metric == RANK else 100,
        styles=method_styles(candidate.method for candidate in means.candidates),
    )


def training(study: StudyResults) -> Figure | None:
    means = study.means.headline
    candidates = means.candidates
    caption = "The mean of each method's runs, in its last phase. Losses include penalties."
    if len(candidates) > _MOST_CURVES:
        candidates = list(
            {candidate.method: candidate for candidate in reversed(candidates)}.values()
        )[::-1]
        caption += " Only each method's first variant is drawn; every run has its own report."
    by_method = method_styles(candidate.method for candidate in means.candidates)
    distinct = len({candidate.method for candidate in candidates}) == len(candidates)
    styles = {
        names.labels(means)[candidate]: by_method[names.method(candidate.method)]
        if distinct
        else style(index)
        for index, candidate in enumerate(candidates)
    }
    histories = {
        names.labels(means)[a]: [run.history for run in study.runs_of(a)] for a in candidates
    }
    found = history_panels(histories, styles)
    return Figure("training", caption, found) if found else None
