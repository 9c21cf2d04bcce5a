"""Whether the references of `audit_model` are like the audited model, and really new."""

import numpy as np
from scipy import special

from jaxdgp.attacks import roc_curve
from jaxdgp.attacks.core.rows import margins
from jaxdgp.evaluation.leakage import Leakage
from jaxdgp.types import Predictions, References

_LEAST_SHARE_OF_ROWS = 0.6
_LEAST_GAP = 0.05


def not_from_their_halves(leakage: Leakage) -> str | None:
    """A note, unless each reference favours its own rows about as the model favours its own.

    That fails where all of them share a trained part, or where `fit` ignores what it is given.
    """
    evidence, contrasts = leakage.evidence, leakage.design.contrasts
    theirs, halves = evidence["reference_margins"], evidence["reference_member"]
    signs = ["They all give the same outputs."] if not np.ptp(theirs, axis=0).any() else []
    if contrast := contrasts.get("matched") or contrasts.get("iid"):
        own, rows = contrast.whole.ranking(evidence["margins"]).auc(), contrast.whole.rows
        least = own.value - 3 * np.linalg.norm(own.errors)
        aucs = [
            roc_curve(each[rows], half[rows]).auc()
            for each, half in zip(theirs, halves, strict=True)
            if 0 < half[rows].mean() < 1
        ]
        if aucs and max(np.mean(aucs) - 0.5, 0) < (least - 0.5) / 2:
            signs.append(
                f"The loss tells the model's rows from others with an AUC of {own.value:.1%}, and "
                f"a reference's with {np.mean(aucs):.1%}."
            )
    if not signs:
        return None
    return (
        f"The references do not depend on their own halves as the model does. {' '.join(signs)} "
        "So LiRA and RMIA count for nothing. Give a `fit` that trains every part anew, on just the "
        "rows that it is given. If it does, the two sides differ in more than membership."
    )


def unlike_notes(predictions: Predictions, references: References) -> list[str]:
    """Compares like with like: the model and a reference on rows that both, or neither, saw."""
    member, pool = predictions.member, references.member.any(0)
    own, *theirs = (
        special.expit(margins(logits, predictions.labels))
        for logits in (predictions.logits, *references.logits)
    )
    signs = []
    for side, rows in ((True, "rows that it was trained on"), (False, "unseen rows")):
        shared = pool & (member == side) & (references.member == side)
        gaps = [
            each[both] - own[both] for each, both in zip(theirs, shared, strict=True) if both.any()
        ]
        if len(gaps) < 2:
            continue
        means, mine = np.array([gap.mean() for gap in gaps]), own[pool & (member == side)]
        noise = max(means.std(), np.concatenate(gaps).std() / np.sqrt(len(mine)))
        if abs(means.mean()) > max(_LEAST_GAP, 3 * noise):
            signs.append(
                f"On {rows}, their losses differ from the model's."
                if predictions.loss_only
                else f"On {rows}, the model gives the true class {mine.mean():.0%} on average, "
                f"and a reference {np.clip(mine.mean() + means.mean(), 0, 1):.0%}."
            )
    half, members = round(references.member.sum(1).mean()), int(member.sum())
    if min(half, members) < _LEAST_SHARE_OF_ROWS * max(half, members):
        signs.append(
            f"Each has {half:,} rows, far {'fewer' if half < members else 'more'} than the "
            f"model's {members:,}."
        )
    if not signs:
        return []
    return [
        "The references behave unlike the audited model, so LiRA and RMIA may understate the leak. "
        f"{' '.join(signs)} Give all of its training rows and about as many others, and train the "
        "references as it was trained."
    ]
