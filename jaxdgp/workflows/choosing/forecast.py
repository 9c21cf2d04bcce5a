"""How long `choose` should take, from timing a little of each kind of its work here."""

import functools
import tempfile
from pathlib import Path

import numpy as np

from jaxdgp.config.run import get_config
from jaxdgp.progress import silenced
from jaxdgp.timing import seconds_of
from jaxdgp.workflows.runs.train import train
from jaxdgp.workflows.studies.dry_run import clock, estimate_seconds, features_seconds
from jaxdgp.workflows.studies.run import needing_work
from jaxdgp.workflows.studies.study import Study


def forecast(sites: Study, leakage: Study) -> str:
    """A sentence on the work that is left."""
    left = {
        study: [study.jobs[name] for name in needing_work(list(study.jobs.values()))]
        for study in (sites, leakage)
    }
    jobs = [job for each in left.values() for job in each]
    if not jobs:
        return "Every candidate has been measured."
    seconds = {study: estimate_seconds(study, own) if own else 0 for study, own in left.items()}
    total = sum(seconds.values()) + len(jobs) * _seconds_a_folder()
    features = features_seconds(jobs)
    return (
        f"{sum(job.fleet or 1 for job in jobs):,} models to train. Expected time: about "
        f"{clock(total)}."
        + (
            f" Frozen features that are not cached yet add up to {clock(features)}."
            if features > 0
            else ""
        )
    )


def _seconds_a_folder() -> float:
    """Saving a run and drawing its report. On a small table they take longer than training."""
    rows = np.arange(60)
    with (
        tempfile.TemporaryDirectory() as scratch,
        silenced("jaxdgp.workflows.runs.jobs", "jaxdgp.data.checks"),
    ):
        path = Path(scratch) / "rows.npz"
        np.savez(path, x=np.sin(rows)[:, None] * [1, 2], label=rows % 2, domain=rows // 30)
        keys = {"data.path": str(path), "data.targets": "0", "attacks.steps": 0}
        config = get_config("custom:logistic", keys)
        return min(seconds_of(functools.partial(train, config, f"{scratch}/{n}")) for n in "ab")
