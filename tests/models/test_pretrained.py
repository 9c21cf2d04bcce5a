import hashlib
import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

from jaxdgp.errors import InputError
from jaxdgp.models.nn import pretrained
from jaxdgp.models.nn.classifier import init_variables
from jaxdgp.models.nn.pretrained import digest
from tests.support import resnet_tensors

safetensors = pytest.importorskip("safetensors.numpy")


@pytest.fixture(scope="module")
def tensors():
    return resnet_tensors()


def save(folder, tensors):
    safetensors.save_file(tensors, folder / "model.safetensors")
    return str(folder / "model.safetensors")


def test_a_file_fills_the_backbone_and_a_head_of_the_same_size(make_model, tensors, tmp_path):
    file = save(tmp_path, tensors)
    loaded = init_variables(*make_model("resnet18", (8, 8, 3), 3, pretrained=file), 0)
    kernel = np.asarray(loaded["params"]["backbone"]["layer2_0"]["conv1"]["kernel"])
    assert kernel[0, 2, 5, 100] == tensors["layer2.0.conv1.weight"][100, 5, 0, 2]
    variance = loaded["batch_stats"]["backbone"]["layer3_0"]["downsample_1"]["var"]
    np.testing.assert_array_equal(variance, tensors["layer3.0.downsample.1.running_var"])
    np.testing.assert_array_equal(loaded["params"]["head"]["kernel"], tensors["fc.weight"].T)
    assert {leaf.dtype.name for leaf in jax.tree.leaves(loaded)} == {"float32"}


def test_grey_images_group_norm_and_other_classes(make_model, tensors, tmp_path, caplog):
    save(tmp_path, tensors)
    model = make_model("resnet18", (8, 8, 1), 2, pretrained=str(tmp_path), norm="group")
    assert "running statistics are left out" in caplog.text
    params = init_variables(*model, 0)["params"]
    kernel = np.asarray(params["backbone"]["conv1"]["kernel"])
    assert kernel[1, 4, 0, 9] == pytest.approx(tensors["conv1.weight"][9, :, 1, 4].sum())
    assert np.abs(params["head"]["kernel"]).max() <= 512**-0.5


def test_weights_of_another_architecture_are_refused(make_model, tensors, tmp_path):
    changed = {name: value for name, value in tensors.items() if name != "bn1.bias"}
    changed |= {"layer1.0.bn1.weight": np.ones(3, "f"), "layer1.2.bn1.bias": np.ones(64, "f")}
    with pytest.raises(InputError) as error:
        make_model("resnet18", (8, 8, 3), pretrained=save(tmp_path, changed))
    for fault in ("bn1_bias is missing", "is (3,), not (64,)", "layer1_2_bn1_bias has no place"):
        assert fault in str(error.value)


def test_a_missing_or_damaged_file_is_refused(make_model, tmp_path):
    with pytest.raises(InputError, match="there is no file weights/mine"):
        make_model("resnet18", (8, 8, 3), pretrained="weights/mine.safetensors")
    file = Path(save(tmp_path, {"conv1.weight": np.ones(100, "f")}))
    file.write_bytes(file.read_bytes()[:-10])
    with pytest.raises(InputError, match="not a whole safetensors file"):
        make_model("resnet18", (8, 8, 3), pretrained=str(file))


def test_a_failed_download_is_an_error_and_no_random_start(make_model, monkeypatch):
    def refuse(name, file):
        raise OSError("403 Forbidden\nmore")

    monkeypatch.setattr(pytest.importorskip("huggingface_hub"), "hf_hub_download", refuse)
    with pytest.raises(InputError, match=r"cannot fetch owner/name.*\(403 Forbidden\).*by hand"):
        make_model("resnet18", (8, 8, 3), pretrained="owner/name")


def test_a_file_that_the_hub_lacks_is_absent_and_one_out_of_reach_is_an_error(monkeypatch):
    hub = pytest.importorskip("huggingface_hub")

    def fetch(name, file):
        is_offline = name == "owner/offline"
        raise (hub.errors.LocalEntryNotFoundError if is_offline else hub.errors.EntryNotFoundError)(
            "No"
        )

    monkeypatch.setattr(hub, "hf_hub_download", fetch)
    assert pretrained.read_normalisation("owner/bare", pretrained.IMAGENET) == pretrained.IMAGENET
    with pytest.raises(InputError, match="cannot fetch"):
        pretrained.read_settings("owner/offline")
    with pytest.raises(InputError, match=r"has no model\.safetensors"):
        pretrained.find_weights("owner/bare")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "source"), [("resnet18", "timm/resnet18.a1_in1k"), ("densenet121", None)]
)
def test_logits_are_torchvisions(make_model, each_path, tmp_path, name, source):
    """Set TORCHVISION_PYTHON where torchvision and safetensors are in another environment."""
    python = os.environ.get("TORCHVISION_PYTHON", sys.executable)
    if subprocess.run([python, "-c", "import torchvision"], capture_output=True).returncode:
        pytest.skip("needs torchvision; see this test's docstring")
    weights = tmp_path / "random.safetensors"
    if source:
        weights = pytest.importorskip("huggingface_hub").hf_hub_download(
            source, "model.safetensors"
        )
    script = Path(__file__).with_name("torchvision_logits.py")
    subprocess.run([python, script, name, weights, tmp_path / "expected.npz"], check=True)
    expected = np.load(tmp_path / "expected.npz")
    for colours in ("rgb", "grey"):
        images, logits = expected[colours], expected[f"{colours}_logits"]
        made = make_model(name, images.shape[1:], 1000, pretrained=source or str(weights))
        variables = init_variables(*made, 0)
        found = jax.jit(made[0].apply, static_argnums=2)(variables, images, False).logits
        assert np.abs(logits[0] - logits[1]).max() > 0.05, "the logits must depend on the image"
        print(name, each_path, colours, "largest error", np.abs(found - logits).max())
        np.testing.assert_allclose(found, logits, rtol=0, atol=1e-3)


def test_a_neck_leaves_the_files_head_out(make_model, tensors, tmp_path):
    made = make_model("resnet18", (8, 8, 3), 3, pretrained=save(tmp_path, tensors), neck=(512,))
    params = init_variables(*made, 0)["params"]
    assert max(np.abs(values).max() for values in params["head"].values()) <= 512**-0.5
    np.testing.assert_array_equal(params["backbone"]["bn1"]["bias"], tensors["bn1.bias"])


def test_the_digest_follows_the_content_and_not_the_place(tmp_path):
    here, there = tmp_path / "here", tmp_path / "there"
    for folder in (here, there):
        folder.mkdir()
        file = save(folder, {"weight": np.ones(3, "f")})
    assert digest(file) == hashlib.sha256(Path(file).read_bytes()).hexdigest()
    assert digest(str(here)) == digest(str(there))
    save(there, {"weight": np.zeros(3, "f")})
    seen = {digest(str(here)), digest(str(there))}
    (here / "preprocessor_config.json").write_text("{}")
    assert len(seen | {digest(str(here))}) == 3
