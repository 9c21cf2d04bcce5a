"""The model card's sentences, which the terminal shares."""

import math
from collections.abc import Iterator

from jaxdgp.reports import names
from jaxdgp.reports.render import text
from jaxdgp.reports.render.estimates import spoken
from jaxdgp.reports.render.page import Finding
from jaxdgp.results.choice import ATTACKERS, CHANCE, YARDSTICK, ChoiceResults, Measured
from jaxdgp.results.metrics import FOUND, THRESHOLD
from jaxdgp.results.rows import Values

SCORES = {"accuracy": "accuracy", "balanced_accuracy": "balanced accuracy", "auc": "AUC"}
_SETTINGS = {"swad": "weights averaged"}


def title(candidate: Measured) -> str:
    setting = _SETTINGS.get(candidate.setting, candidate.setting.replace("=", " "))
    return names.with_detail(candidate.method, setting)


def access(candidate: Measured) -> str:
    """What the attacker has who finds most."""
    return names.ACCESS[ATTACKERS[candidate.attacker]]


def share(value: float) -> str:
    """A limit as it was typed: ``3%``, ``2.5%``."""
    return f"{100 * value:.3g}%"


def outcome(choice: ChoiceResults, candidate: Measured) -> str:
    if candidate.name == choice.chosen:
        return "chosen"
    if candidate.method == YARDSTICK:
        return "a guess, for comparison"
    if candidate.standing(choice.limit) == "above":
        return "leaks too much"
    if candidate.beaten_by:
        return "clearly beaten"
    if not choice.is_level(candidate):
        return "far behind"
    chosen = choice[choice.chosen]
    if chosen.is_private and not candidate.is_private:
        return "level, but has no proof"
    return "level" + (", but leaks more" if candidate.found.value > chosen.found.value else "")


def findings(choice: ChoiceResults, final: Values) -> list[Finding]:
    if choice.chosen is None:
        return [_nothing_chosen(choice)]
    found = [_why(choice), _new_site(choice), _worst_site(choice), _leakage(choice)]
    return [*found, _threshold(choice, final[THRESHOLD].value)] if THRESHOLD in final else found


def warnings(choice: ChoiceResults, final: Values) -> Iterator[Finding]:
    """What a reader must not miss. ``final`` holds the exported model's own results."""
    if choice.chosen is None:
        return
    chosen, score = choice[choice.chosen], SCORES[choice.family]
    guess = next((each for each in choice.candidates if each.method == YARDSTICK), None)
    if guess and not choice.beats_yardstick:
        yield (
            "It is not shown to beat a guess.",
            f"Always naming the commonest class gives {_article(score)} of "
            f"{spoken(guess.values[choice.metric])} at the sites left out. "
            + ("" if choice.family == "auc" else "If a class is rare, choose with `--metric=auc`. ")
            + "The data may say too little about the label.",
        )
    if choice.limit is None:
        return
    own = final.get(FOUND)
    if own and own.span()[0] > choice.limit:
        yield (
            "The exported model's own audit is above the limit.",
            f"It found {spoken(own)} of the training records, against a limit of "
            f"{share(choice.limit)}. Do not take the limit as met.",
        )
    elif chosen.standing(choice.limit) == "unproven":
        high = chosen.found.span()[1]
        reason = (
            "so small a rate cannot be measured well on them"
            if chosen.few_records
            else f"the truth may be as high as {text.percent(high)}"
        )
        yield (
            f"The records are too few to show that the limit of {share(choice.limit)} holds.",
            f"The measured leakage is within it, but {reason}. This card does not claim the limit.",
        )


def _article(score: str) -> str:
    return f"{'a' if score.startswith('b') else 'an'} {score}"


def _nothing_chosen(choice: ChoiceResults) -> Finding:
    assert choice.limit is not None
    models = (each for each in choice.candidates if each.method != YARDSTICK)
    least = min(models, key=lambda each: each.found.value)
    advice = (
        f"Guessing alone finds {share(CHANCE)}, so no model can be within a lower limit."
        if choice.limit < CHANCE
        else "Raise the limit, or try a smaller epsilon in another folder, with "
        "`--config.per_method.dp_lda.method.epsilon=0.5`."
    )
    return (
        f"No candidate is within the leakage limit of {share(choice.limit)}, so none is exported.",
        f"The one that leaks least is {title(least)}: an attacker finds "
        f"{spoken(least.found)} of its training records. {advice}",
    )


def _why(choice: ChoiceResults) -> Finding:
    chosen, best, score = choice[choice.chosen], choice[choice.best], SCORES[choice.family]
    models = [each for each in choice.candidates if each.method != YARDSTICK]
    allowed = [each for each in models if each.standing(choice.limit) != "above"]
    among = text.count(len(allowed), "candidate")
    among += "" if choice.limit is None else " within the leakage limit"
    if len(allowed) == 1:
        reason = f"It is the only {among.removeprefix('1 ')}."
    elif chosen.name == best.name:
        reason = f"Of the {among}, it has the highest {score} at sites that it was not trained on."
    else:
        merits = ["has a proof of privacy"] if chosen.is_private else []
        level = [each for each in allowed if choice.is_level(each)]
        rivals = [each.found.value for each in level if each.is_private == chosen.is_private]
        if len(rivals) > 1 and chosen.found.value == min(rivals):
            merits.append("leaks least" + (" of those that do" if merits else ""))
        reason = f"Of the {among}, none clearly beats it at sites that they were not trained on. "
        reason += f"Of those that are level, it {' and '.join(merits)}. " if merits else ""
        reason += f"{title(best)} has the highest {score}"
        if (gap := chosen.gap) and gap.low is not None:
            reason += (
                f", by {text.number(-100 * gap.value)} points. That may be luck, or the true gap "
                f"may be as much as {text.number(-100 * gap.low)}"
            )
        reason += "."
    top = max(models, key=lambda each: each.values[choice.metric].value)
    if top not in allowed:
        reason += (
            f" {title(top)} scores {text.percent(top.values[choice.metric].value)}, but its "
            "leakage is above the limit."
        )
    kind = ", a plain baseline" if chosen.baseline else ""
    return f"The choice is {title(chosen)}{kind}.", reason


def _new_site(choice: ChoiceResults) -> Finding:
    assert choice.expected is not None
    own = choice[choice.chosen].values[choice.metric].value
    centre, (low, high) = choice.expected.value, choice.expected.span(100)
    luck = (
        "Allowing for the luck of picking the best of many lowers that to this figure."
        if own - centre >= 0.0005
        else "Allowing for the luck of picking the best of many does not lower that."
    )
    return (
        f"At a new site, expect {_article(SCORES[choice.family])} of about "
        f"{text.percent(centre, 0)}.",
        f"Its mean at the sites left out is {text.percent(own)}. {luck} Sites differ: judging by "
        f"these {len(choice.sites)}, 19 in 20 would lie between {low:.0f}% and {high:.0f}%.",
    )


def _worst_site(choice: ChoiceResults) -> Finding:
    values = choice[choice.chosen].values
    site = min(choice.sites, key=lambda name: values[f"{choice.metric}/{name}"].value)
    detail = (
        f"Trained on the other sites, it scored {spoken(values[f'{choice.metric}/{site}'])} on the "
        f"{choice.sites[site]:,} records there."
    )
    rates = [values.get(f"{kind}/ood/{site}") for kind in ("sensitivity", "specificity")]
    if rates[0] and rates[1]:
        no, yes = choice.class_names
        detail += (
            f" It was right about {text.percent(rates[0].value, 0)} of the '{yes}' records and "
            f"{text.percent(rates[1].value, 0)} of the '{no}' ones."
        )
    return f"Its worst site is {site}.", detail


def _threshold(choice: ChoiceResults, threshold: float) -> Finding:
    values, (no, yes) = choice[choice.chosen].values, choice.class_names
    rates = [values.get(f"{kind}/ood") for kind in ("sensitivity", "specificity")]
    detail = "The file holds this as `threshold`."
    if rates[0] and rates[1]:
        detail += (
            f" At their own thresholds, its stand-ins were right about {spoken(rates[0])} of the "
            f"'{yes}' records at the sites left out, and {spoken(rates[1])} of the '{no}' ones."
        )
    return f"Call a record '{yes}' from a probability of {threshold:.3g} on.", detail


def _leakage(choice: ChoiceResults) -> Finding:
    chosen = choice[choice.chosen]
    found = chosen.found
    low, high = found.span(1000)
    detail = (
        f"That is with {access(chosen)}, and while wrongly naming 10 of "
        "1,000 others, so guessing would find 10. The true "
        f"number is likely between {low:.0f} and {high:.0f}."
    )
    if chosen.few_records:
        detail += " It rests on few records."
    if choice.limit is not None and chosen.standing(choice.limit) == "shown":
        detail += f" All of that range is within the limit of {share(choice.limit)}."
    return (
        f"Of 1,000 records that it is trained on, an attacker finds about "
        f"{1000 * found.value:.0f}.",
        detail,
    )


def guarantee(final: Values) -> list[str]:
    """Paragraphs on what differential privacy proves of the exported model, and what it omits."""
    by_name = {str(metric): each.value for metric, each in final.items()}
    if "privacy/epsilon" not in by_name:
        return [
            "This model has no privacy guarantee. The figures above are what our attacks found, "
            "and a better attack may find more. Only DP-LDA and DP-SGD prove a limit for all."
        ]
    epsilon, delta = by_name["privacy/epsilon"], by_name["privacy/delta"]
    most = math.exp(min(epsilon, 50)) * CHANCE + delta
    meaning = (
        f"no attack on it finds more than {1000 * most:.0f} of 1,000 training records while "
        "wrongly naming 10 of 1,000 others"
        if most < 1
        else "by itself, an epsilon so large rules out little, so read the attack's figure too"
    )
    covered = (
        "all that `model.onnx` learnt from records, a table's scales and category names included"
        if "privacy/units" in by_name
        else "only the weights, and not a table's scales and category names in `model.onnx`"
    )
    return [
        f"The model was trained with differential privacy, at epsilon {epsilon:.3g} and delta "
        f"{delta:g}: {meaning}.",
        f"That epsilon covers {covered}. It does not cover choosing this model, which used every "
        "record many times without noise; nor this card, `candidates.csv` or any other model or "
        "file in this folder. For a guarantee on the whole, choose on data you do not train on.",
    ]
