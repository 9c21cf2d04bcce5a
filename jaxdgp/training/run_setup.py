"""Everything about a run that is settled before its first step."""

import dataclasses
import hashlib
import json
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from jaxdgp import registry
from jaxdgp.config.overrides import flatten
from jaxdgp.errors import InputError, require_choice, require_range
from jaxdgp.nn.classifier import build_model
from jaxdgp.phases.phase import Phase, Sources
from jaxdgp.types import TRAIN, Dataset, DataSpec

SELECTIONS = ("accuracy/val", "match/top10", "last")
_OPTIMISER_NUMBERS = ("learning_rate", "momentum", "weight_decay", "period_epochs", "warmup_steps")


@dataclasses.dataclass(frozen=True)
class Length:
    """The size of a phase."""

    rows: int
    steps_per_epoch: int
    steps: int


def component_signature(kind: str, section: ConfigDict, leave_out: set[str]) -> str:
    """Text that is equal for sections that give the same code."""
    values = {key: value for key, value in flatten(section).items() if key not in leave_out}
    code = hashlib.sha256(registry.source(kind, section.name)).hexdigest()
    return json.dumps([values, code], sort_keys=True)


def model_signature(config: ConfigDict, spec: DataSpec) -> str:
    return component_signature("model", config, {"pretrained"}) + repr(spec)


class RunSetup:
    """A resolved config and its dataset, checked against each other.

    Attributes:
      rows: the dataset's rows to train on. By default, the sources' training split.
      seed: of the weights and the order of the data. By default, the config's.
      signature: equal for setups that share a compiled step.
    """

    def __init__(
        self,
        config: ConfigDict,
        dataset: Dataset,
        rows: np.ndarray | None = None,
        seed: int | None = None,
    ) -> None:
        self.config, self.dataset = config, dataset
        self.rows = dataset.source_rows(TRAIN) if rows is None else rows
        self.seed: int = config.seed if seed is None else seed
        self.model = build_model(config.model, dataset.spec)
        self.phases = _build_phases(config.method, dataset.spec)
        if check := getattr(registry.load("method", config.method.name), "check", None):
            check(config, dataset)
        if config.train.keep == "last":
            self.phases = (*self.phases[:-1], dataclasses.replace(self.phases[-1], select="last"))
        self.sources = _sources(dataset, self.rows)
        if config.train.domains_per_step is not None:
            count = config.train.domains_per_step
            require_range("train.domains_per_step", count, 1, len(dataset.sources))
        self.lengths = tuple(self._length(phase) for phase in self.phases)
        as_arrays = {key for phase in self.phases for key in phase.numbers}
        self.signature = (
            model_signature(config.model, dataset.spec),
            component_signature("method", config.method, as_arrays),
            config.optim.name,
            config.optim.schedule,
            config.train.domains_per_step,
            tuple(length.rows for length in self.lengths),
        )

    def _length(self, phase: Phase) -> Length:
        rows = phase.batch_size or self.config.train.batch_size
        steps_per_epoch = -(-int(np.bincount(self.sources.domains).max()) // rows)
        given: Any = phase if phase.epochs or phase.steps else self.config.train
        return Length(rows, steps_per_epoch, given.steps or given.epochs * steps_per_epoch)

    def numbers(self, index: int) -> dict[str, dict[str, np.generic]]:
        """What enters a phase's step as arrays, so that changing it compiles nothing."""
        length = self.lengths[index]
        counts = {"seed": self.seed, "steps": length.steps, "per_epoch": length.steps_per_epoch}
        return {
            "loop": {key: np.int32(value) for key, value in counts.items()},
            "optim": {key: np.float32(self.config.optim[key]) for key in _OPTIMISER_NUMBERS},
            "method": {key: np.float32(value) for key, value in self.phases[index].numbers.items()},
        }


def _build_phases(config: ConfigDict, spec: DataSpec) -> tuple[Phase, ...]:
    phases = registry.load("method", config.name).build(config, spec)
    valid = isinstance(phases, tuple | list) and all(isinstance(each, Phase) for each in phases)
    if not valid or not phases:
        raise InputError(f"build() of {config.name} must return a tuple of jaxdgp.extend.Phase.")
    for phase in phases:
        require_choice(f"`select` in a phase of {config.name}:", phase.select, SELECTIONS)
        if phase.select == "match/top10" and spec.image is None:
            raise InputError(f"{config.name} selects by match/top10, which needs images.")
    return tuple(phases)


def _sources(dataset: Dataset, rows: np.ndarray) -> Sources:
    domains = np.empty(len(rows), np.int32)
    names = dataset.domains[rows]
    for index, name in enumerate(dataset.sources):
        if not (names == name).any():
            raise InputError(f"The source '{name}' has no rows to train on. Leave it out.")
        domains[names == name] = index
    return Sources(
        labels=dataset.labels[rows].astype(np.int32),
        domains=domains,
        objects=None if dataset.objects is None else dataset.objects[rows],
        num_domains=len(dataset.sources),
        groups=None if dataset.groups is None else dataset.groups[rows],
    )
