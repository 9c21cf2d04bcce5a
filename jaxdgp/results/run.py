"""A run's results, and what else a report reads from its folder."""

import dataclasses
import functools
import json
from typing import Any

import numpy as np

from jaxdgp.errors import InputError
from jaxdgp.results.rows import Values, estimates_of, read_results
from jaxdgp.storage import files, formats


@dataclasses.dataclass(frozen=True, eq=False)
class RunResults:
    """A run's folder. Each file is read when it is first needed."""

    folder: files.Path

    @functools.cached_property
    def record(self) -> dict[str, Any]:
        return formats.read_record(self.folder / "run.json")

    @functools.cached_property
    def config(self) -> dict[str, Any]:
        return formats.read_config(self.folder / "config.json")

    @functools.cached_property
    def values(self) -> Values:
        return estimates_of(read_results(self.folder / "results.csv"))

    @property
    def dataset(self) -> dict[str, Any]:
        return self.record["dataset"]

    @property
    def model(self) -> dict[str, Any]:
        """The config of the backbone that was used: the run's, or one that the method brings."""
        path, own = self.folder / "model.json", self.config["model"]
        if own.get("freeze") == "backbone" or not path.exists():
            return own
        return formats.read_interface(self.folder).get("trained") or own

    @property
    def shows_examples(self) -> bool:
        """Whether a report may show what could identify a person."""
        return bool(self.dataset.get("public") or self.config.get("report", {}).get("examples"))

    @functools.cached_property
    def history(self) -> list[dict[str, Any]]:
        path = self.folder / "metrics.jsonl"
        if not path.exists():
            return []
        try:
            return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
        except ValueError as error:
            raise InputError(f"{path} is damaged: {error}. Restore or delete it.") from error

    def examples(self) -> dict[str, np.ndarray] | None:
        path = self.folder / "examples.npz"
        return files.read_arrays(path) if self.shows_examples and path.exists() else None
