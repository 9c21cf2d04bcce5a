"""Training with no folder."""

from collections.abc import Iterator, Sequence

from ml_collections import ConfigDict

from jaxdgp.errors import RunFailed
from jaxdgp.training.layout import groups_of, make_layout
from jaxdgp.training.loop import InMemory, train_together
from jaxdgp.training.run_setup import RunSetup
from jaxdgp.training.run_state import RunState
from jaxdgp.types import Dataset


def fit(config: ConfigDict, dataset: Dataset) -> RunState:
    """The trained run of a resolved config. After an interruption it starts again."""
    (run,) = fit_all([RunSetup(config, dataset)], "Training")
    return run


def fit_all(setups: Sequence[RunSetup], title: str) -> Iterator[RunState]:
    """Trains as many at once as suits the devices, and yields each in the order given."""
    for group in groups_of(setups):
        for run in train_in_memory(group, title):
            if run.error:
                raise RunFailed(f"{title} failed. {run.error}")
            yield run


def train_in_memory(setups: Sequence[RunSetup], title: str) -> list[RunState]:
    """Trains runs as one group. One that diverges has an ``error``, and spares the others."""
    savers = [InMemory(RunState(setup)) for setup in setups]
    train_together(savers, make_layout(setups[0], len(setups)), title)
    return [saver.run for saver in savers]
