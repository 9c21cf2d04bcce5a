"""The interface between a method and the training loop.

A method is a module with ``default_config()`` and ``build(config, spec) -> tuple[Phase, ...]``,
where ``config`` is the ``method`` section. It may also define:

- ``search_space()``, which maps dotted run keys to ``("log_uniform", low, high)``,
  ``("uniform", low, high)`` or ``("choice", a, b, ...)``;
- ``check(config, dataset)``, which sees the whole run's config before any work, and may refuse it;
- ``model(config)``, the keys of a model of its own, which takes the place of the run's;
- ``AUGMENTS = True``, if its loss makes random views of images and so needs the images themselves;
- ``ENCODES = True``, if it fits a table's encoding itself, from ``Start.columns``;
- ``PICKS``, the run's keys that it works out itself while its option ``settings`` is ``auto``.

The loop builds the records that a method receives, so they may gain fields: read them by name.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
import optax
from jax import Array

from jaxdgp.models.nn.classifier import Outputs

if TYPE_CHECKING:
    from jaxdgp.data.tabular.raw import Columns
    from jaxdgp.data.units import Copies

PyTree = Any


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Batch:
    """A step's examples, as rows by slots. Rows are sharded over devices.

    A slot is a source domain. A sampler may draw several views of the domains, one after another.

    Attributes:
      inputs: ``[rows, slots, ...]``, resized and normalised.
      labels: ``[rows, slots]`` integer classes.
      mask: ``[rows, slots]``, false where a slot holds a filler that must not count.
      domains: ``[slots]`` the index of each slot's source domain.
      rows: ``[rows, slots]`` each example's index in `Sources`. Whatever ``init`` puts in the state
        for each of those, such as its object or a weight by its id, can so be looked up.
    """

    inputs: Array
    labels: Array
    mask: Array
    domains: Array
    rows: Array | None = None


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Step:
    """What a loss may use beside its batch.

    Attributes:
      forward: ``forward(inputs, params=None, train=True)``, from ``[rows, slots, ...]`` inputs to
        ``features`` and ``logits`` with the same leading axes. Pass all rows at once, so that batch
        norm pools them. A pass at other ``params``, or with ``train=False``, leaves batch norm's
        running statistics alone.
      stages: as ``forward``, but gives the outputs and, beside them, the feature maps that the
        backbone sows as ``stages``, each ``[rows, slots, ..., channels]``; or else its features.
      model_params: the model's parameters: ``backbone`` and ``head``.
      params: the method's own parameters, which are trained with the model's.
      state: the method's own state, which only the loss changes.
      numbers: the phase's ``numbers``, as arrays.
      key: a random key for this seed and step.
      index: the number of steps taken in this phase.
      epoch: the number of whole epochs taken in this phase.
      progress: the share of the phase that is done after this step, up to 1.
      steps: the length of the phase.
      since_validation: the number of steps taken since the last validation.
    """

    forward: Callable[..., Outputs]
    model_params: PyTree
    params: PyTree
    state: PyTree
    numbers: Mapping[str, Array]
    key: Array
    index: Array
    epoch: Array
    progress: Array
    stages: Callable[..., tuple[Outputs, tuple[Array, ...]]] | None = None
    steps: Array | int = 1
    since_validation: Array | int = 0


@dataclasses.dataclass(frozen=True, eq=False)
class Loss:
    """What a loss returns, where a bare scalar is not enough.

    Attributes:
      value: the scalar to minimise.
      metrics: scalars whose means over each epoch go into the history.
      state: the method's new state; None keeps the old one.
    """

    value: Array
    _: dataclasses.KW_ONLY
    metrics: Mapping[str, Array] = dataclasses.field(default_factory=dict)
    state: PyTree = None


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Sources:
    """The training rows of the source domains. Tables and plans index these, and no others.

    Attributes:
      labels: ``[n]`` integer classes.
      domains: ``[n]`` indices of source domains.
      objects: ``[n]`` base objects, or None.
      num_domains: the number of source domains.
      groups: ``[n]`` patients, or None.
      ids: ``[n]`` the rows' names in the dataset.
      copies: finds the rows that are exact copies of each other.
    """

    labels: np.ndarray
    domains: np.ndarray
    objects: np.ndarray | None
    num_domains: int
    groups: np.ndarray | None = None
    ids: np.ndarray | None = None
    copies: "Callable[[], Copies] | None" = None


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Start:
    """What ``init``, ``fit`` or ``finish`` receives.

    Attributes:
      model_params: a new model's parameters: ``backbone`` and ``head``.
      previous_params: those of the model that the phase before kept, or None.
      key: a random key for this seed and phase.
      secret: entropy from the operating system, for noise that gives a guarantee. It is kept for
        resuming, and erased when training ends.
      inputs: reads the sources' stored inputs, for a model that is fitted in closed form.
      encoding: the dataset's, which says what those inputs stand for.
      columns: the sources' rows of a table before any encoding, for a method that ``ENCODES``.
      steps: the length of the phase.
      rows: its batch size.
      stage_widths: finds the channels of each of ``step.stages``.
    """

    model_params: PyTree
    previous_params: PyTree
    key: Array
    secret: int
    sources: Sources
    inputs: Callable[[], np.ndarray]
    encoding: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    columns: "Columns | None" = None
    steps: int
    rows: int
    stage_widths: Callable[[], tuple[int, ...]] = tuple


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Initial:
    """What ``init``, ``fit`` or ``finish`` returns.

    Attributes:
      model_params: parameters to start the model from; None keeps the new ones.
      params: the method's own trained parameters.
      state: the method's own state.
      metrics: numbers for ``results.csv``, such as ``privacy/epsilon``.
      notes: sentences for the report.
      encoding: of ``Start.columns``, as wide as the model's input. It replaces the dataset's.
      share: from a private method, the second class's frequency as its epsilon covers it.
    """

    model_params: PyTree = None
    params: PyTree = None
    state: PyTree = None
    metrics: Mapping[str, float] = dataclasses.field(default_factory=dict)
    notes: tuple[str, ...] = ()
    encoding: Mapping[str, Any] | None = None
    share: float | None = None


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Pairing:
    """What ``refresh`` receives before each epoch.

    Attributes:
      epoch: the number of epochs taken in this phase.
      rng: a generator for this seed and epoch.
      features: computes ``[n, width]`` features of the sources with the model as it stands.
        Before a later phase's first epoch, that is the model which the phase before kept.
    """

    sources: Sources
    epoch: int
    rng: np.random.Generator
    features: Callable[[], np.ndarray]


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Draw:
    """What a sampler receives, to draw one epoch of ``steps`` batches of ``rows`` rows.

    Attributes:
      table: the latest array that ``refresh`` returned, or None.
      rng: a generator for this seed and epoch.
      secret_rng: a generator for the run's secret and this epoch.
    """

    sources: Sources
    table: np.ndarray | None
    steps: int
    rows: int
    rng: np.random.Generator
    secret_rng: np.random.Generator


# `[steps, rows, slots]` indices into the sources, with -1 for an empty slot. Slot j belongs to
# source domain j modulo the number of domains. Batches of random size may be padded to any fixed
# multiple of the rows.
Plan = np.ndarray

# From parameters, a batch and, optionally, a key that replaces the step's own, to the loss and
# what the loop needs to go on.
Objective = Callable[..., tuple[Array, PyTree]]


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Candidate:
    """What a callable ``select`` receives at each validation.

    Attributes:
      variables: the model on offer: the phase's ``average`` if it has one, else ``latest``.
      latest: the model as the last step left it.
      logits: computes a model's ``[n, classes]`` logits on the sources' validation rows.
      labels: ``[n]`` those rows' classes.
      domains: ``[n]`` the indices of their source domains.
      new_steps: the steps taken since the validation before.
      is_last: whether the phase ends here.
      state: that of the last `Choice`, or None.
    """

    variables: PyTree
    latest: PyTree
    logits: Callable[[PyTree], np.ndarray]
    labels: np.ndarray
    domains: np.ndarray
    new_steps: int
    is_last: bool
    state: PyTree


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Choice:
    """What a callable ``select`` returns, where a score is not enough.

    Attributes:
      keep: whether the model takes the place of the one kept so far. The first always does.
      variables: a model to offer in place of the candidate's.
      state: dictionaries of arrays, for the next validation. They are checkpointed.
      metrics: numbers for the history.
    """

    keep: bool
    variables: PyTree = None
    state: PyTree = None
    metrics: Mapping[str, float] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Phase:
    """One stretch of training. Each phase starts a new model; the last one's is the result.

    Give it a ``loss`` or a ``fit``. `dataclasses.replace` wraps one phase in another.

    Attributes:
      loss: pure; compiled into the step.
      fit: fits the model in closed form, on the host. Such a phase takes no steps.
      name: the phase's name in the history.
      numbers: values that reach the loss as arrays, in ``step.numbers``. Runs that differ only
        in ``method`` keys of these names share one compilation, if their steps are the same.
      init: makes the method's own parameters and state. Before a ``fit``, it only declares.
      refresh: before each epoch, returns a new table for the sampler, or None to keep the old.
      sampler: draws an epoch's `Plan`. By default each domain is shuffled on its own.
      pooled: whether the loss treats all slots alike, so that any row may stand in any slot.
      secret_batches: keep no record of which rows the sampler drew, and count all as members. A
        privacy guarantee that rests on sampling is about the dataset, not about the draws.
      trains: from the path of a model's parameter, such as ``("head", "bias")``, to whether it
        is trained. By default all are.
      gradient: ``(objective, params, batch, step)`` to what
        ``jax.value_and_grad(objective, has_aux=True)(params, batch)`` returns, the default.
      optimizer: from the step's learning rate to an optimiser. By default the ``optim`` keys'.
      rate_factor: from the step to a factor of its learning rate.
      restart: from the step to whether the optimiser forgets its state before it.
      average: ``(average, variables, step)`` to the new average, after each step. It is
        validated and kept in place of the model's own variables.
      epochs: the phase's length. By default ``train.epochs`` or ``train.steps``.
      steps: its length in steps instead.
      batch_size: rows a step. By default ``train.batch_size``.
      select: the model to keep: the best ``accuracy/val``, the best ``match/top10`` on
        self-augmented validation images, or the ``last``. Or a function from a `Candidate` to a
        `Choice`, or to a score of which the highest is kept.
      finish: ``(start, logits)`` to an `Initial` whose parameters replace the kept model's, at the
        phase's end. ``start`` has that model's, and ``logits`` are its outputs on the sources.
    """

    loss: Callable[[Step, Batch], Loss | Array] | None = None
    fit: Callable[[Start], Initial] | None = None
    name: str = "train"
    numbers: Mapping[str, float] = dataclasses.field(default_factory=dict)
    init: Callable[[Start], Initial] | None = None
    refresh: Callable[[Pairing], np.ndarray | None] | None = None
    sampler: Callable[[Draw], Plan] | None = None
    pooled: bool = False
    secret_batches: bool = False
    trains: Callable[[tuple[str, ...]], bool] | None = None
    gradient: Callable[[Objective, PyTree, Batch, Step], PyTree] | None = None
    optimizer: Callable[[Array], optax.GradientTransformation] | None = None
    rate_factor: Callable[[Step], Array] | None = None
    restart: Callable[[Step], Array] | None = None
    average: Callable[[PyTree, PyTree, Step], PyTree] | None = None
    epochs: int | None = None
    steps: int | None = None
    batch_size: int | None = None
    select: str | Callable[[Candidate], Choice | float] = "accuracy/val"
    finish: Callable[[Start, np.ndarray], Initial] | None = None
