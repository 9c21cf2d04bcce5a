"""The contrast ``matched``: non-members weighted to resemble the members in their covariates.

A non-member weighs the odds that such a row is a member (Even et al., 2026). Those odds are only
estimates, and what they miss would pass for a leak. So the weights are then tilted until both sides
also agree in what the covariates predict of each attack's score (entropy balancing, Hainmueller,
2012). An error in one of the two models then matters only as far as the other shares it.
"""

import dataclasses
from collections.abc import Mapping

import numpy as np
import scipy
from scipy import special

from jaxdgp.attacks.core.regression import regress_many
from jaxdgp.evaluation.attackers import Attack
from jaxdgp.evaluation.columns import encode
from jaxdgp.evaluation.contrasts import Contrast, Sample
from jaxdgp.seeding import generator

# Rows are trimmed where members are this many times as common, against their overall share.
_MOST_ODDS = 10
_LEAST_MEMBERS_KEPT, _LEAST_ROWS = 0.5, 30
_MOST_COLUMNS, _COMPONENTS = 256, 64
# With this many rows a side for each, the covariates' own means are balanced too.
_ROWS_A_COLUMN = 50
# Scores that rank rows this much alike need only one model between them.
_ALIKE = 0.9


def covariate_table(columns: Mapping[str, np.ndarray], notes: list[str]) -> np.ndarray:
    """``[n, columns]`` of numbers. Text becomes a code, from 0 for its commonest value."""
    table = np.empty((len(next(iter(columns.values()))), len(columns)), np.float32)
    for index, column in enumerate(columns.values()):
        if column.dtype.kind in "biuf":
            known = np.isfinite(column)
            # Centred first, since float32 cannot tell the days of a timestamp apart.
            centred = column - (np.median(column[known].astype(float)) if known.any() else 0.0)
            table[:, index] = np.where(known, centred.clip(-1e18, 1e18), np.nan)
        else:
            codes, values = encode(column)
            # Ties go by the text: the order of the rows, often members first, must not show.
            common = np.lexsort((values, -np.bincount(codes)))
            table[:, index] = np.argsort(common)[codes]
    if len(columns) <= _MOST_COLUMNS:
        return table
    from sklearn.decomposition import PCA

    count = min(_COMPONENTS, len(table))
    notes.append(f"The {len(columns):,} covariates count by their {count} principal components.")
    table = np.nan_to_num(table)
    return PCA(count, random_state=0).fit_transform(table / np.maximum(table.std(0), 1e-30))


def scores_to_match(
    contrast: Contrast, scores: Mapping[Attack, np.ndarray]
) -> dict[Attack, np.ndarray]:
    """Those of a contrast's scores that weights can rid of shift."""
    blind = [values for attack, values in scores.items() if attack.is_blind]
    aucs = [contrast.scoring.ranking(values).auc().measure("") for values in blind]
    shifted = any((auc.ci_low or 0) > 0.5 for auc in aucs)
    return {
        attack: values
        for attack, values in scores.items()
        # The learnt attacker was taught on the sides as they are, and so learnt their shift.
        if attack.is_blind or (attack.sees_model and "learner" not in attack.needs)
        # A score net of the covariates keeps just what their models miss, as the weights do. Under
        # shift it would magnify that into a leak.
        if not (shifted and attack.sees_model and "covariates" in attack.needs)
    }


def match(
    contrast: Contrast,
    scores: Mapping[Attack, np.ndarray],
    covariates: np.ndarray,
    classes: np.ndarray,
    seed: int,
    notes: list[str],
) -> Contrast | None:
    """``contrast`` with weights, or None where its sides overlap too little."""
    blind = [values for attack, values in scores.items() if attack.is_blind]
    ranks: list[np.ndarray] = []
    # Being right is a cut of the model's outputs, and needs no model of its own beside theirs.
    finest = [values for attack, values in scores.items() if "outputs" in attack.needs]
    for values in finest or [values for attack, values in scores.items() if attack.sees_model]:
        # On a normal scale, so that the tails count.
        rank = special.ndtri(scipy.stats.rankdata(values) / (len(values) + 1))
        if np.ptp(rank) and all(abs(np.corrcoef(rank, other)[0, 1]) < _ALIKE for other in ranks):
            ranks.append(rank)
    mass = np.zeros(len(classes))
    for half, other in ((contrast.fitting, contrast.scoring), (contrast.scoring, contrast.fitting)):
        known = np.bincount(other.rows, minlength=len(classes)) > 0
        targets = np.reshape(ranks, (len(ranks), len(classes))).T
        expected = regress_many(covariates, classes, targets, known, half.rows)
        features = np.column_stack([*(values[half.rows] for values in blind), expected])
        mass[half.rows] = _weights(half, features, covariates[half.rows])

    def weighted(sample: Sample) -> Sample:
        return dataclasses.replace(sample, mass=mass[sample.rows]).take(mass[sample.rows] > 0)

    whole, fitting, scoring = map(weighted, (contrast.whole, contrast.fitting, contrast.scoring))
    kept = whole.sizes[0] / contrast.whole.sizes[0]
    if kept < _LEAST_MEMBERS_KEPT or min(fitting.others, scoring.others) < _LEAST_ROWS:
        notes.append(
            f"Members and non-members overlap too little in their covariates to be matched: "
            f"{kept:.0%} of the members have non-members like them, who count as "
            f"{whole.others:,.0f} rows. Give more non-members who resemble the members, or leave "
            "out any covariate that only names the side, such as a date or a row number."
        )
        return None
    if kept < 0.99:
        notes.append(
            f"The matched contrast leaves out {1 - kept:.0%} of the members, who have almost no "
            "non-members like them. It says nothing of those."
        )
    rng, size = generator(seed, "matched"), len(contrast.score_set) // 2
    drawn = [half.draw(size, rng) for half in (fitting, scoring)]
    return Contrast("matched", whole, fitting, scoring, *drawn)


def _standard(table: np.ndarray) -> np.ndarray:
    table = np.nan_to_num(table).astype(np.float64)
    return (table - table.mean(0)) / np.maximum(table.std(0), 1e-9)


def _weights(half: Sample, features: np.ndarray, covariates: np.ndarray) -> np.ndarray:
    """1 for a member, 0 for a trimmed row, and for the others a weight that balances features."""
    from sklearn.linear_model import LogisticRegression

    features = _standard(features)
    # Bends at both tails and in the middle balance whole distributions, and not only their means.
    features = np.column_stack([features, *(np.maximum(features - at, 0) for at in (-1, 0, 1, 2))])
    # Weights of a tenth make the penalty ten times as strong, whatever scikit-learn calls it.
    fitted = LogisticRegression(class_weight="balanced", max_iter=500)
    fitted.fit(features, half.positive, sample_weight=np.full(len(features), 0.1))
    log_odds = fitted.decision_function(features)
    kept = dataclasses.replace(half, rows=np.arange(len(half))).take(log_odds < np.log(_MOST_ODDS))
    mass = np.zeros(len(half))
    if not len(kept):
        return mass
    if covariates.shape[1] * _ROWS_A_COLUMN <= min(kept.sizes):
        features = np.column_stack([features, _standard(covariates).clip(-3, 3)])
    members, others = kept.rows[kept.positive], kept.rows[~kept.positive]
    strata, wanted = half.strata[others], features[members].mean(0)
    counts = np.bincount(half.strata[members])
    present = counts > 0

    def tilted(tilt: np.ndarray) -> tuple[np.ndarray, float]:
        """Weights that give each stratum its members' count, and the log of their normaliser."""
        raw = np.exp(np.clip(log_odds[others] + features[others] @ tilt, -30, 30))
        totals = np.bincount(strata, raw, len(counts))
        normaliser = float(counts[present] @ np.log(totals[present]))
        return raw * counts[strata] / totals[strata], normaliser

    def dual(tilt: np.ndarray) -> tuple[float, np.ndarray]:
        weights, normaliser = tilted(tilt)
        # The penalty settles for near balance where exact balance would take wild weights.
        value = (normaliser + 5 * tilt @ tilt) / len(members) - tilt @ wanted
        return value, (weights @ features[others] + 10 * tilt) / len(members) - wanted

    tilt = scipy.optimize.minimize(dual, np.zeros(features.shape[1]), jac=True, method="L-BFGS-B").x
    mass[members], mass[others] = 1.0, tilted(tilt)[0]
    return mass
