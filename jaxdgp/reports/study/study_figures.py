"""A study's figures of results."""

from collections.abc import Iterable, Mapping, Sequence

from jaxdgp.reports import names
from jaxdgp.reports.estimate import Estimate
from jaxdgp.reports.grid import ACCURACY, RANK, Grid, leakage
from jaxdgp.reports.inference import rank_correlation
from jaxdgp.reports.render import panels, text
from jaxdgp.reports.render.figures import Figure, Panel, Style, style
from jaxdgp.reports.run.history import history_panels
from jaxdgp.reports.stored_study import StoredStudy

_TRAINING = Style("#98a2b3", "o", "\N{BLACK CIRCLE}")
_PLAIN = Style("#222222", "D", "\N{BLACK DIAMOND}")
_RANK = Style("#882255", "o", "\N{BLACK CIRCLE}")
_MOST_CURVES = 12


def method_styles(methods: Iterable[str]) -> dict[str, Style]:
    """By a method's printed name. A built-in one looks the same in every report where it can."""
    methods = list(dict.fromkeys(methods))
    fixed = {name: index for index, name in enumerate(list(names.METHODS)[:12]) if name in methods}
    free = (index for index in range(len(methods) + 12) if index not in fixed.values())
    return {names.method(m): style(fixed[m] if m in fixed else next(free)) for m in methods}


def _series(grid: Grid, metrics: Mapping[str, str]) -> dict[str, Sequence[Estimate | None]]:
    return {name: grid.column(metric) for metric, name in metrics.items() if metric in grid.metrics}


def overview(grid: Grid) -> Figure | None:
    """The paper's Figure 1: accuracy, attack accuracy and mean rank."""
    labels = list(grid.labels.values())
    accuracy = _series(grid, {"accuracy/train": "Training accuracy", ACCURACY: "Target accuracy"})
    contrast = "ood" if leakage("ood") in grid.metrics else "iid"
    shown = ("loss", "classifier", "entropy")
    attacks = _series(grid, {leakage(contrast, a): f"{names.ATTACKS[a]} attack" for a in shown})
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
                subtitle="lower is more private",
                axis="Attack accuracy (%)",
                reference=0.5,
                height=height,
            )
        )
    if RANK in grid.metrics:
        chances = [each.value for each in grid.column("match/chance_rank") if each]
        one_chance = chances and max(chances) < 1.05 * min(chances)
        found.append(
            panels.dots(
                "Mean rank",
                labels,
                {"": grid.column(RANK)},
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
    return Figure("overview", caption, found) if found else None


def contrasts(grid: Grid) -> Figure | None:
    """The loss attack on each contrast, on one scale."""
    present = [name for name in names.CONTRASTS if leakage(name) in grid.metrics]
    if not present:
        return None
    ends = [end for c in present for each in grid.column(leakage(c)) if each for end in each.span()]
    found = [
        panels.dots(
            names.titled_contrast(name),
            list(grid.labels.values()),
            {"": grid.column(leakage(name))},
            subtitle=names.CONTRASTS[name][1],
            axis="Loss attack accuracy (%)",
            reference=0.5,
            limits=(min(ends), max(ends)),
        )
        for name in present
    ]
    caption = "The loss attack on each contrast, with 95% intervals. The contrasts do not add up."
    return Figure("contrasts", caption, found)


def relations(grid: Grid) -> Figure | None:
    """Leakage against mean rank and against accuracy."""
    predictors = {RANK: "Mean rank", ACCURACY: "Target accuracy (%)"}
    found = [
        _relation(grid, contrast, metric, axis)
        for contrast in ("ood", "iid")
        for metric, axis in predictors.items()
        if len(grid.having(metric, leakage(contrast))) >= 3
    ]
    caption = (
        "Leakage against stability and accuracy. Each point is the mean of a method's seeds; "
        "intervals may run off the axes. The correlations are Spearman's, and describe these "
        "points only."
    )
    return Figure("relations", caption, found) if found else None


def _relation(grid: Grid, contrast: str, metric: str, axis: str) -> Panel:
    arms = grid.having(metric, leakage(contrast))
    series: dict[str, list[tuple[Estimate, Estimate]]] = {}
    for arm in arms:
        point = grid.estimates[arm][metric], grid.estimates[arm][leakage(contrast)]
        series.setdefault(names.method(arm.method), []).append(point)
    rho = rank_correlation(*([grid.value(a, m) for a in arms] for m in (metric, leakage(contrast))))
    return panels.scatter(
        f"Leakage ({contrast}) and {axis.removesuffix(' (%)').lower()}",
        series,
        subtitle=f"rank correlation {text.number(rho, 2, signed=True)} over {len(arms)} points",
        x_axis=axis,
        y_axis="Loss attack accuracy (%)",
        x_scale=1 if metric == RANK else 100,
        styles=method_styles(arm.method for arm in grid.arms),
    )


def training(study: StoredStudy) -> Figure | None:
    grid = study.grid.headline
    arms = grid.arms
    caption = "The mean of each method's runs, in its last phase. Losses include penalties."
    if len(arms) > _MOST_CURVES:
        arms = list({arm.method: arm for arm in reversed(arms)}.values())[::-1]
        caption += " Only each method's first variant is drawn; every run has its own report."
    by_method = method_styles(arm.method for arm in grid.arms)
    distinct = len({arm.method for arm in arms}) == len(arms)
    styles = {
        grid.labels[arm]: by_method[names.method(arm.method)] if distinct else style(index)
        for index, arm in enumerate(arms)
    }
    histories = {grid.labels[a]: [run.stored.history for run in study.runs_of(a)] for a in arms}
    found = history_panels(histories, styles)
    return Figure("training", caption, found) if found else None
