"""A frozen backbone alone, and the model that is left to train on its features."""

import functools
import hashlib
import json
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from ml_collections import ConfigDict

from jaxdgp import cores, registry
from jaxdgp.config.defaults import section_defaults
from jaxdgp.config.given import flatten
from jaxdgp.data.transforms.images import prepare
from jaxdgp.errors import InputError
from jaxdgp.models.nn import pretrained
from jaxdgp.models.nn.classifier import build_model, init_variables, loops_well
from jaxdgp.types import DataSpec

# A CPU is fastest with few enough images that their activations stay in its cache.
_CPU_PIXELS = 2 * 224 * 224
_ACCELERATOR_PIXELS = 128 * 224 * 224
# Batches a call, on a CPU. Each call maps its scratch memory afresh: a quarter of ResNet-50's time.
_CPU_ROUNDS = 8
_LATEST: dict[str, "Extractor"] = {}


class View(NamedTuple):
    """One random view of every image. Its randomness follows from the image's content.

    Attributes:
      name: stands for ``transform`` in the cache, so it must change whenever that does.
      number: which of that transform's views this is.
      transform: from a key and one image, as the model receives it, to another such image.
    """

    name: str
    number: int
    transform: Callable[[Array, Array], Array]


def content_keys(images: np.ndarray) -> np.ndarray:
    """``[n]`` strings of 16 bytes, equal for equal images."""
    return np.array([hashlib.sha256(image.tobytes()).digest() for image in images], "S16")


class Extractor:
    """The backbone of a ``model`` section, in evaluation mode, on this host's devices.

    Attributes:
      variables: the backbone's, on the host.
      width: the features of one image.
      batch: the images that it takes at a time. Fewer cost as much.
      digest: a hash of all that the features depend on, but for the image.
    """

    def __init__(self, config: ConfigDict, spec: DataSpec) -> None:
        model = build_model(config, spec)
        whole = jax.device_get(init_variables(model, config, spec, 0))
        self.variables = {
            collection: parts["backbone"]
            for collection, parts in whole.items()
            if "backbone" in parts
        }
        self.width: int = len(whole["params"]["neck1" if model.neck else "head"]["kernel"])
        self.digest = _digest(config, spec, self.variables)
        self.backbone, self._image = model.backbone, spec.image
        self._mesh = Mesh(np.array(jax.local_devices()), ("rows",))
        self.batch = _batch_per_device(spec) * self._mesh.size
        loops = jax.default_backend() == "cpu" and loops_well(config, spec)
        self._rounds = _CPU_ROUNDS if loops else 1
        self._programs: dict[tuple[Any, ...], Callable[..., Array]] = {}

    def features(
        self, variables: Any, images: Array, view: View | None = None, seeds: Array | None = None
    ) -> Array:
        """The pure function from a batch of stored images."""
        x = prepare(images, self._image)
        if view is not None:
            keys = jax.vmap(lambda seed: jax.random.fold_in(jax.random.key(seed[0]), seed[1]))
            x = jax.vmap(view.transform)(keys(seeds), x)
        return jnp.asarray(self.backbone.apply(variables, x, False), jnp.float32)

    def __call__(
        self,
        images: np.ndarray,
        view: View | None = None,
        advance: Callable[[int], object] = lambda count: None,
    ) -> np.ndarray:
        """The ``float32`` ``[n, width]`` features of stored images, or of a view of each.

        ``advance`` is called with the number of images of each finished part.
        """
        seeds = np.zeros((len(images), 2), np.uint32)
        if view is not None:
            seeds[:, 0], seeds[:, 1] = content_keys(images).view("<u4")[::4], view.number
        # Placed for one call only, so that training has the devices' memory to itself.
        variables = jax.device_put(self.variables, NamedSharding(self._mesh, PartitionSpec()))
        by_row = NamedSharding(self._mesh, PartitionSpec(None, "rows"))
        features = np.empty((len(images), self.width), np.float32)
        # A batch for each core beats all cores on one batch. Two keep an accelerator busy.
        threads = cores.threads() if jax.default_backend() == "cpu" else 2
        size = self.batch * min(self._rounds, math.ceil(len(images) / self.batch / threads) or 1)

        def arguments(first: int) -> Any:
            rows = first + np.arange(self._rounds * self.batch).reshape(self._rounds, -1)
            batches = [each.take(rows, 0, mode="clip") for each in (images, seeds)]
            count = math.ceil(min(size, len(images) - first) / self.batch)
            return variables, *jax.device_put(batches, by_row), count

        def compute(first: int) -> int:
            share, found = features[first : first + size], self._programs[name](*arguments(first))
            share[:] = np.asarray(found).reshape(-1, self.width)[: len(share)]
            return len(share)

        # `export` asks for full precision, where an accelerator's usual program rounds.
        name = view and view.name, jax.config.jax_default_matmul_precision  # type: ignore[attr-defined]
        if name not in self._programs and len(images):
            program = jax.jit(functools.partial(self._in_turn, view))
            self._programs[name] = program.lower(*arguments(0)).compile()
        with ThreadPoolExecutor(threads) as pool:
            for count in pool.map(compute, range(0, len(images), size)):
                advance(count)
        return features

    def _in_turn(
        self, view: View | None, variables: Any, images: Array, seeds: Array, count: Array
    ) -> Array:
        """The features of the first ``count`` of ``[rounds, batch, ...]`` images."""

        def add(at: Any, found: Array) -> Array:
            return found.at[at].set(self.features(variables, images[at], view, seeds[at]))

        empty = jnp.zeros((*images.shape[:2], self.width))
        return jax.lax.fori_loop(0, count, add, empty) if self._rounds > 1 else add(0, empty)


def _batch_per_device(spec: DataSpec) -> int:
    pixels = _CPU_PIXELS if jax.default_backend() == "cpu" else _ACCELERATOR_PIXELS
    return min(512, max(1, pixels // math.prod(spec.input_shape[:2])))


def _digest(config: ConfigDict, spec: DataSpec, variables: Any) -> str:
    # Run folders store it, so a key that is added later must not change it.
    usual = flatten(section_defaults("model", config.name))
    keys = {key: value for key, value in flatten(config).items() if value != usual.get(key)}
    keys |= {"name": config.name, "pretrained": None, "freeze": None, "neck": None}
    if registry.is_users(config.name):
        keys["name"] = hashlib.sha256(registry.source("model", config.name)).hexdigest()
    image = spec.image and (spec.image.mean, spec.image.std, spec.image.flip)
    settings = [keys, spec.stored_shape, spec.input_shape, image]
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
    for path, array in jax.tree.leaves_with_path(variables):
        digest.update(f"{jax.tree_util.keystr(path)}{array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()[:32]


def get_extractor(config: ConfigDict, spec: DataSpec) -> Extractor:
    """The extractor for a config's ``model`` section, loaded once for the runs that share it."""
    if config.pretrained is None and not registry.is_users(config.name):
        raise InputError(
            f"model.freeze=backbone would hold {config.name} at random weights. Set "
            "model.pretrained, or model.freeze=none."
        )
    keys = {key: value for key, value in flatten(config).items() if key != "neck"}
    weights = config.pretrained and pretrained.digest(config.pretrained)
    key = repr((keys, weights, registry.source("model", config.name), spec))
    if key not in _LATEST:
        _LATEST.clear()
        _LATEST[key] = Extractor(config, spec)
    return _LATEST[key]


def head_config(config: ConfigDict) -> ConfigDict:
    """The ``model`` section of what is left to train: the neck and the head, on features."""
    section = section_defaults("model", "linear")
    section.neck = config.neck
    return section
