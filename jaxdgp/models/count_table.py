"""Count table: the outcome's probabilities by its parents' states, for the method `causal`."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from ml_collections import ConfigDict

from jaxdgp.data.bayes.counts import table_row
from jaxdgp.errors import InputError, require_range
from jaxdgp.models.nn import initialisers
from jaxdgp.types import DataSpec

# Maximum likelihood gives 0 to a class that it never saw in a row. Logits must be finite.
_LEAST_PROBABILITY = 1e-9


def default_config() -> ConfigDict:
    # Room for this many combinations of the parents' states.
    return ConfigDict({"rows": 2**16})


def build(config: ConfigDict, spec: DataSpec) -> nn.Module:
    if spec.image is not None:
        raise InputError("The model count_table takes the nodes of a bayes_net, not images.")
    if config.dtype != "float32":
        raise InputError("The model count_table computes in float32. Leave model.dtype as it is.")
    # Whole numbers are exact in float32 up to here.
    require_range("model.rows", config.rows, 1, 2**24)
    return CountTable(config.rows, spec.num_classes)


class CountTable(nn.Module):
    """Its features are log-probabilities, for a head that leaves them as they are."""

    rows: int
    classes: int
    small = True

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        addresses = self.param("addresses", initialisers.constant(0), x.shape[-1:])
        even = initialisers.constant(1 / self.classes)
        table = jnp.asarray(self.param("table", even, (self.rows, self.classes)))
        # In a new file a parent may be blank, which must not pass for its first state.
        presence = self.param("presence", initialisers.constant(0), x.shape[-1:])
        complete = table_row(x, presence) == self.param("parents", initialisers.constant(0), (1,))
        found = jnp.where(complete[:, None], table[table_row(x, addresses)], 1 / self.classes)
        return jnp.log(jnp.maximum(found, _LEAST_PROBABILITY))
