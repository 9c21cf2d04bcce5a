import functools

import jax
import numpy as np
import pytest
from sklearn.neural_network import MLPClassifier

from jaxdgp.attacks import classifier_logits, fit_classifier

KEY = jax.random.key(0)


def task(rows, seed=0):
    """Members are more confident, whichever class they favour: no straight line finds them."""
    rng = np.random.default_rng(seed)
    member = np.arange(rows) % 2
    return np.array([rng.dirichlet([0.2 if m else 1.5] * 3) for m in member]), member


@functools.partial(jax.jit, static_argnames=("classes", "steps", "batch_size"))
def fit(inputs, labels, mask=None, **options):
    return fit_classifier(KEY, inputs, labels, mask=mask, **options)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_steps_equal_scikit_learns_adam_from_the_same_weights():
    inputs, labels = task(48)
    labels = labels + (inputs[:, 0] > 0.5)
    start, end = (fit(inputs, labels, classes=3, steps=n, batch_size=48) for n in (0, 40))
    peer = MLPClassifier((8, 4), alpha=0, batch_size=48, epsilon=1e-12, random_state=0)
    peer.partial_fit(inputs, labels, classes=[0, 1, 2])
    del peer._optimizer
    peer.coefs_ = [np.array(kernel.T, float) for kernel, _ in start]
    peer.intercepts_ = [np.array(bias, float) for _, bias in start]
    for _ in range(40):
        peer.partial_fit(inputs, labels)
    found = jax.nn.softmax(classifier_logits(end, inputs))
    np.testing.assert_allclose(found, peer.predict_proba(inputs), atol=1e-4)
    assert np.abs(found - jax.nn.softmax(classifier_logits(start, inputs))).max() > 0.01


def test_every_attacker_of_a_vmap_learns():
    (inputs, member), (fresh, truth) = task(1000), task(2000, seed=1)
    keys = jax.random.split(KEY, 12)
    layers = jax.jit(jax.vmap(lambda key: fit_classifier(key, inputs, member)))(keys)
    guesses = jax.vmap(classifier_logits, (0, None))(layers, fresh).argmax(-1)
    # The likelihood ratio of the two Dirichlets cuts on the sum of log-probabilities.
    scores = np.log(fresh + 1e-300).sum(1)
    best = max(((scores < cut) == truth).mean() for cut in np.linspace(-9, -4, 51))
    assert (guesses == truth).mean(1).min() > best - 0.05


def test_padding_rows_and_classes_change_nothing():
    inputs, member = task(300)
    plain = fit(inputs[:200], member[:200], steps=50)
    padded = fit(
        inputs, np.where(np.arange(300) < 200, member, 4), np.arange(300) < 200, classes=5, steps=50
    )
    found = classifier_logits(padded, inputs)
    np.testing.assert_allclose(found[:, :2], classifier_logits(plain, inputs), atol=1e-5)
    assert found.argmax(1).max() <= 1
