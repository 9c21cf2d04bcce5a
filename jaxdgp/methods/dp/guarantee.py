"""The metrics and the sentences that say what a private run proves, and for whom."""

import numpy as np
from ml_collections import ConfigDict

from jaxdgp.methods.dp.budget import Budget
from jaxdgp.methods.dp.poisson import Units, find_units
from jaxdgp.methods.dp.private_run import delta_for
from jaxdgp.methods.phases.phase import Sources


def guarantee(
    config: ConfigDict, budget: Budget, units: Units, sources: Sources
) -> tuple[dict[str, float], list[str]]:
    """``config`` is the ``method`` section."""
    delta = delta_for(config, units)
    spent = f"epsilon {budget.epsilon:.3g} at delta {delta:g}"
    if not config.secret_noise:
        return {}, [
            "The noise comes from `seed`, so anyone can take it off again: there is no guarantee. "
            f"Secret noise would give {spent}."
        ]
    encoding = ", the table's encoding" if budget.encoding_mu else ""
    notes = [
        f"Guarantee: {spent}, for adding or removing one {units.name}. It covers the weights"
        f"{encoding} and the calibration, which is all that an exported file has learnt. It does "
        "not cover the stored predictions or metrics, and takes the size of the data as public."
    ]
    # The run may have been told to ignore the unit that the data names.
    largest = find_units(sources, 1, by_row=False)
    if largest.count < units.count:
        notes.append(
            f"The {largest.name} is not the unit of privacy: one has up to "
            f"{np.bincount(largest.codes).max()} training rows, and the guarantee is for one row."
        )
    if delta * units.count >= 1:
        notes.append(
            f"A delta of {delta:g} is not below one in {units.count:,}, so it would allow "
            f"a {units.name} to be published whole. Lower `method.delta`."
        )
    metrics = {"epsilon": budget.epsilon, "delta": delta, "units": units.count}
    return {f"privacy/{name}": value for name, value in metrics.items()}, notes
