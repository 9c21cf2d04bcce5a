"""Shift without domains: the blind attack, the matched contrast and the verdict that rests on them.

``pytest -m slow -s tests/audits/test_shift.py`` prints the figures of docs/checks.md.
"""

import collections
import dataclasses

import numpy as np
import pytest
from scipy import special, stats
from sklearn.metrics import roc_auc_score

from jaxdgp.attacks import quantile
from jaxdgp.types import Predictions
from jaxdgp.workflows.audits import findings


def patients(seed, shift="linear", leak=0.0, rows=10_000, strength=1.0):
    """Ten mixed covariates, and a model that is surer wherever members are common.

    ``leak`` is what membership itself adds to the AUC of the loss among like rows.
    """
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(6, rows))
    z[1] = 0.5 * z[0] + 0.75**0.5 * z[1]
    sex, smoker = rng.random((2, rows)) < [[0.5], [0.25]]
    ward, region = rng.integers(4, size=rows), rng.integers(12, size=rows)
    covariates = {
        "age": 60 + 12 * z[0],
        "pressure": np.where(rng.random(rows) < 0.1, np.nan, 130 + 15 * z[1]),
        "cost": np.exp(7 + z[2]),
        "visits": np.floor(np.exp(1 + z[3] / 2)),
        "weight": 80 + 14 * z[4],
        "glucose": z[5],
        "sex": np.where(sex, "f", "m"),
        "smoker": smoker,
        "ward": np.array(list("abcd"))[ward],
        "region": np.char.add("r", region.astype(str)),
    }
    if shift == "linear":
        drift = z[0] + 0.7 * z[2] - 0.6 * z[4] + 0.4 * z[5] + sex + 0.8 * (ward == 2)
    else:
        drift = z[0] * z[4] + 1.5 * np.sin(2 * z[5]) - 1.2 * np.abs(z[2]) + 2 * (sex & (ward < 2))
    drift = strength * stats.zscore(drift) * (1.05 if shift == "linear" else 1.25)
    member = rng.random(rows) < special.expit(drift)
    risk = 0.8 * z[0] + 0.6 * z[1] - 0.5 * z[3] + smoker - 0.5
    labels = (rng.random(rows) < special.expit(risk)).astype(int)
    margin = (2 * labels - 1) * risk + 0.6 * drift + 0.3 * rng.normal(size=rows)
    spread = np.mean([margin[member & (labels == label)].std() for label in (0, 1)])
    margin += member * spread * 2**0.5 * special.ndtri(0.5 + leak)
    return Predictions(
        logits=np.stack([np.zeros(rows), margin * (2 * labels - 1)], 1),
        labels=labels,
        member=member,
        class_names=("well", "ill"),
        covariates=covariates,
    )


def examine(predictions, seed=0, **settings):
    chosen = findings.Settings().changed({"attacks.steps": 0}, seed=seed, **settings)
    found = findings.examine(predictions, None, chosen, [])
    return found, {each.metric: each for each in found.measures if not each.slice}


@pytest.fixture
def only_the_verdict(monkeypatch):
    """No verdict rests on the slices or the remedies, nor, under shift, on the quantile attack."""
    monkeypatch.setattr(quantile, "CONTRASTS", ())
    for name in ("slice_measures", "remedy_measures"):
        monkeypatch.setattr(findings, name, lambda *_: [])


@pytest.mark.usefixtures("only_the_verdict")
@pytest.mark.parametrize("count", [1, pytest.param(100, marks=pytest.mark.slow)])
@pytest.mark.parametrize("leak", [0.0, 0.05])
@pytest.mark.parametrize("shift", ["linear", "curved"])
def test_shift_is_not_called_memorisation_and_a_leak_is(shift, leak, count):
    verdicts, aucs, covered = collections.Counter(), [], 0
    for seed in range(count):
        found, measures = examine(patients(seed, shift, leak), seed)
        verdicts[found.verdict.kind] += 1
        names = ("all/blind", "all/loss", "matched/loss", "matched/best")
        aucs.append([measures[f"mi/{name}/auc"].value for name in names])
        best = measures["mi/matched/best/auc"]
        covered += best.ci_low <= 0.5 <= best.ci_high
    blind, raw, matched, best = np.mean(aucs, 0)
    print(
        f"\n{shift}, leak {leak}: {dict(verdicts)}; mean AUC {blind:.3f} blind, {raw:.3f} loss, "
        f"{matched:.3f} matched loss, {best:.3f} matched best, covering 0.5 {covered} times"
    )
    assert 0.72 < blind < 0.78
    assert raw > 0.58
    assert matched == pytest.approx(0.5 + leak, abs=0.015)
    if leak:
        assert verdicts["memorisation"] >= 0.9 * count
    else:
        assert verdicts["memorisation"] <= 0.1 * count


def test_the_weights_undo_a_known_shift():
    predictions = patients(0, rows=4000)
    found, measures = examine(predictions)
    sample = found.leakage.design.contrasts["matched"].whole
    age, member = predictions.covariates["age"], predictions.member
    gaps = [
        np.average(age[sample.rows[side]], weights=sample.weights[side])
        for side in (sample.positive, ~sample.positive)
    ]
    assert age[member].mean() - age[~member].mean() > 6
    assert abs(gaps[0] - gaps[1]) < 1
    margins = found.leakage.evidence["margins"][sample.rows]
    expected = roc_auc_score(sample.positive, margins, sample_weight=sample.weights)
    raw, matched = (measures[f"mi/{name}/loss/auc"] for name in ("all", "matched"))
    assert matched.value == pytest.approx(expected)
    assert matched.ci_high - matched.ci_low > 1.15 * (raw.ci_high - raw.ci_low)
    assert found.verdict.kind == "shift"
    assert "what the covariates do not record" in found.verdict.explanation


def test_the_blind_attack_is_fitted_by_patient():
    once = patients(0, rows=400, strength=0)
    rows = np.repeat(np.arange(400), 10)
    visits = Predictions(
        logits=once.logits[rows],
        labels=once.labels[rows],
        member=once.member[rows],
        class_names=once.class_names,
        covariates={name: column[rows] for name, column in once.covariates.items()},
        groups=rows,
    )
    assert examine(visits)[1]["mi/all/blind/auc"].value < 0.6
    assert examine(dataclasses.replace(visits, groups=None))[1]["mi/all/blind/auc"].value > 0.8


def test_sides_that_do_not_overlap_get_no_verdict_of_memorisation():
    predictions = patients(0, leak=0.2, rows=1000)
    year = {"year": np.where(predictions.member, 2019, 2023)}
    found, measures = examine(dataclasses.replace(predictions, covariates=year), random_split=True)
    assert found.verdict.kind == "memorisation_or_shift"
    assert "overlap too little" in found.verdict.explanation
    assert not any("matched" in metric or "memorisation" in metric for metric in measures)


def test_a_random_split_is_believed_until_the_covariates_refute_it():
    plain = dataclasses.replace(patients(0, leak=0.2, rows=1000, strength=0), covariates={})
    assert examine(plain)[0].verdict.kind == "memorisation_or_shift"
    assert examine(plain, random_split=True)[0].verdict.kind == "memorisation"
    assert (
        examine(patients(0, rows=1000, strength=0), random_split=True)[0].verdict.contrast == "iid"
    )
    verdict = examine(patients(0, rows=2000), random_split=True)[0].verdict
    assert (verdict.kind, verdict.contrast) == ("shift", "matched")
    assert "no random split" in verdict.explanation


def test_the_quantile_attack_finds_what_the_ease_of_rows_hides():
    found, measures = examine(patients(0, leak=0.05, rows=3000, strength=0))
    assert measures["mi/all/quantile/auc"].ci_low > measures["mi/all/loss/auc"].ci_high + 0.03
    assert found.leakage.best["matched"]["auc"].name == "quantile"
    assert found.verdict.kind == "memorisation"


@pytest.mark.parametrize("rows", [4, 12, 60])
def test_odd_covariates_on_few_rows_still_give_a_verdict(rows):
    odd = {"blank": np.full(rows, np.nan), "same": np.full(rows, "a"), "huge": np.full(rows, 1e300)}
    odd["huge"][0] = -np.inf
    predictions = dataclasses.replace(
        patients(1, rows=60),
        logits=np.zeros((rows, 2)),
        labels=np.zeros(rows, int),
        member=np.arange(rows) % 2 == 0,
        covariates=odd,
    )
    assert examine(predictions)[0].verdict.kind in ("too_few_rows", "no_evidence")
