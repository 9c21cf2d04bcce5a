"""Both paths against PyTorch in float64: values, and the gradients of every argument."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxdgp.models.nn import ops
from jaxdgp.models.nn.cpu import winograd

torch = pytest.importorskip("torch")
functional = torch.nn.functional


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def assert_close(found, expected, tolerance=2e-5):
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def assert_agrees(ours, theirs, *arguments, compare=slice(None)):
    tensors = [torch.tensor(each, dtype=torch.float64, requires_grad=True) for each in arguments]
    expected = theirs(tensors[0].permute(0, 3, 1, 2), *tensors[1:]).permute(0, 2, 3, 1)
    slope = normal(*expected.shape, seed=1)
    expected.backward(torch.tensor(slope))

    @jax.jit
    def value_and_gradients(*arguments):
        value, pull_back = jax.vjp(ours, *arguments)
        return value, pull_back(slope)

    value, gradients = value_and_gradients(*arguments)
    assert_close(value, expected.detach().numpy())
    for gradient, tensor in list(zip(gradients, tensors, strict=True))[compare]:
        assert_close(gradient, tensor.grad.numpy())


def torch_convolve(x, kernel, stride=1, padding=0):
    return functional.conv2d(x, kernel.permute(3, 2, 0, 1), None, stride, padding)


@pytest.mark.parametrize(
    ("shape", "size", "stride", "by_winograd"),
    [
        ((4, 8, 8, 3), 3, 1, True),
        ((3, 7, 10, 3), 3, 1, True),  # Tiles overhang both edges.
        ((16, 4, 3, 3), 3, 1, True),  # One tile.
        ((16, 2, 2, 3), 3, 1, True),
        ((8, 2, 5, 3), 3, 1, True),  # One side of each kind.
        ((1, 5, 6, 3), 3, 1, False),  # Too few tiles.
        ((16, 1, 1, 3), 3, 1, False),  # Only the middle tap sees the image.
        ((2, 2, 1, 3), 3, 2, False),
        ((2, 7, 8, 3), 3, 2, False),
        ((2, 9, 3, 1), 7, 2, False),
        ((2, 5, 6, 3), 1, 2, False),
    ],
)
def test_convolution(each_path, shape, size, stride, by_winograd):
    x, kernel = normal(*shape), normal(size, size, shape[-1], 5)
    options = {"stride": stride, "padding": size // 2}
    assert winograd.suits(x, kernel, **options) == by_winograd
    theirs = functools.partial(torch_convolve, **options)
    assert_agrees(functools.partial(ops.convolve, **options), theirs, x, kernel)


@pytest.mark.parametrize("shape", [(2, 7, 8, 3), (2, 1, 2, 3)])
def test_max_pooling_gives_a_tie_to_the_first_pixel(each_path, shape):
    few_values = np.round(normal(*shape)) - 3  # Negative, so that padding with zeros would show.
    assert_agrees(ops.max_pool, lambda x: functional.max_pool2d(x, 3, 2, 1), few_values)


def test_average_pooling():
    assert_agrees(ops.average_pool, lambda x: functional.avg_pool2d(x, 2), normal(2, 5, 6, 3))


def our_stages(x, *weights):
    return ops.pooled_convolutions(x, [weights[:2], weights[2:]])


def torch_stages(x, *weights):
    for kernel, bias in (weights[:2], weights[2:]):
        x = functional.max_pool2d((torch_convolve(x, kernel) + bias[:, None, None]).relu(), 2)
    return x


WEIGHTS = (normal(5, 5, 2, 3), normal(3), normal(5, 5, 3, 4), normal(4))


def test_pooled_convolutions(each_path):
    x = normal(3, 21, 24, 2)
    assert_agrees(our_stages, torch_stages, x, *WEIGHTS)
    # A plain background ties every window. Which pixel is credited is then arbitrary.
    x[:, :17] = 0.5
    assert_agrees(our_stages, torch_stages, x, *WEIGHTS, compare=slice(1, None))


def every_operation(weights, x):
    *stages, kernel = weights
    x = ops.convolve(our_stages(x, *stages), kernel, 1, 1)
    return jnp.sum(jnp.tanh(ops.convolve(ops.max_pool(x), kernel, 2, 1) / 1000))


def on_both_paths(function, *arguments):
    jitted, results = jax.jit(function), {}
    for path in ("cpu", "accelerator"):
        with ops.force_path(path):
            text = jitted.lower(*arguments).as_text()
            assert ("stablehlo.convolution" in text) == (path == "accelerator")
            results[path] = jax.tree.leaves(jitted(*arguments))
    for found, expected in zip(*results.values(), strict=True):
        assert_close(found, expected, 1e-4)


def test_the_paths_agree_under_vmap_over_runs_and_over_examples():
    weights = (*WEIGHTS, normal(3, 3, 4, 4))
    runs = [np.stack([each, each[::-1]]) for each in weights]
    per_example = jax.vmap(jax.grad(every_operation), (None, 0))
    on_both_paths(jax.vmap(per_example, (0, None)), runs, normal(2, 4, 32, 32, 2))


def test_the_paths_agree_on_the_gradient_of_a_gradient_penalty():
    def penalty(weights, x):
        return sum(jnp.sum(each**2) for each in jax.grad(every_operation)(weights, x))

    on_both_paths(jax.grad(penalty), (*WEIGHTS, normal(3, 3, 4, 4)), normal(4, 32, 32, 2))


def test_nan_is_not_lost_in_pooling(each_path):
    x = normal(1, 16, 16, 2)
    x[0, 8, 8] = np.nan
    assert np.isnan(jax.jit(ops.max_pool)(x)).any()
    assert np.isnan(jax.jit(our_stages)(x, *WEIGHTS)).any()
