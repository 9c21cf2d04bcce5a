"""Trains a run's reference models: its own recipe, on other halves of the sources."""

import numpy as np

from jaxdgp.errors import RunFailed
from jaxdgp.evaluation.references import reference_members
from jaxdgp.runs.evaluate import all_logits, members
from jaxdgp.runs.keeper import FolderKeeper
from jaxdgp.runtime import hosts
from jaxdgp.storage import files
from jaxdgp.storage.locks import FileLock, Lease
from jaxdgp.training.layout import can_join, make_layout, runs_at_once
from jaxdgp.training.loop import train_together
from jaxdgp.training.recipe import Recipe
from jaxdgp.types import References


def reference_recipes(recipe: Recipe) -> list[Recipe]:
    """A recipe for each reference model. Asking for more leaves the first ones as they are."""
    count = recipe.config.attacks.reference_models
    if not count:
        return []
    halves = reference_members(recipe.dataset, count, recipe.seed)
    seeds = np.random.SeedSequence([recipe.seed, 1]).generate_state(count) >> 1
    return [
        Recipe(recipe.config, recipe.dataset, np.flatnonzero(half), int(seed))
        for half, seed in zip(halves, seeds, strict=True)
    ]


def train_references(recipe: Recipe, folder: files.Path, lock: FileLock | Lease) -> None:
    """Leaves each model's logits in ``references/N.npz``. Its checkpoints then go."""
    recipes = reference_recipes(recipe)
    pending = hosts.from_leader(
        lambda: [index for index in range(len(recipes)) if not _path(folder, index).exists()]
    )
    while pending:
        first = recipes[pending[0]]
        group = [i for i in pending if can_join(first, recipes[i])][: runs_at_once(first)]
        pending = [index for index in pending if index not in group]
        keepers = [FolderKeeper(recipes[i], _path(folder, i).with_suffix(""), lock) for i in group]
        title = f"reference model {group[0] + 1} of {len(recipes)}"
        train_together(keepers, make_layout(first, len(group)), title)
        for index, keeper in zip(group, keepers, strict=True):
            _store(keeper, _path(folder, index))


def _store(keeper: FolderKeeper, path: files.Path) -> None:
    if keeper.trainee.error:
        raise RunFailed(f"A reference model failed. {keeper.trainee.error}")
    arrays = {"logits": all_logits(keeper.trainee), "member": members(keeper.trainee)}

    def write() -> None:
        files.write_arrays(path, arrays)
        path.with_suffix("").rmtree()

    hosts.from_leader(write)


def read_references(folder: files.Path, count: int) -> References | None:
    if not count:
        return None
    stored = [files.read_arrays(_path(folder, index)) for index in range(count)]
    return References(
        logits=np.stack([each["logits"] for each in stored]),
        member=np.stack([each["member"] for each in stored]),
    )


def _path(folder: files.Path, index: int) -> files.Path:
    return folder / "references" / f"{index}.npz"
