"""One run's training as the host sees it: where it stands, and what happens between steps."""

import copy
import dataclasses
import math
import secrets
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from jaxdgp import registry
from jaxdgp.methods.phases.phase import Batch, Choice, Draw, Initial, Pairing
from jaxdgp.results.metrics import THRESHOLD
from jaxdgp.training import earliest
from jaxdgp.training.predictor import predict
from jaxdgp.training.program import get_update, merge_equal
from jaxdgp.training.run_setup import Length, RunSetup
from jaxdgp.training.runtime import hosts
from jaxdgp.training.sampling import sample_batches
from jaxdgp.training.snapshot import Snapshot, fill_leaves, name_leaves, nest
from jaxdgp.training.start import ORDER, TABLE, WEIGHTS, Starter
from jaxdgp.training.step import Update
from jaxdgp.training.threshold import threshold_for
from jaxdgp.training.validation import make_candidate, validate
from jaxdgp.types import VAL


class RunState:
    """Holds no iterator: the order of the data is a function of the seed, epoch and table.

    Attributes:
      phase: the index of the phase in progress; the number of phases once all are done.
      step: the steps taken in it.
      state: the step's state on the host, current whenever the devices do not hold it.
      history: a record for each validation.
      seen: how often the model in training has been shown each of the run's rows.
      kept: the ``epoch``, ``step`` and ``score`` of the phase's best model so far.
      kept_variables: that model.
      kept_seen: the same count, for that model.
      declared: the ``metrics``, ``notes`` and any ``encoding`` and ``share`` that the phases gave.
      error: why the run cannot go on, or None.
    """

    def __init__(self, setup: RunSetup, snapshot: Snapshot | None = None) -> None:
        self.setup = setup
        self.phase = self.step = 0
        self.history: list[dict[str, Any]] = []
        self.error: str | None = None
        self.state: Any = None
        self.kept: dict[str, Any] = {}
        self.kept_variables: Any = None
        self.kept_seen = self.seen = np.zeros(len(setup.rows), np.int32)
        self._table: np.ndarray | None = None
        self._losses: dict[str, list[float]] = {}
        self.declared: dict[str, Any] = {"metrics": {}, "notes": []}
        self._secret = 0
        self._selection: Any = None
        if snapshot is None:
            self._secret = hosts.from_leader(lambda: secrets.randbits(128))
            self.start_phase()
        else:
            self._restore(snapshot)

    @property
    def done(self) -> bool:
        return self.phase == len(self.setup.phases)

    @property
    def position(self) -> tuple[int, int]:
        return self.phase, self.step

    @property
    def length(self) -> Length:
        return self.setup.lengths[self.phase]

    def may_select(self, step: int) -> bool:
        """Whether the model after ``step`` has met its penalty, and so competes to be kept."""
        return step > self.setup.delays[self.phase]

    def _rng(self, purpose: int, step: int, secret: bool = False) -> np.random.Generator:
        epoch = step // self.length.steps_per_epoch
        seed = self._secret if secret else self.setup.seed
        return np.random.default_rng([seed, self.phase, epoch, purpose, 1])

    def _starter(self) -> Starter:
        secret = int.from_bytes(self._rng(WEIGHTS, self.step, secret=True).bytes(16))
        return Starter(self.setup, self.phase, secret)

    def _declare(self, initial: Initial) -> None:
        metrics = {name: float(value) for name, value in initial.metrics.items()}
        self.declared = self.declared | {
            "metrics": self.declared["metrics"] | metrics,
            "notes": [*self.declared["notes"], *initial.notes],
        }
        if initial.share is not None:
            self.declared["share"] = initial.share
        if initial.encoding is not None:
            self.declared["encoding"] = initial.encoding
            self.setup = self.setup.encoded(initial.encoding)

    def start_phase(self) -> None:
        """Prepares the phase in progress for its first step. One that has none waits for `fit`."""
        phase, previous = self.setup.phases[self.phase], self.kept_variables
        if phase.fit:
            if phase.init:
                self._declare(self._starter().model(previous, phase.init)[1])
            return
        self.state, initial = self._starter().state(previous)
        self._declare(initial)
        self.kept, self.kept_variables, self._table = {}, None, None
        self.kept_seen = self.seen = np.zeros_like(self.seen)
        self.refresh(lambda: previous or self.state.variables(), 0)

    def fit(self) -> None:
        """Does the whole of a phase that is fitted in closed form."""
        fit = self.setup.phases[self.phase].fit
        variables, initial = self._starter().model(self.kept_variables, fit)
        self._declare(initial)
        self.step, self.kept, self.seen = 1, {}, np.ones_like(self.seen)
        self.pause(variables)

    def refresh(self, variables: Callable[[], Any], step: int) -> None:
        """Makes the match table anew, if an epoch starts at ``step`` and the phase has one."""
        setup, refresh = self.setup, self.setup.phases[self.phase].refresh
        if refresh is None or step % self.length.steps_per_epoch:
            return

        def features() -> np.ndarray:
            return predict(setup, variables(), setup.rows, "features")

        epoch, rng = step // self.length.steps_per_epoch, self._rng(TABLE, step)
        table = refresh(Pairing(sources=setup.sources, epoch=epoch, rng=rng, features=features))
        if table is not None:
            self._table = np.asarray(table)

    def sample_epoch(self, step: int | None = None) -> Batch:
        """The batches of a step's epoch, ``[steps, ...]`` on the host, with indices for inputs."""
        step = self.step if step is None else step
        draw = Draw(
            sources=self.setup.sources,
            table=self._table,
            steps=self.length.steps_per_epoch,
            rows=self.length.rows,
            rng=self._rng(ORDER, step),
            secret_rng=self._rng(ORDER, step, secret=True),
        )
        return sample_batches(self.setup, self.phase, draw)

    def update(self) -> Update:
        """The step of the phase in progress. Runs that get the same one can train together."""
        setup = self.setup
        update = get_update(setup, self.phase)
        if not registry.is_users(setup.config.method.name):
            return update
        first = jax.tree.map(lambda array: array[0], self.sample_epoch())
        shape = (*first.inputs.shape, *setup.spec.stored_shape)
        batch = dataclasses.replace(first, inputs=np.zeros(shape, setup.dataset.inputs.dtype))
        return merge_equal(update, self.state, batch, setup.numbers(self.phase))

    def advance(self, steps: Batch, metrics: Mapping[str, np.ndarray]) -> None:
        """Takes note of ``steps``, which the devices have taken, and of their ``metrics``."""
        bad = np.flatnonzero(~np.isfinite(metrics["loss"]))
        if len(bad):
            self._diverge(f"The loss became {metrics['loss'][bad[0]]}", self.step + int(bad[0]) + 1)
        shown = np.bincount(steps.inputs[steps.mask], minlength=len(self.seen))
        if self.setup.phases[self.phase].secret_batches:
            shown = np.ones_like(shown)
        self.seen = self.seen + shown.astype(np.int32)
        self.step += len(steps.labels)
        for name, values in metrics.items():
            self._losses.setdefault(name, []).extend(values.tolist())

    def _diverge(self, what: str, step: int) -> None:
        self.error = (
            f"{what} at step {step} of the phase '{self.setup.phases[self.phase].name}'. "
            "Lower optim.learning_rate or the method's penalty weight, or set optim.warmup_steps."
        )

    def pause(self, variables: Any, average: Any = None) -> None:
        """Does what is due at a stop: validates, refreshes the table, or starts the next phase."""
        if self.length.validates(self.step):
            self._validate(variables, variables if average is None else average)
        if self.error is None and not self._end_phase():
            self.refresh(lambda: variables, self.step)

    def scored(self, accuracy: float) -> None:
        """Takes note of a validation on the devices, which keep the model themselves."""
        self._record({"accuracy/val": accuracy}, accuracy)
        if self.error is None:
            self._end_phase()

    def _end_phase(self) -> bool:
        """Starts the next phase if this one is over, and says whether it was."""
        if self.step < self.length.steps:
            return False
        if finish := self.setup.phases[self.phase].finish:
            kept = self.kept_variables
            logits = predict(self.setup, kept, self.setup.rows)
            result = finish(self._starter().offer(kept, None), logits)
            self.kept_variables = {**kept, "params": result.model_params}
            self._declare(result)
        self.phase, self.step, self.state, self._selection = self.phase + 1, 0, None, None
        if not self.done:
            self.start_phase()
        elif threshold := threshold_for(self.setup, self.kept_variables, self.declared):
            self._declare(Initial(metrics={THRESHOLD: threshold}))
        return True

    def _validate(self, latest: Any, variables: Any) -> None:
        """Records how good the model is, and keeps it if the phase's rule says so."""
        phase = self.setup.phases[self.phase]
        own = None
        if callable(phase.select) and self.may_select(self.step):
            own = self._ask(phase.select, latest, variables)
        if isinstance(own, Choice) and own.variables is not None:
            variables = own.variables
        scores: dict[str, float] = {}
        if phase.select != "last" or self.phase == len(self.setup.phases) - 1:
            scores, outputs = validate(self.setup, variables, phase.select)
        score = [*scores.values()][-1] if scores else None
        if isinstance(own, Choice):
            scores |= {name: float(value) for name, value in own.metrics.items()}
        elif own is not None:
            score = scores["score"] = float(own)
        finite = all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(variables))
        choice = own if isinstance(own, Choice) else None
        if self._record(scores if finite else {"accuracy/val": math.nan}, score, choice):
            self.kept_variables = variables
        if phase.select == "earliest" and scores and not self.error and self.may_select(self.step):
            self._keep_earliest(variables, outputs)

    def _keep_earliest(self, variables: Any, logits: np.ndarray) -> None:
        dataset = self.setup.dataset
        scores = earliest.scores_and_errors(logits, dataset.labels[dataset.source_rows(VAL)])
        new = {"scores": scores, "variables": variables, "seen": self.seen}
        self._selection = earliest.admit(self._selection or {}, self.step, new)
        step, first = next(iter(self._selection.items()))
        self.kept = {**self._place(int(step)), "score": float(first["scores"][0, 0])}
        self.kept_variables, self.kept_seen = first["variables"], first["seen"]

    def _place(self, step: int) -> dict[str, int]:
        return {"epoch": -(-step // self.length.steps_per_epoch), "step": step}

    def _record(
        self, scores: dict[str, float], score: float | None, choice: Choice | None = None
    ) -> bool:
        """Adds a validation to the history, and says whether its model is the one to keep."""
        if any(map(math.isnan, scores.values())):
            self._diverge("The model's outputs became NaN or infinite", self.step)
            return False
        phase = self.setup.phases[self.phase]
        at = self._place(self.step)
        means = {name: math.fsum(each) / len(each) for name, each in sorted(self._losses.items())}
        self.history.append({"phase": phase.name, **at, **means, **scores})
        self._losses = {}
        if not self.may_select(self.step):
            keep, score = True, None
        elif choice is not None:
            keep, self._selection = choice.keep, choice.state
        else:
            # The latest of equals: a small validation set saturates before a ramped penalty acts.
            best = self.kept.get("score")
            keep = phase.select == "last" or score is None or best is None or score >= best
        if keep := keep or not self.kept:
            self.kept, self.kept_seen = {**at, "score": score}, self.seen
        return keep

    def _ask(self, select: Callable[..., Any], latest: Any, variables: Any) -> Choice | float:
        candidate = make_candidate(
            self.setup,
            variables=variables,
            latest=latest,
            new_steps=(self.step - 1) % self.length.period + 1,
            is_last=self.step == self.length.steps,
            state=self._selection,
        )
        return select(candidate)

    def undo_point(self) -> Callable[[], None]:
        """A function that brings the run back to where it stands now."""
        now = {**vars(self), "history": list(self.history), "_losses": copy.deepcopy(self._losses)}
        return lambda: vars(self).update(now)

    def snapshot(self) -> Snapshot:
        """All that resuming needs. Once training is done, only the kept model and the history."""
        values = {
            "phase": self.phase,
            "step": self.step,
            "kept": self.kept,
            "declared": self.declared,
        }
        values |= {
            "history": list(self.history),
            "losses": {k: [*v] for k, v in self._losses.items()},
        }
        arrays = {**name_leaves("model", self.kept_variables), "kept_seen": self.kept_seen}
        if not self.done:
            values["secret"] = self._secret
            arrays |= {**name_leaves("state", self.state), "seen": self.seen}
            arrays |= name_leaves("selection", self._selection)
            if self._table is not None:
                arrays["table"] = self._table
        elif "privacy/epsilon" in self.declared["metrics"]:
            # This file is what gets passed on as the private model, and the scores had no noise.
            values |= {"history": [], "kept": {**self.kept, "score": None}}
        return Snapshot(values, arrays)

    def _restore(self, snapshot: Snapshot) -> None:
        values, arrays = snapshot
        self.phase, self.step, self.kept = values["phase"], values["step"], values["kept"]
        self.history, self._losses = values["history"], values["losses"]
        self.kept_variables, self.kept_seen = nest("model", arrays) or None, arrays["kept_seen"]
        self.declared = values["declared"]
        if "encoding" in self.declared:
            self.setup = self.setup.encoded(self.declared["encoding"])
        if self.done:
            return
        self._secret, self._selection = values["secret"], nest("selection", arrays) or None
        self.seen, self._table = arrays["seen"], arrays.get("table")
        if not self.setup.phases[self.phase].fit:
            # Only the shape of this state is used, so any model stands in for the phase before.
            previous = nest("state", arrays)["params"]["model"] if self.phase else None
            template, _ = self._starter().state(previous and {"params": previous})
            self.state = fill_leaves("state", template, arrays)
