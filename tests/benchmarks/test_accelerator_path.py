"""What can be shown of the accelerator's path with no accelerator."""

import re

import jax
import numpy as np
import pytest

from jaxdgp.attacks.core.panel import Panel
from jaxdgp.attacks.core.references import pooled_sums
from jaxdgp.config.attacks import attack_defaults
from jaxdgp.evaluation.attackers import load_attacks
from jaxdgp.evaluation.fleets.scores import compared_scores
from jaxdgp.models.nn import ops
from jaxdgp.training import best
from jaxdgp.training.bare_step import BareStep
from jaxdgp.workflows.benchmarks import workloads
from jaxdgp.workflows.benchmarks.synthetic import synthetic_setup
from tests.support import METHODS

SLOW = pytest.mark.slow


def test_training_takes_the_same_steps_on_both_paths_and_in_bfloat16():
    def losses(path, dtype):
        overrides = {"train.steps": 3, "train.batch_size": 4, "optim.learning_rate": 0.05}
        with ops.force_path(path):
            setup = synthetic_setup(
                "lenet", "erm", {**overrides, "model.dtype": dtype}, per_domain=20
            )
            step = BareStep(setup)
            assert ("stablehlo.convolution" in step.lower().as_text()) == (path == "accelerator")
            for _ in range(3):
                step()
        return np.asarray(step.losses[0, :3])

    expected = losses("cpu", "float32")
    np.testing.assert_allclose(losses("accelerator", "float32"), expected, rtol=1e-5)
    np.testing.assert_allclose(losses("accelerator", "bfloat16"), expected, rtol=2e-3)


@pytest.mark.parametrize(
    ("model", "method", "size", "runs"),
    [
        ("resnet18", "hybrid", 224, 1),
        ("lenet", "erm", 32, 64),
        pytest.param("densenet121", "erm", 224, 1, marks=SLOW),
        *(pytest.param("lenet", method, 32, 2, marks=SLOW) for method in METHODS),
    ],
)
def test_the_step_lowers_for_cuda_and_tpu(monkeypatch, model, method, size, runs):
    # A later phase's first matches need features, which would run the model.
    monkeypatch.setattr(
        "jaxdgp.training.run_state.predict",
        lambda setup, variables, rows, layer: np.eye(len(rows), dtype=np.float32),
    )
    setup = synthetic_setup(model, method, {"model.dtype": "bfloat16"}, size=size, per_domain=20)
    with ops.force_path("accelerator"):
        for phase in range(len(setup.phases)):
            step = BareStep(setup, phase, runs)
            export = jax.export.export(step.group.program.run, platforms=("cuda", "tpu"))
            exported = export(*step.arguments())
            text = exported.mlir_module()
            types = re.findall(r"stablehlo\.convolution.*-> tensor<[\dx]+(\w+)>", text)
            assert set(types) == {"bf16"}
            assert "callback" not in text
            assert "bfloat16" not in {array.dtype.name for array in exported.out_avals}


@pytest.mark.parametrize(
    ("model", "keys", "runs"),
    [
        ("vit", {}, 1),
        ("lenet", {"train.augment": "standard", "train.average": "ema"}, 64),
        pytest.param("resnet50", {"model.freeze": "norm", "train.average": "swad"}, 1, marks=SLOW),
    ],
)
def test_backbones_augmentation_and_averaging_lower_too(model, keys, runs):
    setup = synthetic_setup(model, "erm", {"model.dtype": "bfloat16", **keys}, per_domain=20)
    with ops.force_path("accelerator"):
        step = BareStep(setup, runs=runs)
        kept = best.BestOnDevice(step.group.runs, step.group.program)
        for program, given in (
            (step.group.program.run, step.arguments()),
            (kept.program, kept.arguments(step.arguments(), [1])),
        ):
            text = jax.export.export(program, platforms=("cuda", "tpu"))(*given).mlir_module()
            assert "bf16" in text
            assert "callback" not in text


def test_a_fleets_attacks_lower_too():
    given = workloads.fleet_margins(8, 50)
    chosen = ~np.eye(4, dtype=bool)

    attacks = [a for a in load_attacks(attack_defaults(), False) if "references" in a.needs]
    practice = Panel(given[0][None], given[1], chosen)
    fits = {each: each.fit(practice) for each in attacks if each.on_panel}

    @jax.jit
    def attack(margins, member):
        pooled = pooled_sums(margins, member, chosen, member[0])
        by_row = tuple((each, True) for each in attacks if each.row_by_row)
        panel = Panel(margins[None], member, chosen)
        learnt = [each.score_panel(panel, fitted, True) for each, fitted in fits.items()]
        return compared_scores(
            by_row, margins, member, member[0], chosen, np.arange(4), pooled
        ), learnt

    exported = jax.export.export(attack, platforms=("cuda", "tpu"))(*given)
    assert "HIGHEST" in exported.mlir_module()
