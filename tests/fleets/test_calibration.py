"""How often a fleet's verdicts are wrong. The slow versions print figures: add ``-m slow -s``."""

import numpy as np
import pytest
from scipy import stats

from jaxdgp.evaluation.accuracy import accuracy_measures
from jaxdgp.fleets.training import train_fleet
from jaxdgp.results.metrics import ABOVE_REST
from jaxdgp.statistics.comparisons import against_zero, mean_of, paired
from jaxdgp.statistics.noise import weighted_sum
from jaxdgp.statistics.verdicts import judge, judge_alone
from jaxdgp.types import Dataset
from tests.fleets.support import attack, draws, make_fleet, make_pool
from tests.support import make_setup, tiny_config

AUC, FOUND = "mi/iid/lira/auc", "mi/iid/best/tpr@0.01"
METRICS = (AUC, FOUND, "mi/iid/loss/auc", "accuracy/holdout")
TRIALS = [40, pytest.param(400, marks=pytest.mark.slow)]


def most_alarms(trials):
    """The short version passes a rate of 5% nearly always, and one of 25% once in twenty times."""
    return 0.08 * trials if trials == 400 else stats.binom.ppf(0.98, trials, 0.05)


def measured(fleet):
    found = attack(fleet)
    for place, own in enumerate(found.measures):
        own += accuracy_measures(fleet.predictions(place), **fleet.pool.roles)
    return {metric: draws(found, metric) for metric in METRICS}


def check(name, trials):
    """Each trial holds two copies of a method, and one that leaks more, on new records."""
    for metric in METRICS:
        copies = [paired(first[metric], second[metric]) for first, second, _ in trials]
        gaps = [paired(leaky[metric], first[metric]) for first, _, leaky in trials]
        alarms = sum(judge_alone(each) in ("higher", "lower") for each in copies)
        power = np.mean([judge_alone(each) == "higher" for each in gaps])
        covered = []
        for estimates in ([mean_of(t[0][metric]) for t in trials], [g.estimate for g in gaps]):
            truth = np.mean([each.value for each in estimates])
            covered.append(np.mean([each.low <= truth <= each.high for each in estimates]))
        print(
            f"\n{name}, {metric}: {alarms} false verdicts of {len(trials)}; a gap of "
            f"{100 * truth:.1f} found in {power:.0%}; coverage {covered[0]:.1%} of means, "
            f"{covered[1]:.1%} of gaps"
        )
        assert alarms <= most_alarms(len(trials))
        assert min(covered) >= (0.9 if len(trials) == 400 else 0.85)
        if metric == AUC:
            assert 0.025 < truth < 0.0325
            assert power >= 0.8


@pytest.mark.parametrize("count", TRIALS)
def test_simulated_fleets(count):
    def trial(seed):
        pool = make_pool(seed)
        return [
            measured(make_fleet(pool, 16 if count == 400 else 12, leak, luck))
            for luck, leak in enumerate((0.6, 0.6, 0.7))
        ]

    check("simulated", list(map(trial, range(count))))


def noisy_table(seed, rows=700):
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


@pytest.mark.slow
def test_real_fleets_of_a_small_network():
    def trained(seed, luck, steps):
        keys = {"model__name": "mlp", "model__hidden": (32,), "optim__name": "adam"}
        keys |= {"train__epochs": None, "train__steps": steps, "train__keep": "last"}
        keys |= {"train__batch_size": 64, "train__validate_every": steps}
        config = tiny_config(seed=3 * seed + luck, data__seed=seed, **keys)
        return measured(train_fleet(make_setup(config, noisy_table(seed)), 12))

    trials = [[trained(seed, *each) for each in enumerate((20, 20, 25))] for seed in range(400)]
    check("real", trials)


@pytest.mark.parametrize("count", TRIALS)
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
