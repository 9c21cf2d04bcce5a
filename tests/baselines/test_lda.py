"""`lda` against scikit-learn, and the guarantee of `dp_lda`."""

import secrets

import numpy as np
import pytest
from scipy import special, stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import jaxdgp
from jaxdgp.attacks.core.one_run import one_run_epsilon
from jaxdgp.config.run import resolve
from jaxdgp.methods import dp_lda
from jaxdgp.methods.dp.budget import release_budget
from jaxdgp.training.predictor import predict
from jaxdgp.types import Dataset
from tests.support import fit, make_setup, sites

WIDTH = 8


@pytest.fixture(autouse=True)
def _known_secret(monkeypatch):
    monkeypatch.setattr(secrets, "randbits", lambda bits: 1234)


def trained(method, inputs, labels, domains=None, groups=None, **options):
    """A run on features that need no encoding, as a frozen backbone's."""
    domains = np.full(len(labels), "a") if domains is None else domains
    dataset = Dataset(
        inputs=inputs.astype(np.float32),
        labels=labels,
        domains=domains,
        splits=np.full(len(labels), "train"),
        ids=np.arange(len(labels)),
        class_names=tuple(map(str, range(labels.max() + 1))),
        sources=tuple(np.unique(domains).tolist()),
        targets=(),
        groups=groups,
    )
    keys = {f"method.{key}": value for key, value in options.items()}
    (run,) = fit(make_setup(resolve(jaxdgp.get_config(f"custom:{method}", keys)), dataset))
    return run


def kernel_of(run):
    return run.kept_variables["params"]["head"]["kernel"]


def examples(rows=3000, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.choice(2, rows, p=[0.85, 0.15])
    mixed = rng.normal(size=(rows, WIDTH)) @ np.random.default_rng(1).normal(size=(WIDTH, WIDTH))
    return mixed + 0.3 * labels[:, None], labels


def shortened(inputs):
    return inputs / np.sqrt((inputs**2).sum(1, keepdims=True) + 4)


@pytest.mark.parametrize(("method", "options"), [("lda", {}), ("dp_lda", {"epsilon": 1e9})])
def test_without_shrinkage_or_noise_it_is_scikit_learns(method, options):
    inputs, labels = examples()
    ours = np.diff(kernel_of(trained(method, inputs, labels, shrinkage=1e-6, **options))).ravel()
    theirs = LinearDiscriminantAnalysis().fit(shortened(inputs), labels).coef_[0]
    np.testing.assert_allclose(ours / ours[0], theirs / theirs[0], atol=0.01)


@pytest.mark.parametrize("method", ["lda", "dp_lda"])
def test_its_probabilities_come_true(method):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(20_000, WIDTH))
    risk = special.expit(inputs[:, 0] - 2.3)
    run = trained(method, inputs, (rng.random(len(risk)) < risk).astype(int))
    said = special.softmax(predict(run.setup, run.kept_variables, run.setup.rows), 1)[:, 1]
    assert abs(said.mean() - risk.mean()) < 0.005
    assert np.abs(said - risk).mean() < 0.02


@pytest.mark.parametrize("method", ["lda", "dp_lda"])
def test_a_feature_that_moves_with_the_domain_counts_for_less(method):
    rng = np.random.default_rng(0)
    labels, domains = rng.integers(2, size=4000), rng.choice(["a", "b"], 4000)
    inputs = rng.normal(size=(4000, WIDTH))
    inputs[:, :2] += labels[:, None]
    inputs[:, 1] += np.where(domains == "a", 1, -1)
    plain, stable = (
        np.diff(kernel_of(trained(method, inputs, labels, domains, domain_weight=each))).ravel()
        for each in (0.0, 10.0)
    )
    assert abs(stable[1] / stable[0]) < plain[1] / plain[0] / 2


def test_with_few_rows_the_noise_on_the_counts_does_not_outweigh_the_features():
    rng, labels = np.random.default_rng(0), np.arange(150) % 3
    inputs = 12 * np.eye(3, 200)[labels] + rng.normal(size=(150, 200))
    run = trained("dp_lda", inputs, labels, epsilon=2.0)
    logits = predict(run.setup, run.kept_variables, run.setup.rows)
    assert np.mean(logits.argmax(1) == labels) > 0.9


@pytest.fixture
def releases(monkeypatch):
    """The sums before and after their noise, and its deviations, of each fit."""
    seen, release = [], dp_lda.release

    def watched(sums, key, deviations):
        seen.append((sums, noisy := release(sums, key, deviations), deviations))
        return noisy

    monkeypatch.setattr(dp_lda, "release", watched)
    return seen


@pytest.mark.parametrize("size", [1e-3, 1.0, 1e6, 1e30])
@pytest.mark.parametrize("visits", [1, 7])
def test_no_patient_moves_any_sum_by_more_than_one(releases, size, visits):
    inputs, labels = examples(300)
    inputs[-visits:], labels[-visits:] = size * inputs[-1], 1
    groups = np.minimum(np.arange(300), 300 - visits)
    for rows in (np.s_[:], np.s_[:-visits]):
        trained("dp_lda", inputs[rows], labels[rows], groups=groups[rows])
    moved = [
        np.linalg.norm(np.ravel(a - b))
        for a, b in zip(*(each[0] for each in releases), strict=True)
    ]
    assert max(moved) <= 1 + 1e-4
    assert size != 1e6 or min(moved) > 0.999


@pytest.mark.parametrize(("epsilon", "known"), [(8, 0.600229), (2, 1.993812), (1, 3.730632)])
def test_the_budget_gives_the_known_deviation_and_the_noise_has_it(releases, epsilon, known):
    rng = np.random.default_rng(0)
    run = trained("dp_lda", rng.normal(size=(800, 40)), np.arange(800) % 400, epsilon=epsilon)
    ((exact, noisy, deviations),) = releases
    calibration = release_budget(epsilon, 1e-5, 800, 0).calibration_mu
    whole = np.linalg.norm([*1 / np.array(deviations), calibration])
    assert 1 / whole == pytest.approx(known, abs=1e-6)
    assert run.declared["metrics"]["privacy/epsilon"] == epsilon
    for before, after, deviation in zip(exact, noisy, deviations, strict=True):
        assert stats.kstest(np.ravel(after - before) / deviation, "norm").pvalue > 0.001


def test_on_a_table_the_encoding_is_paid_for_too():
    budget = release_budget(2.0, 1e-5, 500, 12)
    mu = np.linalg.norm([1 / budget.noise, budget.encoding_mu, budget.calibration_mu])
    delta = stats.norm.cdf(mu / 2 - 2 / mu) - np.exp(2) * stats.norm.cdf(-mu / 2 - 2 / mu)
    assert delta + budget.encoding_delta == pytest.approx(1e-5)
    assert min(budget) > 0


def test_canaries_read_from_the_weights_stay_below_epsilon_and_pass_it_without_noise():
    """Each canary has a feature of its own, whose weight tells whether it was there."""
    rng, count = np.random.default_rng(0), 400
    trained_on, wrong = rng.random(count) < 0.5, rng.integers(2, size=count)
    inputs, labels = examples(1000)
    canaries = np.pad(100 * np.eye(count), [(0, 0), (WIDTH, 0)])[trained_on]
    inputs = np.concatenate([np.pad(inputs, [(0, 0), (0, count)]), canaries])
    labels = np.concatenate([labels, wrong[trained_on]])

    def bound(method, **options):
        weights = np.diff(kernel_of(trained(method, inputs, labels, **options)))[WIDTH:, 0]
        order = np.argsort(weights * (2 * wrong - 1))
        right = np.sum(~trained_on[order[:50]]) + np.sum(trained_on[order[-50:]])
        return one_run_epsilon(count, 100, right, delta=1e-5)

    assert bound("dp_lda", epsilon=2.0) < 2 < bound("lda")
    assert 0.5 < bound("dp_lda", epsilon=8.0) < 8


def test_the_noise_is_secret_unless_it_says_that_there_is_no_guarantee(monkeypatch):
    draws = iter(range(4))
    monkeypatch.setattr(secrets, "randbits", lambda bits: next(draws))
    for secret in (True, False):
        first, second = (trained("dp_lda", *examples(), secret_noise=secret) for _ in "ab")
        assert np.array_equal(kernel_of(first), kernel_of(second)) != secret
        assert ("privacy/epsilon" in first.declared["metrics"]) == secret


@pytest.mark.parametrize("method", ["lda", "dp_lda"])
def test_every_column_counts_and_a_class_of_one_row_does_not_take_over(method):
    frame = sites(900).assign(label=lambda each: (each["ward"] == "west").astype(int))
    frame.loc[0, "label"] = 2
    X, y = frame[["dose", "weight", "ward"]], frame["label"]
    assert jaxdgp.Classifier(method).fit(X, y, frame["domain"]).score(X, y) > 0.95
