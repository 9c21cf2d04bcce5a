"""The losses of Mixup, SD, Fishr, MIRO and EQRM, by hand and against PyTorch and SciPy."""

import jax
import numpy as np
import pytest
from scipy import optimize, stats

from jaxdgp.methods.losses.classification import logit_penalty
from jaxdgp.methods.losses.fishr import fishr_penalty, head_gradient_variances
from jaxdgp.methods.losses.miro import miro_penalty
from jaxdgp.methods.losses.mixup import Mixture, draw_mixture, mix, mixed_cross_entropy
from jaxdgp.methods.losses.quantile import risk_quantile


def test_sd_is_the_mean_squared_logit():
    logits = np.array([[1.0, -3.0], [2.0, 0.0], [50.0, 50.0]])
    assert logit_penalty(logits, np.array([True, True, False])) == (1 + 9 + 4) / 4


def test_mixup_weighs_inputs_and_both_labels_alike():
    mixture = Mixture(np.array([1, 0]), np.array([[0.75, 0.5]]))
    np.testing.assert_allclose(mix(np.array([[[4.0], [8.0]]]), mixture), [[[5.0], [6.0]]])
    logits = np.log([[[0.8, 0.2], [0.4, 0.6]]])
    first, second = -np.log(0.8**0.75 * 0.2**0.25), -np.log(0.6**0.5 * 0.4**0.5)
    for mask, expected in (([True, True], (first + second) / 2), ([True, False], first)):
        found = mixed_cross_entropy(logits, np.array([[0, 1]]), np.array([mask]), mixture)
        assert found == pytest.approx(expected, rel=1e-6)


def test_mixup_draws_rings_of_domains_and_beta_shares_and_mixes_no_filler_in():
    mask = np.array([[True] * 4, [True, True, True, False]])
    draw = jax.jit(jax.vmap(lambda key: draw_mixture(key, mask, 0.2)))
    partners, shares = map(np.asarray, draw(jax.random.split(jax.random.key(0), 600)))
    # Four domains make six rings, and in none does a domain return to itself in two moves.
    assert len(np.unique(partners, axis=0)) == 6
    assert (np.take_along_axis(partners, partners, 1) != np.arange(4)).all()
    cuts = [0.01, 0.1, 0.5, 0.9, 0.99]
    below = [np.mean(shares[:, 0] < cut) for cut in cuts]
    np.testing.assert_allclose(below, stats.beta.cdf(cuts, 0.2, 0.2), atol=0.03)
    np.testing.assert_array_equal(shares[:, 1], np.where(partners == 3, 1, shares[:, 0]))


def test_fishr_by_hand():
    # Averages become [2, 0], [0, 4] and, left out, [9, 9]. Over 1 - decay, the first two lie
    # [2, 4] from their mean.
    variances, before = np.array([[3.0, 0], [0, 6], [1, 1]]), np.array([[1.0, 0], [0, 2], [9, 9]])
    penalty, after = fishr_penalty(variances, before, np.array([True, True, False]), 0.5)
    assert penalty == (4 + 16) / 2
    np.testing.assert_array_equal(after, [[2, 0], [0, 4], [9, 9]])


def test_fishr_and_its_gradient_agree_with_pytorchs_gradients_of_single_examples():
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(0)
    features, kernel = rng.normal(size=(5, 3, 4)), rng.normal(size=(4, 3))
    labels, mask = rng.integers(3, size=(5, 3)), np.arange(5)[:, None] < [5, 5, 3]
    before = rng.random((3, 5, 3)) / 10

    def ours(features, kernel):
        variances = head_gradient_variances(features, features @ kernel, labels, mask)
        return fishr_penalty(variances, before, np.ones(3, bool), 0.9)[0]

    value, gradients = jax.jit(jax.value_and_grad(ours, (0, 1)))(features, kernel)
    x, w, b = (torch.tensor(each, requires_grad=True) for each in (features, kernel, np.zeros(3)))

    def gradient(at):
        loss = torch.nn.functional.cross_entropy(x[at] @ w + b, torch.tensor(labels[at]))
        return torch.vstack(torch.autograd.grad(loss, (w, b), create_graph=True))

    domains = [[gradient((row, d)) for row in np.flatnonzero(mask[:, d])] for d in range(3)]
    variances = torch.stack([torch.stack(each).var(0, correction=0) for each in domains])
    averages = (0.9 * torch.tensor(before) + 0.1 * variances) / 0.1
    theirs = ((averages - averages.mean(0)) ** 2).mean()
    assert value == pytest.approx(theirs.item(), rel=1e-5)
    for found, expected in zip(gradients, torch.autograd.grad(theirs, (x, w)), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-6)


def test_miro_is_a_gaussians_negative_log_likelihood_but_for_a_constant():
    rng = np.random.default_rng(0)
    features, pretrained = rng.normal(size=(2, 3, 2, 4, 4, 2))
    variances, mask = np.array([0.1, 2.0]), np.array([[True, True], [True, False], [True, True]])
    likelihood = stats.norm.logpdf(pretrained, features, np.sqrt(variances))[mask].mean()
    found = jax.jit(miro_penalty)(features, pretrained, variances, mask)
    assert found == pytest.approx(-likelihood - np.log(2 * np.pi) / 2, rel=1e-5)


def scipys_quantile(risks, quantile):
    density = stats.gaussian_kde(risks, 1.06 * len(risks) ** -0.2)
    return optimize.brentq(lambda x: density.integrate_box_1d(-np.inf, x) - quantile, -20, 20)


QUANTILE = jax.jit(jax.value_and_grad(risk_quantile))


@pytest.mark.parametrize("quantile", [0.5, 0.75, 0.99])
def test_eqrm_and_its_gradient_agree_with_scipys_density_estimate(quantile):
    risks, mask = np.array([0.3, 1.4, 70.0, 0.5, 0.45]), np.arange(5) != 2
    value, gradient = QUANTILE(risks, mask, quantile)
    assert value == pytest.approx(scipys_quantile(risks[mask], quantile), rel=1e-5)
    slopes = optimize.approx_fprime(risks[mask], scipys_quantile, 1e-5, quantile)
    np.testing.assert_allclose(gradient, np.insert(slopes, 2, 0), atol=1e-4)


@pytest.mark.parametrize("present", [5, 1])
def test_eqrm_of_equal_risks_is_their_mean(present):
    mask = np.arange(5) < present
    value, gradient = QUANTILE(np.full(5, 0.5), mask, 0.75)
    assert value == pytest.approx(0.5, abs=1e-5)
    np.testing.assert_allclose(gradient, mask / present, atol=1e-5)
