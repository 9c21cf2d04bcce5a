"""The least epsilon that guesses about one run's canaries prove.

Steinke, Nasr and Jagielski, Privacy Auditing with One (1) Training Run, 2023.
"""

import numpy as np
from scipy import special

from jaxdgp.errors import InputError, require_range

# Beyond it, a guess is right with probability 1 in floating point, and nothing is rejected.
_LARGEST = 64.0
_BISECTIONS = 45


def one_run_epsilon(
    canaries: int, guesses: int, correct: int, *, delta: float = 0.0, confidence: float = 0.95
) -> float:
    """The largest epsilon under which so many right guesses would be too unlikely.

    Args:
      canaries: how many records were each trained on by the toss of a fair coin.
      guesses: for how many of them the attacker said "in" or "out". Fix it before looking.
      correct: how many of those guesses were right.
      delta: of the guarantee that is being tested.
    """
    counts = {"canaries": canaries, "guesses": guesses, "correct": correct}
    most = np.inf
    for name, count in counts.items():
        require_range(name, count, 0, most)
        if count % 1:
            raise InputError(f"{name} is a count, so it must be a whole number, not {count}.")
        most = count
    require_range("delta", delta, 0, 1)
    if not 0 < confidence < 1:
        raise InputError(f"confidence must lie between 0 and 1, such as 0.95, not {confidence}.")
    rejected, allowed = 0.0, _LARGEST
    for _ in range(_BISECTIONS):
        middle = (rejected + allowed) / 2
        if _p_value(int(canaries), int(guesses), int(correct), middle, delta) < 1 - confidence:
            rejected = middle
        else:
            allowed = middle
    return rejected


def _p_value(canaries: int, guesses: int, correct: int, epsilon: float, delta: float) -> float:
    fewer = np.arange(correct + 1 if delta else 1)
    reaches = special.bdtrc(correct - fewer - 1, guesses, special.expit(epsilon))
    slope = np.max((reaches[1:] - reaches[0]) / fewer[1:], initial=0.0)
    return float(reaches[0] + 2 * canaries * delta * slope)
