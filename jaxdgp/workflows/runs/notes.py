"""What a reader of the results must know about how a run's training went."""

from collections.abc import Iterable

import numpy as np

from jaxdgp import registry
from jaxdgp.errors import some
from jaxdgp.training.run_setup import RunSetup
from jaxdgp.training.run_state import RunState


def exposure_notes(run: RunState) -> list[str]:
    """Sentences on rows shown more often than others, or never, since both bear on leakage."""
    dataset, seen = run.setup.dataset, run.kept_seen
    domains = run.setup.sources.domains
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


def setting_notes(setup: RunSetup) -> list[str]:
    """Sentences on keys that this run's method does not heed, or that cost it dearly."""
    config, notes = setup.config, []
    name, train = registry.short_name(config.method.name), config.train
    stepped = [phase for phase in setup.phases if phase.fit is None]
    if config.optim.weight_decay and any(phase.optimizer for phase in stepped):
        notes.append(
            f"{name} brings its own optimiser, so optim.weight_decay has no effect on it, nor "
            "have optim.name and optim.momentum. Set optim.weight_decay=0."
        )
    if config.data.get("flip") and not setup.augments:
        notes.append(
            f"data.flip lets augmentation mirror images, and {name} is trained without any. "
            "Set train.augment=crop or standard."
        )
    if config.model.freeze == "backbone" and setup.augments:
        images = len(setup.original.labels)
        passes = sum(each.steps * each.rows for each in setup.lengths) * setup.spec.num_sources
        notes.append(
            f"Augmentation needs the images, so {name} runs the frozen backbone in every step: on "
            f"at least {passes:,} images a run, where cached features take {images:,} once."
        )
    if not stepped and (train.average, train.augment) != ("none", "none"):
        notes.append(f"{name} takes no steps, so it has no train.average and no train.augment.")
    return notes


def once_for_all_methods(notes: Iterable[tuple[str, str]]) -> list[str]:
    """Of pairs of a method and a note, joins the notes that differ only in the method's name."""
    alike: dict[tuple[str, ...], dict[str, str]] = {}
    for name, note in notes:
        alike.setdefault(tuple(word for word in note.split() if word != name), {})[name] = note
    joined = []
    for each in alike.values():
        first, *others = each
        joined.append(each[first] + (f" The same goes for {some(others, 20)}." if others else ""))
    return joined
