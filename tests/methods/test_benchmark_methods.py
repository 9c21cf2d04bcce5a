"""What the phases of Mixup, SD, Fishr, MIRO and EQRM do with their losses."""

from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest

from jaxdgp import InputError, get_config
from jaxdgp.config.run import resolve
from jaxdgp.models.nn.classifier import Outputs
from tests.methods.test_baselines import BATCH, FEATURES, HEAD, domain_risks, phase_of, start
from tests.support import fit, make_setup, tiny_config


def loss_of(phase, index=0, **fields):
    """Of a linear model, at a step of a hundred."""
    step = SimpleNamespace(
        forward=lambda inputs: Outputs(inputs, inputs @ HEAD),
        numbers=phase.numbers,
        key=jax.random.key(0),
        index=index,
        steps=100,
        **fields,
    )
    return phase.loss(step, BATCH)


def test_sd_adds_a_tenth_of_the_mean_squared_logit():
    expected = domain_risks()[0] + 0.1 * np.mean((FEATURES @ HEAD)[BATCH.mask] ** 2)
    assert jax.jit(lambda: loss_of(phase_of("sd")).value)() == pytest.approx(expected, rel=1e-5)


def test_mixup_with_a_huge_alpha_blends_two_domains_in_halves():
    phase = phase_of("mixup", alpha=1e8)
    own = np.where(BATCH.mask)

    def halves(partners):
        other = own[0], np.where(BATCH.mask[:, partners][own], partners[own[1]], own[1])
        logits = (FEATURES[own] + FEATURES[other]) / 2 @ HEAD
        labels = (np.eye(2)[BATCH.labels[own]] + np.eye(2)[BATCH.labels[other]]) / 2
        return np.mean(np.log(np.exp(logits).sum(1)) - (labels * logits).sum(1))

    found = jax.jit(lambda: loss_of(phase))()
    assert min(abs(found - halves(np.roll(range(3), turn))) for turn in (1, 2)) < 1e-3


def test_fishr_gathers_variances_from_the_start_and_waits_three_tenths_to_use_them():
    phase, risk = phase_of("fishr"), domain_risks()[0]
    loss = jax.jit(lambda index, state: vars(loss_of(phase, index, state=state)))
    before, after = (loss(index, start(phase).state) for index in (29, 30))
    assert before["value"] == pytest.approx(risk, rel=1e-5)
    penalty = float(after["metrics"]["penalty"])
    assert after["value"] == pytest.approx(risk + 1000 * penalty, rel=1e-5)
    assert after["value"] > 2 * risk
    assert before["state"].any((1, 2)).tolist() == [True, False, True, True]


def test_eqrm_waits_half_of_the_run_and_then_minimises_the_quantile():
    phase, (risk, risks) = phase_of("eqrm", quantile=0.99), domain_risks()
    value = jax.jit(lambda index: loss_of(phase, index).value)
    assert value(49) == pytest.approx(risk, rel=1e-5)
    assert value(50) > risks.max()


@pytest.mark.parametrize(("method", "rate"), [("fishr", 0.01), ("eqrm", 0.01 * 0.02)])
def test_adam_starts_afresh_with_the_penalty(method, rate):
    def head(method, steps, **extra):
        keys = {"train__epochs": None, "train__steps": steps, "train__keep": "last"}
        (run,) = fit(make_setup(tiny_config(method, optim__name="adam", **keys, **extra)))
        return run.kept_variables["params"]["head"]["kernel"]

    # Adam's first step, and no later one, moves every weight by the learning rate.
    moved = head(method, 4, method__penalty_start_step=3) - head("erm", 3)
    np.testing.assert_allclose(abs(moved), rate, rtol=0.02)


@pytest.fixture
def miro_keys(tmp_path):
    rng, file = np.random.default_rng(0), tmp_path / "staged.safetensors"
    tensors = {
        "rows.weight": rng.normal(size=(3, 16)),
        "whole.weight": rng.normal(size=(5, 48)) / 7,
    }
    tensors |= {"norm.running_mean": np.ones(3), "norm.running_var": np.full(3, 9.0)}
    pytest.importorskip("safetensors.numpy").save_file(tensors, file)
    model = str(Path(__file__).with_name("staged_model.py"))
    return {"model__name": model, "model__pretrained": str(file), "optim__name": "adam"}


@pytest.mark.parametrize("freeze", ["norm", "none"])
def test_miro_starts_at_the_pretrained_model_and_stays_near_it(miro_keys, freeze):
    keys = {**miro_keys, "model__freeze": freeze, "train__keep": "last", "train__validate_every": 1}
    free, held = (
        fit(make_setup(tiny_config("miro", **keys, method__penalty_weight=weight)))[0]
        for weight in (0.0, 10.0)
    )
    # In each of two stages, no difference yet, and variances of 0.1.
    assert held.history[0]["penalty"] == pytest.approx(2 * np.log(0.1) / 2, rel=1e-5)
    assert held.history[-1]["penalty"] < held.history[0]["penalty"] < free.history[-1]["penalty"]
    first = pytest.importorskip("safetensors.numpy").load_file(keys["model__pretrained"])

    def drift(run):
        kernel = run.kept_variables["params"]["backbone"]["whole"]["kernel"]
        return np.linalg.norm(kernel - first["whole.weight"].T)

    assert 0 < drift(held) < drift(free) / 2


def test_miro_needs_a_pretrained_backbone_that_trains(miro_keys):
    for keys in ({}, {**miro_keys, "model__freeze": "backbone"}):
        with pytest.raises(InputError, match="miro keeps a backbone that trains"):
            make_setup(tiny_config("miro", **keys))


@pytest.mark.parametrize(
    ("method", "keys", "message"),
    [
        *((name, {"data__sources": "15"}, "only one") for name in ("mixup", "fishr", "eqrm")),
        *(
            (name, {"train__domains_per_step": 1}, "at least 2")
            for name in ("mixup", "fishr", "eqrm")
        ),
        *((name, {"method__penalty_start_step": 18}, "never start") for name in ("fishr", "eqrm")),
        ("fishr", {"train__batch_size": 1}, "train.batch_size"),
        ("fishr", {"method__decay": 1}, "method.decay"),
        ("eqrm", {"method__quantile": 75}, "method.quantile"),
        ("mixup", {"method__alpha": 0}, "method.alpha"),
        ("sd", {"method__penalty_weight": -1}, "method.penalty_weight"),
    ],
)
def test_settings_that_cannot_work_are_refused(method, keys, message):
    with pytest.raises(InputError, match=message):
        make_setup(tiny_config(method, **keys))


@pytest.mark.slow
def test_fishr_trains_to_the_end_under_the_papers_sgd():
    (run,) = fit(make_setup(resolve(get_config("digits:fishr"))))
    assert run.error is None
    assert run.history[-1]["accuracy/val"] > 0.9
