import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from jaxdgp import attacks

RNG = np.random.default_rng(0)
LOGITS, LABELS = 3 * RNG.normal(size=(200, 5)), RNG.integers(5, size=200)
PROBS = special.softmax(LOGITS, axis=1)
OWN = PROBS[np.arange(200), LABELS]


def test_scores_follow_their_textbook_formulas():
    np.testing.assert_allclose(attacks.margin(LOGITS, LABELS), np.log(OWN / (1 - OWN)))
    np.testing.assert_allclose(attacks.entropy(LOGITS), stats.entropy(PROBS, axis=1))
    others = -(PROBS * np.log(1 - PROBS)).sum(1) + OWN * np.log(1 - OWN)
    expected = -(1 - OWN) * np.log(OWN) + others
    np.testing.assert_allclose(attacks.modified_entropy(LOGITS, LABELS), expected, atol=1e-9)


@pytest.mark.parametrize(
    "score", [attacks.margin, attacks.modified_entropy, lambda z, _: attacks.entropy(z)]
)
def test_jit_and_vmap_give_what_numpy_gives(score):
    found = jax.jit(jax.vmap(score))(LOGITS.reshape(4, 50, 5), LABELS.reshape(4, 50))
    np.testing.assert_allclose(found.ravel(), score(LOGITS, LABELS), rtol=1e-4, atol=1e-5)


def test_float32_does_not_saturate_where_probabilities_do():
    logits, labels = jnp.array([[20.0, 0, 0], [25, 0, 0], [30, 0, 0]]), jnp.zeros(3, int)
    assert (jax.nn.softmax(logits)[:, 0] == 1).all()
    assert (np.diff(jax.jit(attacks.margin)(logits, labels)) > 0).all()
    assert (np.diff(jax.jit(attacks.entropy)(logits)) < 0).all()
    assert (np.diff(jax.jit(attacks.modified_entropy)(logits, labels)) < 0).all()


def test_a_confident_mistake_stays_finite():
    logits, labels = np.array([[1000.0, 0.0]]), np.array([1])
    assert attacks.margin(logits, labels) == -1000
    assert attacks.modified_entropy(logits, labels) == 2000
    assert attacks.entropy(logits) == 0
