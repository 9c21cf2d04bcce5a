"""Turns a sampler's plan of an epoch into its batches."""

from typing import Any

import numpy as np

from jaxdgp.errors import InputError
from jaxdgp.methods.phases.pairing import independent_rows
from jaxdgp.methods.phases.phase import Batch, Draw
from jaxdgp.training.run_setup import RunSetup


def sample_batches(setup: RunSetup, phase: int, draw: Draw) -> Batch:
    """``[steps, ...]`` on the host, with indices into the sources for inputs."""
    sources, steps, count, rng = draw.sources, draw.steps, draw.sources.num_domains, draw.rng
    plan = (setup.phases[phase].sampler or independent_rows)(draw)
    if plan.ndim != 3 or len(plan) != steps or np.mod(plan.shape[1:], (draw.rows, count)).any():
        raise InputError(
            f"The sampler of {setup.config.method.name} drew a plan of shape "
            f"{plan.shape}, not ({steps}, {draw.rows}, a multiple of {count})."
        )
    slots = np.tile(np.arange(plan.shape[2]), (steps, 1))
    if (chosen := setup.config.train.domains_per_step) is not None:
        domains = np.sort(rng.permuted(slots[:, :count], axis=1)[:, :chosen], 1)
        slots = np.hstack([domains + view for view in range(0, plan.shape[2], count)])
        plan = np.take_along_axis(plan, slots[:, None], 2)
    mask, filled = plan >= 0, plan.astype(np.int32)
    if not mask.all():
        # Batch norm sees the fillers too, so they repeat examples that the step holds anyway.
        filled = np.where(mask, filled, filled.max(2, keepdims=True))
        filled = np.where(filled >= 0, filled, filled.max((1, 2), keepdims=True).clip(0))
    arrays: dict[str, Any] = {
        "inputs": filled,
        "rows": filled,
        "labels": sources.labels.take(filled),
        "mask": mask,
        "domains": (slots % count).astype(np.int32),
    }
    return Batch(**arrays)
