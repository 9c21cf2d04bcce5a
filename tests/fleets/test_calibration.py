"""How often a fleet's verdicts are wrong. The slow versions print figures: add ``-m slow -s``."""

import numpy as np
import pytest
from scipy import stats

from jaxdgp.evaluation.accuracy import accuracy_measures
from jaxdgp.results.metrics import ABOVE_REST
from jaxdgp.results.statistics.comparisons import against_zero, mean_of, paired
from jaxdgp.results.statistics.noise import weighted_sum
from jaxdgp.results.statistics.verdicts import judge, judge_alone
from jaxdgp.types import Dataset
from tests.fleets.support import attack, draws, make_fleet, make_pool, train_fleet
from tests.support import make_setup, tiny_config

AUC, FOUND = "mi/iid/lira/auc", "mi/iid/best/tpr@0.01"
METRICS = (AUC, FOUND, "mi/iid/loss/auc", "accuracy/holdout")


@pytest.fixture(autouse=True)
def _only_curves(monkeypatch):
    """Cuts and bounds on epsilon would take half of the time, and no verdict here reads them."""
    monkeypatch.setattr("jaxdgp.evaluation.engine.decision_measures", lambda *_: {})
    monkeypatch.setattr("jaxdgp.evaluation.target.Target.epsilon_measures", lambda *_: [])


def most_alarms(trials):
    """The short version passes a rate of 5% nearly always, and one of 25% once in twenty times."""
    return 0.08 * trials if trials == 400 else stats.binom.ppf(0.98, trials, 0.05)


def measured(fleet):
    found = attack(fleet)
    for place, own in enumerate(found.measures):
        own += accuracy_measures(fleet.predictions(place), **fleet.pool.roles)
    return {metric: draws(found, metric) for metric in METRICS}


def coverage(estimates):
    """The truth is the mean over all trials."""
    truth = np.mean([each.value for each in estimates])
    return np.mean([each.low <= truth <= each.high for each in estimates])


def simulated(seed, luck, rows=600, size=12, more=False):
    return measured(make_fleet(make_pool(seed, rows), size, 0.695 if more else 0.6, luck))


def trained(seed, luck, rows=600, size=12, more=False):
    steps = (20 if rows == 600 else 100) + 120 * more
    keys = {"model__name": "mlp", "model__hidden": (32,), "optim__name": "adam"}
    keys |= {"train__epochs": None, "train__steps": steps, "train__keep": "last"}
    keys |= {"train__batch_size": 64, "train__validate_every": steps}
    config = tiny_config(seed=2 * seed + luck, data__seed=seed, **keys)
    return measured(train_fleet(make_setup(config, noisy_table(seed, rows * 7 // 6)), size))


@pytest.mark.parametrize(
    ("fleet", "count"),
    [
        (simulated, 40),
        *(pytest.param(f, 400, marks=pytest.mark.slow) for f in (simulated, trained)),
    ],
)
def test_two_copies_of_a_method_are_seldom_told_apart(fleet, count):
    """Each trial has new records, and the copies share nothing else but the halves."""
    trials = [(fleet(seed, 0), fleet(seed, 1)) for seed in range(count)]
    for metric in METRICS:
        verdicts = [judge_alone(paired(one[metric], other[metric])) for one, other in trials]
        alarms = verdicts.count("higher") + verdicts.count("lower")
        covered = coverage([mean_of(one[metric]) for one, _ in trials])
        print(
            f"\n{fleet.__name__}, {metric}: {alarms} of {count} told apart; coverage {covered:.1%}"
        )
        assert alarms <= most_alarms(count)
        assert covered >= (0.9 if count == 400 else 0.85)


@pytest.mark.slow
@pytest.mark.parametrize("fleet", [simulated, trained])
def test_a_gap_of_three_points_is_found(fleet):
    gaps = [
        paired(fleet(seed, 1, 4000, 16, True)[AUC], fleet(seed, 0, 4000, 16)[AUC])
        for seed in range(100)
    ]
    size, covered = np.mean([g.estimate.value for g in gaps]), coverage([g.estimate for g in gaps])
    found = [judge_alone(gap) for gap in gaps].count("higher")
    print(f"\n{fleet.__name__}: a gap of {size:.2%} found {found} times; coverage {covered:.1%}")
    assert 0.025 < size < 0.0305
    assert found >= 80
    assert covered >= 0.9


def noisy_table(seed, rows):
    rng = np.random.default_rng(seed)
    inputs = rng.normal(size=(rows, 20)).astype(np.float32)
    return Dataset(
        inputs=inputs,
        labels=(inputs[:, :2].sum(1) + rng.normal(size=rows) > 0).astype(int),
        domains=np.full(rows, "a"),
        splits=np.resize(["val", *["train", "test"] * 3], rows),
        ids=np.arange(rows),
        class_names=("no", "yes"),
        sources=("a",),
        targets=(),
    )


@pytest.mark.parametrize("count", [40, pytest.param(400, marks=pytest.mark.slow)])
def test_an_even_leak_seldom_singles_out_a_group(count):
    naming = 0
    for seed in range(count):
        found = attack(make_fleet(make_pool(seed, wards=10), 12, 0.6 * (seed % 2), 0))
        groups = [{m.slice for m in own if m.metric == ABOVE_REST} for own in found.measures]
        tests = {
            group: against_zero(weighted_sum([(1, draws(found, ABOVE_REST, group))]))
            for group in set.intersection(*groups)
        }
        assert len(tests) >= 9
        naming += "higher" in judge(tests).values()
    print(f"\n{naming} of {count} fleets name a group")
    assert naming <= most_alarms(count)
