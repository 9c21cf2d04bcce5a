"""What reports call methods, attacks, contrasts and selection rules."""

import functools
import re
from collections.abc import Iterable, Mapping
from typing import Any

from jaxdgp import registry
from jaxdgp.config.attacks import BEST, BEST_BY_ACCESS
from jaxdgp.reports import papers
from jaxdgp.reports.render import text
from jaxdgp.results.means import Candidate, Means
from jaxdgp.results.metrics import Metric, attacks_in
from jaxdgp.results.rows import TARGET_ORACLE

# What each contrast measures, and the two sets that the attacker must tell apart.
CONTRASTS = {
    "ood": ("Memorisation and shift", "training examples against target domains"),
    "iid": ("Memorisation alone", "training against unseen source examples"),
    "shift": ("Shift alone", "unseen source against unseen target examples"),
}

FLAG = "\N{DAGGER}"
FLAGGED = f"{FLAG} marks a rate that rests on too few non-members to trust."
STATISTICS = {
    "accuracy": "Accuracy",
    "auc": "AUC",
    "tpr@0.01": "Found at 1%",
    "tpr@0.001": "Found at 0.1%",
}
# What an attacker has. The last two are also the names of the attacks that need them.
ACCESS = {
    "rounded": "rounded outputs",
    "outputs": "outputs",
    "views": "several views of a record",
    "weights": "the weights",
}
BEYOND_OUTPUTS = ("views", "weights")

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
    return "Best attack" if name == BEST else title("attack", name)


def needs(access: str) -> str:
    """A clause to follow an attack's name, if it takes more than one output."""
    return f", which needs {ACCESS[access]}," if access in BEYOND_OUTPUTS else ""


def attacks(metrics: Iterable[Metric], contrast: str) -> list[str]:
    """Those made on a contrast, in the order to show them. The table of access has the rest."""
    made = attacks_in(metric for metric in metrics if metric.contrast == contrast)
    own = [name for name in made if name == BEST or name not in BEST_BY_ACCESS.values()]
    return [name for name in dict.fromkeys([BEST, *papers.ATTACKS, *own]) if name in own]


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
