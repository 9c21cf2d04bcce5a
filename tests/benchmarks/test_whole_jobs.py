"""The rivals of whole jobs do the work that we do."""

import jax
import numpy as np
import pytest

pytest.importorskip("torch")

from jaxdgp.models.nn import ops
from jaxdgp.workflows.benchmarks import whole_jobs, workloads
from jaxdgp.workflows.benchmarks.every_core import on_every_core
from jaxdgp.workflows.benchmarks.flops import count_flops
from jaxdgp.workflows.benchmarks.rival import jobs
from jaxdgp.workflows.benchmarks.step import BareStep
from jaxdgp.workflows.benchmarks.synthetic import random_features, synthetic_setup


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
    setup = random_features({"train.steps": 4})
    assert workloads.train_models(setup, 2) == jobs.linear_heads(setup, 2)() == 2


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
