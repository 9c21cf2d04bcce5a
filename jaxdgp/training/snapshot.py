"""A run's state in the form in which it is saved and sent: JSON values and named arrays."""

import io
import json
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxdgp.training.runtime import hosts


class Snapshot(NamedTuple):
    values: dict[str, Any]
    arrays: dict[str, np.ndarray]


def _name(prefix: str, path: Any) -> str:
    return f"{prefix}/{jax.tree_util.keystr(path, simple=True, separator='/')}"


def name_leaves(prefix: str, tree: Any) -> dict[str, np.ndarray]:
    """A tree's arrays, each under ``prefix/its/path``."""
    return {_name(prefix, path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


def fill_leaves(prefix: str, template: Any, arrays: dict[str, np.ndarray]) -> Any:
    """The inverse of `name_leaves`, for a tree of the same shape as ``template``."""
    return jax.tree.map_with_path(lambda path, _: arrays[_name(prefix, path)], template)


def nest(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    """The inverse of `name_leaves`, for a tree of dictionaries."""
    tree: dict[str, Any] = {}
    for name, array in arrays.items():
        first, *path = name.split("/")
        if first == prefix:
            branch = tree
            for key in path[:-1]:
                branch = branch.setdefault(key, {})
            branch[path[-1]] = array
    return tree


def share(snapshot: Snapshot | None) -> Snapshot | None:
    """The leader's snapshot, on every host."""
    if hosts.count() == 1:
        return snapshot
    buffer = io.BytesIO()
    if snapshot is not None:
        np.savez(buffer, allow_pickle=False, _values=json.dumps(snapshot.values), **snapshot.arrays)
    data = hosts.share_bytes(buffer.getvalue())
    if not data:
        return None
    arrays = dict(np.load(io.BytesIO(data)))
    return Snapshot(json.loads(str(arrays.pop("_values"))), arrays)
