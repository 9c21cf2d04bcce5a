"""Runs a model over many rows, in batches of one size that are spread over all devices."""

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array
from ml_collections import ConfigDict

from jaxdgp.models.classifier import build_model
from jaxdgp.runtime.mesh import ROWS, in_order, make_mesh, place, sharding
from jaxdgp.training.recipe import model_signature
from jaxdgp.transforms.images import augment, prepare
from jaxdgp.types import DataSpec

_PREDICTORS: dict[str, "Predictor"] = {}


class Predictor:
    """A model in evaluation mode: batch norm uses its running statistics."""

    def __init__(self, config: ConfigDict, spec: DataSpec) -> None:
        # The variables are given, so the weights that training started from need not be at hand.
        self._model = build_model(ConfigDict({**config, "pretrained": None}), spec)
        self._image = spec.image
        self._mesh = make_mesh(1, jax.device_count())
        pixels = 2**17 if jax.default_backend() == "cpu" else 2**23
        per_device = min(512, max(8, pixels // math.prod(spec.input_shape[:-1])))
        self._batch = per_device * self._mesh.size
        self._apply = jax.jit(self._forward, out_shardings=sharding(self._mesh))

    def _forward(self, variables: Any, inputs: Array, views: Array | None) -> Any:
        inputs = prepare(inputs, self._image)
        if views is not None and self._image is not None:
            flip = self._image.flip
            keys = jax.vmap(jax.random.key)(views)
            inputs = jax.vmap(lambda key, image: augment(key, image, flip=flip))(keys, inputs)
        return self._model.apply(variables, inputs, False)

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
        by_row = sharding(self._mesh, ROWS)
        shape = (self._batch, *read(rows[:1]).shape[1:])
        results: list[Any] = []
        for start in range(0, len(rows), self._batch):
            at = np.minimum(np.arange(start, start + self._batch, dtype=np.int32), len(rows) - 1)
            inputs = jax.make_array_from_callback(
                shape,
                by_row,
                lambda share, at=at: read(rows[at[share[0]]]),  # type: ignore[misc]
            )
            views = place(at, by_row) if augmented else None
            outputs = in_order(self._apply(variables, inputs, views))
            if results:  # One batch ahead of the devices, so that inputs do not pile up.
                results[-1] = np.asarray(results[-1])
            results.append(getattr(outputs, layer))
        return np.concatenate(results)[: len(rows)]


def get_predictor(config: ConfigDict, spec: DataSpec) -> Predictor:
    """The predictor for a config's ``model`` section, compiled once for all runs."""
    key = model_signature(config, spec)
    if key not in _PREDICTORS:
        _PREDICTORS[key] = Predictor(config, spec)
    return _PREDICTORS[key]
