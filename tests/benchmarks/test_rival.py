"""The rival is fair only if it computes what we do. That also checks us against PyTorch."""

import jax
import numpy as np
import pytest

torch = pytest.importorskip("torch")

from jaxdgp.workflows.benchmarks.rivals.step import RivalStep  # noqa: E402

from jaxdgp.config.defaults import section_defaults  # noqa: E402
from jaxdgp.models.densenet121 import DenseNet  # noqa: E402
from jaxdgp.models.nn import ops  # noqa: E402
from jaxdgp.models.nn.classifier import Classifier  # noqa: E402
from jaxdgp.training.runtime.mesh import fetch  # noqa: E402
from jaxdgp.workflows.benchmarks import workloads  # noqa: E402
from jaxdgp.workflows.benchmarks.rivals import against_torch  # noqa: E402
from jaxdgp.workflows.benchmarks.rivals import models as rival_models  # noqa: E402
from jaxdgp.workflows.benchmarks.rivals import workloads as rival_workloads  # noqa: E402
from jaxdgp.workflows.benchmarks.step import BareStep  # noqa: E402
from jaxdgp.workflows.benchmarks.synthetic import synthetic_setup  # noqa: E402


def our_weights(step):
    state = jax.tree.map(lambda array: array[0], fetch(step.group.state))
    weights = rival_models.as_state_dict(state.variables())
    return {name: np.asarray(x) for name, x in (weights | (state.params["method"] or {})).items()}


def assert_same_training(ours, modes, tolerance):
    """Errors are measured against the update, which is far smaller than the weights."""
    before, rivals = our_weights(ours), [RivalStep(ours, mode) for mode in modes]
    ours()
    after = our_weights(ours)
    for rival in rivals:
        assert rival() == ours.steps
        np.testing.assert_allclose(rival.losses, ours.losses[0, : ours.steps], rtol=1e-4)
        theirs = rival.model.state_dict() | rival.params
        for name, found in after.items():
            expected = theirs[name].detach().cpu().numpy()
            update = np.linalg.norm(expected - before[name])
            assert np.linalg.norm(found - expected) < tolerance * update, name


@pytest.mark.parametrize(
    ("model", "method", "options"),
    [
        ("lenet", "erm", {}),
        ("mlp", "irm", {"method.penalty_weight": 30.0, "method.penalty_start_epoch": 0}),
        ("mlp", "csd", {"method.specific_heads": 2}),
        ("mlp", "perfect_match", {"method.penalty_weight": 5.0}),
    ],
)
def test_both_sides_take_the_same_three_steps(model, method, options):
    overrides = {"train.steps": 3, "train.batch_size": 4, "optim.learning_rate": 0.05, **options}
    ours = BareStep(synthetic_setup(model, method, overrides, per_domain=20))
    assert ours.steps == 3
    assert_same_training(ours, ("eager", "tuned"), 2e-3)


@pytest.mark.parametrize(
    ("model", "norm"),
    [
        ("resnet18", "batch"),
        pytest.param("resnet18", "group", marks=pytest.mark.slow),
        pytest.param("densenet121", "batch", marks=pytest.mark.slow),
    ],
)
def test_both_sides_take_the_same_step_of_a_deep_model(model, norm):
    overrides = {"train.steps": 1, "train.batch_size": 4, "model.norm": norm}
    ours = BareStep(synthetic_setup(model, "erm", overrides, per_domain=20))
    # Rounding can put one of a million ReLUs on the other side of zero.
    assert_same_training(ours, ("tuned",), 5e-2)


@pytest.mark.parametrize("norm", ["batch", "group"])
def test_a_shallow_densenet_gives_the_same_logits_and_statistics(norm):
    blocks, config = (2, 1), section_defaults("model", "densenet121")
    config.norm = norm
    x = np.random.default_rng(0).standard_normal((4, 20, 23, 3), np.float32)
    model = Classifier(DenseNet(norm, "float32", blocks), 3)
    variables = model.lazy_init(jax.random.key(0), jax.ShapeDtypeStruct(x.shape, x.dtype), False)
    rival = rival_models.Classifier(rival_models.DenseNet(config, x.shape[1:], blocks), 3)
    rival.load_state_dict(rival_models.as_state_dict(variables))

    @jax.jit
    def train_then_predict(variables):
        trained, changed = model.apply(variables, x, True, mutable=["batch_stats"])
        return trained.logits, model.apply({**variables, **changed}, x, False).logits

    for train, found in zip((True, False), train_then_predict(variables), strict=True):
        expected = rival.train(train)(torch.tensor(x).permute(0, 3, 1, 2))[1].detach()
        np.testing.assert_allclose(found, expected, atol=2e-5)


def test_both_sides_find_the_same_mean_rank():
    views = workloads.noisy_views(300, 6)
    found = workloads.mean_rank(views)
    assert 2 < found < 15
    assert found == pytest.approx(rival_workloads.mean_rank(views), abs=0.01)


def test_both_sides_attackers_learn_as_much():
    sets = workloads.attack_sets(2, rows=1000)
    ours, theirs = (side.classifier_attacks(sets, 800) for side in (workloads, rival_workloads))
    assert ours.min() > 0.75
    np.testing.assert_allclose(ours, theirs, atol=0.03)


@pytest.mark.slow
def test_the_gpu_table_runs_in_miniature_on_the_accelerator_path():
    """On a CPU, `torch.compile` needs a C++ compiler and some minutes."""
    with ops.force_path("accelerator"):
        rows = list(against_torch.gpu_table(1, 8, 2, {"train.steps": 1, "train.batch_size": 1}))
    assert [row["case"].rpartition(" ")[2] for row in rows] == [
        "eager",
        "compiled",
        "eager",
        "tuned",
    ]
    assert [row["examples_per_step"] for row in rows] == [5, 5, 10, 10]
    for row in rows:
        assert row["speed"] == pytest.approx(row["torch_step_ms"] / row["step_ms"])
