import dataclasses

import numpy as np
import pytest
from scipy import special
from sklearn.metrics import roc_auc_score, roc_curve

import jaxdgp
from jaxdgp import attacks
from jaxdgp.config.attacks import attack_defaults
from jaxdgp.evaluation import blocks
from jaxdgp.evaluation.attackers import load_attacks
from jaxdgp.evaluation.fleets import jackknife
from jaxdgp.evaluation.fleets.attack import attack_fleet
from jaxdgp.evaluation.fleets.scores import FleetScores
from jaxdgp.evaluation.ranking import Ranking
from jaxdgp.evaluation.roc import areas, roc_statistics, side_totals, tpr_errors
from jaxdgp.models.nn.ops import force_path
from jaxdgp.types import GROUPS
from tests.fleets.support import attack, by_model, make_fleet, make_pool, plain_lira

FITTED = ("rmia", "fitted")


@pytest.fixture(scope="module")
def fleet():
    return make_fleet(make_pool(0), 8, 1.0, 0)


@pytest.fixture(scope="module")
def found(fleet):
    return attack(fleet)


def scores_of(fleet, contrast="iid"):
    found = FleetScores(fleet, load_attacks(attack_defaults(), audit=False)).on(contrast)
    return {attack.name: scores for attack, scores in found.items()}


def margins_of(fleet):
    return np.stack(
        [attacks.margin(np.float64(m.logits), fleet.pool.rows.labels) for m in fleet.models]
    )


def test_lira_equals_plain_numpy(fleet, found):
    scores, margins = scores_of(fleet)["lira"], margins_of(fleet)
    for model, measure in enumerate(by_model(found, "mi/iid/lira/auc")):
        expected = plain_lira(margins, fleet.member, model)
        np.testing.assert_allclose(scores[model], expected, atol=2e-4)
        assert measure.value == pytest.approx(
            roc_auc_score(fleet.member[model], expected), abs=1e-4
        )


def test_rmia_is_the_logarithm_of_its_ratio_at_one_temperature(fleet):
    margins, labels = margins_of(fleet), fleet.pool.rows.labels
    margins /= np.mean(np.abs(margins).clip(0, np.quantile(abs(margins), 0.9, 1)[:, None]), 1)[
        :, None
    ]
    for label in (0, 1):
        means = margins[:, labels == label].mean(1, keepdims=True)
        margins[:, labels == label] -= (means - means.mean()) * 300 / 350
    found, inside = (scores_of(fleet, name)["rmia"][5] for name in ("iid", "ood")), fleet.member
    found, gaps = list(found), []
    for temperature in 2 ** (np.arange(-4, 5) / 2):
        chances = special.expit(5 * margins / temperature)
        others = np.delete(chances, [4, 5], 0)
        offline = (1.3 * others.mean(0, where=~np.delete(inside, [4, 5], 0)) + 0.7) / 2
        gaps.append(np.abs(np.log(chances[5] / [others.mean(0), offline]) - found).max())
    assert min(gaps) < 2e-4


def test_an_audit_of_one_model_gives_the_scores_and_figures_that_its_fleet_did(fleet, found):
    rows, others = fleet.predictions(5), fleet.references(5)
    audit = jaxdgp.audit(
        logits=rows.logits,
        labels=rows.labels,
        member=rows.member,
        domain=rows.domains,
        reference_logits=others.logits,
        reference_member=others.member,
        attacks={"steps": 0},
    )
    scores = scores_of(fleet)
    for name, column in {"loss": "margin", "lira": "lira", "lira_offline": "lira_offline"}.items():
        np.testing.assert_allclose(audit.records[column], scores[name][5], rtol=1e-5, atol=2e-5)
    assert len(scores) == 9
    for name in scores:
        own, metric = by_model(found, f"mi/iid/{name}/auc")[5], f"mi/iid/{name}/auc"
        if name in FITTED:
            assert np.corrcoef(audit.records[name], scores[name][5])[0, 1] > 0.9
        if name in (*FITTED, "scaled_loss"):  # They are scored on a half, and the halves differ.
            assert own.ci_low < audit.metrics[metric] < own.ci_high
        else:
            assert audit.metrics[metric] == pytest.approx(own.value, abs=1e-4)


def test_a_users_attack_that_goes_row_by_row_is_treated_as_ours_are(fleet, found, tmp_path):
    (path := tmp_path / "mine.py").write_text(
        "NEEDS, ROW_BY_ROW = ('outputs', 'references'), True\n"
        "default_config = dict\n"
        "def score(config, evidence):\n"
        "    others = evidence.trained_without\n"
        "    return (evidence.margins - others.mean) / others.variance**0.5\n"
    )
    config = jaxdgp.get_config("digits", {"attacks.extra": str(path), "attacks.steps": 0})
    own = attack_fleet(fleet, config.attacks)
    np.testing.assert_allclose(
        own.left_out["mi/iid/mine/auc"], found.left_out["mi/iid/lira_offline/auc"], atol=1e-5
    )


@pytest.mark.parametrize("name", ["lira", "lira_offline"])
def test_neither_a_model_nor_its_complement_is_its_reference(fleet, name):
    def scores_of_model_2(changed):
        models = list(fleet.models)
        for place in changed:
            own = models[place]
            logits = own.logits if place == 2 else own.logits[::-1]
            models[place] = own._replace(logits=logits, member=~own.member)
        return scores_of(dataclasses.replace(fleet, models=models))[name][2]

    np.testing.assert_allclose(scores_of_model_2([2, 3]), scores_of_model_2([]), atol=2e-4)
    assert np.abs(scores_of_model_2([4, 5]) - scores_of_model_2([])).max() > 0.1


@pytest.mark.parametrize("name", FITTED)
def test_a_fitted_attack_knows_neither_the_scored_rows_nor_a_models_complement(fleet, name):
    rows = np.flatnonzero(~fleet.pool.fitting & (fleet.pool.rows.labels == 0))

    def scores_of_model_2(changed):
        models = list(fleet.models)
        for place in changed:
            logits, member = models[place].logits.copy(), models[place].member.copy()
            logits[rows], member[rows] = logits[rows[:: 1 if place == 2 else -1]], ~member[rows]
            models[place] = models[place]._replace(logits=logits, member=member)
        return scores_of(dataclasses.replace(fleet, models=models))[name][2]

    np.testing.assert_allclose(scores_of_model_2([2, 3]), scores_of_model_2([]), atol=2e-4)
    assert np.abs(scores_of_model_2([4, 5]) - scores_of_model_2([])).max() > 0.1


def test_the_jackknife_redoes_the_attack_without_each_pair(fleet, found):
    margins, member = margins_of(fleet), fleet.member
    expected = [
        np.mean(
            [
                roc_auc_score(member[model], plain_lira(margins, member, model, pair))
                for model in range(8)
                if model // 2 != pair
            ]
        )
        for pair in range(4)
    ]
    np.testing.assert_allclose(found.left_out["mi/iid/lira/auc"], expected, atol=1e-4)
    assert "mi/iid/loss/auc" not in found.left_out


def test_a_jackknife_on_some_of_the_models_stays_near_the_whole(monkeypatch):
    fleet = make_fleet(make_pool(1), 16, 1.0, 0)
    whole = attack(fleet).left_out["mi/iid/lira/auc"]
    monkeypatch.setattr(jackknife, "_MOST_SCORES", 0)
    some = attack(fleet).left_out["mi/iid/lira/auc"]
    assert 0 < np.abs(some - whole).max() < 0.004
    assert np.corrcoef(some, whole)[0, 1] > 0.7


@pytest.mark.parametrize("path", ["cpu", "accelerator"])
def test_curves_and_errors_are_those_of_scikit_learn_with_ties_and_weights(path):
    rng = np.random.default_rng(0)
    member, mass = rng.random((4, 3000)) < 0.5, rng.random((4, 3000)).round(1)
    scores = np.float32(rng.normal(member).round(1))
    weights, groups = np.float32(np.where(member, mass, -mass)), rng.integers(GROUPS, size=3000)
    tiled = np.tile(groups, (4, 1))
    with force_path(path):
        curves, area = roc_statistics(scores, weights, tiled), areas(scores, weights)
    np.testing.assert_allclose(area[:, 0], curves.auc, atol=1e-6)
    errors = tpr_errors(scores, weights, tiled, side_totals(weights, tiled), curves, 0)
    for model in range(4):
        given = member[model], scores[model]
        assert curves.auc[model] == pytest.approx(
            roc_auc_score(*given, sample_weight=mass[model]), abs=1e-5
        )
        fpr, tpr, _ = roc_curve(*given, sample_weight=mass[model], drop_intermediate=False)
        assert curves.tpr[model, 0] == pytest.approx(tpr[fpr <= 0.01].max(), abs=1e-5)
        host = Ranking(np.float64(scores[model]), weights[model], np.arange(3000))
        expected = np.bincount(groups, host.auc().errors)
        np.testing.assert_allclose(curves.errors[model], expected, atol=1e-6)
        above = scores[model] >= curves.cut[model, 0]
        hits, alarms = (side * mass[model] for side in (member[model], ~member[model]))
        hits, alarms = (
            e * (above - np.average(above, weights=e)) / e.sum() for e in (hits, alarms)
        )
        slope = np.mean(curves.tpr[:, 4] - curves.tpr[:, 2]) / 0.015
        expected = np.bincount(groups, hits - slope * alarms)
        np.testing.assert_allclose(errors[model], expected, atol=1e-6)


def test_models_with_few_non_members_share_one_cut():
    rng = np.random.default_rng(0)
    member = np.tile(np.arange(120) < 60, (32, 1))
    scores = np.float32(rng.normal(member))
    curves = roc_statistics(scores, np.float32(np.where(member, 1, -1)))
    fpr, tpr, _ = roc_curve(member.ravel(), scores.ravel(), drop_intermediate=False)
    assert curves.tpr[:, 0].mean() == pytest.approx(tpr[fpr <= 0.01].max())
    assert curves.fpr[:, 0].mean() == pytest.approx(19 / 1920)


def test_the_best_attack_is_one_with_references_and_is_judged_on_other_rows(found):
    best, lira, loss = (by_model(found, f"mi/iid/{a}/auc") for a in ("best", "lira", "loss"))
    assert np.mean([m.value for m in best]) > np.mean([m.value for m in loss]) + 0.05
    assert (best[0].errors.units, lira[0].errors.units) == pytest.approx((300, 600), abs=3)


def test_the_records_that_leak_head_the_risks_and_their_group_stands_out():
    pool = make_pool(2, wards=4)
    exposed = pool.rows.attributes["ward"] == "3"
    found = attack(make_fleet(pool, 8, np.where(exposed, 6.0, 0.0), 0))
    risks = found.risks.columns
    assert exposed[risks["id"][:40]].all()
    assert set(risks["member_of"]) == set(risks["non_member_of"]) == {4}
    np.testing.assert_array_equal(risks["risk"], risks["found"] / 4)
    in_ward = [m.value for m in by_model(found, "exposure/found", "ward=3")]
    assert np.mean(in_ward) == pytest.approx(risks["risk"][exposed[risks["id"]]].mean(), abs=0.01)
    assert min(m.value for m in by_model(found, "exposure/above_rest", "ward=3")) > 0.5


def test_the_rounded_attack_is_the_best_attack_on_rounded_probabilities():
    fleet = make_fleet(make_pool(0), 8, 1.0, 0)
    sharp = [model._replace(logits=4 * model.logits) for model in fleet.models]
    probs = (special.softmax(model.logits, 1).round(2).clip(0.0025, 0.9975) for model in sharp)
    told = [model._replace(logits=np.log(each)) for model, each in zip(sharp, probs, strict=True)]
    found, expected = (attack(dataclasses.replace(fleet, models=each)) for each in (sharp, told))

    def mean(found, title):
        return np.mean([each.value for each in by_model(found, f"mi/iid/{title}/auc")])

    assert mean(found, "best_rounded") == pytest.approx(mean(expected, "best"), abs=1e-4)
    assert 0.52 < mean(found, "best_rounded") < mean(found, "best") - 0.03


def test_scores_do_not_depend_on_how_rows_are_cut_into_blocks(monkeypatch):
    fleet = make_fleet(make_pool(0, targets=50), 8, 1.0, 0)
    whole = scores_of(fleet)
    monkeypatch.setattr(blocks, "CPU_CELLS", 8 * 128)
    assert set(FITTED) < set(whole)
    for name, values in scores_of(fleet).items():
        np.testing.assert_allclose(values, whole[name], atol=1e-4)
