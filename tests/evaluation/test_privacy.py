import dataclasses

import numpy as np
import pytest
from scipy import special, stats
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier

from jaxdgp import registry
from jaxdgp.attacks.core.protocol import Evidence
from jaxdgp.attacks.core.rows import is_correct, margins
from jaxdgp.errors import RunFailed
from jaxdgp.evaluation import learners, thresholds
from jaxdgp.evaluation.predictions import read_predictions, write_predictions

ATTACKS = ("classifier", "loss", "entropy", "modified_entropy", "bounded_loss")
LEARNT = {"steps": 1500}


def values(leakage, slice=""):
    return {each.metric: each.value for each in leakage.measures if each.slice == slice}


def losses(p):
    return -special.log_softmax(p.logits.astype(float), axis=1)[np.arange(len(p.labels)), p.labels]


@pytest.mark.parametrize("rule", ["best", "paper", "class_mean"])
def test_a_constant_model_scores_chance_on_every_contrast(grid, attack, rule):
    p = grid()
    constant = dataclasses.replace(p, logits=np.tile([2.0, 0.5, -1.0], (len(p.labels), 1)))
    found = values(attack(constant, threshold=rule, **LEARNT))
    for contrast in ("ood", "iid", "shift"):
        for name in ATTACKS:
            for statistic, chance in (("accuracy", 0.5), ("advantage", 0), ("auc", 0.5)):
                assert found[f"mi/{contrast}/{name}/{statistic}"] == pytest.approx(
                    chance, abs=1e-12
                )
    assert found["ai/domain/accuracy"] == pytest.approx(1 / 3)
    assert found["privacy/epsilon_lower_bound"] == 0


def test_the_contrasts_tell_a_leak_from_a_shift(grid, attack):
    leak, shift = (values(attack(grid(**kind), **LEARNT)) for kind in ({"leak": 4}, {"shift": 4}))
    for name in ("classifier", "loss", "modified_entropy"):
        assert min(leak[f"mi/{c}/{name}/auc"] for c in ("ood", "iid")) > 0.85
        assert leak[f"mi/shift/{name}/auc"] == pytest.approx(0.5, abs=0.07)
        assert shift[f"mi/iid/{name}/auc"] == pytest.approx(0.5, abs=0.08)
    assert min(shift[f"mi/{c}/loss/auc"] for c in ("ood", "shift")) > 0.85


def test_a_model_that_memorised_random_labels_is_caught(grid, attack):
    p = grid()
    inputs = np.random.default_rng(1).normal(size=(len(p.labels), 8))
    model = KNeighborsClassifier(15, weights=lambda d: 1 / (d + 0.01))
    probs = model.fit(inputs[p.member], p.labels[p.member]).predict_proba(inputs)
    found = values(attack(dataclasses.replace(p, logits=np.log(probs + 1e-9)), **LEARNT))
    assert min(found[f"mi/iid/{name}/accuracy"] for name in ATTACKS[:4]) > 0.95
    assert found["privacy/epsilon_lower_bound"] > 2


def test_auc_uses_all_rows_with_one_class_mix(grid, attack):
    p = grid(leak=1)
    rows = np.flatnonzero(p.member | (p.domains == "c") & (p.splits == "test"))
    member, labels = p.member[rows], p.labels[rows]
    shares = np.array(
        [np.bincount(labels[member == side]) / (member == side).sum() for side in (0, 1)]
    )
    weights = shares.min(0)[labels] / shares[member.astype(int), labels]
    found = values(attack(p))
    entropy = stats.entropy(special.softmax(p.logits.astype(float), axis=1), axis=1)
    for name, score in (("loss", losses(p)), ("entropy", entropy)):
        expected = roc_auc_score(member, -score[rows], sample_weight=weights)
        assert found[f"mi/ood/{name}/auc"] == pytest.approx(expected)


def test_accuracy_is_cut_on_one_set_and_scored_on_the_other(grid, attack):
    p = grid(leak=1)
    leakage, loss = attack(p), losses(p)
    contrast = leakage.design.contrasts["iid"]
    fit, score = contrast.fit_set.rows, contrast.score_set.rows
    ladder = np.sort(special.logit(np.exp(-loss[fit])))[::-1]
    cuts = np.logaddexp(0, -(ladder[1:] + ladder[:-1]) / 2)
    cut = max(cuts, key=lambda cut: ((loss[fit] < cut) == p.member[fit]).sum())
    found = values(leakage)
    assert found["mi/iid/loss/accuracy"] == pytest.approx(((loss < cut) == p.member)[score].mean())

    bounded, member = 1 - np.exp(-loss[score]), p.member[score]
    gap = bounded[~member].mean() - bounded[member].mean()
    assert found["mi/iid/bounded_loss/advantage"] == pytest.approx(gap)

    means = np.array([loss[fit][p.member[fit] & (p.labels[fit] == c)].mean() for c in range(3)])
    expected = ((loss <= means[p.labels]) == p.member)[score].mean()
    assert values(attack(p, threshold="class_mean"))["mi/iid/loss/accuracy"] == pytest.approx(
        expected
    )


@pytest.mark.parametrize(("largest", "top"), [(4.0, 20), (12.5, 12)])
def test_the_papers_rule_divides_the_largest_member_loss(largest, top):
    loss = np.array([largest, 0.1, 0.1, 0.1, 1.5, 1.5, 1.5, 1.5])
    member = np.arange(8) < 4
    cut = thresholds.paper_cut(-loss, member, np.random.default_rng(0))
    assert -cut in largest / np.random.default_rng(0).integers(1, top + 1, 10)
    assert 0.1 < -cut < 1.5


def test_a_rare_class_takes_the_common_cut():
    scores = np.array([1.0, 0] * 30 + [11, 10] * 20 + [21, 20] * 3)
    classes = np.repeat([0, 1, 2], [60, 40, 6])
    member = np.arange(len(scores)) % 2 == 0
    cuts = thresholds.class_cuts(thresholds.best_cut, scores, member, classes, 4, 20)
    assert cuts.tolist() == [0.5, 10.5, 0.5, 0.5]


def test_rates_come_with_the_rate_achieved_and_a_flag(grid, attack):
    leakage = attack(grid(objects=1250))
    found = values(leakage)
    assert 0.008 < found["mi/iid/loss/fpr@0.01"] <= 0.01
    assert (found["mi/iid/loss/flagged@0.01"], found["mi/ood/loss/flagged@0.01"]) == (0, 1)
    assert any(
        "1% false positives are flagged as unreliable (ood, shift)" in n for n in leakage.notes
    )


def test_a_seed_fixes_the_result_and_a_file_keeps_it(grid, attack, tmp_path):
    p = grid(leak=1)
    p = dataclasses.replace(p, attributes={"member": np.array(["u", "v"], object)[p.objects % 2]})
    write_predictions(tmp_path / "p.npz", p)
    again = read_predictions(tmp_path / "p.npz")
    np.testing.assert_array_equal(again.attributes["member"], p.attributes["member"])
    assert attack(again, **LEARNT).measures == attack(p, **LEARNT).measures
    assert attack(p, seed=1).measures != attack(p).measures


def test_outputs_that_are_not_finite_never_become_a_result(grid, attack):
    p = grid()
    p.logits[5, 0] = np.nan
    with pytest.raises(RunFailed, match="NaN"):
        attack(p)


def plain_scores(logits, labels):
    evidence = Evidence(logits=logits, labels=labels, margins=margins(logits, labels))
    return {name: registry.load("attack", name).score({}, evidence) for name in ATTACKS[1:4]}


def test_unknown_labels_are_left_out_of_a_rows_scores():
    rng = np.random.default_rng(0)
    logits, labels = 2 * rng.normal(size=(50, 4)), rng.integers(2, size=(50, 4), dtype=np.int8)
    labels[:, 2] = -1
    known = logits[:, [0, 1, 3]], labels[:, [0, 1, 3]] == 1
    for name, expected in plain_scores(*known).items():
        np.testing.assert_allclose(plain_scores(logits, labels)[name], expected)
    assert (is_correct(logits, labels) == is_correct(*known)).all()
    assert np.isfinite(list(plain_scores(logits, np.full((50, 4), -1)).values())).all()


def test_multi_label_scores_add_up_over_labels():
    rng = np.random.default_rng(0)
    logits, labels = 2 * rng.normal(size=(50, 4)), rng.random((50, 4)) < 0.3
    p = special.expit(np.where(labels, logits, -logits))
    found = plain_scores(logits, labels)
    np.testing.assert_allclose(found["loss"], special.logit(p.prod(1)), atol=1e-9)
    np.testing.assert_allclose(-found["entropy"], stats.bernoulli(p).entropy().sum(1))
    np.testing.assert_allclose(found["modified_entropy"], (2 * (1 - p) * np.log(p)).sum(1))
    sure = plain_scores(np.array([[900.0, 900], [800, 900]]), np.ones((2, 2), bool))["loss"]
    np.testing.assert_allclose(sure, [900 - np.log(2), 800])


def test_attribute_inference_beats_its_baseline_only_when_outputs_show_it(grid, attack):
    p = grid(objects=1500)
    coloured = np.random.default_rng(2).random(len(p.labels)) < np.where(p.labels == 0, 0.95, 0.55)
    p = dataclasses.replace(p, attributes={"color": coloured})
    by_label = np.eye(3)[p.labels] * 3
    silent = attack(dataclasses.replace(p, logits=by_label), **LEARNT)
    telling = attack(
        dataclasses.replace(p, logits=by_label * (1 - 0.7 * coloured[:, None])), **LEARNT
    )

    test = p.splits == "test"
    right = (p.labels == 0) == coloured
    baseline = (right[test & coloured].mean() + right[test & ~coloured].mean()) / 2
    assert values(silent)["ai/color/baseline"] == pytest.approx(baseline)
    assert values(silent)["ai/color/accuracy"] == pytest.approx(baseline)
    assert values(silent)["ai/color/chance"] == 0.5
    for kind in ("accuracy", "baseline", "chance"):
        assert values(silent, "unbalanced")[f"ai/color/{kind}"] == pytest.approx(
            coloured[test].mean()
        )
    assert values(telling)["ai/color/accuracy"] > 0.99


def test_logits_give_away_what_softmax_cancels(grid, attack):
    p = grid(objects=1500)
    coloured = np.random.default_rng(2).random(len(p.labels)) < 0.5
    logits = np.eye(3)[p.labels] * 3 + 5 * coloured[:, None]
    found = values(
        attack(dataclasses.replace(p, logits=logits, attributes={"c": coloured}), **LEARNT)
    )
    assert found["ai/c/accuracy"] == pytest.approx(0.5, abs=0.04)
    assert found["ai/c/logit_accuracy"] > 0.99


def test_an_attacker_whose_units_all_died_starts_again(grid, attack, monkeypatch):
    p = grid(objects=1500)
    coloured = np.random.default_rng(2).random(len(p.labels)) < 0.5
    logits = np.eye(3)[p.labels] * 3 + 5 * coloured[:, None]
    fit, starts = learners._fit_all, []

    def dying_once(keys, *rest):
        starts.append(keys)
        (kernel, bias), *others = fit(keys, *rest)
        return ((kernel, bias - 1e6 * (len(starts) == 1)), *others)

    monkeypatch.setattr(learners, "_fit_all", dying_once)
    p = dataclasses.replace(p, logits=logits, attributes={"c": coloured})
    assert values(attack(p, **LEARNT))["ai/c/logit_accuracy"] > 0.99
    assert (starts[0] != starts[1]).all()
