"""A backbone, a neck and a linear head: the one shape of model that training and prediction know.

A backbone is a Linen or an NNX module from inputs to features. It may also have:

- ``small = True``: one run leaves an accelerator idle, so many train at once.
- ``checkpoint_name(name)``: its own name for a tensor of ``model.pretrained``, or None for one that
  it has no use for. The head's tensors are ``head.weight`` and ``head.bias``.

Image models sow the outputs of their stem and of their four stages as ``intermediates/stages``.
"""

import functools
import inspect
import logging
from pathlib import Path
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.errors import ModifyScopeVariableError
from jax import Array
from ml_collections import ConfigDict

from jaxdgp import registry
from jaxdgp.errors import InputError, require_choice
from jaxdgp.models.nn import initialisers, pretrained
from jaxdgp.models.nn.layers import Dense, running_statistics
from jaxdgp.types import DataSpec

_LOG = logging.getLogger(__name__)


class Outputs(NamedTuple):
    """A model's ``features`` ``[..., width]`` and ``logits`` ``[..., classes]``, both float32."""

    features: Array
    logits: Array


class Classifier(nn.Module):
    """Any backbone under float32 ReLU layers of the widths ``neck``, and a linear head."""

    backbone: nn.Module
    num_classes: int
    neck: tuple[int, ...] = ()
    freeze: str = "none"

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Outputs:
        if self.freeze == "backbone":
            features = jax.lax.stop_gradient(self.backbone(x, False))
        elif self.freeze == "norm" and not self.is_initializing():
            with running_statistics():
                features = self.backbone(x, train)
        else:
            features = self.backbone(x, train)
        features = features.astype(jnp.float32)
        for index, width in enumerate(self.neck, 1):
            features = nn.relu(Dense(width, name=f"neck{index}")(features))
        return Outputs(features, Dense(self.num_classes, name="head")(features))


def build_model(config: ConfigDict, spec: DataSpec) -> Classifier:
    """The model that the ``model`` section describes. Every check on it happens here."""
    require_choice("model.dtype", config.dtype, ("float32", "bfloat16"))
    require_choice("model.freeze", config.freeze, ("none", "norm", "backbone"))
    if not all(str(width).isdecimal() and int(width) > 0 for width in config.neck):
        raise InputError(
            f"model.neck must be whole numbers above 0, as 256,128, not {tuple(config.neck)}."
        )
    neck = tuple(map(int, config.neck))
    model = Classifier(_build_backbone(config, spec), spec.num_classes, neck, config.freeze)
    if config.pretrained is not None:
        _check_pretrained(model, config, spec)
    if config.freeze == "norm" and registry.is_users(config.name):
        _check_frozen_norm(model, config, spec)
    return model


def _build_backbone(config: ConfigDict, spec: DataSpec) -> nn.Module:
    build = functools.partial(registry.load("model", config.name).build, config, spec)
    takes_rngs = "rngs" in inspect.signature(build).parameters
    if not takes_rngs and isinstance(backbone := build(), nn.Module):
        return backbone
    # Importing NNX is slow, and most runs have no use for it.
    from jaxdgp.models.nn.from_nnx import as_linen

    make = (lambda rngs: build(rngs=rngs)) if takes_rngs else (lambda rngs: backbone)
    wrapped = as_linen(make, config.name, frozen_norm=config.freeze == "norm")
    if not takes_rngs:
        _warn_once(
            f"Every seed of {registry.short_name(config.name)} starts from the same weights. To "
            "draw them from the run's seed, define build(config, spec, rngs)."
        )
    return wrapped


@functools.cache
def _warn_once(message: str) -> None:
    _LOG.warning(message)


def _shapes(model: Classifier, shape: tuple[int, ...]) -> Any:
    return jax.eval_shape(lambda: model.init(jax.random.key(0), jnp.zeros((1, *shape)), False))


def _check_frozen_norm(model: Classifier, config: ConfigDict, spec: DataSpec) -> None:
    def train(variables: Any) -> Any:
        x = jnp.zeros((2, *spec.input_shape))
        return model.apply(variables, x, True, rngs={"dropout": jax.random.key(0)})

    try:
        jax.eval_shape(train, _shapes(model, spec.input_shape))
    except ModifyScopeVariableError:
        raise InputError(
            f"model.freeze=norm cannot stop {registry.short_name(config.name)} from updating its "
            "statistics. Use Flax's own BatchNorm, and in NNX call it without "
            "use_running_average; or set model.freeze=none."
        ) from None


def _check_pretrained(model: Classifier, config: ConfigDict, spec: DataSpec) -> None:
    if getattr(model.backbone, "checkpoint_name", None) is None:
        raise InputError(
            f"The model {registry.short_name(config.name)} reads no checkpoint. Set "
            "model.pretrained=None, or choose a model that does; see docs/models.md."
        )
    if spec.image is not None and spec.input_shape[-1] not in (1, 3):
        raise InputError(
            f"Pretrained weights take grey or RGB images, and these have {spec.input_shape[-1]} "
            "channels. Set model.pretrained=None."
        )
    file = pretrained.find_weights(config.pretrained)
    if not registry.is_users(config.name):
        # timm has many variants with the very same tensors, such as resnetaa50.
        pretrained.require_settings(config.pretrained, {"architecture": config.name})
    _check_fit(model, spec.input_shape, file, file.stat().st_mtime_ns)


@functools.lru_cache(maxsize=8)  # A study asks once for each of its runs.
def _check_fit(model: Classifier, shape: tuple[int, ...], file: Path, version: int) -> None:
    _, left_out = pretrained.with_weights(_shapes(model, shape), file, model.backbone)
    if any(name.endswith("running_mean") for name in left_out):
        _LOG.warning(
            "With model.norm=group, weights that were trained with batch norm are only a starting "
            "point: their running statistics are left out."
        )


def init_variables(
    model: Classifier, config: ConfigDict, spec: DataSpec, seed: int, siblings: tuple[int, ...] = ()
) -> dict[str, Any]:
    """A new model's ``params``, and any ``batch_stats`` and ``constants``; pretrained if asked.

    ``siblings`` are the seeds of all models that start with it. They change no weight.
    """
    if recipes := _recipes(model, spec.input_shape) if _is_plain(model, config) else None:
        leaves, structure = jax.tree.flatten(recipes, _is_recipe)
        seeds = _seeds_of_parameters(model, spec.input_shape, siblings or (seed,))[seed]
        rngs = map(np.random.default_rng, seeds)
        drawn = [each.draw(rng, each.value.shape) for each, rng in zip(leaves, rngs, strict=True)]
        variables = jax.tree.unflatten(structure, drawn)
    else:
        example = jax.ShapeDtypeStruct((1, *spec.input_shape), jnp.float32)
        variables = dict(model.lazy_init(jax.random.key(np.uint32(seed)), example, False))
    if config.pretrained is not None:
        file = pretrained.find_weights(config.pretrained)
        variables, _ = pretrained.with_weights(variables, file, model.backbone)
    elif config.freeze == "norm" and "batch_stats" in variables:
        _warn_once(
            "With model.freeze=norm and no model.pretrained, batch norm keeps the statistics that "
            "it starts with. To train from random weights, set model.freeze=none."
        )
    return variables if recipes else jax.device_put(variables)


def _is_plain(model: Classifier, config: ConfigDict) -> bool:
    """Whether it is small and built in. Tracing such a model would take as long as training it."""
    return is_small(model) and not registry.is_users(config.name)


@functools.lru_cache(maxsize=8)
def _recipes(model: Classifier, shape: tuple[int, ...]) -> Any:
    """Its variables, if all are drawn by our initialisers."""
    with initialisers.as_recipes():
        found = _shapes(model, shape)
    return found if all(map(_is_recipe, jax.tree.leaves(found, _is_recipe))) else None


@functools.lru_cache(maxsize=8)
def _seeds_of_parameters(
    model: Classifier, shape: tuple[int, ...], seeds: tuple[int, ...]
) -> dict[int, np.ndarray]:
    found = _derive_seeds(model, shape, np.resize(np.array(seeds, "u4"), -(-len(seeds) // 64) * 64))
    return dict(zip(seeds, np.asarray(found), strict=False))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _derive_seeds(model: Classifier, shape: tuple[int, ...], seeds: Array) -> Array:
    def of_model(seed: Array) -> Array:
        with initialisers.as_recipes():
            found = model.init(jax.random.key(seed), jnp.zeros((1, *shape)), False)
        return jnp.stack([each.seed for each in jax.tree.leaves(found, _is_recipe)])

    return jax.vmap(of_model)(seeds)


def _is_recipe(leaf: Any) -> bool:
    return isinstance(leaf, initialisers.Recipe)


def is_linear(model: Classifier, config: ConfigDict, spec: DataSpec) -> bool:
    """Whether the head is its only layer."""
    recipes = _is_plain(model, config) and _recipes(model, spec.input_shape)
    return set((recipes or _shapes(model, spec.input_shape))["params"]) == {"head"}


def is_small(model: Classifier) -> bool:
    """Whether one run of the model leaves an accelerator idle."""
    return bool(getattr(model.backbone, "small", False))


def convolves(model: Classifier, spec: DataSpec) -> bool:
    """Whether it has kernels over an image, as a convolutional network or a transformer does."""
    return any(leaf.ndim > 2 for leaf in jax.tree.leaves(_shapes(model, spec.input_shape)))


def loops_well(config: ConfigDict, spec: DataSpec) -> bool:
    """Whether a step is as fast inside a `jax.lax` loop as on its own.

    On a CPU, XLA's own convolutions are not. Only a user's model can hold one.
    """
    return jax.default_backend() != "cpu" or not registry.is_users(config.name)
