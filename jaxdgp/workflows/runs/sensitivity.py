"""How far a learner moves when one training row is swapped: an estimate, never a guarantee.

The true sensitivity is the largest move over all pairs of neighbouring datasets. A few random
pairs can only fall short of it.
"""

import jax
import numpy as np
from scipy import special

from jaxdgp.seeding import generator
from jaxdgp.training.fit import fit_all
from jaxdgp.training.predictor import predict
from jaxdgp.training.run_setup import RunSetup
from jaxdgp.training.run_state import RunState
from jaxdgp.types import TEST, Measure

_PROBED_ROWS = 4096
# A swap's move counts as sensitivity only at this multiple of the control's.
_LEAD_OVER_CONTROL = 2.0
_NAMES = ("parameters", "predictions")


def neighbouring_rows(setup: RunSetup, count: int) -> list[np.ndarray]:
    """Training rows in which one has given its place to a test row of the same domain."""
    dataset, rng = setup.dataset, generator(setup.seed, "neighbours")
    spare = dataset.source_rows(TEST)
    neighbours = []
    for _ in range(count if len(spare) else 0):
        rows, new = setup.rows.copy(), rng.choice(spare)
        rows[rng.choice(np.flatnonzero(dataset.domains[rows] == dataset.domains[new]))] = new
        neighbours.append(rows)
    return neighbours


def sensitivity_measures(run: RunState) -> tuple[list[Measure], list[str]]:
    """Trains ``attacks.neighbours`` more models, from the same seed, and takes the largest moves.

    ``sensitivity/parameters`` is the L1 distance between weights, and ``sensitivity/predictions``
    that between the probabilities of any one probed row. One more model, the control, swaps
    nothing: its distances, ``sensitivity/control/...``, are what training again does by itself.
    """
    setup = run.setup
    count = setup.config.attacks.neighbours
    if not count:
        return [], []
    if "privacy/epsilon" in run.declared["metrics"]:
        return [], ["Sensitivity is not measured: two runs would differ by their secret noise."]
    changed = neighbouring_rows(setup, count)
    if not changed:
        return [], ["Sensitivity is not measured: the sources have no test row to swap in."]
    others = fit_all(
        [setup.on_rows(rows) for rows in (setup.rows, *changed)], "A neighbour's model"
    )
    control, *swaps = (
        (_weight_distance(run, each), _output_distance(run, each)) for each in others
    )
    measures, notes = [], []
    for name, noise, move in zip(_NAMES, control, np.max(swaps, 0).tolist(), strict=True):
        if move >= _LEAD_OVER_CONTROL * noise:
            measures.append(Measure(f"sensitivity/{name}", move))
        else:
            notes.append(
                f"The sensitivity of the {name} is not given: training again on the same rows "
                f"moves them by {noise:.3g}, and a swap by no more than {move:.3g}."
            )
    if measures:
        notes.append(
            f"Sensitivity is the largest change over {count} random swaps of one training row. It "
            "is a lower estimate, and guarantees nothing."
        )
    controls = zip(_NAMES, control, strict=True)
    return [*measures, *(Measure(f"sensitivity/control/{n}", v) for n, v in controls)], notes


def _weight_distance(first: RunState, second: RunState) -> float:
    leaves = (jax.tree.leaves(each.kept_variables) for each in (first, second))
    return float(sum(np.abs(a - b).sum(dtype=np.float64) for a, b in zip(*leaves, strict=True)))


def _output_distance(first: RunState, second: RunState) -> float:
    """Probes the two swapped rows, which should move most, and rows of every domain."""
    setup, dataset = first.setup, first.setup.dataset
    spread = np.unique(np.linspace(0, len(dataset.labels) - 1, _PROBED_ROWS).astype(int))
    rows = np.concatenate([np.setxor1d(setup.rows, second.setup.rows), spread])
    before, after = (
        special.softmax(predict(each.setup, each.kept_variables, rows).astype(np.float64), 1)
        for each in (first, second)
    )
    return float(np.abs(before - after).sum(1).max())
