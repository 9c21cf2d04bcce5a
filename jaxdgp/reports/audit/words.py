"""What an audit's report and its terminal summary call things, for readers who are not experts."""

from collections.abc import Iterable

from jaxdgp.reports import names
from jaxdgp.results.metrics import flag_of
from jaxdgp.types import Measure

# For each contrast: its title, the side called "members", and the other side.
CONTRASTS = {
    "iid": ("Memorisation alone", "training records", "unseen records of the same domains"),
    "shift": ("Shift alone", "unseen records of the training domains", "unseen records elsewhere"),
    "ood": ("Both together", "training records", "records of other domains"),
    "all": ("Members against non-members", "members", "non-members"),
}

ATTACKS = {**names.ATTACKS, "baseline": "Label alone (baseline)"}

HOW_ATTACKS_WORK = {
    "loss": 'Guesses "member" when the model is sure of the right answer.',
    "classifier": "A small network that learns from known examples how members' outputs look.",
    "entropy": 'Guesses "member" when the model is sure of any answer.',
    "modified_entropy": "Like entropy, but a confident mistake counts against membership.",
    "bounded_loss": 'Says "member" with the probability that the model gives to the right answer.',
    "lira": "Compares the output with those of models trained with, and without, that very record.",
    "lira_offline": "Compares the output with those of models trained without the record.",
    "rmia": "Asks whether the model favours the record more than it favours known non-members.",
    "baseline": "Never looks at the model. Above chance, the two sides differ in class mix.",
}

CHECKS = {
    "average": "Best score, on average",
    "learnt": "Learnt attacker",
    "tail": "Surest guesses",
}

UNITS = {"group": "patient", "object": "object", "row": "record"}

RANKED_BY_LOSS = (
    "`records.csv` lists every record by its loss. Without reference models, a ranking by loss "
    "cannot tell exposed records from easy ones: any model gets an easy record right. Give "
    "reference models with `--reference` to find who is at risk."
)
RANKED_BY_LIRA = (
    "`records.csv` lists every record by its LiRA score, the most exposed first. A non-member near "
    "the top is one that an attacker would wrongly accuse."
)

LIMITS = (
    "Finding no leak is not a guarantee. An attacker with the model's weights, more queries or "
    "more knowledge may do better. Only training with differential privacy sets an upper limit.",
    "It trusts the labels `member`, `domain`, `object` and `group`. If members and non-members of "
    "one domain also differ in another way, such as the year, that will look like memorisation. "
    "If a non-member duplicates a member, a leak will look smaller.",
    "The figures hold for these records and this one trained model. Another training run, or "
    "another population, may leak more or less.",
    "It does not test whether training data can be reconstructed, and it does not weigh how much "
    "harm a revealed membership would do.",
)


def terminal_table(measures: Iterable[Measure]) -> str:
    """Every attack's figures as plain text."""
    values = {each.metric: each.value for each in measures if not each.slice}
    columns = {"accuracy": "Accuracy", "auc": "AUC", "tpr@0.01": "TPR@1%", "tpr@0.001": "TPR@0.1%"}

    def show(metric: str) -> str:
        flagged = values.get(flag_of(metric))
        return f"{values[metric]:.4f}{'*' if flagged else ' '}" if metric in values else "- "

    lines = [
        f"{'Contrast':<10}{'Attack':<17}" + "".join(f"{n + ' ':>10}" for n in columns.values())
    ]
    lines += [
        f"{contrast:<10}{attack:<17}"
        + "".join(f"{show(f'mi/{contrast}/{attack}/{name}'):>10}" for name in columns)
        for contrast in CONTRASTS
        for attack in ATTACKS
        if f"mi/{contrast}/{attack}/auc" in values
    ]
    if any("*" in line for line in lines):
        lines.append("* rests on too few non-members to trust")
    lines += [
        f"{metric} {value:.4f}"
        for metric, value in values.items()
        if metric.startswith(("ai/", "privacy/"))
    ]
    return "\n".join(line.rstrip() for line in lines)
