"""What a run's report says first about membership."""

from collections.abc import Iterator

from jaxdgp.config.attacks import BEST, BEST_BY_ACCESS
from jaxdgp.reports import names
from jaxdgp.reports.access import access_sentences
from jaxdgp.reports.render import roc
from jaxdgp.reports.render.estimates import spoken
from jaxdgp.reports.render.figures import Figure, style
from jaxdgp.results.curves import RATES, read_curves
from jaxdgp.results.metrics import FOUND, leakage
from jaxdgp.results.rows import Values
from jaxdgp.results.run import RunResults
from jaxdgp.results.statistics import comparisons
from jaxdgp.results.statistics.estimate import Estimate
from jaxdgp.results.statistics.verdicts import judge_alone

_WEAK = (
    "This attack is weak: it often misses a leak that LiRA and RMIA find. They need reference "
    "models, which `--config.attacks.reference_models=8` adds without training this one again."
)


def membership_findings(values: Values) -> Iterator[tuple[str, str]]:
    ood, iid, shift = (values.get(leakage(contrast)) for contrast in ("ood", "iid", "shift"))
    if not (ood or iid or shift):
        yield "Membership was not attacked.", "This report says nothing of what the model leaks."
    if FOUND in values:
        yield _headline(values)
    elif iid:
        yield (
            "The loss attack detects memorisation." if _above(iid) else names.NOT_MEASURED,
            "The loss attack tells training examples from unseen ones of the same domains with "
            f"accuracy {spoken(iid)}; chance is 50%. {_WEAK}",
        )
    if ood:
        score = (
            "On the papers' contrast, training examples against the target domains, the loss "
            f"attack's accuracy is {spoken(ood)}. That mixes memorisation with shift."
        )
        if not shift:
            yield "Shift could not be measured alone.", score
            return
        control = f"Between two sets that were never trained on, it is {spoken(shift)}."
        verdict = "Shift alone fools the attack." if _above(shift) else "No shift is detected."
        yield verdict, f"{score} {control}"


def _headline(values: Values) -> tuple[str, str]:
    flag = values.get(leakage("iid", BEST, "flagged@0.01"))
    few = flag is not None and flag.value
    metric, chance = (leakage("iid", BEST, "auc"), 0.5) if few else (FOUND, 0.01)
    detail = "The others are unseen examples of the same domains (`iid`), and guessing finds 1%."
    if metric != FOUND:
        detail += (
            " They are too few for that rate to be trusted, so the verdict rests on the AUC, which "
            f"is {spoken(values[metric])}; chance is 50%."
        )
    return (
        f"The best attack finds {spoken(values[FOUND])} of the members at 1% false positives.",
        f"It detects {'' if _above(values[metric], chance) else 'no '}memorisation. {detail}"
        + access_sentences(values),
    )


def _above(score: Estimate, chance: float = 0.5) -> bool:
    return judge_alone(comparisons.excess({0: score}, chance)) == "higher"


def roc_figure(run: RunResults) -> Figure | None:
    stored = {
        attack: each
        for attack, each in read_curves(run.folder).items()
        if attack not in BEST_BY_ACCESS.values()
    }
    if not stored:
        return None
    curves = {names.attack(attack): (RATES, each.tpr) for attack, each in stored.items()}
    styles = {name: style(index) for index, name in enumerate(curves)}
    others = max(each.others for each in stored.values())
    panel = roc.roc_panel(*names.CONTRASTS["iid"], curves, styles, others)
    return Figure("roc", roc.EXPLAINED, [panel])
