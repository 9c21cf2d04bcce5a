"""Trains the reference models of `audit_model`."""

import logging
import time
from collections.abc import Callable, Iterator

import joblib
import numpy as np
from tqdm import tqdm

from jaxdgp.errors import InputError
from jaxdgp.evaluation.columns import encode, first_rows, unit_codes
from jaxdgp.evaluation.references import paired_halves
from jaxdgp.progress import progress
from jaxdgp.seeding import generator
from jaxdgp.storage import files
from jaxdgp.types import Predictions, References
from jaxdgp.workflows.audits.audit_input import in_arrays
from jaxdgp.workflows.audits.losses import as_numbers, as_references, own_outputs
from jaxdgp.workflows.audits.reference_store import ReferenceStore
from jaxdgp.workflows.audits.scores import to_logits
from jaxdgp.workflows.audits.user_models import Outputs

_LOG = logging.getLogger(__name__)
# Starting worker processes takes a few seconds, which less work than this would not repay.
_SECONDS_WORTH_WORKERS = 10
_LONG_WAIT = 60

# Trains a model on the rows that ``trained`` marks, with a ``seed``, under the name ``who``.
Trainer = Callable[..., Outputs]


def draw_halves(predictions: Predictions, count: int, seed: int) -> np.ndarray:
    """``[count, rows]``: pairs of complementary halves of the patients in the members' domains.

    A larger ``count`` keeps the earlier halves as they are.
    """
    labels, member = predictions.labels, predictions.member
    domains = (
        np.zeros(len(member), int)
        if predictions.domains is None
        else encode(predictions.domains)[0]
    )
    rows = np.flatnonzero(np.isin(domains, domains[member]))
    units = encode(unit_codes(predictions)[rows])[0]
    first = rows[first_rows(units)]
    if len(first) < 2:
        raise InputError("The rows are all of one group, so references cannot train on halves.")
    cells = (labels[first] if labels.ndim == 1 else 0) * (domains.max() + 1) + domains[first]
    halves = np.zeros((count, len(member)), bool)
    halves[:, rows] = paired_halves(2 * cells + member[first], count, seed)[:, units]
    return halves


def train_references(
    trainer: Trainer,
    predictions: Predictions,
    halves: np.ndarray,
    seed: int,
    store: ReferenceStore | None,
    own_fit: bool,
) -> References:
    """A user's own `fit` may not be ready for worker processes, and may have changed."""
    seeds = [int(generator(seed, f"reference {i}").integers(2**31)) for i in range(len(halves))]
    found = np.empty((len(halves), *own_outputs(predictions).shape))
    jobs: dict[int, dict] = {
        index: {"trained": half, "seed": seeds[index], "who": f"Reference model {index}"}
        for index, half in enumerate(halves)
    }
    if store and own_fit:
        found[0] = checked_outputs(trainer(**jobs.pop(0)), predictions, "Reference model 0")
        store.witness(found[0])
    if store:
        stored = {index: store.read(halves[index], seeds[index]) for index in jobs}
        kept = {index: each for index, each in stored.items() if each is not None}
        for index, each in kept.items():
            found[index] = each
            del jobs[index]
        _say_what_is_kept(store.folder, len(kept))
    with progress("Reference models", len(halves), "model", len(halves) - len(jobs)) as advance:
        for index, outputs in _run(trainer, jobs, side_by_side=not own_fit):
            found[index] = checked_outputs(outputs, predictions, jobs[index]["who"])
            if store:
                store.write(halves[index], seeds[index], found[index])
            advance(1)
    return as_references(predictions, found, halves)


def checked_outputs(outputs: Outputs, predictions: Predictions, who: str) -> np.ndarray:
    """In the form of `own_outputs`."""
    multi_label, locate = predictions.labels.ndim == 2, in_arrays(who.lower())
    if predictions.loss_only:
        return as_numbers(outputs.values, outputs.kind, locate)
    found = to_logits(outputs.values, outputs.kind, multi_label, locate, [])
    if found.shape[1] != predictions.logits.shape[1]:
        raise InputError(
            f"{who} scores {found.shape[1]} classes, and the audited "
            f"model {predictions.logits.shape[1]}. They must score the same ones."
        )
    return found


def _say_what_is_kept(folder: files.Path, kept: int) -> None:
    if kept:
        _LOG.info("Using %d references from an earlier call.", kept)
    elif files.entries(folder):
        _LOG.warning(
            "The references in %s are of other data, another model or seed, or a `fit` that gave "
            "other outputs. New ones are trained.",
            folder,
        )


def _run(
    trainer: Trainer, jobs: dict[int, dict], side_by_side: bool
) -> Iterator[tuple[int, Outputs]]:
    """The first job runs here. It shows how long one takes, and how many cores it keeps busy."""
    if not jobs:
        return
    first, *rest = jobs
    started, cpu = time.perf_counter(), time.process_time()
    done = first, trainer(**jobs[first])
    seconds = max(time.perf_counter() - started, 1e-9)
    busy = max((time.process_time() - cpu) / seconds, 1)
    yield done
    # The caller may have chosen, with joblib.parallel_config.
    workers = joblib.parallel.get_active_backend()[1]
    if workers is None:
        worthwhile = side_by_side and seconds * len(rest) > _SECONDS_WORTH_WORKERS
        workers = max(round(joblib.cpu_count() / busy), 1) if worthwhile else 1
    workers = max(min(joblib.effective_n_jobs(workers), len(rest)), 1)
    left = seconds * -(-len(rest) // workers)
    _LOG.log(
        logging.WARNING if left > _LONG_WAIT else logging.INFO,
        "Training %d more reference models, %d at a time, will take about %s.",
        *(len(rest), workers, tqdm.format_interval(left)),
    )
    # A shared map of X would be read-only, which not every estimator accepts.
    parallel = joblib.Parallel(
        workers, return_as="generator_unordered", batch_size=1, mmap_mode="c"
    )
    # A function of this module would make each worker import jax. A lambda travels by value.
    numbered = joblib.delayed(lambda index, train, job: (index, train(**job)))
    yield from parallel(numbered(index, trainer, jobs[index]) for index in rest)
