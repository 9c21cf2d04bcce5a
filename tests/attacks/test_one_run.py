import numpy as np
import pytest
from scipy import special, stats

from jaxdgp import InputError
from jaxdgp.attacks import one_run_epsilon


@pytest.mark.parametrize(
    ("counts", "delta", "expected"),
    [
        ((100, 100, 75), 0.0, 0.702214),
        ((100, 100, 75), 1e-4, 0.699467),
        ((1000, 100, 75), 1e-4, 0.672985),
        ((100_000, 1510, 1439), 1e-5, 2.675851),
    ],
)
def test_known_answers(counts, delta, expected):
    assert one_run_epsilon(*counts, delta=delta) == pytest.approx(expected, abs=1e-6)


def test_the_gaussian_bound_gives_jax_privacys_known_answer():
    """Two normals a deviation apart. It tries the 386 cuts that no mix of others betters."""
    others = stats.norm.ppf((np.arange(10_000) + 0.5) / 10_000)
    cut = np.sort(others + 1)[-379]
    right, wrong = int((others + 1 >= cut).sum()), int((others >= cut).sum())
    counts, options = (20_000, right + wrong, right), {"delta": 1e-6, "confidence": 1 - 0.05 / 386}
    assert one_run_epsilon(*counts, **options, gaussian=True) == pytest.approx(2.164749, abs=2e-6)


def test_the_gaussian_bound_seldom_passes_the_epsilon_of_gaussian_noise():
    rng, bounds = np.random.default_rng(0), []
    for heads in rng.random((40, 2000)) < 0.5:
        ranked = heads[np.argsort(heads + rng.normal(0, 1.993812, 2000))]
        right = int(ranked[-100:].sum() + (~ranked[:100]).sum())
        bounds.append(one_run_epsilon(2000, 200, right, delta=1e-5, gaussian=True))
    assert np.count_nonzero(np.array(bounds) > 2) <= 2
    assert np.median(bounds) > 0.8


def test_without_delta_it_is_the_log_odds_of_clopper_and_pearsons_bound():
    rng = np.random.default_rng(0)
    for guesses in rng.integers(1, 400, 20).tolist():
        correct, level = int(rng.integers(guesses // 2, guesses + 1)), rng.uniform(0.8, 0.999)
        low = stats.binomtest(correct, guesses, alternative="greater").proportion_ci(level).low
        found = one_run_epsilon(400, guesses, correct, confidence=level)
        assert found == pytest.approx(max(special.logit(low), 0), abs=1e-6)


@pytest.mark.parametrize("counts", [(0, 0, 0), (10, 0, 0), (10, 10, 0), (100, 100, 55)])
def test_guesses_that_could_be_luck_prove_nothing(counts):
    assert one_run_epsilon(*counts, delta=1e-5, gaussian=True) == 0
    assert one_run_epsilon(*counts, delta=1e-5) == 0


@pytest.mark.parametrize(
    ("counts", "options", "message"),
    [
        ((10, 11, 5), {}, "guesses must be from 0 to 10"),
        ((10, 8, 9), {}, "correct must be from 0 to 8"),
        ((10, 8, 0.75), {}, "whole number"),
        ((10, 8, 8), {"delta": -1}, "delta"),
        ((10, 8, 8), {"gaussian": True}, "delta=1e-5"),
        ((10, 8, 8), {"confidence": 95}, "such as 0.95"),
    ],
)
def test_impossible_arguments_are_refused(counts, options, message):
    with pytest.raises(InputError, match=message):
        one_run_epsilon(*counts, **options)
