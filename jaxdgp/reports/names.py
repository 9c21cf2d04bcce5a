"""What reports call methods, attacks, contrasts and selection rules."""

from jaxdgp.results.metrics import ATTRIBUTE_ATTACKS
from jaxdgp.results.rows import TARGET_ORACLE

METHODS = {
    "erm": "ERM",
    "random_match": "Random-Match",
    "irm": "IRM",
    "csd": "CSD",
    "matchdg": "MatchDG",
    "perfect_match": "Perfect-Match",
    "hybrid": "Hybrid",
    "group_dro": "GroupDRO",
    "vrex": "V-REx",
    "coral": "CORAL",
    "mmd": "MMD",
    "dann": "DANN",
    "dp_sgd": "DP-SGD",
    "causal": "Causal",
    "associational": "Associational",
}

MODELS = {"mlp": "MLP", "lenet": "LeNet", "resnet18": "ResNet-18", "densenet121": "DenseNet-121"}

ATTACKS = {
    "loss": "Loss",
    "classifier": "Classifier",
    "entropy": "Entropy",
    "modified_entropy": "Modified entropy",
    "bounded_loss": "Bounded loss",
    "lira": "LiRA",
    "lira_offline": "LiRA, offline",
    "rmia": "RMIA",
}

# What each contrast measures, and the two sets that the attacker must tell apart.
CONTRASTS = {
    "ood": ("Memorisation and shift", "training examples against target domains"),
    "iid": ("Memorisation alone", "training against unseen source examples"),
    "shift": ("Shift alone", "unseen source against unseen target examples"),
}

FLAG = "\N{DAGGER}"
_FLAGGED = f"{FLAG} marks a rate that rests on too few non-members to trust."
# The caption of each statistic's table.
STATISTICS = {
    "accuracy": "Attack accuracy in percent, on balanced sets. Chance is 50.",
    "auc": "Area under the ROC curve in percent. Chance is 50.",
    "tpr@0.01": f"Percent of members found at 1% false positives. Chance is 1. {_FLAGGED}",
    "tpr@0.001": f"Percent of members found at 0.1% false positives. Chance is 0.1. {_FLAGGED}",
}

# The families of metrics that have tables of their own.
TABULATED = ("accuracy/", "balanced_accuracy/", "auc/", "mi/", "ai/")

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
    "privacy/epsilon": "Epsilon, accounted",
    "privacy/delta": "Delta",
    "privacy/noise_multiplier": "Noise, in clip norms",
    "sensitivity/parameters": "Sensitivity of the weights, lower estimate",
    "sensitivity/predictions": "Sensitivity of one prediction, lower estimate",
    "privacy/epsilon_lower_bound": "Epsilon, lower bound by attack",
}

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


def method(name: str) -> str:
    """A built-in method as papers spell it. A user's own keeps its name."""
    return METHODS.get(name, name)


def titled_contrast(name: str) -> str:
    return f"{CONTRASTS[name][0]} ({name})"


def explain_contrast(name: str) -> str:
    meaning, sides = CONTRASTS[name]
    return f"`{name}`: {sides}. It measures {meaning.lower()}."
