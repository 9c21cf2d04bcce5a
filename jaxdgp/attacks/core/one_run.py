"""The least epsilon that guesses about one run's canaries prove.

Steinke, Nasr and Jagielski, Privacy Auditing with One (1) Training Run, 2023. Mahloujifar, Melis
and Chaudhuri, Auditing f-Differential Privacy in One Run, 2024.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from jaxdgp.errors import InputError, require_range

# Beyond it, a guess is right with probability 1 in floating point, and nothing is rejected.
_LARGEST = 64.0
_BISECTIONS = 45


def one_run_epsilon(
    canaries: int,
    guesses: int,
    correct: int,
    *,
    delta: float = 0.0,
    confidence: float = 0.95,
    gaussian: bool = False,
) -> float:
    """The largest epsilon under which so many right guesses would be too unlikely.

    Args:
      canaries: how many records were each trained on by the toss of a fair coin.
      guesses: for how many of them the attacker said "in" or "out". Fix it before looking.
      correct: how many of those guesses were right.
      delta: of the guarantee that is being tested.
      gaussian: assumes the trade-off between the attacker's two errors that Gaussian noise gives.
        The bound is then about twice as high, and needs a delta above 0.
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
    counted, risk = (int(canaries), int(guesses), int(correct)), 1 - confidence
    if not gaussian:
        return _largest(lambda epsilon: _p_value(*counted, epsilon, delta) < risk)
    if not delta:
        raise InputError("Gaussian noise has no finite epsilon at delta 0. Give delta=1e-5, say.")
    shift = _largest(lambda shift: _rejects_shift(*counted, shift, risk))
    return _largest(lambda epsilon: _gaussian_delta(shift, epsilon) > delta) if shift else 0.0


def _gaussian_delta(shift: float, epsilon: float) -> float:
    """Balle and Wang (2018). The accountant has it too, but is an extra that an audit may lack."""
    near, far = (special.log_ndtr(side * shift / 2 - epsilon / shift) for side in (1, -1))
    return float(np.exp(near) - np.exp(epsilon + far))


def _largest(is_rejected: Callable[[float], bool]) -> float:
    rejected, allowed = 0.0, _LARGEST
    for _ in range(_BISECTIONS):
        middle = (rejected + allowed) / 2
        rejected, allowed = (middle, allowed) if is_rejected(middle) else (rejected, middle)
    return rejected


def _rejects_shift(canaries: int, guesses: int, correct: int, shift: float, risk: float) -> bool:
    """Whether noise that one record moves by ``shift`` deviations rules out so many right guesses.

    If they came with the chance ``risk``, each smaller number would have to come often too, and the
    chances that a canary is guessed rightly and wrongly would add up to more than there is.
    """
    if not correct:
        return False
    right, wrong = risk * correct / canaries, risk * (guesses - correct) / canaries
    for fewer in reversed(range(correct)):
        least = special.ndtr(special.ndtri(right) - shift)
        if least <= wrong:
            break
        right, wrong = min(right + fewer / (guesses - fewer) * (least - wrong), 1.0), least
    return right + wrong > guesses / canaries


def _p_value(canaries: int, guesses: int, correct: int, epsilon: float, delta: float) -> float:
    fewer = np.arange(correct + 1 if delta else 1)
    reaches = special.bdtrc(correct - fewer - 1, guesses, special.expit(epsilon))
    slope = np.max((reaches[1:] - reaches[0]) / fewer[1:], initial=0.0)
    return float(reaches[0] + 2 * canaries * delta * slope)
