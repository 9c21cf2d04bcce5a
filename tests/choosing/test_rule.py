import numpy as np
import pytest
from scipy import stats

from jaxdgp.reports.choice import words
from jaxdgp.results.choice import ChoiceResults, Measured
from jaxdgp.results.metrics import EPSILON, FOUND
from jaxdgp.results.statistics.estimate import Estimate
from jaxdgp.results.statistics.verdicts import Difference
from jaxdgp.workflows.choosing.rule import expected_at_new_site, pick


def measured(name, score, leak, reach=0.005, few=False):
    values = {f"accuracy/ood{site}": Estimate(score) for site in ("", "/a", "/b")}
    values[FOUND] = Estimate(leak, leak - reach, leak + reach)
    if name.startswith("dp_"):
        values[EPSILON] = Estimate(8.0)
    plain = name in ("majority", "logistic", "forest")
    return Measured(
        name=name, method=name, setting="", baseline=plain, values=values, few_records=few
    )


def picked(*candidates, limit=None, real=0.03):
    """Gaps larger than ``real`` are shown to be there."""
    choice = ChoiceResults(
        title="t",
        label="y",
        class_names=("no", "yes"),
        family="accuracy",
        limit=limit,
        sites={"a": 9, "b": 9},
        seeds=3,
        fleet=16,
        fleet_rows=9,
        candidates=candidates,
        left_out={},
    )

    def compare(*names):
        gap = np.subtract(*(choice[name].values["accuracy/ood"].value for name in names))
        return Difference(Estimate(gap, gap - 0.03, gap + 0.03), 0.01 if abs(gap) > real else 0.5)

    return pick(choice, compare)


FIELD = (
    measured("majority", 0.5, 0.0),
    measured("logistic", 0.70, 0.015),
    measured("forest", 0.80, 0.30),
    measured("erm", 0.72, 0.04),
    measured("coral", 0.82, 0.05),
)


@pytest.mark.parametrize(
    ("limit", "best", "chosen"),
    [
        (None, "coral", "coral"),
        (0.1, "coral", "coral"),
        (0.045, "erm", "logistic"),
        (0.012, None, None),
    ],
)
def test_the_least_leaky_that_is_level_within_the_limit(limit, best, chosen):
    choice = picked(*FIELD, limit=limit)
    assert (choice.best, choice.chosen) == (best, chosen)


def test_of_those_that_are_level_a_proof_comes_first_and_then_the_least_leakage():
    private = [measured("dp_lda", 0.80, 0.07), measured("dp_sgd", 0.80, 0.06)]
    choice = picked(*FIELD, *private)
    opening, reason = words.findings(choice, {})[0]
    assert opening == "The choice is DP-SGD."
    assert "CORAL has the highest accuracy, by 2.0 points" in reason
    assert "as much as 5.0" in reason


def test_one_far_behind_is_not_chosen_however_much_it_varies():
    noisy = measured("dp_lda", 0.70, 0.01)
    assert picked(noisy, measured("erm", 0.78, 0.02), real=0.5).chosen == "erm"


def test_the_limit_is_judged_by_the_strongest_attacker():
    logistic = measured("logistic", 0.8, 0.02)
    logistic.values["mi/iid/best_weights/tpr@0.01"] = Estimate(0.2, 0.15, 0.25)
    assert picked(logistic, measured("erm", 0.7, 0.03), limit=0.05).chosen == "erm"


def test_no_model_is_within_a_limit_that_guessing_passes():
    assert picked(measured("erm", 0.7, 0.004), limit=0.005).chosen is None


def test_a_guess_is_never_chosen_and_a_model_no_better_is_flagged():
    choice = picked(measured("majority", 0.9, 0.0), measured("erm", 0.89, 0.01))
    assert choice.chosen == "erm"
    assert [opening for opening, _ in words.warnings(choice, {})] == [
        "It is not shown to beat a guess."
    ]


@pytest.mark.parametrize(
    ("keys", "own", "doubt"),
    [
        ({}, 0.02, None),
        ({"reach": 0.02}, 0.02, "too few to show"),
        ({"few": True}, 0.02, "too few to show"),
        ({}, 0.2, "own audit is above"),
    ],
)
def test_a_limit_is_claimed_only_where_it_is_shown(keys, own, doubt):
    choice = picked(measured("erm", 0.7, 0.02, **keys), limit=0.03)
    final = {FOUND: Estimate(own, own / 2, own * 2)}
    warned = " ".join(opening for opening, _ in words.warnings(choice, final))
    assert doubt in warned if doubt else not warned
    assert ("within the limit" in words.findings(choice, {})[3][1]) == (not keys)


def test_the_expectation_worked_by_hand():
    lucky, steady = [0.9, 0.6, 0.66], [0.7, 0.7, 0.7]
    # Without the first site the steady one leads, and scores 0.7 there.
    centre = (0.7 + 0.6 + 0.66) / 3
    assert expected_at_new_site(lucky, [lucky, steady]).value == pytest.approx(centre)
    own = [0.70, 0.72, 0.74]
    reach = stats.t.ppf(0.975, 2) * 0.02 * (4 / 3) ** 0.5
    assert expected_at_new_site(own, [own]) == pytest.approx((0.72, 0.72 - reach, 0.72 + reach))


def test_picking_among_equals_promises_no_more_than_the_truth_and_covers_a_new_site():
    rng = np.random.default_rng(0)
    naive, promised, covered = [], [], []
    for _ in range(1000):
        scores = 0.7 + rng.normal(0, 0.04, 5) + rng.normal(0, 0.03, (10, 5))
        known, new = scores[:, :4], scores[:, 4]
        best = known.mean(1).argmax()
        expected = expected_at_new_site(known[best].tolist(), known.tolist())
        naive.append(known[best].mean())
        promised.append(expected.value)
        covered.append(expected.low <= new[best] <= expected.high)
    assert np.mean(naive) > 0.72
    assert np.mean(promised) == pytest.approx(0.7, abs=0.004)
    assert np.mean(covered) > 0.9
