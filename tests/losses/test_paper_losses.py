"""Each loss against a loop written from its definition, and its gradient against differences."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import log_softmax

from jaxdgp import losses

ROWS, DOMAINS, WIDTH = 6, 3, 4


def risk(logits, labels):
    return -log_softmax(logits, -1)[np.arange(len(labels)), labels].mean()


def slope(logits, labels):
    return (risk(logits * 1.0001, labels) - risk(logits * 0.9999, labels)) / 0.0002


def plain_irm(x, labels, mask):
    return slope(x[mask[:, 0], 0], labels[mask[:, 0], 0]) ** 2


def plain_split_irm(x, labels, mask):
    halves = [(x[i::2, 0], labels[i::2, 0], mask[i::2, 0]) for i in (0, 1)]
    return np.prod([slope(z[kept], y[kept]) for z, y, kept in halves])


def plain_match(x, labels, mask):
    pairs = itertools.product(range(ROWS), itertools.combinations(range(DOMAINS), 2))
    return np.mean(
        [np.sum((x[r, i] - x[r, j]) ** 2) for r, (i, j) in pairs if mask[r, [i, j]].all()]
    )


def plain_contrastive(x, labels, mask):
    unit, terms = x / np.linalg.norm(x, axis=-1, keepdims=True), []
    for row, (i, j) in itertools.product(range(ROWS), itertools.permutations(range(DOMAINS), 2)):
        if mask[row, i] and mask[row, j]:
            positive = np.exp(unit[row, i] @ unit[row, j] / 0.2)
            negatives = np.exp(unit[mask & (labels != labels[row, i])] @ unit[row, i] / 0.2)
            terms.append(-np.log(positive / (positive + negatives.sum())))
    return np.mean(terms)


def plain_orthogonality(x, labels, mask):
    grams = [x[..., c] @ x[..., c].T for c in range(WIDTH)]
    return np.mean([(gram - np.diag(np.diag(gram))) ** 2 for gram in grams])


CASES = {
    "cross_entropy": (losses.cross_entropy, lambda x, y, m: risk(x[m], y[m])),
    "irm": (lambda x, y, m: losses.irm_penalty(x[:, 0], y[:, 0], m[:, 0]), plain_irm),
    "split_irm": (
        lambda x, y, m: losses.irm_penalty(x[:, 0], y[:, 0], m[:, 0], split_batch=True),
        plain_split_irm,
    ),
    "match": (lambda x, y, m: losses.match_penalty(x, m), plain_match),
    "contrastive": (
        lambda x, y, m: losses.contrastive_loss(x, y, m, temperature=0.2),
        plain_contrastive,
    ),
    "orthogonality": (lambda x, y, m: losses.orthogonality_penalty(x), plain_orthogonality),
}


@pytest.mark.parametrize("name", CASES)
def test_value_and_gradient_agree_with_numpy(name):
    ours, plain = CASES[name]
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4, ROWS, DOMAINS, WIDTH))
    labels = np.repeat(rng.integers(3, size=(4, ROWS, 1)), DOMAINS, 2)
    masks = rng.random((4, ROWS, DOMAINS)) < 0.75
    masks[0], masks[:, :2] = True, True
    values, gradients = jax.jit(jax.vmap(jax.value_and_grad(ours)))(x, labels, masks)
    for z, y, mask, value, gradient in zip(x, labels, masks, values, gradients, strict=True):
        np.testing.assert_allclose(value, plain(z, y, mask), rtol=1e-4, atol=1e-6)
        nudges = 1e-4 * np.eye(z.size).reshape(-1, *z.shape)
        expected = [(plain(z + d, y, mask) - plain(z - d, y, mask)) / 2e-4 for d in nudges]
        np.testing.assert_allclose(np.ravel(gradient), expected, rtol=1e-3, atol=1e-5)


def test_irm_gives_the_known_answers():
    logits, labels = jnp.array([[0.0, 1.0], [0.0, 1.0]]), jnp.array([1, 0])
    assert losses.irm_penalty(logits, labels) == pytest.approx(0.05339, abs=1e-5)
    assert losses.irm_penalty(logits, labels, split_batch=True) == pytest.approx(-0.19661, abs=1e-5)


def test_a_batch_of_one_class_or_dead_features_has_finite_gradients():
    gradient = jax.jit(jax.grad(losses.contrastive_loss))
    assert not gradient(jnp.ones((3, 2, 4)), jnp.zeros((3, 2), int)).any()
    assert np.isfinite(gradient(jnp.zeros((3, 2, 4)), jnp.arange(6).reshape(3, 2) // 2)).all()
