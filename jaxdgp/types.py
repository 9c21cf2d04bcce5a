"""The records that pass between layers: dataset, predictions, measures."""

import dataclasses
import functools
import hashlib
import mmap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from jaxdgp.data.tabular.raw import Columns

TRAIN, VAL, TEST = "train", "val", "test"
# Target rows with a spurious attribute permuted. They count for `accuracy/ood_permuted` alone.
PERMUTED = "permuted"
# A canary's rows, by the toss of its coin. They count in the contrast `canary` alone.
CANARY = CANARY_TRAIN, CANARY_TEST = "canary_train", "canary_test"
# The splits of a target that count for OOD accuracy, by `Dataset.target_objects`.
TARGET_SPLITS = {"same": (TRAIN,), "fresh": (TEST,), "all": (TRAIN, VAL, TEST)}
# Of `Errors`. It is part of the format of `errors.npz`.
GROUPS = 128


@dataclasses.dataclass(frozen=True, kw_only=True)
class ImageFormat:
    """How stored ``uint8`` images become a model's input, on the device.

    Attributes:
      size: the side to which images are resized; None keeps their own.
      mean: subtracted after scaling to [0, 1]; one value, or one per channel.
      std: the divisor that follows.
      flip: whether a mirrored image keeps its label, so that augmentation may mirror it.
    """

    size: int | None = None
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    flip: bool = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class DataSpec:
    """What a model or a method may know about the data. Equal specs share compiled code.

    Attributes:
      stored_shape: one stored example: ``(height, width, channels)`` or ``(features,)``.
      image: None for a table of features.
      has_objects: whether source domains share base objects, so that perfect matches exist.
    """

    stored_shape: tuple[int, ...]
    image: ImageFormat | None
    num_classes: int
    num_sources: int
    has_objects: bool

    def of_features(self, width: int) -> "DataSpec":
        """The same data, as a table of ``width`` features."""
        return dataclasses.replace(self, stored_shape=(width,), image=None)

    @property
    def input_shape(self) -> tuple[int, ...]:
        """One example as the model receives it."""
        if self.image is None or self.image.size is None:
            return self.stored_shape
        return (self.image.size, self.image.size, self.stored_shape[-1])


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Dataset:
    """Examples of all domains and splits, one a row.

    Attributes:
      inputs: ``uint8`` images ``[n, height, width, channels]``, possibly memory-mapped, or
        ``float32`` features ``[n, features]``.
      labels: ``[n]`` integer indices into ``class_names``.
      domains: ``[n]`` text. Each is one of ``sources`` or ``targets``.
      splits: ``[n]`` text: ``train``, ``val``, ``test`` or ``permuted``. Targets are split too,
        for attribute inference; no target row is ever trained on.
      ids: ``[n]`` distinct integers or text.
      objects: ``[n]`` integers or text, equal for views of one base object.
      groups: ``[n]`` integers or text, equal for rows of one patient.
      attributes: name to ``[n]`` values that an attacker may try to infer.
      target_objects: the target rows that count for OOD accuracy: those of the training objects
        (``same``), those of the test split (``fresh``), or ``all`` where domains share no objects.
      image: None for a table of features.
      encoding: JSON values, stored with the model, that turn new files into ``inputs``.
      columns: what that encoding was fitted to, if it was, so that a private run can fit its own.
      readings: how each column of a table was read, in words.
      title: the name that reports print.
      public: whether it is a public benchmark, whose images a report may show.
      notes: sentences that a reader of the results needs.
      inputs_digest: a hash of ``inputs``, from a loader that has one, to save reading them all.
    """

    inputs: np.ndarray
    labels: np.ndarray
    domains: np.ndarray
    splits: np.ndarray
    ids: np.ndarray
    class_names: tuple[str, ...]
    sources: tuple[str, ...]
    targets: tuple[str, ...]
    objects: np.ndarray | None = None
    groups: np.ndarray | None = None
    attributes: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    target_objects: str = "all"
    image: ImageFormat | None = None
    encoding: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    columns: "Columns | None" = None
    readings: Mapping[str, str] = dataclasses.field(default_factory=dict)
    title: str = ""
    public: bool = False
    notes: tuple[str, ...] = ()
    inputs_digest: str = ""

    def rows(self, domain: str, split: str) -> np.ndarray:
        """The indices of one domain's rows in one split."""
        return np.flatnonzero((self.domains == domain) & (self.splits == split))

    def source_rows(self, split: str) -> np.ndarray:
        """The indices of all source domains' rows in one split."""
        if split not in self._source_rows:
            chosen = np.isin(self.domains, self.sources) & (self.splits == split)
            self._source_rows[split] = np.flatnonzero(chosen)
        return self._source_rows[split].copy()

    @functools.cached_property
    def _source_rows(self) -> dict[str, np.ndarray]:
        return {}

    def training_rows(self) -> np.ndarray:
        """The indices of the sources' training split, and of the canaries that join it."""
        return np.union1d(self.source_rows(TRAIN), self.source_rows(CANARY_TRAIN))

    def take(self, rows: np.ndarray) -> np.ndarray:
        """A copy of some rows' inputs. Reading memory-mapped data this way keeps memory flat."""
        inputs = np.asarray(self.inputs)[rows]
        mapping = self.inputs.base
        # Dropping pages is safe only where nothing can have been written to them.
        read_only = not self.inputs.flags.writeable and hasattr(mmap, "MADV_DONTNEED")
        if read_only and isinstance(mapping, mmap.mmap):
            mapping.madvise(mmap.MADV_DONTNEED)
        return inputs

    @functools.cached_property
    def spec(self) -> DataSpec:
        has_objects = False
        if self.objects is not None:
            held = [np.unique(self.objects[self.rows(name, TRAIN)]) for name in self.sources]
            has_objects = len(np.unique(np.concatenate(held))) < sum(map(len, held))
        return DataSpec(
            stored_shape=tuple(self.inputs.shape[1:]),
            image=self.image,
            num_classes=len(self.class_names),
            num_sources=len(self.sources),
            has_objects=has_objects,
        )

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hash of the examples and their roles. It does not depend on where the files lie."""
        digest = hashlib.sha256(repr((self.inputs.shape, self.sources, self.targets)).encode())
        digest.update(self.inputs_digest.encode())
        count = 0 if self.inputs_digest else len(self.inputs)
        for start in range(0, count, 256):
            digest.update(self.take(np.arange(start, min(start + 256, count))).tobytes())
        for column in (self.labels, self.domains, self.splits, self.objects, self.groups):
            if column is not None:
                digest.update("\0".join(map(str, column.tolist())).encode())
        return digest.hexdigest()[:32]


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Predictions:
    """A model's outputs on labelled rows: all that attacks and reports ever see of it.

    Attributes:
      logits: ``[n, classes]``.
      labels: ``[n]`` integer indices into ``class_names``. For a multi-label model,
        ``[n, classes]`` of 1, 0, and -1 for unknown.
      member: ``[n]`` whether the model was trained on the row.
      covariates: name to ``[n]`` numbers or text that describe a row whatever the model did.
      top_class_only: whether the model gives only its class, which ``logits`` marks with a 1.
      threshold: of two classes, the probability from which it names the second, if not a half.
      loss_only: whether ``logits`` only stand for each row's loss, which their margin ranks.
      signals: what more than one query a row gave, each ``[kinds, n]``: ``views`` has the mean
        margin on other views of an image, and ``weights`` the scores from the last layer.

    The other columns are those of `Dataset`.
    """

    logits: np.ndarray
    labels: np.ndarray
    member: np.ndarray
    class_names: tuple[str, ...]
    ids: np.ndarray | None = None
    domains: np.ndarray | None = None
    splits: np.ndarray | None = None
    objects: np.ndarray | None = None
    groups: np.ndarray | None = None
    attributes: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    covariates: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    top_class_only: bool = False
    threshold: float | None = None
    loss_only: bool = False
    signals: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class References:
    """Reference models' outputs on the rows of a `Predictions`, in the same order.

    Attributes:
      logits: ``[models, n, classes]``.
      member: ``[models, n]`` whether each model was trained on each row.
      signals: those of `Predictions`, each ``[models, kinds, n]``.
    """

    logits: np.ndarray
    member: np.ndarray
    signals: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)


class Errors(NamedTuple):
    """What the choice of records adds to a measure, in a form that models can be paired on.

    Attributes:
      by_group: the records' shares of its error, summed within each of `GROUPS` fixed groups.
      units: how many independent patients, objects or rows it rests on.
    """

    by_group: Sequence[float] | np.ndarray
    units: int


class Measure(NamedTuple):
    """One number of ``results.csv``, with its 95% interval where it has one."""

    metric: str
    value: float
    ci_low: float | None = None
    ci_high: float | None = None
    slice: str = ""
    errors: Errors | None = None
