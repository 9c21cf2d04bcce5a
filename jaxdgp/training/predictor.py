"""Runs a model over many rows, in batches of one size that are spread over all devices."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from ml_collections import ConfigDict

from jaxdgp.data.transforms.images import augment, prepare
from jaxdgp.models.nn.classifier import build_model, loops_well
from jaxdgp.training.run_setup import RunSetup, model_signature
from jaxdgp.training.runtime.mesh import ROWS, in_order, make_mesh, place, sharding
from jaxdgp.types import DataSpec

# Not a power of two: with examples on the last axis, such strides collide in a CPU's cache.
_CPU_PIXELS = 200 * 32 * 32
_ACCELERATOR_PIXELS = 2**23
_BATCHES_PER_DISPATCH = 5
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
        per_device = min(512, max(8, pixels // math.prod(spec.input_shape[:-1])))
        self.batch = per_device * self._mesh.size
        # A CPU's batches are small enough for its cache, and too short to hide a dispatch.
        self._room = _BATCHES_PER_DISPATCH if on_cpu and loops_well(config, spec) else 1
        self._apply = jax.jit(self._batches, out_shardings=sharding(self._mesh))

    def _batches(self, variables: Any, inputs: Array, views: Array | None, count: Array) -> Any:
        """The outputs of the first ``count`` of ``[batches, rows, ...]`` inputs."""

        @jax.jit
        def forward(at: Array) -> Any:
            return self.forward(variables, inputs[at], None if views is None else views[at])

        def store(at: Array, outputs: Any) -> Any:
            return jax.tree.map(lambda old, new: old.at[at].set(new), outputs, forward(at))

        first = jnp.zeros((), jnp.int32)
        if self._room == 1:
            return jax.tree.map(lambda array: array[None], forward(first))
        shapes = jax.eval_shape(forward, first)
        empty = jax.tree.map(lambda each: jnp.zeros((self._room, *each.shape)), shapes)
        return jax.lax.fori_loop(first, count, store, empty)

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
        read: Callable[[np.ndarray], np.ndarray],
        rows: np.ndarray,
        layer: str = "logits",
        augmented: bool = False,
    ) -> np.ndarray:
        """The ``logits`` or ``features`` of ``rows``, of which there is at least one.

        Args:
          variables: the model's, on the host.
          read: gives the stored inputs of some rows. A host reads only its own share.
          rows: the indices to pass to ``read``.
          layer: which output to return.
          augmented: whether to take a random view of each image. A position in ``rows`` always
            gets the same view, so that epochs and methods are compared on equal terms.
        """
        variables = place(variables, sharding(self._mesh))
        by_row = sharding(self._mesh, None, ROWS)
        grid, example = (self._room, self.batch), read(rows[:1]).shape[1:]
        results: list[Any] = []
        for start in range(0, len(rows), math.prod(grid)):
            at = start + np.arange(math.prod(grid), dtype=np.int32).reshape(grid)
            count = np.int32(np.count_nonzero(at[:, 0] < len(rows)))
            at = np.minimum(at, len(rows) - 1)

            def own(share: Any, at: np.ndarray = at) -> np.ndarray:
                chosen = rows[at[share[:2]]]
                return read(chosen.ravel()).reshape(*chosen.shape, *example)

            inputs = jax.make_array_from_callback((*grid, *example), by_row, own)
            views = place(at, by_row) if augmented else None
            outputs = in_order(self._apply(variables, inputs, views, count))
            if results:  # One dispatch ahead of the devices, so that inputs do not pile up.
                results[-1] = np.asarray(results[-1])
            results.append(getattr(outputs, layer))
        joined = np.concatenate(results)
        return joined.reshape(-1, joined.shape[-1])[: len(rows)]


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
    predictor = get_predictor(setup.model_config, setup.spec)
    return predictor(variables, setup.dataset.take, rows, layer, augmented)
