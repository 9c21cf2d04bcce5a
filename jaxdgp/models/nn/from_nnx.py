"""An NNX module as a Linen backbone, so that the rest of jaxdgp meets one kind of variables.

`nnx.Param` goes to ``params``, any other variable to ``batch_stats``, and bare arrays to
``constants``. Random streams are not stored: a training step seeds them from its own key.
"""

import inspect
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
from flax import nnx
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array

from jaxdgp.errors import InputError

Place = tuple[str, ...]


def as_linen(make: Callable[[nnx.Rngs], Any], name: str, frozen_norm: bool) -> nn.Module:
    """The backbone that ``make`` builds from the random streams that it is given."""
    module = make(nnx.Rngs(0))
    if not isinstance(module, nnx.Module):
        raise InputError(
            f"build() of the model '{name}' must return a flax.linen.Module, or take rngs and "
            f"return a flax.nnx.Module, not {type(module).__name__}; see docs/models.md."
        )
    graph, state = nnx.split(module)

    def restore(arrays: dict[Place, Any], key: Array | None) -> Any:
        def refill(index: int, path: Any, held: Any) -> Any:
            if isinstance(held, nnx.RngKey) and key is not None:
                return jax.tree.map(lambda old: _new_keys(key, index, old.shape), held)
            return jax.tree.map(lambda old: arrays.get(_place(path, held), old), held)

        flat = enumerate(nnx.to_flat_state(state))
        filled = [(path, refill(index, path, held)) for index, (path, held) in flat]
        return nnx.merge(graph, nnx.from_flat_state(filled))

    small, names = getattr(module, "small", False), getattr(module, "checkpoint_name", None)
    return FromNNX(make, restore, frozen_norm, small, names)


class FromNNX(nn.Module):
    make: Callable[[nnx.Rngs], Any]
    restore: Callable[[dict[Place, Any], Array | None], Any]
    frozen_norm: bool
    small: bool
    checkpoint_name: Callable[[str], str | None] | None

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        if self.is_initializing():
            self._store(_arrays(self.make(nnx.Rngs(self.make_rng("params")))))
        before = flatten_dict(self.variables)
        module = self.restore(before, self.make_rng("dropout") if train else None)
        if train:
            module.train()
        else:
            module.eval()
        if self.frozen_norm:
            module.set_attributes(use_running_average=True, raise_if_not_found=False)
        takes_train = "train" in inspect.signature(module.__call__).parameters
        features = module(x, train=train) if takes_train else module(x)
        arrays = _arrays(module)
        after = {place: arrays[place] for place in before if place[0] == "batch_stats"}
        if train and any(after[place] is not before[place] for place in after):
            self._store(after)
        return features

    def _store(self, arrays: dict[Place, Any]) -> None:
        for collection, layers in unflatten_dict(arrays).items():
            for name, values in layers.items():
                self.put_variable(collection, name, values)


def _place(path: Any, held: Any) -> Place:
    kinds = {"params": nnx.Param, "batch_stats": nnx.Variable, "constants": object}
    return next(name for name, kind in kinds.items() if isinstance(held, kind)), *map(str, path)


def _arrays(module: Any) -> dict[Place, Any]:
    return {
        _place(path, held): array
        for path, held in nnx.to_flat_state(nnx.state(module, nnx.Not(nnx.RngState)))
        for array in jax.tree.leaves(held)
    }


def _new_keys(key: Array, index: int, shape: tuple[int, ...]) -> Array:
    return jax.random.split(jax.random.fold_in(key, index), shape)
