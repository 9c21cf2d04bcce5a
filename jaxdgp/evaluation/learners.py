"""Trains all learnt attackers of some models together, in one ``vmap``."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from ml_collections import ConfigDict

from jaxdgp import attacks
from jaxdgp.attacks.core.network import Layers
from jaxdgp.attacks.core.rows import in_blocks, probabilities
from jaxdgp.models.nn import ops
from jaxdgp.seeding import generator
from jaxdgp.types import Predictions

# In deviations. One wild output must not be able to saturate an attacker.
_LIMIT = 10.0
_MOST_STARTS = 3

# From float64 logits to what an attacker sees of them.
View = Callable[[np.ndarray], np.ndarray]


class Task(NamedTuple):
    """What one attacker learns: ``answers``, integer codes, from the outputs on ``rows``.

    It sees the probabilities or, with ``sees_logits``, the standardised logits.
    """

    rows: np.ndarray
    answers: np.ndarray
    sees_logits: bool = False

    def view(self, predictions: Predictions) -> View:
        if not self.sees_logits:
            return functools.partial(probabilities, multi_label=predictions.labels.ndim == 2)
        logits = predictions.logits[self.rows].astype(np.float64)
        mean, deviation = logits.mean(0), np.maximum(logits.std(0), 1e-6)
        return lambda z: np.clip((z - mean) / deviation, -_LIMIT, _LIMIT)


class Learner(NamedTuple):
    """A trained attacker."""

    layers: Layers
    predictions: Predictions
    view: View

    def membership(self) -> np.ndarray:
        """Its log-odds of "member" for every row."""
        # Rounding keeps equal outputs tied, wherever in a matrix product they lie.
        return self._apply(lambda logits: logits[:, 1] - logits[:, 0], slice(None)).round(11)

    def guesses(self, rows: np.ndarray) -> np.ndarray:
        """Its most likely answer for each of ``rows``."""
        return self._apply(lambda logits: logits.argmax(1), rows)

    def _apply(
        self, read: Callable[[np.ndarray], np.ndarray], rows: np.ndarray | slice
    ) -> np.ndarray:
        return in_blocks(
            lambda z: read(attacks.classifier_logits(self.layers, self.view(z))),
            self.predictions.logits[rows],
        )


class Lessons(NamedTuple):
    """One model's tasks, by their names. No task may have more than twice ``attacks.size`` rows."""

    tasks: Mapping[str, Task]
    predictions: Predictions
    seed: int


def fit_learners(models: Sequence[Lessons], config: ConfigDict) -> list[dict[str, Learner]]:
    every = [(own, name, task) for own in models for name, task in own.tasks.items()]
    if not every or not config.steps:
        return [{} for _ in models]
    # The padded length does not depend on the draw, so the seeds of a study share one program.
    longest = max(len(task.rows) for _, _, task in every)
    length = min(2 * config.size, max(4096, 1 << (longest - 1).bit_length()))
    inputs = np.zeros((len(every), length, models[0].predictions.logits.shape[1]), np.float32)
    answers = np.zeros((len(every), length), np.int32)
    mask = np.zeros((len(every), length), bool)
    views = [task.view(own.predictions) for own, _, task in every]
    for index, (own, _, task) in enumerate(every):
        logits = own.predictions.logits[task.rows].astype(float, order="F")
        used = slice(len(task.rows))
        inputs[index, used] = views[index](logits)
        answers[index, used], mask[index, used] = task.answers, True
    streams = [generator(own.seed, name) for own, name, _ in every]
    shape = (max(int(answers.max()) + 1, 2), tuple(config.hidden), config.steps, config.batch_size)
    fitted: dict[int, Layers] = {}
    waiting = list(range(len(every)))
    for _ in range(_MOST_STARTS):
        keys = np.stack([stream.integers(2**32, size=2, dtype=np.uint32) for stream in streams])
        stacked = jax.device_get(
            _fit_all(keys, inputs, answers, mask, config.learning_rate, *shape)
        )
        fitted |= {i: tuple((kernel[i], bias[i]) for kernel, bias in stacked) for i in waiting}
        waiting = [i for i in waiting if _is_dead(fitted[i], inputs[i, mask[i]])]
        if not waiting:
            break
    learners = (Learner(fitted[i], own.predictions, views[i]) for i, (own, *_) in enumerate(every))
    return [{name: next(learners) for name in own.tasks} for own in models]


def _is_dead(layers: Layers, inputs: np.ndarray) -> bool:
    """Whether a whole layer of ReLUs has gone silent, so that a leak would pass for none."""
    outputs = attacks.classifier_logits(layers, inputs)
    return bool((outputs == outputs[0]).all() and (inputs != inputs[0]).any())


def _fit_all(*arguments: Any) -> Layers:
    return _program()(*arguments)


@functools.cache
def _program() -> Callable[..., Layers]:
    # Its operations are too small to share among threads, and other cores have their own models.
    options = ops.compiler_options(threads=False)
    return jax.jit(_fit_each, static_argnums=(5, 6, 7, 8), compiler_options=options)


def _fit_each(
    keys: jax.Array,
    inputs: jax.Array,
    answers: jax.Array,
    mask: jax.Array,
    learning_rate: float,
    classes: int,
    hidden: tuple[int, ...],
    steps: int,
    batch_size: int,
) -> Layers:
    def fit(key: jax.Array, inputs: jax.Array, answers: jax.Array, mask: jax.Array) -> Layers:
        key = jax.random.wrap_key_data(key, impl="threefry2x32")
        return attacks.fit_classifier(
            key,
            inputs,
            answers,
            mask,
            classes=classes,
            hidden=hidden,
            steps=steps,
            batch_size=batch_size,
            learning_rate=learning_rate,
        )

    return jax.vmap(fit)(keys, inputs, answers, mask)
