import functools
from pathlib import Path

import jax
import numpy as np
import pytest

from jaxdgp.errors import InputError
from jaxdgp.models.nn.classifier import init_variables, is_small
from tests.support import assert_close_histories, fit, make_setup, tiny_config

MODEL = str(Path(__file__).with_name("nnx_model.py"))
X = 2 + np.random.default_rng(0).standard_normal((16, 4), np.float32)


@functools.partial(jax.jit, static_argnums=(0, 2))
def forward(model, variables, train, seed=0):
    rngs = {"dropout": jax.random.key(seed)}
    outputs, changed = model.apply(variables, X, train, mutable=["batch_stats"], rngs=rngs)
    return outputs.features, changed["batch_stats"]["backbone"]["norm"]


def before_norm(variables):
    kernel = variables["params"]["backbone"]["layers"]["0"]["kernel"]
    return X @ np.asarray(variables["constants"]["backbone"]["mixing"]) @ np.asarray(kernel)


def assert_dropped_by_half(found, whole):
    kept = np.asarray(found) != 0
    assert 0.3 < kept.mean() < 0.7
    np.testing.assert_allclose(found, 2 * whole * kept, atol=1e-4)


def test_weights_statistics_and_dropout(make_model):
    made = make_model(MODEL, (4,))
    model, (variables, other) = made[0], (init_variables(*made, s) for s in (0, 1))
    hidden = before_norm(variables)
    assert is_small(model)
    assert not np.allclose(hidden, before_norm(other))
    features, statistics = forward(model, variables, False)
    np.testing.assert_allclose(features, hidden, atol=1e-4)
    assert not statistics["mean"].any()
    features, statistics = forward(model, variables, True, 0)
    assert_dropped_by_half(features, (hidden - hidden.mean(0)) / np.sqrt(hidden.var(0) + 1e-5))
    np.testing.assert_allclose(statistics["mean"], 0.1 * hidden.mean(0), atol=1e-6)
    np.testing.assert_array_equal(features, forward(model, variables, True, 0)[0])
    assert not np.allclose(features, forward(model, variables, True, 1)[0])


def test_frozen_norm_leaves_dropout_on_or_is_refused(make_model):
    made = make_model(MODEL, (4,), freeze="norm")
    variables = init_variables(*made, 0)
    features, statistics = forward(made[0], variables, True)
    assert_dropped_by_half(features, before_norm(variables))
    assert not statistics["mean"].any()
    with pytest.raises(InputError, match="cannot stop nnx_model from updating its statistics"):
        make_model(MODEL, (4,), freeze="norm", stubborn=True)


def test_it_reads_a_checkpoint_by_its_own_names(make_model, tmp_path):
    tensors = {f"norm.{name}": np.ones(6, "f") for name in ("weight", "bias", "running_var")}
    tensors |= {"norm.running_mean": X[:6, 0].copy(), "dense.weight": X.ravel()[:36].reshape(6, 6)}
    pytest.importorskip("safetensors.numpy").save_file(tensors, tmp_path / "model.safetensors")
    loaded = init_variables(*make_model(MODEL, (4,), pretrained=str(tmp_path)), 0)
    kernel = loaded["params"]["backbone"]["layers"]["0"]["kernel"]
    np.testing.assert_array_equal(kernel, tensors["dense.weight"].T)
    np.testing.assert_array_equal(loaded["batch_stats"]["backbone"]["norm"]["mean"], X[:6, 0])


def test_a_build_without_rngs_works_with_a_warning(make_model, tmp_path, caplog):
    file = tmp_path / "fixed.py"
    start = "from flax import nnx\ndefault_config = dict\nbuild = lambda config, spec: "
    file.write_text(start + "nnx.Linear(4, 3, rngs=nnx.Rngs(5))")
    made = make_model(str(file), (4,))
    assert "Every seed of fixed starts from the same weights" in caplog.text
    variables = init_variables(*made, 0)
    expected = X @ variables["params"]["backbone"]["kernel"]
    np.testing.assert_allclose(made[0].apply(variables, X, False).features, expected, atol=1e-6)
    file.write_text(start + "abs")
    with pytest.raises(InputError, match=r"must return a flax.linen.Module, or.*not builtin"):
        make_model(str(file), (4,))


@pytest.mark.slow
def test_runs_that_train_together_train_as_they_do_alone():
    setups = [make_setup(tiny_config(model__name=MODEL, seed=seed)) for seed in (0, 1)]
    together, (alone,) = fit(*setups), fit(setups[1])
    assert_close_histories(together[1].history, alone.history)
    assert together[0].history[-1] != alone.history[-1]
