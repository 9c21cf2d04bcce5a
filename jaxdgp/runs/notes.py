"""What a reader of the results must know about how a run's training went."""

import numpy as np

from jaxdgp.phases.delay import START_EPOCH, START_STEP, first_step
from jaxdgp.training.run_state import RunState


def exposure_notes(run_state: RunState) -> list[str]:
    """Sentences on rows shown more often than others, or never, since both bear on leakage."""
    dataset, seen = run_state.setup.dataset, run_state.kept_seen
    domains = run_state.setup.sources.domains
    shown = np.bincount(domains, seen) / np.bincount(domains)
    least = shown[shown > 0].min(initial=np.inf)
    notes = [
        f"Each row of the source {name} was shown about {times / least:.1f} times as often as "
        "those of the largest source. Repeats raise memorisation."
        for name, times in zip(dataset.sources, shown, strict=True)
        if times / least >= 1.25
    ]
    if (unseen := np.mean(seen == 0)) >= 0.005:
        notes.append(
            f"The kept model was never shown {unseen:.0%} of the training rows. "
            "They do not count as members."
        )
    return notes


def penalty_notes(run_state: RunState) -> list[str]:
    """A sentence if the kept model comes from before a delayed penalty, so that it is ERM's."""
    setup, kept = run_state.setup, run_state.kept
    numbers = setup.phases[-1].numbers
    epoch = numbers.get(START_EPOCH, 0)
    step = int(first_step(numbers.get(START_STEP, 0), setup.lengths[-1].steps))
    if (kept["epoch"] > epoch and kept["step"] > step) or numbers.get("early_penalty_weight"):
        return []
    start, key = (f"step {step}", START_STEP) if step else (f"epoch {epoch}", START_EPOCH)
    return [
        f"The kept model never met its penalty, which starts after {start}: it is ERM's. "
        f"Lower method.{key}, or train for longer."
    ]
