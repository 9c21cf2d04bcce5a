"""What an audit's report and its terminal summary call things, for readers who are not experts."""

from collections.abc import Iterable, Mapping

from jaxdgp import registry
from jaxdgp.config.attacks import BEST
from jaxdgp.reports import names
from jaxdgp.results.metrics import Metric, attacks_in
from jaxdgp.types import Measure

# For each contrast: its title, the side called "members", and the other side.
CONTRASTS = {
    "matched": ("Like for like", "training records", "unseen records with the same covariates"),
    "iid": ("Memorisation alone", "training records", "unseen records of the same domains"),
    "shift": ("Shift alone", "unseen records of the training domains", "unseen records elsewhere"),
    "ood": ("Both together", "training records", "records of other domains"),
    "all": ("Members against non-members", "members", "non-members"),
}

_BEST = (
    "The strongest of those that need only the outputs, picked for each figure on one half of the "
    "records and judged on the other half."
)

CHECKS = {
    "average": "Best score, on average",
    "learnt": "Learnt attacker",
    "tail": "Surest guesses",
    "query": "Attribute by query",
}

STAND_IN = (
    "The model was trained on every row, so the attacks' figures are of models half its size: "
    "trained in the same way, on half of the rows. Only the look inside is of the model itself."
)

UNITS = {"group": "patient", "object": "object", "row": "record"}

RANKED_BY_LOSS = (
    "`records.csv` lists every record by its loss. Without reference models, a ranking by loss "
    "cannot tell exposed records from easy ones: any model gets an easy record right. Give "
    "reference models with `--reference` to find who is at risk."
)
RANKED_BY = {
    "margin": RANKED_BY_LOSS,
    "correct": "`records.csv` lists every record, those that the model gets right first.",
}
RANKED_BY_LIRA = (
    "`records.csv` lists every record by its LiRA score, the most exposed first. A non-member near "
    "the top is one that an attacker would wrongly accuse."
)

LIMITS = (
    "Finding no leak is not a guarantee. An attacker with more access, more queries or "
    "more knowledge may do better. Only training with differential privacy sets an upper limit.",
    "It trusts the labels `member`, `domain`, `object` and `group`. If members and non-members "
    "differ in a way that it was not told of, such as the year, that will look like memorisation. "
    "If a non-member duplicates a member, a leak will look smaller.",
    "The figures hold for these records and this one trained model. Another training run, or "
    "another population, may leak more or less.",
    "It does not test whether training data can be reconstructed, and it does not weigh how much "
    "harm a revealed membership would do.",
)


def describe_attack(name: str, stored: Mapping[str, str]) -> tuple[str, str]:
    """An attack's title, and how it works. ``stored`` has the first lines of users' docstrings."""
    if name == BEST:
        return names.attack(name), _BEST
    how = registry.built_in("attack").get(name, "").partition(": ")[2]
    how = how[:1].upper() + how[1:]
    return names.attack(name), how or stored.get(name) or "An attack of your own."


def terminal_table(measures: Iterable[Measure]) -> str:
    """Every attack's figures as plain text."""
    values: dict[str, float] = {each.metric: each.value for each in measures if not each.slice}
    columns = {"accuracy": "Accuracy", "auc": "AUC", "tpr@0.01": "TPR@1%", "tpr@0.001": "TPR@0.1%"}

    def show(metric: str) -> str:
        flagged = values.get(Metric(metric).flag or "")
        return f"{values[metric]:.4f}{'*' if flagged else ' '}" if metric in values else "- "

    lines = [
        f"{'Contrast':<10}{'Attack':<17}" + "".join(f"{n + ' ':>10}" for n in columns.values())
    ]
    lines += [
        f"{contrast:<10}{attack:<17}"
        + "".join(f"{show(f'mi/{contrast}/{attack}/{name}'):>10}" for name in columns)
        for contrast in CONTRASTS
        for attack in attacks_in(m for m in map(Metric, values) if m.contrast == contrast)
    ]
    if any("*" in line for line in lines):
        lines.append("* rests on too few non-members to trust")
    lines += [
        f"{metric} {value:.4f}"
        for metric, value in values.items()
        if metric.startswith(("ai/", "privacy/", "remedy/"))
    ]
    return "\n".join(line.rstrip() for line in lines)
