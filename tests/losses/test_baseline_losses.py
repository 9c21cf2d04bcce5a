"""The baselines' losses and gradients against plain PyTorch, written pair by pair."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxdgp import losses

torch = pytest.importorskip("torch")

ROWS, DOMAINS, WIDTH = 6, 4, 5
FULL = np.ones((ROWS, DOMAINS), bool)
# Domains of six, three, one and no examples.
RAGGED = np.arange(ROWS)[:, None] < np.array([6, 3, 1, 0])


def torch_coral(x, y):
    means = (x.mean(0) - y.mean(0)).pow(2).mean()
    return means + (torch.cov(x.T) - torch.cov(y.T)).pow(2).mean()


def torch_mmd(x, y):
    def kernel(a, b):
        distances = (a[:, None] - b[None]).pow(2).sum(-1)
        return sum(torch.exp(-(10.0**power) * distances) for power in range(-3, 4)).mean()

    return kernel(x, x) + kernel(y, y) - 2 * kernel(x, y)


ALIGNMENTS = {
    "coral": (jax.jit(jax.value_and_grad(losses.coral_penalty)), torch_coral, 2),
    "mmd": (jax.jit(jax.value_and_grad(losses.mmd_penalty)), torch_mmd, 1),
}


@pytest.mark.parametrize("name", ALIGNMENTS)
@pytest.mark.parametrize("mask", [FULL, RAGGED], ids=["full", "ragged"])
@pytest.mark.parametrize("scale", [0.05, 1.0, 10.0])
def test_alignment_and_its_gradient_match_pytorch(name, mask, scale):
    ours, theirs, fewest = ALIGNMENTS[name]
    features = scale * np.random.default_rng(0).normal(0.5, 1, (ROWS, DOMAINS, WIDTH))
    tensor = torch.tensor(features, requires_grad=True)
    domains = [tensor[mask[:, d], d] for d in range(DOMAINS) if mask[:, d].sum() >= fewest]
    expected = torch.stack([theirs(*pair) for pair in itertools.combinations(domains, 2)]).mean()
    expected.backward()

    value, gradient = ours(np.where(mask[..., None], features, np.nan).astype(np.float32), mask)

    np.testing.assert_allclose(value, expected.item(), rtol=1e-4)
    np.testing.assert_allclose(gradient, tensor.grad, atol=1e-4 * tensor.grad.abs().max().item())


@pytest.mark.parametrize("name", ALIGNMENTS)
def test_alignment_is_zero_for_equal_domains_and_for_fewer_than_two(name):
    ours = ALIGNMENTS[name][0]
    features = np.random.default_rng(1).normal(0, 0.1, (ROWS, DOMAINS, WIDTH)).astype(np.float32)
    assert abs(ours(features[:, [0] * DOMAINS], FULL)[0]) < 1e-4
    for mask in (FULL & (np.arange(DOMAINS) == 1), ~FULL):
        value, gradient = ours(features, mask)
        assert value == 0
        assert not np.any(gradient)


def test_alignment_by_hand():
    # Means 1 and 4, variances 2 and 8.
    assert losses.coral_penalty(jnp.array([[[0.0], [2.0]], [[2.0], [6.0]]])) == 9 + 36
    apart = losses.mmd_penalty(jnp.array([[[0.0], [1.0]]]), gammas=(1.0,))
    assert apart == pytest.approx(2 - 2 / np.e)


@pytest.mark.parametrize("mask", [None, np.array([True, False, True, True])])
def test_vrex_and_its_gradient_match_pytorch(mask):
    risks = torch.tensor([0.3, 2.0, 0.9, 1.4], requires_grad=True)
    expected = (risks if mask is None else risks[mask]).var(correction=0)
    expected.backward()
    value, gradient = jax.jit(jax.value_and_grad(losses.vrex_penalty))(risks.detach().numpy(), mask)
    np.testing.assert_allclose(value, expected.item(), rtol=1e-6)
    np.testing.assert_allclose(gradient, risks.grad, rtol=1e-5)


@jax.jit
def dro_step(risks, log_weights, mask):
    step = jax.value_and_grad(losses.group_dro_loss, has_aux=True)
    return step(risks, log_weights, mask, step_size=0.5)


def test_group_dro_follows_the_papers_multiplicative_update():
    weights, log_weights = torch.ones(3), np.zeros(3, np.float32)
    for drawn in np.random.default_rng(2).uniform(0, 3, (20, 3)).astype(np.float32):
        risks = torch.tensor(drawn, requires_grad=True)
        weights = weights * (0.5 * risks.detach()).exp()
        weights = weights / weights.sum()
        expected = weights @ risks
        expected.backward()
        (value, log_weights), gradient = dro_step(drawn, log_weights, np.ones(3, bool))
        np.testing.assert_allclose(value, expected.item(), rtol=1e-5)
        np.testing.assert_allclose(gradient, risks.grad, rtol=1e-4)


def test_group_dro_keeps_the_weight_of_an_absent_domain():
    before = np.log(np.float32([0.2, 0.3, 0.5]))
    risks = np.float32([2 * np.log(3), np.nan, 0])
    (value, after), gradient = dro_step(risks, before, np.array([True, False, True]))
    # The others' weights become 0.6 and 0.5, and then share 0.7 again.
    np.testing.assert_allclose(np.exp(after), [0.7 * 6 / 11, 0.3, 0.7 * 5 / 11], rtol=1e-5)
    np.testing.assert_allclose(gradient, [6 / 11, 0, 5 / 11], rtol=1e-5)
    np.testing.assert_allclose(value, risks[0] * 6 / 11, rtol=1e-5)


def test_group_dro_survives_weights_far_below_float32():
    (value, after), _ = dro_step(np.float32([1, 500, 1]), np.float32([0, -200, 0]), FULL[0, :3])
    assert value == pytest.approx(500)
    assert np.isfinite(after).all()


def test_reverse_gradient_keeps_values_and_turns_gradients():
    x = np.float32([1.5, -2.0])
    np.testing.assert_array_equal(losses.reverse_gradient(x, 0.3), x)
    gradient = jax.grad(lambda x: jnp.sum(losses.reverse_gradient(x, 0.3) ** 2))(x)
    np.testing.assert_allclose(gradient, -0.3 * 2 * x, rtol=1e-6)


@pytest.mark.parametrize("width", [5, 23, 24, 25, 300])
@pytest.mark.parametrize("counts", [(6, 6, 6, 6), (6, 4, 1, 3), (6, 1, 0, 0)])
def test_coral_is_numpys_on_narrow_features_and_on_wide_ones(width, counts):
    features = np.random.default_rng(width).normal(3, [[1], [2], [1], [1]], (6, 4, width))
    mask = np.arange(6)[:, None] < counts
    own = [features[:count, domain] for domain, count in enumerate(counts) if count > 1]
    apart = [
        np.mean((a.mean(0) - b.mean(0)) ** 2) + np.mean((np.cov(a.T) - np.cov(b.T)) ** 2)
        for a, b in itertools.combinations(own, 2)
    ]
    value, slopes = jax.value_and_grad(losses.coral_penalty)(features.astype("f4"), mask)
    assert value == pytest.approx(np.mean(apart or 0), rel=1e-5)
    assert np.isfinite(slopes).all()
    assert not slopes[~mask].any()
