"""Everything about a run that is settled before its first step."""

import copy
import dataclasses
import functools
import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from ml_collections import ConfigDict

from jaxdgp import registry
from jaxdgp.config.defaults import model_section
from jaxdgp.config.given import flatten
from jaxdgp.config.overrides import apply_overrides
from jaxdgp.data.tabular.features import reencoded
from jaxdgp.data.units import copies_among
from jaxdgp.errors import InputError, require_range
from jaxdgp.methods.phases.delay import steps_before_penalty, within
from jaxdgp.methods.phases.pairing import pooled_rows
from jaxdgp.methods.phases.phase import Phase, Sources
from jaxdgp.models.frozen.extractor import Extractor, get_extractor, head_config
from jaxdgp.models.frozen.features import features_of
from jaxdgp.models.nn.classifier import build_model
from jaxdgp.training.phases import method_phases, wrap_phases
from jaxdgp.types import TRAIN, VAL, Dataset, DataSpec

_T = TypeVar("_T")
_OPTIMISER_NUMBERS = ("learning_rate", "momentum", "weight_decay", "period_epochs", "warmup_steps")


@dataclasses.dataclass(frozen=True)
class Length:
    """The size of a phase. It is validated every ``period`` steps, and at its end."""

    rows: int
    steps_per_epoch: int
    steps: int
    period: int

    def next_stop(self, step: int) -> int:
        """The first end of an epoch, a period or the phase after ``step``."""
        return min(self.steps, *((step // n + 1) * n for n in (self.steps_per_epoch, self.period)))

    def validates(self, step: int) -> bool:
        return step == self.steps or step % self.period == 0

    def validations(self, step: int, count: int) -> list[int]:
        """After how many of the ``count`` steps from ``step`` on it is validated."""
        return [taken for taken in range(1, count + 1) if self.validates(step + taken)]


def component_signature(kind: str, section: ConfigDict, leave_out: set[str]) -> str:
    """Text that is equal for sections that give the same code."""
    values = {key: value for key, value in flatten(section).items() if key not in leave_out}
    code = hashlib.sha256(registry.source(kind, section.name)).hexdigest()
    return json.dumps([values, code], sort_keys=True)


def model_signature(config: ConfigDict, spec: DataSpec) -> str:
    return component_signature("model", config, {"pretrained"}) + repr(spec)


def is_rare(dataset: Dataset, below: float | None) -> bool:
    """Whether there are two classes, and one has less than that share of the training rows."""
    if below is None or len(dataset.class_names) != 2:
        return False
    share = dataset.labels[dataset.source_rows(TRAIN)].mean()
    return bool(min(share, 1 - share) < below)


class RunSetup:
    """A resolved config and its dataset, checked against each other.

    Attributes:
      config: as given, but for the keys that the method works out from the rows.
      encodes: whether the method fits an encoding of its own, which `encoded` then applies.
      rows: the dataset's rows to train on. By default, the sources' training split.
      siblings: the seeds of the setups that `on_halves` made with it.
      pool: the rows that the devices hold for it: its own, or all that its siblings train on.
      on_devices: what it keeps there, which its siblings share.
      seed: of the weights and the order of the data. By default, the config's.
      is_rare: whether the outcome is so rare that accuracy says little.
      augments: whether training makes random views of the images.
      original: the dataset as it was loaded.
      extractor: the frozen backbone, where its features are computed once and trained on.
      spec: of what the trained model takes.
      model_config: its section: the run's, the part behind the extractor, or the method's own.
      signature: equal for setups that share a compiled step.
    """

    def __init__(
        self,
        config: ConfigDict,
        dataset: Dataset,
        rows: np.ndarray | None = None,
        seed: int | None = None,
    ) -> None:
        self._given, self.original = config, dataset
        self.rows = dataset.training_rows() if rows is None else rows
        self.pool, self.on_devices = np.unique(self.rows), dict[str, tuple[Any, Any]]()
        self.siblings: tuple[int, ...] = ()
        self.seed: int = config.seed if seed is None else seed
        method = registry.load("method", config.method.name)
        wrapped = config.train.augment != "none" and not hasattr(method, "model")
        self.augments: bool = wrapped or getattr(method, "AUGMENTS", False)
        self.spec, self.model_config = dataset.spec, config.model
        self.extractor: Extractor | None = None
        if config.model.freeze == "backbone" and not self.augments:
            self.extractor = get_extractor(config.model, dataset.spec)
            self.spec = dataset.spec.of_features(self.extractor.width)
            self.model_config = head_config(config.model)
        self.encodes = getattr(method, "ENCODES", False) and dataset.columns is not None
        if self.encodes and dataset.columns is not None:
            self.spec = dataset.spec.of_features(dataset.columns.public_width)
        own_phases = method_phases(config.method, self.spec)
        if hasattr(method, "model"):
            self.model_config = model_section(method.model(config.method))
        self.model = build_model(self.model_config, self.spec)
        if hasattr(method, "check"):
            method.check(config, dataset)
        self.sources = _sources(dataset, self.rows)
        changes = hasattr(method, "adjust") and method.adjust(config, self.sources, self.spec)
        self.config = config = _changed(config, changes) if changes else config
        self.is_rare = is_rare(dataset, config.train.rare_below)
        phases = wrap_phases(own_phases, config, self.spec, self.is_rare)
        self.lengths = tuple(self._length(phase) for phase in phases)
        self.phases = tuple(
            within(phase, length.steps, length.steps_per_epoch)
            for phase, length in zip(phases, self.lengths, strict=True)
        )
        self._check()
        as_arrays = {key for phase in own_phases for key in phase.numbers}
        train = config.train
        self.signature = (
            model_signature(self.model_config, self.spec),
            self.model_config.pretrained,
            component_signature("method", config.method, as_arrays),
            (config.optim.name, config.optim.schedule),
            (train.domains_per_step, train.augment, train.average, train.ema_decay),
            tuple(length.rows for length in self.lengths),
        )

    @functools.cached_property
    def dataset(self) -> Dataset:
        """What the model takes. Frozen features are computed here, once all checks have passed."""
        if self.extractor is None:
            return self.original
        return self._with_features(features_of(self.original, self.extractor))

    def _with_features(self, features: np.ndarray) -> Dataset:
        return dataclasses.replace(self.original, inputs=features, image=None, inputs_digest="")

    def encoded(self, encoding: Mapping[str, Any]) -> "RunSetup":
        """The same run, on the table under the method's own encoding."""
        other = copy.copy(self)
        other.dataset = reencoded(self.original, encoding)
        return other

    def for_timing(self) -> "RunSetup":
        """The same run, with random numbers in place of features that are yet to be made."""
        other = copy.copy(self)
        if self.extractor is not None or self.encodes:
            shape = (len(self.original.labels), *self.spec.stored_shape)
            other.dataset = self._with_features(np.random.default_rng(0).random(shape, np.float32))
        return other

    def on_halves(
        self, halves: np.ndarray, seeds: Sequence[int], pool: np.ndarray
    ) -> list["RunSetup"]:
        """The same run on each of ``[models, rows]`` parts of the rows that ``pool`` marks."""
        rows = np.flatnonzero(pool)
        others = [
            self.on_rows(*each) for each in zip(map(np.flatnonzero, halves), seeds, strict=True)
        ]
        for other in others:
            other.siblings = tuple(seeds)
            if not self.encodes:
                other.pool, other.on_devices = rows, self.on_devices
        return others

    def on_rows(self, rows: np.ndarray, seed: int | None = None) -> "RunSetup":
        """The same run, trained on other rows of its dataset."""
        other = RunSetup(self._given, self.original, rows, seed)
        if self.extractor and "dataset" in vars(self):
            other.dataset = self.dataset
        return other

    def resident(self, name: str, key: Any, make: Callable[[], _T]) -> _T:
        """What ``make`` puts on the devices. It is made again only when its ``key`` changes."""
        if name not in self.on_devices or self.on_devices[name][0] != key:
            self.on_devices.pop(name, None)
            self.on_devices[name] = key, make()
        return self.on_devices[name][1]

    def _length(self, phase: Phase) -> Length:
        train = self.config.train
        rows = phase.batch_size or train.batch_size
        if phase.fit:
            return Length(rows, 1, 1, 1)
        sizes = np.bincount(self.sources.domains)
        pools = phase.sampler is pooled_rows
        per_epoch = int(np.ceil((sizes.mean() if pools else sizes.max()) / rows))
        given: Any = phase if phase.epochs or phase.steps else train
        steps = given.steps or given.epochs * per_epoch
        return Length(rows, per_epoch, steps, train.validate_every or per_epoch)

    def _check(self) -> None:
        if (count := self.config.train.domains_per_step) is not None:
            require_range("train.domains_per_step", count, 1, self.sources.num_domains)
        if self.config.train.threshold is not None and self.spec.num_classes != 2:
            raise InputError(
                f"train.threshold is for two classes, and there are {self.spec.num_classes}. "
                "Leave it out."
            )
        for phase in self.phases:
            if callable(phase.select) and not len(self.original.source_rows(VAL)):
                raise InputError(
                    "This run chooses its weights on validation rows, and the sources have none. "
                    "Give them some, or set train.keep=last without train.average=swad."
                )

    @functools.cached_property
    def delays(self) -> tuple[int, ...]:
        """For each phase, the steps that it takes before its penalty starts."""
        return tuple(
            steps_before_penalty(phase, length.steps, length.steps_per_epoch)
            for phase, length in zip(self.phases, self.lengths, strict=True)
        )

    def numbers(self, index: int) -> dict[str, dict[str, np.generic]]:
        """What enters a phase's step as arrays, so that changing it compiles nothing."""
        length = self.lengths[index]
        counts = {
            "seed": self.seed,
            "steps": length.steps,
            "per_epoch": length.steps_per_epoch,
            "period": length.period,
        }
        return {
            "loop": {key: np.int32(value) for key, value in counts.items()},
            "optim": {key: np.float32(self.config.optim[key]) for key in _OPTIMISER_NUMBERS},
            "method": {key: np.float32(value) for key, value in self.phases[index].numbers.items()},
        }


def _changed(config: ConfigDict, changes: Mapping[str, Any]) -> ConfigDict:
    """A copy that shares the sections in which nothing changes."""
    sections = {key.partition(".")[0] for key in changes}
    own = {name: copy.deepcopy(each) if name in sections else each for name, each in config.items()}
    return apply_overrides(ConfigDict(own), changes)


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
        ids=dataset.ids[rows],
        copies=functools.cache(lambda: copies_among(dataset, rows)),
    )
