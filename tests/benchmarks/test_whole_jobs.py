"""The rivals of whole jobs do the work that we do."""

import jax
import numpy as np
import pytest

pytest.importorskip("torch")

from jaxdgp.workflows.benchmarks.rivals.every_core import on_every_core

from jaxdgp.config.run import get_config, resolve
from jaxdgp.data.load import load_dataset
from jaxdgp.models.nn import ops
from jaxdgp.training.bare_step import BareStep
from jaxdgp.training.run_setup import RunSetup
from jaxdgp.workflows.benchmarks import workloads
from jaxdgp.workflows.benchmarks.flops import count_flops
from jaxdgp.workflows.benchmarks.rivals import jobs, whole_jobs
from jaxdgp.workflows.benchmarks.suite import Options
from jaxdgp.workflows.benchmarks.synthetic import synthetic_setup
from tests.fleets.support import train_fleet


@pytest.mark.parametrize("models", [16, 80])
def test_numpy_gives_the_scores_of_lira_and_rmia(models):
    given = (*workloads.fleet_margins(models, 300), 0.3)
    pairs = zip(workloads.reference_attacks(*given), jobs.reference_attacks(*given), strict=True)
    for ours, theirs in pairs:
        np.testing.assert_allclose(ours, theirs, atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize("model", ["vit", pytest.param("resnet50", marks=pytest.mark.slow)])
def test_pytorch_gives_the_same_features(model):
    setup, ours, images = whole_jobs._extractor(model)
    found, expected = ours(images[:2]), jobs.feature_function(setup, ours, images[:2])().numpy()
    assert np.abs(found - expected).max() < 1e-4 * np.abs(expected).max()


@pytest.mark.parametrize("mode", jobs.OPACUS_MODES)
def test_opacus_steps_through_the_same_batches(mode):
    pytest.importorskip("opacus")
    assert jobs.opacus_steps(BareStep(synthetic_setup("lenet", per_domain=32)), mode)() == 2 * 80


def test_both_sides_count_heads():
    setup = whole_jobs.random_features({"train.steps": 4})
    assert whole_jobs.train_models(setup, 2) == jobs.linear_heads(setup, 2)() == 2


def test_plain_jax_trains_a_fleet_as_well_as_we_do(tmp_path):
    config = resolve(get_config("digits", {"data.per_domain": 200, "train.epochs": 15}))
    setup = RunSetup(config, load_dataset(config.data))
    whole_jobs.write_plain_job(tmp_path / "job.npz", setup, 4)
    assert whole_jobs.plain_seconds(tmp_path / "job.npz", 1) > 0
    models = train_fleet(setup, 4).models
    halves = np.array([each.half for each in models])
    ours, plain = (
        (np.argmax(logits, -1) == setup.dataset.labels)
        for logits in ([each.logits for each in models], np.load(tmp_path / "0.npy"))
    )
    assert ours[halves].mean() > 0.5
    for rows in (halves, ~halves):
        assert plain[rows].mean() == pytest.approx(ours[rows].mean(), abs=0.05)


@pytest.mark.slow
def test_the_digits_section_parts_the_command_into_its_stages(monkeypatch):
    monkeypatch.setattr(whole_jobs, "FLEET", 4)
    whole, training, after = whole_jobs.torch_digits(Options(repeats=1, full=False))
    assert whole["seconds"] > training["seconds"] + after["seconds"]
    assert training["speed"] == pytest.approx(training["rivals"]["plain JAX"] / training["seconds"])
    assert after["over_training"] == pytest.approx(after["seconds"] / training["seconds"])
    assert after["over_training"] > 0


def test_convolutions_count_as_their_products_do():
    x, kernel = np.ones((2, 8, 8, 3), np.float32), np.ones((3, 3, 3, 5), np.float32)
    with ops.force_path("accelerator"):
        loss = jax.value_and_grad(lambda *given: ops.convolve(*given, 2, 1).sum(), (0, 1))
        counted = count_flops(jax.make_jaxpr(loss)(x, kernel).jaxpr)
    # The pass forward, and a gradient for each of the two.
    assert counted == 3 * 2 * (2 * 4 * 4 * 5) * (3 * 3 * 3)


@pytest.mark.slow
def test_a_fault_on_one_core_is_raised():
    with pytest.raises(Exception, match="nonesuch"):
        on_every_core(whole_jobs.private_works, ("nonesuch",), 1)
