"""The interface between a method and the training loop.

A method is a module with ``default_config()`` and ``build(config, spec) -> tuple[Phase, ...]``,
where ``config`` is the ``method`` section. An optional ``search_space()`` maps dotted run keys to
``("log_uniform", low, high)``, ``("uniform", low, high)`` or ``("choice", a, b, ...)``. An
optional ``check(config, dataset)`` sees the whole run's config before any work, and may refuse it.

The loop builds the records that a method receives, so they may gain fields: read them by name.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
import optax
from jax import Array

from jaxdgp.nn.classifier import Outputs

PyTree = Any


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Batch:
    """A step's examples, as rows by slots. Rows are sharded over devices.

    A slot is a source domain. A sampler may deal several views of the domains, one after another.

    Attributes:
      inputs: ``[rows, slots, ...]``, resized and normalised.
      labels: ``[rows, slots]`` integer classes.
      mask: ``[rows, slots]``, false where a slot holds a filler that must not count.
      domains: ``[slots]`` the index of each slot's source domain.
    """

    inputs: Array
    labels: Array
    mask: Array
    domains: Array


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Step:
    """What a loss may use beside its batch.

    Attributes:
      forward: the model in training mode, from ``[rows, slots, ...]`` inputs to ``features`` and
        ``logits`` with the same leading axes. Call it once, so that batch norm pools all rows.
      model_params: the model's parameters: ``backbone`` and ``head``.
      params: the method's own parameters, which are trained with the model's.
      state: the method's own state, which only the loss changes.
      numbers: the phase's ``numbers``, as arrays.
      key: a random key for this seed and step.
      index: the number of steps taken in this phase.
      epoch: the number of whole epochs taken in this phase.
      progress: the share of the phase that is done after this step, up to 1.
    """

    forward: Callable[[Array], Outputs]
    model_params: PyTree
    params: PyTree
    state: PyTree
    numbers: Mapping[str, Array]
    key: Array
    index: Array
    epoch: Array
    progress: Array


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
    """

    labels: np.ndarray
    domains: np.ndarray
    objects: np.ndarray | None
    num_domains: int
    groups: np.ndarray | None = None


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Start:
    """What ``init`` receives.

    Attributes:
      model_params: a new model's parameters: ``backbone`` and ``head``.
      previous_params: those of the model that the phase before kept, or None.
      key: a random key for this seed and phase.
      secret: entropy from the operating system, for noise that gives a guarantee. It is kept for
        resuming, and erased when training ends.
      inputs: reads the sources' stored inputs, for a model that is fitted in closed form.
      encoding: the dataset's, which says what those inputs stand for.
      steps: the length of the phase.
      rows: its batch size.
    """

    model_params: PyTree
    previous_params: PyTree
    key: Array
    secret: int
    sources: Sources
    inputs: Callable[[], np.ndarray]
    encoding: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    steps: int
    rows: int


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Initial:
    """What ``init`` returns.

    Attributes:
      model_params: parameters to start the model from; None keeps the new ones.
      params: the method's own trained parameters.
      state: the method's own state.
      metrics: numbers for ``results.csv``, such as ``privacy/epsilon``.
      notes: sentences for the report.
    """

    model_params: PyTree = None
    params: PyTree = None
    state: PyTree = None
    metrics: Mapping[str, float] = dataclasses.field(default_factory=dict)
    notes: tuple[str, ...] = ()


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
    """What a sampler receives, to deal one epoch of ``steps`` batches of ``rows`` rows.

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

# From parameters and a batch to the loss and what the loop needs to go on.
Objective = Callable[[PyTree, Batch], tuple[Array, PyTree]]


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Phase:
    """One stretch of training. Each phase starts a new model; the last one's is the result.

    Attributes:
      loss: pure; compiled into the step.
      name: the phase's name in the history.
      numbers: values that reach the loss as arrays, in ``step.numbers``. Runs that differ only
        in ``method`` keys of these names share one compilation, so read such a key nowhere else
        in the loss.
      init: makes the method's own parameters and state.
      refresh: before each epoch, returns a new table for the sampler, or None to keep the old.
      sampler: deals an epoch's `Plan`. By default each domain is shuffled on its own.
      secret_batches: keep no record of which rows the sampler dealt, and count all as members. A
        privacy guarantee that rests on sampling is about the dataset, not about the draws.
      gradient: ``(objective, params, batch, step)`` to what
        ``jax.value_and_grad(objective, has_aux=True)(params, batch)`` returns, the default.
      optimizer: from the step's learning rate to an optimiser. By default the ``optim`` keys'.
      epochs: the phase's length. By default ``train.epochs`` or ``train.steps``.
      steps: its length in steps instead.
      batch_size: rows a step. By default ``train.batch_size``.
      select: the epoch to keep: the best ``accuracy/val``, the best ``match/top10`` on
        self-augmented validation images, or the ``last``.
    """

    loss: Callable[[Step, Batch], Loss | Array]
    name: str = "train"
    numbers: Mapping[str, float] = dataclasses.field(default_factory=dict)
    init: Callable[[Start], Initial] | None = None
    refresh: Callable[[Pairing], np.ndarray | None] | None = None
    sampler: Callable[[Draw], Plan] | None = None
    secret_batches: bool = False
    gradient: Callable[[Objective, PyTree, Batch, Step], PyTree] | None = None
    optimizer: Callable[[Array], optax.GradientTransformation] | None = None
    epochs: int | None = None
    steps: int | None = None
    batch_size: int | None = None
    select: str = "accuracy/val"
