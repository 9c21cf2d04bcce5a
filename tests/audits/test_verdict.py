"""The best attack, the size of a leak, the flags and the remedies, against plain NumPy."""

import dataclasses
import re

import numpy as np
import pytest
from scipy import special
from sklearn.metrics import roc_auc_score, roc_curve

import jaxdgp
from jaxdgp.types import Predictions, References
from jaxdgp.workflows.audits import findings
from jaxdgp.workflows.audits.records import record_scores


def one_class(margins, member, **more):
    logits, labels = np.stack([margins, 0 * margins], -1), np.zeros(len(member), int)
    return Predictions(logits=logits, labels=labels, member=member, class_names=("a", "b"), **more)


def examine(predictions, references=None, steps=0):
    settings = findings.Settings().changed({"attacks.steps": steps}, random_split=True)
    found = findings.examine(predictions, references, settings, [])
    return found, {each.metric: each.value for each in found.measures if not each.slice}


def with_references(rng, rows, margins_of):
    member = np.arange(rows) % 2 == 0
    halves = rng.random((4, rows)) < 0.5
    trained = np.concatenate([[member], halves, ~halves])
    margins = margins_of(trained)
    logits = np.stack([margins, 0 * margins], -1)
    return one_class(margins[0], member), References(logits=logits[1:], member=trained[1:])


@pytest.fixture(scope="module")
def leak():
    rng = np.random.default_rng(0)
    ease = 4 + 3 * rng.normal(size=6000)
    given = with_references(rng, 6000, lambda seen: ease + seen + 0.7 * rng.normal(size=seen.shape))
    return examine(*given)


def test_best_is_picked_on_one_half_and_judged_on_the_other(leak):
    found, metrics = leak
    member, fitting = found.predictions.member, found.leakage.design.fitting
    scores = list(found.leakage.scores["iid"].values())

    def tpr(member, scores):
        fpr, tpr, _ = roc_curve(member, scores, drop_intermediate=False)
        return tpr[fpr <= 0.01].max()

    for name, statistic in (("auc", roc_auc_score), ("tpr@0.01", tpr)):
        picked = max(scores, key=lambda each: statistic(member[fitting], each[fitting]))
        expected = statistic(member[~fitting], picked[~fitting])
        assert metrics[f"mi/iid/best/{name}"] == pytest.approx(expected)
    assert metrics["mi/iid/best/auc"] > metrics["mi/iid/loss/auc"] + 0.15


def test_best_takes_the_classifier_when_only_it_sees_the_leak():
    rng, member = np.random.default_rng(0), np.arange(4000) % 2 == 0
    margins = np.where(member, 1, rng.choice([0.2, 2.5], 4000)) + rng.normal(size=4000) / 10
    _, metrics = examine(one_class(margins, member), steps=1500)
    assert metrics["mi/iid/best/auc"] == metrics["mi/iid/classifier/auc"] > 0.9


def test_the_words_and_the_flags_give_the_figures_of_best(leak):
    found, metrics = leak
    tpr, fpr = metrics["mi/iid/best/tpr@0.01"], metrics["mi/iid/best/fpr@0.01"]
    summary = found.verdict.summary
    assert re.search(rf"finds {1000 * tpr:.0f} \(.*\) while wrongly naming 10 of 1,000", summary)
    assert f"{tpr / (tpr + 99 * fpr):.0%} of the ones named are" in summary
    records, member = record_scores(found), found.predictions.member
    judged, scores = ~found.leakage.design.fitting, found.verdict.exposure.scores
    assert records["flagged"][judged & member].mean() == pytest.approx(tpr)
    assert records["flagged"][judged & ~member].mean() == pytest.approx(fpr)
    expected = (scores[judged & ~member] >= scores[:200, None]).mean(1)
    np.testing.assert_allclose(records["flagged_at_fpr"][:200], expected, atol=1e-12)


def test_a_leak_of_the_size_said_to_be_detectable_is_mostly_detected():
    member = np.arange(600) % 2 == 0

    def verdict(seed, lead):
        noise = np.random.default_rng(seed).normal(size=600)
        return examine(one_class(5 + noise + lead * member, member))[0].verdict

    quiet = verdict(0, 0)
    assert f"at least {quiet.exposure.detectable:.0%} of the time" in quiet.summary
    lead = 2**0.5 * special.ndtri(quiet.exposure.detectable)
    assert 26 <= sum(verdict(seed, lead).alarm for seed in range(40)) <= 39


def test_remedies_are_measured_on_what_the_model_would_release():
    rng, member = np.random.default_rng(0), np.arange(4000) % 2 == 0
    margins = 3 + 2 * rng.normal(size=4000) + 2 * member
    found, metrics = examine(one_class(margins, member))
    judged, p = ~found.leakage.design.fitting, special.expit(margins)
    releases = {
        "none": p,
        "two_decimals": p.round(2),
        "one_decimal": p.round(1),
        "top_class": p > 0.5,
    }
    for name, released in releases.items():
        expected = roc_auc_score(member[judged], released[judged])
        assert metrics[f"remedy/{name}/auc"] == pytest.approx(expected, abs=0.002)


def test_a_model_that_gives_only_its_class(leak):
    rng, member = np.random.default_rng(0), np.arange(6000) % 2 == 0
    right = rng.random(6000) < np.where(member, 0.95, 0.7)
    predictions = one_class(np.where(right, 1.0, -1.0), member, top_class_only=True)
    found, metrics = examine(predictions, leak[0].references, steps=100)
    assert {m.split("/")[2] for m in metrics if m.startswith("mi/")} == {"label_only", "best"}
    assert metrics["mi/iid/label_only/auc"] == pytest.approx(roc_auc_score(member, right))
    assert found.verdict.kind == "memorisation"
    assert re.search(r"finds 9\d\d .* wrongly naming [67]\d\d of", found.verdict.summary)
    assert (record_scores(found)["flagged"] == right).all()
    assert any("were not used" in note for note in found.notes)


def test_rmia_finds_members_that_beat_its_whole_population():
    rng = np.random.default_rng(0)
    given = with_references(rng, 300, lambda seen: 8.0 * seen - 3 + rng.normal(size=seen.shape) / 9)
    predictions, judged = given[0], ~examine(*given)[0].leakage.design.fitting
    # One non-member passes the population's top, though far below every member.
    logits = predictions.logits.copy()
    logits[np.flatnonzero(judged & ~predictions.member)[0], 0] = -1
    _, metrics = examine(dataclasses.replace(predictions, logits=logits), given[1])
    assert metrics["mi/iid/rmia/tpr@0.01"] == 1


def test_unknown_labels_raise_no_alarm():
    rng, member = np.random.default_rng(0), np.arange(3000) % 2 == 0
    labels = (rng.random((3000, 3)) < 0.3).astype(float)
    logits = rng.normal(size=labels.shape) + 2 * labels - 1
    labels[rng.random(3000) < np.where(member, 0.6, 0.1), 1:] = np.nan
    result = jaxdgp.audit(
        logits=logits, labels=labels, member=member, domain=["a"] * 3000, attacks={"steps": 0}
    )
    loss = np.nansum(np.logaddexp(0, logits) - labels * logits, axis=1)
    np.testing.assert_allclose(result.records["loss"], loss, atol=1e-9)
    assert result.verdict == "no_evidence"
