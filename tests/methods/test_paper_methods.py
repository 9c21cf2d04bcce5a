"""The whole objective of each of the paper's methods, worked in NumPy from the same outputs."""

import itertools

import jax
import numpy as np
import pytest
from scipy.special import log_softmax, softmax

from jaxdgp.data.transforms.images import augment
from jaxdgp.errors import InputError
from jaxdgp.extend import Batch, Step
from jaxdgp.models.nn.classifier import Outputs
from jaxdgp.training.run_state import RunState
from tests.support import make_setup, tiny_config

RNG = np.random.default_rng(0)
PROJECTION = RNG.normal(size=(256, 12)).astype(np.float32) / 16
IMAGES = RNG.normal(size=(4, 6, 16, 16, 1)).astype(np.float32)
LABELS = RNG.integers(10, size=(4, 6))


def objective(method, slots=3, epoch=2, **extra):
    """The last phase's loss, with a linear backbone, and what it was computed from."""
    run_state = RunState(make_setup(tiny_config(method, **extra)))
    phase, params = run_state.setup.phases[-1], run_state.state.params
    head = params["model"]["head"]

    def forward(inputs):
        features = inputs.reshape(*inputs.shape[:2], -1) @ PROJECTION
        return Outputs(features, features @ head["kernel"] + head["bias"])

    def loss(batch):
        step = Step(
            forward=forward,
            model_params=params["model"],
            params=jax.tree.map(jax.numpy.asarray, params["method"]),
            state=None,
            numbers=phase.numbers,
            key=jax.random.key(0),
            index=0,
            epoch=epoch,
            progress=0.25,
        )
        return phase.loss(step, batch).value

    inputs, labels = IMAGES[:, :slots], LABELS[:, :slots]
    batch = Batch(inputs=inputs, labels=labels, mask=labels >= 0, domains=np.arange(slots) % 3)
    return pytest.approx(float(jax.jit(loss)(batch)), rel=1e-4), forward, params


def risk(logits, labels):
    return -np.take_along_axis(log_softmax(logits, -1), labels[..., None], -1).mean()


def spread(outputs):
    pairs = itertools.combinations(range(3), 2)
    return np.mean([np.sum((outputs[:, i] - outputs[:, j]) ** 2, -1) for i, j in pairs])


@pytest.mark.parametrize(("epoch", "weight", "divisor"), [(0, 0, 1), (1, 10, 10)])
def test_irm_waits_then_divides_by_a_large_weight(epoch, weight, divisor):
    value, forward, _ = objective("irm", epoch=epoch, method__penalty_weight=10)
    logits, labels = forward(IMAGES[:, :3]).logits, LABELS[:, :3]
    slopes = ((softmax(logits, -1) - np.eye(10)[labels]) * logits).sum(-1).mean(0)
    assert value == (risk(logits, labels) + weight * np.mean(slopes**2)) / divisor


@pytest.mark.parametrize(
    ("method", "layer"), [("random_match", "logits"), ("perfect_match", "features")]
)
def test_the_match_penalty_is_ramped(method, layer):
    value, forward, _ = objective(method, method__penalty_weight=2, method__layer=layer)
    outputs = forward(IMAGES[:, :3])
    assert value == risk(outputs.logits, LABELS[:, :3]) + 2 * 0.25 * spread(getattr(outputs, layer))


def test_csd_mixes_heads_by_domain():
    value, forward, params = objective("csd", method__specific_heads=2)
    own, common, outputs = params["method"], params["model"]["head"], forward(IMAGES[:, :3])
    kernels = np.concatenate([common["kernel"][None], own["kernels"]])
    biases = np.concatenate([common["bias"][None], own["biases"]])
    mixed = []
    for domain in range(3):
        mix = np.tanh([own["common_weight"], *own["embeddings"][domain]])
        mixed.append(outputs.features[:, domain] @ np.tensordot(mix, kernels, 1) + mix @ biases)
    grams = np.einsum("kfc,lfc->ckl", kernels, kernels) * (1 - np.eye(3))
    risks = risk(outputs.logits, LABELS[:, :3]) + risk(np.stack(mixed, 1), LABELS[:, :3])
    assert value == risks + np.mean(grams**2)
    assert own["common_weight"] == pytest.approx(0.1, abs=1e-3)
    assert kernels.std() == pytest.approx(0.1, rel=0.15)


@pytest.mark.parametrize("method", ["matchdg", "hybrid"])
def test_learnt_matches_train_beside_a_plain_batch(method):
    value, forward, _ = objective(method, slots=6)
    logits = forward(IMAGES).logits
    expected = risk(logits[:, :3], LABELS[:, :3]) + risk(logits[:, 3:], LABELS[:, 3:])
    expected += 0.1 * 0.25 * spread(logits[:, :3])
    if method == "hybrid":
        views = forward(np.asarray(augment(jax.random.key(0), IMAGES[:, 3:], flip=False))).logits
        expected += 0.1 * np.mean(np.sum((views - logits[:, 3:]) ** 2, -1))
    assert value == expected


@pytest.mark.parametrize(("matches", "changes"), [("fixed", False), ("redrawn", True)])
def test_random_matches_change_only_when_redrawn(matches, changes):
    run_state = RunState(make_setup(tiny_config("random_match", method__matches=matches)))
    before = set(map(tuple, run_state.sample_epoch().inputs.reshape(-1, 3)))
    run_state.step = run_state.length.steps_per_epoch
    run_state.pause(run_state.state.variables())
    assert (set(map(tuple, run_state.sample_epoch().inputs.reshape(-1, 3))) != before) == changes


@pytest.mark.parametrize(
    ("method", "extra", "message"),
    [
        ("csd", {"data__sources": "15"}, "only one"),
        ("irm", {"method__penalty_weight": -1}, "at least 0"),
        ("matchdg", {"method__temperature": 0}, "above 0"),
        ("random_match", {"method__layer": "logit"}, "Did you mean 'logits'"),
        ("perfect_match", {"method__perfect_fraction": 2}, "from 0 to 1"),
    ],
)
def test_bad_options_are_refused(method, extra, message):
    with pytest.raises(InputError, match=message):
        make_setup(tiny_config(method, **extra))
