"""The parts of a private run beside its steps: the budget, the encoding and the calibration."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from jaxdgp.methods.dp.budget import plan_budget
from jaxdgp.methods.dp.calibration import calibrate
from jaxdgp.methods.dp.encoding import private_encoding


@pytest.mark.parametrize("epsilon", [1.0, 8.0])
def test_all_parts_together_spend_epsilon_and_delta(epsilon):
    keys = {"delta": 1e-5, "noise": None, "accountant": "pld", "units": 500, "columns": 12}
    budget = plan_budget(epsilon=epsilon, rate=1.0, steps=50, **keys)
    # Where every unit is drawn, the whole is one Gaussian release, with a delta in closed form.
    mu = np.linalg.norm([50**0.5 / budget.noise, budget.encoding_mu, budget.calibration_mu])
    delta = stats.norm.cdf(mu / 2 - epsilon / mu)
    delta -= np.exp(epsilon) * stats.norm.cdf(-mu / 2 - epsilon / mu)
    assert 0.9e-5 < delta + budget.encoding_delta <= 1e-5
    assert min(budget) > 0


class Recorder:
    """A generator that draws the same noise each time, and notes its deviations."""

    def __init__(self):
        self.rng, self.deviations = np.random.default_rng(0), []

    def normal(self, mean, deviation, size):
        self.deviations.append((deviation, size))
        return self.rng.normal(mean, deviation, size)


def encoded(numbers, cells, rng, mu=1.0):
    categories = {"ward": pd.Categorical(cells)}
    return private_encoding(numbers, categories, slots=9, fewest=10, mu=mu, delta=1e-6, rng=rng)


def test_the_noise_of_all_releases_adds_up_to_their_budget():
    rng = np.random.default_rng(0)
    encoded(rng.normal(size=(2000, 3)), ["east"] * 2000, recorder := Recorder(), mu=0.7)
    # A unit moves a histogram by 1, and the three moments by the root of 3.
    spent = sum((3 if size == 3 else 1) / each**2 for each, size in recorder.deviations)
    assert spent**0.5 == pytest.approx(0.7)
    logits, labels = rng.normal(size=(50, 2)), rng.integers(2, size=50)
    calibrate(
        logits, labels, np.arange(50), rows_differ=False, mu=0.3, rng=(recorder := Recorder())
    )
    assert sum(each**-2 for each, _ in recorder.deviations) ** 0.5 == pytest.approx(0.3)


@pytest.mark.parametrize(("mean", "deviation"), [(0, 1), (37, 0.6), (-2e-3, 1e-3), (2e7, 300)])
def test_a_column_of_any_size_gets_about_its_centre_and_scale(mean, deviation):
    rng = np.random.default_rng(1)
    values = rng.normal(mean, deviation, (3000, 1))
    values[:3] = [[1e12], [-1e12], [np.nan]]
    numbers, levels = encoded(values, ["east", "west"] * 1495 + ["mr x"] * 9 + [""], rng)
    assert abs(numbers["mean"][0] - mean) < deviation
    assert 0.2 < numbers["scale"][0] * deviation < 2
    assert levels == {"ward": ["east", "west"]}


def test_a_column_that_few_fill_is_left_out():
    for seed in range(20):
        values = np.where(np.arange(500) < 5, 1950.0101, np.nan)[:, None]
        numbers, levels = encoded(values, ["mr x"] * 10 + [""] * 490, np.random.default_rng(seed))
        assert 1950 not in np.round(numbers["mean"])
        assert levels == {"ward": []}


@pytest.mark.parametrize("classes", [2, 5])
def test_calibration_keeps_the_answers_of_a_model_that_errs_however_sure_it_is(classes):
    rng = np.random.default_rng(0)
    named = rng.choice(classes, 20_000, p=special.softmax(np.arange(classes) / 3))
    labels = np.where(rng.random(20_000) < 0.7, named, rng.integers(classes, size=20_000))
    logits = np.eye(classes)[named] * rng.uniform(4, 9, (20_000, 1))
    factor, shifts, _ = calibrate(
        logits, labels, np.arange(20_000), rows_differ=False, mu=0.4, rng=rng
    )
    chances = special.softmax(factor * logits + shifts, 1)
    assert (chances.argmax(1) == named).all()
    assert chances.max(1).mean() == pytest.approx(np.mean(named == labels), abs=0.03)


def test_calibration_undoes_a_known_distortion():
    rng = np.random.default_rng(0)
    truth = rng.normal(-2.3, 1, 20_000)
    labels = (rng.random(20_000) < special.expit(truth)).astype(int)
    logits = np.stack([0 * truth, 2.5 * truth - 1], 1)
    factor, shifts, share = calibrate(
        logits, labels, np.arange(20_000), rows_differ=False, mu=0.4, rng=rng
    )
    risk = special.softmax(factor * logits + shifts, 1)[:, 1]
    assert share == pytest.approx(labels.mean(), abs=0.002)
    assert factor == pytest.approx(0.4, rel=0.15)
    assert np.abs(risk - special.expit(truth)).mean() < 0.015
