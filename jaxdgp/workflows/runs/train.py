"""`jaxdgp.train`: one run, from a config to a report."""

import logging

import jax
from ml_collections import ConfigDict

from jaxdgp import registry
from jaxdgp.config.run import continued, resolve
from jaxdgp.errors import InputError, RunFailed
from jaxdgp.results.frames import RunValues
from jaxdgp.results.rows import ResultRow, read_results
from jaxdgp.storage import files
from jaxdgp.storage.locks import busy
from jaxdgp.training.layout import make_layout
from jaxdgp.training.runtime import hosts
from jaxdgp.workflows.runs.folder import stored_config
from jaxdgp.workflows.runs.jobs import check, execute, make_job

_LOG = logging.getLogger(__name__)


def train(config: ConfigDict, workdir: files.PathLike) -> RunValues:
    """Trains one model, attacks it, and writes its folder. Calling it again resumes.

    Args:
      config: from `jaxdgp.get_config`.
      workdir: the run's folder, on a disk or ``gs://...``.

    Returns:
      A dict with the value of each metric in ``results.csv``, slices aside. Its ``to_frame()``
      has the intervals and the slices too.

    Raises:
      InputError: before training, for a config, data or folder that cannot be used.
      RunFailed: when the run could not give a result, as when its loss turns NaN.
      Interrupted: after SIGTERM or Ctrl-C, with progress saved.
    """
    folder = files.as_path(workdir)
    stored = hosts.from_leader(lambda: stored_config(folder))
    config = resolve(continued(config, stored) if stored else config)
    name = f"{registry.short_name(config.method.name)}-seed{config.seed}"
    job = make_job(name, config, folder, needs_model=True)
    (checked,) = check([job])
    if not checked.finished and (
        idle := jax.device_count() - make_layout(job.setup(), 1).mesh.size
    ):
        _LOG.warning(
            "%d of %d devices sit idle. A train.batch_size that all of them divide would use them.",
            idle,
            jax.device_count(),
        )
    (outcome,) = execute([job])
    if outcome.status == "busy":
        raise busy(folder)
    if outcome.status == "skipped":
        _LOG.info("This run is finished already.")
    if isinstance(outcome.cause, InputError | RunFailed):
        raise outcome.cause
    if outcome.cause is not None:
        raise RunFailed(outcome.error) from outcome.cause
    # Only here, so that a study's workers do not load matplotlib.
    from jaxdgp.reports.run.report import write_run_report

    hosts.from_leader(lambda: (folder / "report.html").exists() or str(write_run_report(folder)))
    rows = hosts.from_leader(lambda: read_results(folder / "results.csv"))
    return RunValues.of([ResultRow(*row) for row in rows])
