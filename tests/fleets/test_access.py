"""The best attack for each kind of access: it cannot be fooled, and finds only what is there."""

import dataclasses

import numpy as np
import pytest
from scipy import special, stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import jaxdgp
from jaxdgp.attacks.core.head import head_signals
from jaxdgp.evaluation.fleets.fleet import Fleet, FleetModel
from jaxdgp.evaluation.references import paired_halves
from jaxdgp.results.statistics.comparisons import mean_of, paired
from jaxdgp.results.statistics.verdicts import judge_alone
from tests.fleets.support import attack, draws, make_pool

FOUND = "mi/iid/best/tpr@0.01"
NEW = ("rmia", "fitted", "views", "weights", "best", "best_rounded", "best_views", "best_weights")


def fleet_of_objects(seed, leak, in_weights=0.0, objects=400, size=8):
    """Three classes, and three rows an object, which share its difficulty."""
    pool, rng = make_pool(seed, 3 * objects), np.random.default_rng([seed, 1])
    units = np.arange(3 * objects) // 3
    labels = units % 3
    rows = dataclasses.replace(
        pool.rows,
        labels=labels,
        class_names=("0", "1", "2"),
        objects=units,
        splits=pool.rows.splits[3 * units],
    )
    typical = 2 * rng.normal(size=(objects, 3))[units] + 2 * np.eye(3)[labels]
    models = []
    for half in paired_halves(labels[::3], size, seed)[:, units]:
        logits = typical + rng.normal(size=typical.shape) + leak * half[:, None] * np.eye(3)[labels]
        weights = rng.normal(size=(2, len(half))) + in_weights * half
        models.append(FleetModel(np.float32(logits), half, half, signals={"weights": weights}))
    return Fleet(pool=dataclasses.replace(pool, rows=rows), models=models)


def scaled(fleet, factors):
    models = zip(fleet.models, np.broadcast_to(np.float32(factors), len(fleet)), strict=True)
    return dataclasses.replace(fleet, models=[m._replace(logits=k * m.logits) for m, k in models])


def audited(fleet, references=True):
    rows, others = fleet.predictions(0), fleet.references(0)
    given = {"reference_logits": others.logits, "reference_member": others.member}
    return jaxdgp.audit(
        logits=rows.logits,
        labels=rows.labels,
        member=rows.member,
        random_split=True,
        attacks={"steps": 0},
        **(given if references else {}),
    ).metrics[FOUND]


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(s, marks=pytest.mark.slow) for s in range(2, 12))]
)
def test_no_scaling_of_the_logits_moves_what_is_found(seed):
    rng = np.random.default_rng(seed)
    fleet = fleet_of_objects(seed, leak=[1.0, 0.0, 2.5][seed % 3])
    factors = np.exp(rng.uniform(np.log(0.05), np.log(25), len(fleet)))
    plain = draws(attack(fleet), FOUND), audited(fleet), audited(fleet, references=False)
    for factor in (0.05, 25, factors):
        other = scaled(fleet, factor)
        gap = paired(draws(attack(other), FOUND), plain[0])
        assert abs(gap.estimate.value) < 0.003
        assert judge_alone(gap) not in ("lower", "higher")
        assert abs(audited(other) - plain[1]) < 0.003
        assert abs(audited(other, references=False) - plain[2]) < 0.003


def test_more_access_finds_more_and_the_winner_is_named():
    found = attack(fleet_of_objects(0, leak=1.0, in_weights=0.7))
    shares = [mean_of(draws(found, f"mi/iid/{name}/tpr@0.01")).value for name in NEW[-4:]]
    assert shares[1] < 1.2 * shares[0] < shares[2] < shares[3] / 1.2
    named = {each.metric for each in found.measures[0] if "/won_by/" in each.metric}
    assert {"mi/iid/best_views/won_by/views", "mi/iid/best_weights/won_by/weights"} <= named


@pytest.mark.parametrize("count", [4, pytest.param(200, marks=pytest.mark.slow)])
def test_without_a_leak_every_attack_finds_one_in_a_hundred(count):
    trials = [attack(fleet_of_objects(seed, 0.0, objects=1000)) for seed in range(count)]
    for name in NEW:
        shares = [mean_of(draws(found, f"mi/iid/{name}/tpr@0.01")) for found in trials]
        misses = sum(not each.low <= 0.01 <= each.high for each in shares)
        print(f"\n{name}: {np.mean([e.value for e in shares]):.2%}, {misses} of {count} miss 1%")
        assert misses <= stats.binom.ppf(0.99, count, 0.05)


def test_rows_are_not_pooled_where_their_number_alone_would_tell():
    fleet = fleet_of_objects(0, leak=0.0)
    rows, others = fleet.predictions(0), fleet.references(0)
    given = {"logits": rows.logits, "labels": rows.labels, "member": rows.member}
    given |= {"reference_logits": others.logits, "reference_member": others.member}
    given |= {"random_split": True, "attacks": {"steps": 0}}
    assert "mi/iid/best_views/auc" in jaxdgp.audit(**given, group=rows.objects).metrics
    uneven = jaxdgp.audit(**given, group=np.where(rows.member, rows.objects, -1 - rows.ids))
    assert "mi/iid/best_views/auc" not in uneven.metrics
    assert any("not pooled" in note for note in uneven.notes)


def table(seed, rows=300, width=60, classes=3):
    rng, labels = np.random.default_rng(seed), np.arange(rows) % classes
    features = rng.normal(size=(rows, width)) + 2 * np.eye(classes, width)[labels]
    return features, labels, paired_halves(labels, 1, seed)[0]


def test_the_heads_signal_is_that_of_the_gradients_written_out():
    features, labels, member = table(0, width=20)
    model = LogisticRegression(C=0.01, tol=1e-8).fit(features[member], labels[member])
    logits, kernel = model.decision_function(features), model.coef_.T
    apart = (features - features.mean(0)) @ (np.eye(20) - kernel @ np.linalg.pinv(kernel, 1e-5))
    residuals = np.eye(3)[labels] - special.softmax(logits, 1)
    gradients = (apart[:, :, None] * residuals[:, None]).reshape(300, -1)
    expected = -gradients @ np.linalg.lstsq(gradients, np.ones(300), rcond=1e-6)[0]
    assert np.corrcoef(head_signals(features, kernel, logits, labels)[0], expected)[0, 1] > 0.995


@pytest.mark.parametrize(
    ("model", "signal", "scale"),
    [
        (LogisticRegression(C=0.01), 0, 1),
        (LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.1), 1, 10),
    ],
)
def test_a_linear_models_own_equations_give_away_more_than_its_loss(model, signal, scale):
    features, labels, member = table(1)
    logits = scale * model.fit(features[member], labels[member]).decision_function(features)
    by_weights = head_signals(features, scale * model.coef_.T, logits, labels)[signal]
    by_loss = jaxdgp.attacks.margin(logits, labels)
    assert roc_auc_score(member, by_weights) > roc_auc_score(member, by_loss) + 0.08
