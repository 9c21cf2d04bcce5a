import functools
from pathlib import Path

import jax
import numpy as np
import pytest

from jaxdgp.errors import InputError
from jaxdgp.models.nn.classifier import init_variables, is_small, loops_well
from tests.support import NORMED_MODEL

OUR_NORM = str(Path(__file__).with_name("norm_model.py"))


@pytest.mark.parametrize(
    ("name", "shape", "classes", "parameters", "width"),
    [
        ("mlp", (13,), 2, 14 * 256 + 257 * 128 + 129 * 2, 128),
        ("lenet", (32, 32, 1), 10, 61_706, 84),
        # The counts in torchvision's documentation.
        ("resnet18", (224, 224, 3), 1000, 11_689_512, 512),
        ("densenet121", (29, 29, 3), 1000, 7_978_856, 1024),
    ],
)
def test_sizes_and_float32_outputs(make_model, name, shape, classes, parameters, width):
    model, _, _ = make_model(name, shape, classes, dtype="bfloat16")
    outputs, variables = jax.eval_shape(
        lambda key, x: model.init_with_output(key, x, True),
        jax.random.key(0),
        np.zeros((2, *shape), np.float32),
    )
    assert sum(leaf.size for leaf in jax.tree.leaves(variables["params"])) == parameters
    assert (outputs.features.shape, outputs.logits.shape) == ((2, width), (2, classes))
    assert {leaf.dtype.name for leaf in jax.tree.leaves((outputs, variables))} == {"float32"}


def test_weights_start_as_pytorchs_do(make_model):
    params = init_variables(*make_model("resnet18", (32, 32, 1), 1000), 0)["params"]
    kernel = np.asarray(params["backbone"]["layer2_0"]["conv1"]["kernel"])
    assert kernel.std() == pytest.approx(np.sqrt(2 / (9 * 128)), rel=0.02)
    for values in map(np.asarray, params["head"].values()):
        assert np.abs(values).max() == pytest.approx(512**-0.5, rel=0.01)
        assert values.std() == pytest.approx((3 * 512) ** -0.5, rel=0.05)


def test_weights_depend_on_the_key_alone(make_model):
    model, config, spec = make_model("mlp", (4,), hidden=(4, 4))
    first, again, other = (
        init_variables(model, config, spec, seed)["params"] for seed in (0, 0, 1)
    )
    jitted = jax.jit(lambda key: model.init(key, np.zeros((1, 4), np.float32), False))
    jax.tree.map(np.testing.assert_array_equal, first, again)
    jax.tree.map(np.testing.assert_array_equal, first, jitted(jax.random.key(0))["params"])
    layers = first["backbone"]
    assert not np.allclose(layers["fc1"]["kernel"], other["backbone"]["fc1"]["kernel"])
    assert not np.allclose(layers["fc1"]["kernel"], layers["fc2"]["kernel"])


def test_bfloat16_is_close_to_float32_and_not_the_same(make_model, each_path):
    x = np.random.default_rng(0).standard_normal((4, 32, 32, 3), np.float32)
    wide, narrow = (make_model("lenet", x.shape[1:], dtype=t) for t in ("float32", "bfloat16"))
    variables = init_variables(*wide, 0)
    expected, found = (
        jax.jit(model.apply, static_argnums=2)(variables, x, False).features
        for model, _, _ in (wide, narrow)
    )
    assert 1e-4 < np.abs(found - expected).max() / np.abs(expected).max() < 3e-2


def test_only_a_users_model_is_kept_out_of_loops_on_a_cpu(make_model):
    assert loops_well(*make_model("resnet18", (32, 32, 1))[1:])
    on_accelerator = jax.default_backend() != "cpu"
    assert loops_well(*make_model(NORMED_MODEL, (32, 32, 1))[1:]) == on_accelerator


@pytest.mark.parametrize(
    ("name", "shape", "options", "message"),
    [
        ("lenet", (13,), {}, "needs images.*model.name=mlp"),
        ("lenet", (32, 15, 1), {}, "at least 16 px.*not 32 x 15"),
        ("densenet121", (28, 28, 1), {}, "at least 29 px"),
        ("resnet18", (32, 32, 1), {"norm": "layer"}, "model.norm 'layer'.*batch, group"),
        ("mlp", (13,), {"hidden": (8, 0)}, "model.hidden"),
        ("mlp", (13,), {"dtype": "float16"}, "Did you mean 'bfloat16'"),
        ("lenet", (32, 32, 1), {"pretrained": "x.safetensors"}, "lenet reads no checkpoint"),
        ("mlp", (13,), {"neck": ("8", "wide")}, "model.neck must be whole numbers"),
        ("mlp", (13,), {"freeze": "all"}, "model.freeze 'all'.*none, norm, backbone"),
        ("resnet18", (32, 32, 2), {"pretrained": "x.safetensors"}, "grey or RGB"),
    ],
)
def test_refusals(make_model, name, shape, options, message):
    with pytest.raises(InputError, match=message):
        make_model(name, shape, **options)


def test_a_model_says_whether_it_is_small(make_model):
    names = ("auto", "lenet", "linear", "mlp", "resnet18", "densenet121", NORMED_MODEL)
    small = [name for name in names if is_small(make_model(name, (32, 32, 1))[0])]
    assert small == ["auto", "lenet", "linear", "mlp"]


def test_a_neck_is_relu_layers_whose_output_is_the_features(make_model):
    x = np.random.default_rng(0).standard_normal((5, 4), np.float32)
    made = make_model("linear", (4,), 3, neck=("6", "2"))
    variables = jax.device_get(init_variables(*made, 1))
    outputs, params = made[0].apply(variables, x, True), variables["params"]
    assert sorted(params) == ["head", "neck1", "neck2"]
    for layer in (params["neck1"], params["neck2"]):
        x = np.maximum(x @ layer["kernel"] + layer["bias"], 0)
    assert x.any()
    np.testing.assert_allclose(outputs.features, x, atol=1e-6)
    logits = x @ params["head"]["kernel"] + params["head"]["bias"]
    np.testing.assert_allclose(outputs.logits, logits, atol=1e-6)


@pytest.mark.parametrize("name", [NORMED_MODEL, OUR_NORM], ids=["linen", "ours"])
@pytest.mark.parametrize("freeze", ["none", "norm", "backbone"])
def test_what_each_freeze_holds_still(make_model, name, freeze):
    x = 3 + np.random.default_rng(0).standard_normal((6, 2, 2, 3), np.float32)
    model, *rest = make_model(name, x.shape[1:], freeze=freeze)
    variables = init_variables(model, *rest, 0)

    @jax.jit
    @functools.partial(jax.grad, has_aux=True)
    def slopes(params):
        given = {**variables, "params": params}
        outputs, changed = model.apply(given, x, True, mutable=["batch_stats"])
        return outputs.logits.var(), (outputs.logits, model.apply(given, x, False).logits, changed)

    gradient, (training, evaluating, changed) = slopes(variables["params"])
    same = jax.tree.map(np.array_equal, changed["batch_stats"], variables["batch_stats"])
    assert set(jax.tree.leaves(same)) == {freeze != "none"}
    assert np.allclose(training, evaluating, atol=1e-6) == (freeze != "none")
    moved = {bool(leaf.any()) for leaf in jax.tree.leaves(gradient["backbone"])}
    assert moved == {freeze != "backbone"}
