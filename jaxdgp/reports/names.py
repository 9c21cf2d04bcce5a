"""What reports call methods, attacks, contrasts and selection rules."""

import functools
import re
from collections.abc import Iterable, Mapping
from typing import Any

from jaxdgp import registry
from jaxdgp.config.attacks import BEST_BY_ACCESS
from jaxdgp.reports import papers
from jaxdgp.reports.render import text
from jaxdgp.results.means import Candidate, Means
from jaxdgp.results.metrics import ATTRIBUTE_ATTACKS, Metric, attacks_in
from jaxdgp.results.rows import TARGET_ORACLE

# What each contrast measures, and the two sets that the attacker must tell apart.
CONTRASTS = {
    "ood": ("Memorisation and shift", "training examples against target domains"),
    "iid": ("Memorisation alone", "training against unseen source examples"),
    "shift": ("Shift alone", "unseen source against unseen target examples"),
}

FLAG = "\N{DAGGER}"
FLAGGED = f"{FLAG} marks a rate that rests on too few non-members to trust."
_HALF = "An attack that fits something is scored on the other half of the records alone."
# The caption of each statistic's table.
STATISTICS = {
    "accuracy": "Attack accuracy in percent, on balanced sets. Chance is 50.",
    "auc": f"Area under the ROC curve in percent. Chance is 50. {_HALF}",
    "tpr@0.01": f"Percent of members found at 1% false positives. Chance is 1. {FLAGGED}",
    "tpr@0.001": f"Percent of members found at 0.1% false positives. Chance is 0.1. {FLAGGED}",
}

SPLITS = {
    "train": "Training",
    "val": "Validation",
    "holdout": "Holdout",
    "ood": "Target",
    "ood_worst": "Worst target",
    "ood_permuted": "Target, permuted",
}

SPLITS_EXPLAINED = (
    "Training, validation and holdout examples are of the source domains; the holdout is used for "
    "neither training nor selection."
)
ATTRIBUTE_COLUMNS = {
    **{kind: f"From {seen}" for kind, seen in ATTRIBUTE_ATTACKS.items()},
    "baseline": "From the label",
    "chance": "Chance",
}
ATTRIBUTES_EXPLAINED = (
    "Accuracy in percent of attackers who see the model's probabilities, its logits, or only the "
    "true label. Each value of the attribute counts alike, except where marked unbalanced."
)

OTHERS = {
    "match/mean_rank": "Mean rank",
    "match/chance_rank": "Mean rank by chance",
    "match/top1": "Match ranked first (%)",
    "match/top10": "Match in the top 10 (%)",
    "decision/threshold": "Probability from which it names the second class",
    "train/step": "Step of the kept model",
    "privacy/epsilon": "Epsilon, accounted",
    "privacy/delta": "Delta",
    "privacy/noise_multiplier": "Noise, in clip norms",
    "sensitivity/parameters": "Sensitivity of the weights, lower estimate",
    "sensitivity/predictions": "Sensitivity of one prediction, lower estimate",
    "sensitivity/control/parameters": "Change of the weights with no row swapped",
    "sensitivity/control/predictions": "Change of one prediction with no row swapped",
    "privacy/epsilon_lower_bound": "Epsilon, lower bound by attack",
    "privacy/epsilon_one_run": "Epsilon, lower bound by canaries",
    "privacy/epsilon_one_run_gaussian": "Epsilon, lower bound by canaries if the noise is Gaussian",
}

NOT_MEASURED = "Leakage is not measured: that takes reference models."
ORACLE_WARNING = "Oracle: trials were chosen by their target accuracy."
SELECTIONS = {
    "source_validation": "validation accuracy on the source domains",
    "leave_one_source_out": "accuracy on each source domain when it is left out of training",
    TARGET_ORACLE: "accuracy on the target domains (an oracle)",
}

TARGET_OBJECTS = {
    "same": "the training objects, seen in the target domains",
    "fresh": "objects that no domain trained on",
    "all": "every example of the target domains",
}


def title(kind: str, name: str) -> str:
    """What a built-in's docstring has before its colon, as in ``ERM: ...``. Else the name."""
    found = re.match(r"([^:]{1,24}): ", registry.built_in(kind).get(name, ""))
    return found[1] if found else name


def method(name: str) -> str:
    return title("method", name)


def attack(name: str) -> str:
    return title("attack", name)


def attacks(metrics: Iterable[Metric]) -> dict[str, str]:
    """The titles of the attacks that were made, in the order to show them.

    The best ones are none of their own, and stand in the table of access.
    """
    made = [name for name in attacks_in(metrics) if name not in BEST_BY_ACCESS.values()]
    return {name: attack(name) for name in (*papers.ATTACKS, *made) if name in made}


@functools.lru_cache(maxsize=8)
def labels(means: Means) -> dict[Candidate, str]:
    """A distinct name for each candidate, with only the parts that tell it from the others."""
    settings = {each.setting for each in means.candidates}
    keys = {part.split("=")[0] for each in settings for part in each.split(",") if "=" in part}
    targets_differ = len({each.target for each in means.candidates}) > 1
    found: dict[Candidate, str] = {}
    for each in means.candidates:
        parts = [short_setting(each.setting, keys)] if len(settings) > 1 else []
        if targets_differ and each.setting != each.variant:
            parts.append(f"target {each.target}")
        label = with_detail(each.method, *parts)
        found[each] = f"{label} #{len(found) + 1}" if label in found.values() else label
    return found


def with_detail(name: str, *parts: str) -> str:
    """A method's title, with any parts that are not empty in brackets."""
    return method(name) + (f" ({', '.join(filter(None, parts))})" if any(parts) else "")


def short_setting(setting: str, keys: Iterable[str] = ()) -> str:
    """A variant's name, with each dotted key cut to its last word unless two share that."""
    ends = {key: key.rpartition(".")[2] for key in keys}
    for key, end in ends.items():
        if list(ends.values()).count(end) == 1:
            setting = setting.replace(f"{key}=", f"{end}=")
    return text.without_paths(setting)


def overrides(values: Mapping[str, Any]) -> str:
    shown = (
        f"{key.rpartition('.')[2]} {f'{value:.3g}' if isinstance(value, float) else value}"
        for key, value in values.items()
    )
    return text.without_paths(", ".join(shown))


def titled_contrast(name: str) -> str:
    return f"{CONTRASTS[name][0]} ({name})"


def explain_contrast(name: str) -> str:
    meaning, sides = CONTRASTS[name]
    return f"`{name}`: {sides}. It measures {meaning.lower()}."
