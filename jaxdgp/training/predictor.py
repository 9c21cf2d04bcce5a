"""Runs a model over many rows, in batches of one size that are spread over all devices."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from ml_collections import ConfigDict

from jaxdgp.data.transforms.images import augment, prepare
from jaxdgp.models.nn.classifier import build_model, loops_well
from jaxdgp.training.run_setup import RunSetup, model_signature
from jaxdgp.training.runtime.mesh import ROWS, for_one_call, in_order, make_mesh, place, sharding
from jaxdgp.types import VAL, DataSpec

# Not a power of two: with examples on the last axis, such strides collide in a CPU's cache.
_CPU_PIXELS = 200 * 32 * 32
_ACCELERATOR_PIXELS = 2**23
_BATCHES_PER_DISPATCH = 5
_RESIDENT_MB = 64
_Read = Callable[[np.ndarray], np.ndarray]
# ``[batches, rows, ...]`` inputs, their positions among the rows, and how many batches count.
_Stretch = tuple[Array, np.ndarray, np.int32]
_PREDICTORS: dict[str, "Predictor"] = {}


class Predictor:
    """A model in evaluation mode: batch norm uses its running statistics.

    Attributes:
      batch: the rows that it takes at a time. Fewer cost as much.
    """

    def __init__(self, config: ConfigDict, spec: DataSpec) -> None:
        # The variables are given, so the weights that training started from need not be at hand.
        self.model = build_model(ConfigDict({**config, "pretrained": None}), spec)
        self._image = spec.image
        self._mesh = make_mesh(1, jax.device_count())
        on_cpu = jax.default_backend() == "cpu"
        pixels = _CPU_PIXELS if on_cpu else _ACCELERATOR_PIXELS
        per_device = min(256 if on_cpu else 512, max(8, pixels // math.prod(spec.input_shape[:-1])))
        self.batch = per_device * self._mesh.size
        # A CPU's batches are small enough for its cache, and too short to hide a dispatch.
        self._room = _BATCHES_PER_DISPATCH if on_cpu and loops_well(config, spec) else 1
        self._apply = jax.jit(
            self._batches, static_argnums=(4, 5), out_shardings=sharding(self._mesh)
        )

    def _batches(
        self,
        variables: Any,
        inputs: Array,
        views: Array | None,
        count: Array,
        layer: str,
        many: bool,
    ) -> Array:
        """The outputs of the first ``count`` of ``[batches, rows, ...]`` inputs."""

        @jax.jit
        def forward(at: Array) -> Array:
            def of_model(variables: Any) -> Array:
                own = None if views is None else views[at]
                return getattr(self.forward(variables, inputs[at], own), layer)

            return jax.vmap(of_model, out_axes=1)(variables) if many else of_model(variables)

        first = jnp.zeros((), jnp.int32)
        if self._room == 1:
            return forward(first)[None]
        empty = jnp.zeros((self._room, *jax.eval_shape(forward, first).shape))
        return jax.lax.fori_loop(first, count, lambda at, all: all.at[at].set(forward(at)), empty)

    def forward(self, variables: Any, inputs: Array, views: Array | None = None) -> Any:
        """The pure function from a batch of stored inputs."""
        inputs = prepare(inputs, self._image)
        if views is not None and self._image is not None:
            flip = self._image.flip
            keys = jax.vmap(jax.random.key)(views)
            inputs = jax.vmap(lambda key, image: augment(key, image, flip=flip))(keys, inputs)
        return self.model.apply(variables, inputs, False)

    def __call__(
        self,
        variables: Any,
        read: _Read,
        rows: np.ndarray,
        layer: str = "logits",
        augmented: bool = False,
    ) -> np.ndarray:
        """The ``logits`` or ``features`` of ``rows``, of which there is at least one.

        Args:
          variables: the model's, on the host. A list of several gives ``[rows, models, width]``.
          read: gives the stored inputs of some rows. A host reads only its own share.
          rows: the indices to pass to ``read``.
          layer: which output to return.
          augmented: whether to take a random view of each image. A position in ``rows`` always
            gets the same view, so that epochs and methods are compared on equal terms.
        """
        return self.on_stretches(variables, self.stretches(read, rows), len(rows), layer, augmented)

    def stretches(self, read: _Read, rows: np.ndarray) -> Iterator[_Stretch]:
        """The inputs of one dispatch after another, on the devices."""
        grid, example = (self._room, self.batch), read(rows[:1])
        shape, by_row = example.shape[1:], sharding(self._mesh, None, ROWS)
        for start in range(0, len(rows), math.prod(grid)):
            at = start + np.arange(math.prod(grid), dtype=np.int32).reshape(grid)
            count = np.int32(np.count_nonzero(at[:, 0] < len(rows)))
            at = np.minimum(at, len(rows) - 1)

            def own(share: Any, used: np.ndarray = at[:count]) -> np.ndarray:
                chosen = rows[used[:, share[1]]]
                found = np.zeros((self._room, chosen.shape[1], *shape), example.dtype)
                found[: len(used)] = read(chosen.ravel()).reshape(*chosen.shape, *shape)
                return found

            yield jax.make_array_from_callback((*grid, *shape), by_row, own), at, count

    def on_stretches(
        self, variables: Any, stretches: Iterable[_Stretch], rows: int, layer: str, augmented: bool
    ) -> np.ndarray:
        if many := isinstance(variables, list):
            variables = jax.tree.map(lambda *leaves: np.stack(leaves), *variables)
        once = rows <= self._room * self.batch
        variables = (for_one_call if once else place)(variables, sharding(self._mesh))
        results: list[Any] = []
        for inputs, at, count in stretches:
            views = place(at, sharding(self._mesh, None, ROWS)) if augmented else None
            outputs = in_order(self._apply(variables, inputs, views, count, layer, many))
            if results:  # One dispatch ahead of the devices, so that inputs do not pile up.
                results[-1] = np.asarray(results[-1])
            results.append(outputs)
        joined = np.concatenate(results)
        return joined.reshape(-1, *joined.shape[2:])[:rows]


def get_predictor(config: ConfigDict, spec: DataSpec) -> Predictor:
    """The predictor for a config's ``model`` section, compiled once for all runs."""
    key = model_signature(config, spec)
    if key not in _PREDICTORS:
        _PREDICTORS[key] = Predictor(config, spec)
    return _PREDICTORS[key]


def predict(
    setup: RunSetup,
    variables: Any,
    rows: np.ndarray,
    layer: str = "logits",
    augmented: bool = False,
) -> np.ndarray:
    """What a run's model gives for some rows of its dataset. See `Predictor`."""
    return predictor_of(setup)(variables, setup.dataset.take, rows, layer, augmented)


def predict_validation(
    setup: RunSetup, variables: Any, layer: str = "logits", augmented: bool = False
) -> np.ndarray:
    return _predict_often(setup, variables, VAL, setup.dataset.source_rows(VAL), layer, augmented)


def predict_every_row(setup: RunSetup, variables: Any) -> np.ndarray:
    return _predict_often(setup, variables, "all", np.arange(len(setup.dataset.labels)))


def _predict_often(
    setup: RunSetup,
    variables: Any,
    name: str,
    rows: np.ndarray,
    layer: str = "logits",
    augmented: bool = False,
) -> np.ndarray:
    """`predict` for rows that stay on the devices, under a name, if they are small."""
    dataset, predictor = setup.dataset, predictor_of(setup)
    stretches: Any = predictor.stretches(dataset.take, rows)
    megabytes = min(_RESIDENT_MB, setup.config.parallel.data_memory_mb or _RESIDENT_MB)
    if len(rows) * dataset.inputs[:1].nbytes <= megabytes * 2**20:
        stretches = setup.resident(name, dataset.fingerprint, lambda: list(stretches))
    return predictor.on_stretches(variables, stretches, len(rows), layer, augmented)


def predictor_of(setup: RunSetup) -> Predictor:
    return _PREDICTORS.get(setup.signature[0]) or get_predictor(setup.model_config, setup.spec)
