"""Networks and their preprocessing in onnxruntime, against JAX, Pillow and Python's own text."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image

from jaxdgp import registry
from jaxdgp.config.defaults import section_defaults
from jaxdgp.data.tabular.kinds import spelling
from jaxdgp.errors import InputError
from jaxdgp.models.nn.classifier import build_model
from jaxdgp.types import DataSpec, ImageFormat

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
from jaxdgp.export.graph import Graph  # noqa: E402
from jaxdgp.export.images import add_image  # noqa: E402
from jaxdgp.export.network import add_network  # noqa: E402
from jaxdgp.export.spellings import category_pattern  # noqa: E402

SLOW = pytest.mark.slow
MODELS = [
    ("linear", {"neck": (5,)}),
    ("mlp", {}),
    ("lenet", {}),
    pytest.param("resnet18", {}, marks=SLOW),
    pytest.param("resnet18", {"norm": "group"}, marks=SLOW),
    pytest.param("resnet50", {}, marks=SLOW),
    pytest.param("densenet121", {}, marks=SLOW),
    pytest.param("vit", {}, marks=SLOW),
]


def run(graph, output, **feed):
    """The value of any of a graph's nodes."""
    whole = Graph()
    whole.proto.CopyFrom(graph.proto)
    whole.proto.initializer.append(onnx.numpy_helper.from_array(np.zeros((1, 2), "f4"), "unused"))
    model = whole.finish("unused", 2, {})
    model.graph.output.add().name = output
    return onnxruntime.InferenceSession(model.SerializeToString()).run([output], feed)[0]


def assert_same(function, shape):
    graph = Graph()
    output = add_network(graph, graph.input("x", np.float32, shape), shape, function)
    x = np.random.default_rng(0).standard_normal((3, *shape), np.float32)
    wanted = np.asarray(jax.jit(function)(x))
    assert np.ptp(wanted, axis=0).max() > 3e-3 * np.abs(wanted).max()
    for rows in (1, 3):
        found = run(graph, output, x=x[:rows])
        np.testing.assert_allclose(found, wanted[:rows], atol=3e-5 * np.abs(wanted).max())


def random_variables(model, shape):
    """No weight is 0 or 1, so that no layer can be left out unnoticed."""
    rng = np.random.default_rng(0)

    def draw(path, leaf):
        name, values = path[-1].key, rng.standard_normal(leaf.shape, np.float32)
        if name in ("var", "std", "scale", "epsilon", "head_scales"):
            return 0.7 + np.abs(values) / 5
        return values / np.float32(np.prod(leaf.shape[:-1]) ** 0.5 if name == "kernel" else 10)

    shapes = jax.eval_shape(lambda: model.init(jax.random.key(0), jnp.zeros((1, *shape)), False))
    return jax.tree.map_with_path(draw, shapes)


@pytest.mark.parametrize(("name", "options"), MODELS)
def test_a_built_in_model(name, options):
    config, shape = section_defaults("model", name), (33, 36, 3)
    config.update(options)
    spec = DataSpec(
        stored_shape=shape, image=ImageFormat(), num_classes=4, num_sources=2, has_objects=False
    )
    model = build_model(config, spec)
    variables = random_variables(model, shape)
    assert_same(lambda x: model.apply(variables, x, False).logits, shape)


def test_no_built_in_model_goes_untried():
    tried = {getattr(each, "values", each)[0] for each in MODELS}
    in_test_command = {"auto", "trees", "count_table"}
    assert tried | in_test_command == set(registry.built_in("model"))


class Assorted(nn.Module):
    """Layers that a user's model may have, and no built-in one does."""

    @nn.compact
    def __call__(self, x, train):
        x = nn.Conv(6, (3, 2), (2, 1), kernel_dilation=(1, 2), feature_group_count=3)(x)
        x = nn.avg_pool(nn.gelu(x), (3, 3), (2, 2), "SAME")
        x = nn.max_pool(jnp.pad(nn.silu(x), ((0, 0), (1, 0), (0, 2), (0, 0))), (2, 2))
        x = nn.LayerNorm()(x.reshape(len(x), -1, 6))
        x = nn.Conv(6, (2,))(x + nn.MultiHeadDotProductAttention(2)(x))
        first, second = jnp.split(x[:, 1::2], 2, -1)
        x = nn.elu(first) * nn.softplus(second) + nn.leaky_relu(x[:, -1:][..., np.array([4, 0, 0])])
        return nn.gelu(x.max(1) + x.var(1), approximate=False) ** 3


def test_the_layers_of_a_users_model():
    variables = random_variables(Assorted(), (9, 8, 3))
    assert_same(lambda x: Assorted().apply(variables, x, False), (9, 8, 3))


@pytest.mark.parametrize(
    ("function", "message"),
    [(lambda x: jnp.sort(x), "`sort`, which"), (lambda x: x[:2], "across the rows")],
)
def test_what_cannot_be_exported_is_named(function, message):
    with pytest.raises(InputError, match=message):
        add_network(Graph(), "x", (4,), function)


@pytest.mark.parametrize(
    "given", [(16, 12), (97, 131), (5, 7), (16, 40), (22, 15), (23, 15), (17, 5)]
)
def test_images_are_stretched_as_pillow_stretches_them(given):
    images = np.random.default_rng(0).integers(0, 256, (2, *given, 3), np.uint8)
    wanted = [Image.fromarray(each).resize((12, 16), Image.Resampling.BILINEAR) for each in images]
    graph = Graph()
    np.testing.assert_array_equal(run(graph, add_image(graph, (16, 12, 3)), image=images), wanted)


def test_a_category_matches_the_cells_that_are_spelt_as_it():
    cells = ["Male", " MALE ", "male.", "female", "2", "2.0", "2.", "2.5", "20", "-2", "a+b", "aab"]
    cells += ["Straße", "STRASSE", "caf\u00e9", "cafe\u0301", "cafe", "ST-T  wave", "st-t\twave"]
    cells += [
        "\ufb01ne",
        "Fine",
        "\uff21\uff11",
        "a1",
        "Львів",
        "Львів".upper(),
        "(x)",
        ".",
        "x",
        "n.d.",
    ]
    for level in sorted(set(map(spelling, cells))):
        graph = Graph()
        cell = graph.input("cell", object, [1])
        match = graph("RegexFullMatch", cell, pattern=category_pattern(level))
        found = run(graph, match, cell=np.array(cells, object)[:, None])[:, 0]
        assert found.tolist() == [spelling(each) == level for each in cells], level
