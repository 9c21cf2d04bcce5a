"""Notices outputs that were probably misread: the model seems to get its own training rows wrong.

Misread outputs hide a leak. A model that is merely weak passes: it is not worse than guessing, no
other order of its classes is far better, and it is not sure of its mistakes.
"""

import numpy as np
from scipy import optimize, special, stats

from jaxdgp.errors import some
from jaxdgp.evaluation.columns import first_rows, unit_codes
from jaxdgp.types import Predictions, References
from jaxdgp.workflows.audits.labels import LEVEL, clearly_more
from jaxdgp.workflows.audits.losses import Losses, ReferenceLosses

_MOST_SCORES = 2_000_000
_MOST_CLASSES_TO_REORDER = 2000
_CHECK = (
    "Check that the classes are in the order of the scores, and that each label is on the row of "
    "its scores."
)
_SIGN = "Check `member`, and that a loss is lower where a model fits better: negate a likelihood."


def find_misreading(predictions: Predictions, references: References | None = None) -> str | None:
    """Sentences that say what is amiss and what to check, or None."""
    if isinstance(predictions, Losses):
        return _misread_losses(predictions, references)
    models = {"The model": (predictions.logits, predictions.member)}
    if references is not None:
        pairs = zip(references.logits, references.member, strict=True)
        models |= {f"Reference model {index}": pair for index, pair in enumerate(pairs)}
    units, names = unit_codes(predictions), predictions.class_names
    for name, (logits, member) in models.items():
        # One row a patient, so that the rows are independent evidence.
        rows = np.flatnonzero(member)
        rows = np.sort(rows[first_rows(units[rows])])
        rows = np.random.default_rng(0).permutation(rows)[: _MOST_SCORES // len(names)]
        scores, labels = logits[rows].astype(np.float64), predictions.labels[rows]
        judge = _one_label if labels.ndim == 1 else _several_labels
        if len(rows) > 1 and (found := judge(scores, labels, names, predictions.top_class_only)):
            return f"{name} {found}"
    return None


def _misread_losses(predictions: Losses, references: References | None) -> str | None:
    rows = first_rows(unit_codes(predictions))
    member, losses = predictions.member[rows], predictions.losses(predictions.outputs)[rows]
    if predictions.target is not None and member.sum() > 1:
        target, errors = predictions.target[rows][member], losses[member]
        plain = np.abs(target - target.mean())
        worse = clearly_more(np.sum(errors > plain), np.sum(errors < plain))
        if worse and np.square(errors).mean() > 1.1 * np.square(plain).mean():
            return (
                f"The model misses its own training rows by {errors.mean():.3g} on average, and "
                f"their mean target by only {plain.mean():.3g}. Check that predictions and targets "
                "are on the same rows and scale. If it predicts no mean or median, give its `loss`."
            )
    if isinstance(references, ReferenceLosses):
        theirs, inside = predictions.losses(references.outputs)[:, rows], references.member[:, rows]
        if np.mean((theirs < losses.min()) | (theirs > losses.max())) > 0.6:
            return "The references' losses mostly lie outside the model's. Compute both alike."
        # Shift can make the members the harder rows. It cannot make training on a row harm it.
        harm = np.ma.array(theirs, mask=~inside).mean(0) - np.ma.array(theirs, mask=inside).mean(0)
        if clearly_more(np.sum(harm.filled(0) > 0), np.sum(harm.filled(0) < 0)):
            return f"The reference models do worse on rows that they were trained on. {_SIGN}"
    elif 0 < member.mean() < 1:
        worse = stats.mannwhitneyu(losses[member], losses[~member], alternative="greater")
        if worse.pvalue < LEVEL:
            return f"The model does worse on its own training rows than on the others. {_SIGN}"
    return None


def _one_label(
    logits: np.ndarray, labels: np.ndarray, names: tuple[str, ...], top_class_only: bool
) -> str | None:
    top = logits.argmax(1)
    wrong = f"gets {np.mean(top != labels):.0%} of its own training rows wrong"
    if len(names) == 2 and not top_class_only and _is_true_class_score(logits, labels):
        return (
            f"{wrong}, and favours class '{names[1]}' whatever the label. Its score looks like the "
            "probability of each row's true class. If it is, name it `true_class_prob`."
        )
    if (order := _better_order(top, labels, len(names))) is not None:
        return (
            f"{wrong}, and only {np.mean(order[top] != labels):.0%} with its classes in the order "
            f"{some((names[index] for index in order), 20)}. {_CHECK}"
        )
    sign = _no_better_than_guessing(logits, labels, top_class_only)
    return sign and f"{wrong}, {sign}. {_CHECK}"


def _is_true_class_score(logits: np.ndarray, labels: np.ndarray) -> bool:
    """Both classes score high, which fits the labels worse than their prevalence alone does."""
    score, positive = logits[:, 1] - logits[:, 0], labels == 1
    high = score > 0
    if not clearly_more(np.sum(high & ~positive), np.sum(~high & ~positive)):
        return False
    loss = np.logaddexp(0, np.where(positive, -score, score)).mean()
    constant = special.entr([positive.mean(), 1 - positive.mean()]).sum()
    return bool(np.sum(high & positive) > np.sum(~high & positive) and loss > 1.1 * constant)


def _better_order(top: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray | None:
    """The class of each column, if one is found on half the rows that is far better on the rest."""
    if count > _MOST_CLASSES_TO_REORDER:
        return None

    def best(rows: slice) -> np.ndarray:
        counts = np.bincount(top[rows] * count + labels[rows], minlength=count**2)
        # A column stays where it is unless moving it gains something.
        gains = counts.reshape(count, count) + 0.5 * np.eye(count)
        return optimize.linear_sum_assignment(gains, maximize=True)[1]

    other, top_held, held = best(slice(0, None, 2))[top[1::2]], top[1::2], labels[1::2]
    wins, losses = (np.sum((other != top_held) & (each == held)) for each in (other, top_held))
    return best(slice(None)) if wins >= 2 * losses and clearly_more(wins, losses) else None


def _no_better_than_guessing(
    logits: np.ndarray, labels: np.ndarray, top_class_only: bool
) -> str | None:
    rows, count = logits.shape
    top = logits.argmax(1)
    right = int(np.sum(top == labels))
    if special.bdtr(right, rows, 1 / count) < LEVEL:
        return "which is worse than guessing"
    by_luck = np.bincount(top, minlength=count) @ np.bincount(labels, minlength=count) / rows**2
    claimed = special.softmax(logits, axis=1).max(1).mean()
    if (
        not top_class_only
        and right / rows < by_luck + 0.2 * (1 - by_luck)
        and right / rows < claimed - 0.3
        and special.bdtr(right, rows, claimed - 0.25) < LEVEL
    ):
        return f"about as guessing would, although it is {claimed:.0%} sure of its answers"
    return None


def _several_labels(
    logits: np.ndarray, labels: np.ndarray, names: tuple[str, ...], top_class_only: bool
) -> str | None:
    known = labels >= 0
    if 1 < len(names) <= _MOST_CLASSES_TO_REORDER and len(labels) > 3:
        fitted, held = (_correlations(logits[half::2], labels[half::2]) for half in (0, 1))
        order = optimize.linear_sum_assignment(fitted, maximize=True)[1]
        moved = np.flatnonzero(order != np.arange(len(names)))
        after, before = held[moved, order[moved]].sum(), max(held[moved, moved].sum(), 0)
        noise = np.sqrt(2 * len(moved) / len(labels[1::2]))
        if after > 2 * before and after - before > -special.ndtri(LEVEL) * noise:
            return (
                "fits its own training rows far better with its classes in the order "
                f"{some((names[index] for index in order), 20)}. {_CHECK}"
            )
    cells = np.stack([np.zeros(known.sum()), logits[known]], axis=1)
    truth = labels[known].astype(np.int64)
    sign = _no_better_than_guessing(cells, truth, top_class_only)
    wrong = np.mean(cells.argmax(1) != truth) if sign else 0
    return (
        sign and f"gets {wrong:.0%} of the labels of its own training rows wrong, {sign}. {_CHECK}"
    )


def _correlations(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Of each column of scores with each column of labels, where those are known."""
    known = labels >= 0
    prevalence = (labels > 0).sum(0) / np.maximum(known.sum(0), 1)
    sides = (logits - logits.mean(0), np.where(known, labels - prevalence, 0))
    scores, truths = (side / np.maximum(np.linalg.norm(side, axis=0), 1e-12) for side in sides)
    return scores.T @ truths
