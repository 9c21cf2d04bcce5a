"""What each baseline's phase minimises, against PyTorch and against ERM."""

from types import SimpleNamespace

import jax
import numpy as np
import pytest

import jaxdgp
from jaxdgp import registry
from jaxdgp.config.defaults import section_defaults
from jaxdgp.config.run import resolve
from jaxdgp.data.load import load_dataset
from jaxdgp.methods.phases.phase import Batch
from jaxdgp.models.nn.classifier import Outputs
from jaxdgp.training.feed import Feed
from jaxdgp.training.layout import make_layout
from jaxdgp.training.run_group import RunGroup
from jaxdgp.training.run_setup import RunSetup
from jaxdgp.training.run_state import RunState
from jaxdgp.types import DataSpec

BASELINES = ("group_dro", "vrex", "coral", "mmd", "dann")
RNG = np.random.default_rng(0)
FEATURES = RNG.normal(size=(4, 3, 5)).astype(np.float32)
HEAD = RNG.normal(size=(5, 2)).astype(np.float32)
# Three of four sources, as train.domains_per_step deals them.
BATCH = Batch(
    inputs=FEATURES,
    labels=RNG.integers(2, size=(4, 3)),
    mask=np.arange(4)[:, None] < np.array([4, 4, 2]),
    domains=np.array([0, 2, 3]),
)


def phase_of(method, sources=4, **options):
    config = section_defaults("method", method)
    config.update(options)
    spec = DataSpec(
        stored_shape=(5,), image=None, num_classes=2, num_sources=sources, has_objects=False
    )
    (phase,) = registry.load("method", method).build(config, spec)
    return phase


def start(phase):
    head = {"head": {"kernel": HEAD}}
    return phase.init(SimpleNamespace(model_params=head, key=jax.random.key(0)))


def loss_of(phase, features, params=None, state=None, epoch=0):
    step = SimpleNamespace(
        forward=lambda _: Outputs(features, features @ HEAD),
        params=params,
        state=state,
        numbers=phase.numbers,
        epoch=epoch,
        index=0,
        steps=100,
        progress=0.1,
    )
    return phase.loss(step, BATCH)


def domain_risks():
    logits = FEATURES.astype(float) @ HEAD
    each = np.log(np.exp(logits).sum(-1)) - np.where(BATCH.labels, logits[..., 1], logits[..., 0])
    return each[BATCH.mask].mean(), (each * BATCH.mask).sum(0) / BATCH.mask.sum(0)


def test_dann_trains_the_adversary_and_works_the_features_against_it():
    torch = pytest.importorskip("torch")
    phase = phase_of("dann", penalty_weight=0.7, hidden=(6,))
    params = start(phase).params
    ours = jax.jit(jax.grad(lambda f, p: loss_of(phase, f, p).value, (0, 1)))(FEATURES, params)

    features = torch.tensor(FEATURES, requires_grad=True)
    theirs = jax.tree.map(lambda array: torch.tensor(array, requires_grad=True), params)
    first, second = theirs["layer0"], theirs["layer1"]
    kept = features[BATCH.mask]
    guess = torch.relu(kept @ first["kernel"] + first["bias"]) @ second["kernel"] + second["bias"]
    domains = np.broadcast_to(BATCH.domains, BATCH.mask.shape)[BATCH.mask]
    entropy = torch.nn.functional.cross_entropy
    domain_risk = entropy(guess, torch.tensor(domains))
    risk = entropy(kept @ torch.tensor(HEAD), torch.tensor(BATCH.labels[BATCH.mask]))
    weight = 0.7 * (2 / (1 + np.exp(-10 * 0.1)) - 1)

    (expected,) = torch.autograd.grad(risk - weight * domain_risk, features, retain_graph=True)
    np.testing.assert_allclose(ours[0], expected, atol=1e-6)
    adversary = torch.autograd.grad(domain_risk, jax.tree.leaves(theirs))
    for gradient, expected in zip(jax.tree.leaves(ours[1]), adversary, strict=True):
        np.testing.assert_allclose(gradient, expected, atol=1e-6)


def test_group_dro_updates_only_the_domains_in_the_batch():
    phase = phase_of("group_dro", step_size=2.0)
    step = jax.jit(lambda state: vars(loss_of(phase, FEATURES, state=state)))
    loss, risks = step(start(phase).state), domain_risks()[1]
    shares = np.exp(2 * risks) / np.exp(2 * risks).sum()
    assert loss["value"] == pytest.approx(shares @ risks, rel=1e-5)
    np.testing.assert_allclose(np.exp(loss["state"]), np.insert(3 * shares, 1, 1), rtol=1e-4)


def test_vrex_waits_and_then_divides_by_a_large_weight():
    phase, (risk, risks) = phase_of("vrex", penalty_weight=10.0), domain_risks()
    value = jax.jit(lambda epoch: loss_of(phase, FEATURES, epoch=epoch).value)
    assert value(4) == pytest.approx(risk, rel=1e-5)
    assert value(5) == pytest.approx(risk / 10 + risks.var(), rel=1e-5)


def weights_after_an_epoch(method, **options):
    overrides = {"data.per_domain": 60, "model.hidden": (16,)}
    overrides |= {f"method.{key}": value for key, value in options.items()}
    config = resolve(jaxdgp.get_config(f"digits:{method}", overrides))
    setup = RunSetup(config, load_dataset(config.data))
    layout = make_layout(setup, 1)
    group = RunGroup([RunState(setup)], Feed([setup], layout.mesh), *layout)
    for stretch in group.stretches(group.length.steps_per_epoch):
        group.dispatch(*stretch)
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(group.state.params)])


@pytest.mark.parametrize("method", ["vrex", "coral", "mmd"])
def test_without_its_penalty_a_baseline_trains_as_erm_does(method):
    erm = weights_after_an_epoch("erm")
    early = {"penalty_start_epoch": 0} if method == "vrex" else {}
    without = weights_after_an_epoch(method, penalty_weight=0.0, **early)
    np.testing.assert_allclose(without, erm, atol=1e-7)
    assert np.abs(weights_after_an_epoch(method, penalty_weight=1.0, **early) - erm).max() > 1e-5


@pytest.mark.parametrize("method", BASELINES)
def test_refuses_one_source_and_a_negative_weight(method):
    with pytest.raises(jaxdgp.InputError, match="only one"):
        phase_of(method, sources=1)
    key = "step_size" if method == "group_dro" else "penalty_weight"
    with pytest.raises(jaxdgp.InputError, match=f"method.{key} must be at least 0"):
        phase_of(method, **{key: -1.0})
