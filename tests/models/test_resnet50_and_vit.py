"""What ResNet-50 and ViT read and refuse, and what can be shown of them without an accelerator."""

import json
import re

import jax
import numpy as np
import pytest

from jaxdgp.errors import InputError
from jaxdgp.models.nn import ops
from jaxdgp.models.nn.pretrained import IMAGENET, read_normalisation
from jaxdgp.training.bare_step import BareStep
from jaxdgp.workflows.benchmarks.synthetic import synthetic_setup
from tests.models.checkpoints import write_checkpoint, write_dinov2


def test_a_checkpoint_states_its_normalisation_or_gets_the_usual(tmp_path, caplog):
    source = write_checkpoint(tmp_path, {}, mean=0.5, std=(1, 2, 3))
    assert read_normalisation(source, IMAGENET) == ((0.5, 0.5, 0.5), (1, 2, 3))
    (tmp_path / "preprocessor_config.json").write_text('{"do_normalize": false}')
    assert read_normalisation(source, IMAGENET) == ((0, 0, 0), (1, 1, 1))
    timms = {"pretrained_cfg": {"mean": [0, 0, 1], "std": [2, 2, 2]}}
    (tmp_path / "config.json").write_text(json.dumps(timms))
    assert read_normalisation(source, IMAGENET) == ((0, 0, 1), (2, 2, 2))
    assert not caplog.text
    unrelated = (tmp_path / "model.safetensors").rename(tmp_path / "other.safetensors")
    assert read_normalisation(str(unrelated), IMAGENET) == IMAGENET
    assert "does not say how it normalises" in caplog.text


@pytest.mark.parametrize(
    ("name", "shape", "settings", "message"),
    [
        ("vit", (6, 20, 3), {}, "patches of 7 px.*6 x 20.*data.image_size=21"),
        ("vit", (14, 14, 3), {"model_type": "resnet"}, "has that of a resnet"),
        ("vit", (14, 14, 3), {"model_type": None}, "has none of transformers.*save_pretrained"),
        ("vit", (14, 14, 3), {"hidden_act": "relu"}, "hidden_act=relu, and only gelu"),
        ("vit", (14, 14, 3), {"image_size": [21, 14]}, "not a single number"),
        ("vit", (14, 14, 3), {"num_hidden_layers": 2}, "block1_.* is missing"),
        ("resnet50", (8, 8, 3), {"downsample_in_bottleneck": True}, "in_bottleneck=True"),
        ("resnet50", (8, 8, 3), {"architecture": "resnetaa50"}, "resnetaa50, and only resnet50"),
        ("resnet18", (8, 8, 3), {"architecture": "resnetblur18"}, "only resnet18"),
    ],
)
def test_refusals(make_model, tmp_path, name, shape, settings, message):
    with pytest.raises(InputError, match=message):
        make_model(name, shape, pretrained=write_dinov2(tmp_path, **settings))


@pytest.mark.parametrize("name", ["resnet50", "vit"])
def test_other_channels_are_refused_without_a_checkpoint_too(make_model, name):
    with pytest.raises(InputError, match="grey or RGB images, and these have 2"):
        make_model(name, (32, 32, 2))


@pytest.mark.slow
@pytest.mark.parametrize(
    # torchvision's count for ResNet-50, and timm's for ViT-S/16.
    ("name", "parameters"),
    [("resnet50", 25_557_032), ("vit", 22_050_664)],
)
def test_sizes_and_stages(make_model, name, parameters):
    model, x = make_model(name, (224, 224, 3), 1000)[0], np.zeros((1, 224, 224, 3), np.float32)
    _, variables = jax.eval_shape(
        lambda: model.init_with_output(jax.random.key(0), x, False, mutable=True)
    )
    assert sum(leaf.size for leaf in jax.tree.leaves(variables["params"])) == parameters
    assert len(variables["intermediates"]["backbone"]["stages"]) == 5


@pytest.mark.parametrize("name", ["vit", pytest.param("resnet50", marks=pytest.mark.slow)])
def test_the_step_lowers_for_cuda_and_tpu_in_bfloat16(tmp_path, name):
    keys = {"model.dtype": "bfloat16", "model.freeze": "norm", "model.neck": (4,)}
    keys["model.pretrained"] = write_dinov2(tmp_path) if name == "vit" else None
    with ops.force_path("accelerator"):
        step = BareStep(synthetic_setup(name, "erm", keys, size=224, per_domain=20))
        export = jax.export.export(step.group.program.run, platforms=("cuda", "tpu"))
        exported = export(*step.arguments())
    text = exported.mlir_module()
    products = re.findall(r"stablehlo\.(?:convolution|dot_general).*-> tensor<[\dx]+(\w+)>", text)
    # Resizing, the positions, the neck and the head are float32.
    assert products.count("bf16") > products.count("f32")
    assert "callback" not in text
    assert "bfloat16" not in {array.dtype.name for array in exported.out_avals}
