"""One run's training as the host sees it: where it stands, and what happens between epochs."""

import math
import secrets
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxdgp.errors import InputError
from jaxdgp.nn.classifier import init_variables
from jaxdgp.phases.pairing import independent_rows
from jaxdgp.phases.phase import Batch, Draw, Initial, Pairing, Start
from jaxdgp.runtime import hosts
from jaxdgp.training.predictor import get_predictor
from jaxdgp.training.program import get_update
from jaxdgp.training.run_setup import Length, RunSetup
from jaxdgp.training.snapshot import Snapshot, fill_leaves, name_leaves, nest
from jaxdgp.training.step import State
from jaxdgp.training.validation import validate

# What a random stream is for. With the seed, the phase and the epoch, it settles the stream.
_WEIGHTS, _TABLE, _ORDER = range(3)


class RunState:
    """Holds no iterator: the order of the data is a function of the seed, epoch and table.

    Attributes:
      phase: the index of the phase in progress; the number of phases once all are done.
      step: the steps taken in it.
      state: the step's state on the host, current whenever the devices do not hold it.
      history: a record for each finished epoch.
      kept: the ``epoch``, ``step`` and ``score`` of the phase's best model so far.
      kept_variables: that model.
      kept_seen: how often it was shown each of the setup's rows.
      declared: the ``metrics`` and ``notes`` that the method's phases gave.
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
        self.kept_seen = self._seen = np.zeros(len(setup.rows), np.int32)
        self._table: np.ndarray | None = None
        self._losses: dict[str, list[float]] = {}
        self.declared: dict[str, Any] = {"metrics": {}, "notes": []}
        self._secret = 0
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

    def _rng(self, purpose: int, secret: bool = False) -> np.random.Generator:
        epoch = self.step // self.length.steps_per_epoch
        seed = self._secret if secret else self.setup.seed
        return np.random.default_rng([seed, self.phase, epoch, purpose, 1])

    def _new_state(self, previous: Any) -> tuple[State, Initial]:
        setup, phase = self.setup, self.setup.phases[self.phase]
        entropy = np.random.SeedSequence([setup.seed, self.phase, 0, _WEIGHTS, 1])
        model_key, method_key = map(jax.random.key, entropy.generate_state(2))
        variables = dict(
            init_variables(setup.model, setup.config.model, setup.dataset.spec, model_key)
        )
        start = Start(
            model_params=variables.pop("params"),
            previous_params=previous and previous["params"],
            key=method_key,
            secret=int.from_bytes(self._rng(_WEIGHTS, secret=True).bytes(16)),
            sources=setup.sources,
            inputs=lambda: setup.dataset.take(setup.rows),
            encoding=setup.dataset.encoding,
            steps=self.length.steps,
            rows=self.length.rows,
        )
        initial = phase.init(start) if phase.init else Initial()
        model = start.model_params if initial.model_params is None else initial.model_params
        params = {"model": model, "method": initial.params}
        memory = get_update(setup, self.phase).start(params, setup.numbers(self.phase))
        state = State(np.int32(0), params, variables, memory, initial.state)
        return jax.tree.map(np.asarray, state), initial

    def start_phase(self) -> None:
        previous = self.kept_variables
        self.state, initial = self._new_state(previous)
        metrics = {name: float(value) for name, value in initial.metrics.items()}
        self.declared = {
            "metrics": self.declared["metrics"] | metrics,
            "notes": [*self.declared["notes"], *initial.notes],
        }
        self.kept, self.kept_variables, self._table = {}, None, None
        self.kept_seen = self._seen = np.zeros_like(self._seen)
        self._refresh(previous or self.state.variables())

    def _refresh(self, variables: Any) -> None:
        setup, refresh = self.setup, self.setup.phases[self.phase].refresh
        if refresh is None:
            return

        def features() -> np.ndarray:
            predict = get_predictor(setup.config.model, setup.dataset.spec)
            return predict(variables, setup.dataset.take, setup.rows, "features")

        epoch, rng = self.step // self.length.steps_per_epoch, self._rng(_TABLE)
        table = refresh(Pairing(sources=setup.sources, epoch=epoch, rng=rng, features=features))
        if table is not None:
            self._table = np.asarray(table)

    def sample_epoch(self) -> Batch:
        """This epoch's batches, ``[steps, ...]`` on the host, with source indices for inputs."""
        sources, length, rng = self.setup.sources, self.length, self._rng(_ORDER)
        steps, count = length.steps_per_epoch, sources.num_domains
        sampler = self.setup.phases[self.phase].sampler or independent_rows
        draw = Draw(
            sources=sources,
            table=self._table,
            steps=steps,
            rows=length.rows,
            rng=rng,
            secret_rng=self._rng(_ORDER, secret=True),
        )
        plan = sampler(draw)
        if plan.ndim != 3 or len(plan) != steps or np.mod(plan.shape[1:], (draw.rows, count)).any():
            raise InputError(
                f"The sampler of {self.setup.config.method.name} dealt a plan of shape "
                f"{plan.shape}, not ({steps}, {length.rows}, a multiple of {count})."
            )
        slots = np.tile(np.arange(plan.shape[2]), (steps, 1))
        if (chosen := self.setup.config.train.domains_per_step) is not None:
            domains = np.sort(rng.permuted(slots[:, :count], axis=1)[:, :chosen], 1)
            slots = np.hstack([domains + view for view in range(0, plan.shape[2], count)])
            plan = np.take_along_axis(plan, slots[:, None], 2)
        mask = plan >= 0
        # Batch norm sees the fillers too, so they repeat examples that the step holds anyway.
        filled = np.where(mask, plan, plan.max(2, keepdims=True))
        filled = np.where(filled >= 0, filled, plan.max((1, 2), keepdims=True).clip(0))
        arrays: dict[str, Any] = {
            "inputs": filled.astype(np.int32),
            "labels": sources.labels[filled],
            "mask": mask,
            "domains": (slots % count).astype(np.int32),
        }
        return Batch(**arrays)

    def advance(self, steps: Batch, metrics: Mapping[str, np.ndarray]) -> None:
        """Takes note of ``steps``, which the devices have taken, and of their ``metrics``."""
        bad = np.flatnonzero(~np.isfinite(metrics["loss"]))
        if len(bad):
            self._diverge(f"The loss became {metrics['loss'][bad[0]]}", self.step + int(bad[0]) + 1)
        shown = np.bincount(steps.inputs[steps.mask], minlength=len(self._seen))
        if self.setup.phases[self.phase].secret_batches:
            shown = np.ones_like(shown)
        self._seen = self._seen + shown.astype(np.int32)
        self.step += len(steps.labels)
        for name, values in metrics.items():
            self._losses.setdefault(name, []).extend(values.tolist())

    def _diverge(self, what: str, step: int) -> None:
        self.error = (
            f"{what} at step {step} of the phase '{self.setup.phases[self.phase].name}'. "
            "Lower optim.learning_rate or the method's penalty weight, or set optim.warmup_steps."
        )

    def end_epoch(self, variables: Any) -> None:
        """Validates the model, keeps it if it is the best, and prepares what comes next."""
        phase = self.setup.phases[self.phase]
        metric = "accuracy/val" if phase.select == "last" else phase.select
        is_last_phase = self.phase == len(self.setup.phases) - 1
        wanted = phase.select != "last" or is_last_phase
        score = validate(self.setup, variables, metric) if wanted else None
        finite = all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(variables))
        if not finite or (score is not None and math.isnan(score)):
            self._diverge("The model's outputs became NaN or infinite", self.step)
            return
        at = {"epoch": -(-self.step // self.length.steps_per_epoch), "step": self.step}
        means = {name: math.fsum(each) / len(each) for name, each in sorted(self._losses.items())}
        scores = {} if score is None else {metric: score}
        self.history.append({"phase": phase.name, **at, **means, **scores})
        self._losses = {}
        # The latest of equals: a small validation set saturates before a ramped penalty has acted.
        if phase.select == "last" or score is None or score >= self.kept.get("score", 0.0):
            self.kept = {**at, "score": score}
            self.kept_variables, self.kept_seen = variables, self._seen
        if self.step < self.length.steps:
            self._refresh(variables)
            return
        self.phase, self.step, self.state = self.phase + 1, 0, None
        if not self.done:
            self.start_phase()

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
            arrays |= {**name_leaves("state", self.state), "seen": self._seen}
            if self._table is not None:
                arrays["table"] = self._table
        return Snapshot(values, arrays)

    def _restore(self, snapshot: Snapshot) -> None:
        values, arrays = snapshot
        self.phase, self.step, self.kept = values["phase"], values["step"], values["kept"]
        self.history, self._losses = values["history"], values["losses"]
        self.kept_variables, self.kept_seen = nest("model", arrays) or None, arrays["kept_seen"]
        self.declared = values["declared"]
        if not self.done:
            self._secret = values["secret"]
            self._seen, self._table = arrays["seen"], arrays.get("table")
            # Only the shape of this state is used, so any model stands in for the phase before.
            previous = nest("state", arrays)["params"]["model"] if self.phase else None
            template, _ = self._new_state(previous and {"params": previous})
            self.state = fill_leaves("state", template, arrays)
