"""Trains all learnt attackers of one model together, in one ``vmap``."""

import functools
from collections.abc import Callable, Mapping
from typing import NamedTuple

import jax
import numpy as np
from ml_collections import ConfigDict

from jaxdgp import attacks
from jaxdgp.attacks.core.network import Layers
from jaxdgp.attacks.core.rows import in_blocks, probabilities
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


def fit_learners(
    tasks: Mapping[str, Task], predictions: Predictions, config: ConfigDict, seed: int
) -> dict[str, Learner]:
    """No task may have more than twice ``config.size`` rows."""
    if not tasks or not config.steps:
        return {}
    # The padded length does not depend on the draw, so the seeds of a study share one program.
    longest = max(len(task.rows) for task in tasks.values())
    length = min(2 * config.size, max(4096, 1 << (longest - 1).bit_length()))
    inputs = np.zeros((len(tasks), length, predictions.logits.shape[1]), np.float32)
    answers = np.zeros((len(tasks), length), np.int32)
    mask = np.zeros((len(tasks), length), bool)
    views = [task.view(predictions) for task in tasks.values()]
    for index, task in enumerate(tasks.values()):
        logits, used = predictions.logits[task.rows].astype(np.float64), slice(len(task.rows))
        inputs[index, used] = views[index](logits)
        answers[index, used], mask[index, used] = task.answers, True
    streams = [generator(seed, name) for name in tasks]
    shape = (max(int(answers.max()) + 1, 2), tuple(config.hidden), config.steps, config.batch_size)
    fitted: dict[int, Layers] = {}
    waiting = list(range(len(tasks)))
    for _ in range(_MOST_STARTS):
        keys = np.stack([stream.integers(2**32, size=2, dtype=np.uint32) for stream in streams])
        stacked = jax.device_get(
            _fit_all(keys, inputs, answers, mask, config.learning_rate, *shape)
        )
        fitted |= {i: tuple((kernel[i], bias[i]) for kernel, bias in stacked) for i in waiting}
        waiting = [i for i in waiting if _is_dead(fitted[i], inputs[i, mask[i]])]
        if not waiting:
            break
    return {name: Learner(fitted[i], predictions, views[i]) for i, name in enumerate(tasks)}


def _is_dead(layers: Layers, inputs: np.ndarray) -> bool:
    """Whether a whole layer of ReLUs has gone silent, so that a leak would pass for none."""
    outputs = attacks.classifier_logits(layers, inputs)
    return bool(np.ptp(inputs, 0).any() and not np.ptp(outputs, 0).any())


@functools.partial(jax.jit, static_argnums=(5, 6, 7, 8))
def _fit_all(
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
