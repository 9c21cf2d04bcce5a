"""Trees: a sum of decision trees, which the methods `forest`, `boosting` and `majority` fill."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from ml_collections import ConfigDict

from jaxdgp.errors import InputError
from jaxdgp.types import DataSpec

# A forest gives 0 to a class that no tree votes for. Logits must be finite.
LEAST_PROBABILITY = 1e-7


def default_config() -> ConfigDict:
    return ConfigDict()


def build(config: ConfigDict, spec: DataSpec) -> nn.Module:
    if "fitted" not in config:
        raise InputError(
            "No gradient trains the model trees. Leave model.name as it was, and choose the method "
            "forest or boosting, which bring it with them."
        )
    return Trees()


class Trees(nn.Module):
    """All trees' nodes in one table, whose size the fit decides. A new model is one leaf.

    A node is named by its row in the table of splits or, if it is a leaf, by ``~row`` in
    ``values``. Trees stand in groups, and the features are each group's sum, one after another.

    Parameters:
      roots: ``[trees, groups]`` nodes.
      columns: ``[splits]`` the input that each split reads.
      thresholds: ``[splits]`` the largest value that goes to the first child.
      children: ``[splits, 2]`` nodes.
      values: ``[leaves, width]``.
      probabilities: whether the sums are probabilities, whose logarithms are then the features.
    """

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        def array(name: str, new: np.ndarray) -> Array:
            # Unlike `self.param`, this takes an array of any shape.
            return jnp.asarray(self.variable("params", name, lambda: new).value)

        roots = array("roots", np.full((1, 1), ~0, np.int32))
        columns = array("columns", np.zeros(1, np.int32))
        thresholds = array("thresholds", np.zeros(1, np.float32))
        children = array("children", np.zeros((1, 2), np.int32))
        values = array("values", np.zeros((1, 1), np.float32))
        probabilities = array("probabilities", np.array(False))
        x = x.reshape(len(x), -1)

        def descend(nodes: Array) -> Array:
            at = jnp.maximum(nodes, 0)
            second = jnp.take_along_axis(x, columns[at], 1) > thresholds[at]
            return jnp.where(nodes < 0, nodes, children[at, second.astype(jnp.int32)])

        nodes = jnp.broadcast_to(roots.ravel(), (len(x), roots.size))
        nodes = jax.lax.while_loop(lambda nodes: (nodes >= 0).any(), descend, nodes)
        sums = values[~nodes].reshape(len(x), len(roots), -1).sum(1)
        return jnp.where(probabilities, jnp.log(jnp.maximum(sums, LEAST_PROBABILITY)), sums)
