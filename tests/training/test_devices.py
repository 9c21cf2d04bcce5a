import json
import secrets

import pytest

from tests.support import (
    METHODS,
    assert_close_histories,
    finish,
    fit,
    make_setup,
    start_python,
    tiny_config,
)


def on_devices(count, *arguments):
    process = start_python("-m", "tests.training.on_devices", *arguments, devices=count)
    return json.loads(finish(process)[0])


def assert_close(history, config):
    (alone,) = fit(make_setup(config))
    assert_close_histories(history, alone.history)


@pytest.mark.parametrize(
    "methods",
    [
        ["erm", "csd", "hybrid", "mixup", "fishr", "dp_sgd"],
        pytest.param(METHODS, marks=pytest.mark.slow),
    ],
    ids=["some", "all"],
)
def test_every_method_gives_the_same_losses_on_one_device_and_on_four(monkeypatch, methods):
    monkeypatch.setattr(secrets, "randbits", lambda bits: 1234)
    found = on_devices(4, "histories", *methods)
    assert found["default"] == [1, 4]
    for method in methods:
        assert_close(found[method], tiny_config(method))
    # Three runs of two devices each: two at a time would fill the mesh, and one place is spare.
    assert found["layout"] == [2, 2, 2, 4]
    for seed, history in enumerate(found["spread"]):
        assert_close(history, tiny_config(seed=seed))


PAPER = [":irm:0", ":csd:0", ":perfect_match:0", ":matchdg:0", ":hybrid:1"]
OTHERS = [f":{method}:0" for method in METHODS if f":{method}:0" not in PAPER]


@pytest.mark.parametrize(
    ("devices", "cases"),
    [
        (8, ["lenet:erm:0", *PAPER, ":mmd:0"]),
        (64, ["lenet:erm:0", ":irm:0", ":matchdg:0"]),
        pytest.param(8, ["resnet18:erm:0", *OTHERS], marks=pytest.mark.slow),
        pytest.param(64, ["resnet18:erm:0", *PAPER, *OTHERS], marks=pytest.mark.slow),
    ],
)
def test_only_gradients_and_statistics_cross_devices(devices, cases):
    for case, found in on_devices(devices, "collectives", *cases).items():
        assert found["devices"] == devices
        if case in (":matchdg:0", ":hybrid:0", ":mmd:0"):
            # 12 features, and a label or a weight, each way. An image would be 256 values.
            assert 0 < found["values_per_example"] <= 4 * 14, case
        else:
            assert found["values_per_example"] == 0, case
            assert 0.9 < found["values"] / found["parameters"] < 2, case


CONTRASTIVE = """
import jax, numpy as np
from jaxdgp.losses import contrastive_loss
from jaxdgp.training.runtime.mesh import RUNS, make_mesh, place, sharding
rng = np.random.default_rng(0)
features = rng.random((2, 64, 5, 84), np.float32)
labels = np.tile(rng.integers(10, size=(2, 64, 1)), 5)
gradient = jax.grad(contrastive_loss)
spread = jax.jit(jax.vmap(gradient))(*place((features, labels), sharding(make_mesh(2, 1), RUNS)))
alone = np.asarray(jax.jit(gradient)(features[0], labels[0]))
print(np.linalg.norm(np.asarray(spread)[0] - alone) / np.linalg.norm(alone))
"""


def test_a_run_on_each_device_gets_the_contrastive_gradient_of_a_run_alone():
    assert float(finish(start_python("-c", CONTRASTIVE, devices=2))[0]) < 1e-4
