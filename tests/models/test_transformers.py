"""ResNet-50 and ViT against transformers, which is given pixels normalised by hand."""

import dataclasses
import json
import operator
from pathlib import Path

import jax
import numpy as np
import optax
import pytest
from PIL import Image

import jaxdgp
from jaxdgp.config.defaults import section_defaults
from jaxdgp.config.run import resolve
from jaxdgp.data.transforms.images import prepare
from jaxdgp.models.nn import pretrained
from jaxdgp.models.nn.classifier import build_model, init_variables
from jaxdgp.training.run_state import RunState
from jaxdgp.types import DataSpec, ImageFormat
from tests.models.checkpoints import write_checkpoint
from tests.support import make_setup

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

HALF = ((0.5,) * 3, (0.5,) * 3)
TINY = {"hidden_size": 12, "num_hidden_layers": 2, "num_attention_heads": 3}
TINY |= {"patch_size": 4, "image_size": 16, "layer_norm_eps": 0.01, "num_labels": 3}


def ours(name, source, images, classes=3):
    """Outputs under a dataset's normalisation that is no checkpoint's, and with none at hand."""
    image = ImageFormat(mean=(0.1,), std=(0.7,))
    spec = DataSpec(
        stored_shape=images.shape[1:],
        image=image,
        num_classes=classes,
        num_sources=2,
        has_objects=False,
    )
    config = section_defaults("model", name)
    without = build_model(config, spec)
    config.pretrained = str(source)
    variables = init_variables(build_model(config, spec), config, spec, 0)
    return jax.jit(lambda v, x: without.apply(v, prepare(x, image), False))(variables, images)


def pixels(images, colours):
    normalised = (images / 255 - np.array(colours[0])) / np.array(colours[1])
    return torch.from_numpy(normalised.astype(np.float32)).permute(0, 3, 1, 2)


@torch.no_grad()
def their_features(model, images, colours):
    options = {"interpolate_pos_encoding": True} if model.config.model_type == "vit" else {}
    outputs = model.base_model.eval()(pixels(images, colours), **options)
    if model.config.model_type == "resnet":
        return outputs.pooler_output.flatten(1).numpy()
    return outputs.last_hidden_state[:, 0].numpy()


@torch.no_grad()
def save_random(model, folder, colours):
    """Zeros and ones, as biases and norms start, would hide a mix-up of their tensors."""
    for name, tensor in model.state_dict().items():
        if tensor.ndim == 1:
            tensor.uniform_(0.5, 1.0).sub_(0.75 * name.endswith(("bias", "mean")))
    model.save_pretrained(folder)
    stated = {"image_mean": colours[0], "image_std": colours[1]}
    (folder / "preprocessor_config.json").write_text(json.dumps(stated))
    return model.eval()


@pytest.mark.parametrize(
    ("family", "shape"),
    [
        ("ViTForImageClassification", (16, 16, 3)),
        ("ViTModel", (30, 22, 1)),
        ("Dinov2Model", (12, 8, 3)),
    ],
)
def test_a_tiny_vit_gives_the_class_token(tmp_path, family, shape):
    torch.manual_seed(0)
    kind, colours = getattr(transformers, family), ((0.2, 0.4, 0.6), (0.3, 0.2, 0.5))
    sizes = {"intermediate_size": 20} if "ViT" in family else {"mlp_ratio": 2}
    model = kind(kind.config_class(**TINY, **sizes, initializer_range=0.3))
    save_random(model, tmp_path, colours)
    images = np.random.default_rng(0).integers(0, 256, (3, *shape), np.uint8)
    found, expected = ours("vit", tmp_path, images), their_features(model, images, colours)
    assert np.abs(expected[0] - expected[1]).max() > 0.05
    np.testing.assert_allclose(found.features, expected, rtol=0, atol=1e-5)
    if "Classification" in family:
        logits = model(pixels(images, colours)).logits.detach()
        np.testing.assert_allclose(found.logits, logits, rtol=0, atol=1e-5)


@pytest.mark.slow
def test_a_random_resnet50_takes_grey_images(tmp_path):
    torch.manual_seed(0)
    model = save_random(transformers.ResNetModel(transformers.ResNetConfig()), tmp_path, HALF)
    images = np.random.default_rng(0).integers(0, 256, (2, 40, 33, 1), np.uint8)
    found, expected = ours("resnet50", tmp_path, images), their_features(model, images, HALF)
    assert np.abs(expected[0] - expected[1]).max() > 0.01
    np.testing.assert_allclose(found.features, expected, rtol=0, atol=1e-4)


def timms_resnet50():
    """timm's weights in transformers' network. Both list their tensors in the order of use."""
    from safetensors.torch import load_file

    stored = load_file(pretrained.find_weights("timm/resnet50.a1_in1k"))
    model, layers = transformers.ResNetModel(transformers.ResNetConfig()), ["conv1", "bn1"]
    for stage, blocks in enumerate((3, 4, 6, 3), 1):
        for block in range(blocks):
            parts = ["downsample.0", "downsample.1"] * (block == 0)
            parts += ["conv1", "bn1", "conv2", "bn2", "conv3", "bn3"]
            layers += [f"layer{stage}.{block}.{part}" for part in parts]
    kinds = torch.nn.Conv2d | torch.nn.BatchNorm2d
    modules = [module for module in model.modules() if isinstance(module, kinds)]
    for layer, module in zip(layers, modules, strict=True):
        module.load_state_dict({name: stored[f"{layer}.{name}"] for name in module.state_dict()})
    return model


@pytest.fixture
def pacs_folder(data_dir):
    if not (data_dir / "PACS").is_dir():
        pytest.skip("needs PACS; see docs/datasets.md")
    return data_dir / "PACS"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "source", "colours", "size"),
    [
        ("resnet50", "timm/resnet50.a1_in1k", pretrained.IMAGENET, 224),
        ("resnet50", "microsoft/resnet-50", pretrained.IMAGENET, 224),
        ("vit", "facebook/dinov2-small", pretrained.IMAGENET, 224),
        ("vit", "google/vit-base-patch16-224", HALF, 224),
        ("vit", "google/vit-base-patch16-224", HALF, 128),
    ],
)
def test_real_weights_give_the_same_features_of_real_images(
    pacs_folder, name, source, colours, size
):
    found = [min(domain.glob("dog/*")) for domain in sorted(pacs_folder.iterdir())]
    images = np.stack([Image.open(file).convert("RGB").resize((size, size)) for file in found])
    is_timms = source.startswith("timm")
    model = timms_resnet50() if is_timms else transformers.AutoModel.from_pretrained(source)
    features, expected = ours(name, source, images).features, their_features(model, images, colours)
    print(source, size, "largest error", np.abs(features - expected).max(), "of", expected.max())
    np.testing.assert_allclose(features, expected, rtol=0, atol=1e-4)


@pytest.mark.slow
@pytest.mark.usefixtures("pacs_folder")
def test_ten_steps_of_pacs_follow_a_pytorch_twin(tmp_path):
    """Adam magnifies rounding until any two float32 runs part. So each step starts at the twin's
    weights, which are in float64, and only the optimiser's memory is our own."""
    keys = {"train.steps": 10, "train.validate_every": 10, "train.augment": "none"}
    keys |= {"train.batch_size": 2, "data.per_domain": 100}
    setup = make_setup(resolve(jaxdgp.get_config("pacs", keys)))
    run = RunState(setup)
    state, epoch, step = run.state, run.sample_epoch(), jax.jit(run.update().__call__)
    # In evaluation mode batch norm is frozen, and this network has no dropout.
    twin, head = timms_resnet50().eval().double(), torch.nn.Linear(2048, 7).double()
    optimiser = torch.optim.Adam([*twin.parameters(), *head.parameters()], lr=5e-5)

    def twins_weights():
        named = twin.state_dict() | head.state_dict(prefix="fc.")
        tensors = {name: each.float().numpy() for name, each in named.items()}
        file = Path(write_checkpoint(tmp_path, tensors), "model.safetensors")
        return pretrained.with_weights(state.variables(), file, setup.model.backbone)[0]["params"]

    def distance(one, other):
        return float(optax.tree.norm(optax.tree.sub(one, other)))

    before, losses, moves = twins_weights(), [], []
    for index in range(10):
        batch = jax.tree.map(operator.itemgetter(index), epoch)
        rows = setup.rows[batch.inputs.ravel()]
        images = setup.dataset.take(rows)
        batch = dataclasses.replace(batch, inputs=images.reshape(2, -1, *images.shape[1:]))
        state = state._replace(params=state.params | {"model": before})
        state, metrics = step(state, batch, setup.numbers(0))
        optimiser.zero_grad()
        logits = head(twin(pixels(images, pretrained.IMAGENET).double()).pooler_output.flatten(1))
        labels = torch.tensor(setup.dataset.labels[rows]).long()
        (loss := torch.nn.functional.cross_entropy(logits, labels)).backward()
        optimiser.step()
        after = twins_weights()
        losses.append(abs(float(metrics["loss"]) - loss.item()))
        moves.append(distance(state.params["model"], after) / distance(before, after))
        before = after
    print("errors of the loss", losses, "and of a step, as a share of its length", moves)
    assert max(losses) < 1e-5
    assert max(moves) < 0.05
