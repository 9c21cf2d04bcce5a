"""Trains the reference models of `audit_model`."""

import dataclasses
import logging
import time
from collections.abc import Callable, Iterator
from typing import Any

import joblib
import numpy as np
from tqdm import tqdm

from jaxdgp.attacks.core.head import head_signals
from jaxdgp.errors import InputError
from jaxdgp.evaluation.columns import encode, first_rows, unit_codes
from jaxdgp.evaluation.references import paired_halves
from jaxdgp.progress import progress
from jaxdgp.seeding import generator
from jaxdgp.storage import files
from jaxdgp.types import Predictions, References
from jaxdgp.workflows.audits.audit_input import in_arrays
from jaxdgp.workflows.audits.losses import as_numbers, as_references
from jaxdgp.workflows.audits.reference_store import ReferenceStore
from jaxdgp.workflows.audits.scores import to_logits
from jaxdgp.workflows.audits.user_models import Outputs

_LOG = logging.getLogger(__name__)
# Starting worker processes takes a few seconds, which less work than this would not repay.
_SECONDS_WORTH_WORKERS = 10
_LONG_WAIT = 60
# Solving a last layer takes time in the cube of its width, for every reference.
MOST_FEATURES = 2500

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
    in_turn: bool,
) -> References:
    """A user's own `fit` may have changed. ``in_turn`` keeps the work in this process."""
    seeds = [int(generator(seed, f"reference {i}").integers(2**31)) for i in range(len(halves))]
    found: dict[int, dict[str, np.ndarray]] = {}
    jobs: dict[int, dict] = {
        index: {"trained": half, "seed": seeds[index], "who": f"Reference model {index}"}
        for index, half in enumerate(halves)
    }

    def arrays(outputs: Outputs, index: int) -> dict[str, np.ndarray]:
        logits = checked_outputs(outputs, predictions, f"Reference model {index}")
        return {"logits": logits} | head_of(outputs.head, logits, predictions, halves)

    if store and own_fit:
        found[0] = arrays(trainer(**jobs.pop(0)), 0)
        store.witness(found[0]["logits"])
    if store:
        stored = {index: store.read(halves[index], seeds[index]) for index in jobs}
        wanted = set(found[0]) if own_fit else {"logits", *predictions.signals}
        kept = {index: each for index, each in stored.items() if each and wanted <= set(each)}
        found, jobs = found | kept, {index: job for index, job in jobs.items() if index not in kept}
        _say_what_is_kept(store.folder / "references", len(kept))
    with progress("Reference models", len(halves), "model", len(found)) as advance:
        for index, outputs in _run(trainer, jobs, side_by_side=not in_turn):
            found[index] = arrays(outputs, index)
            if store:
                store.write(halves[index], seeds[index], found[index])
            advance(1)
    stacked = {
        name: np.stack([found[index].pop(name) for index in range(len(halves))])
        for name in ("logits", *predictions.signals)
        if all(name in each for each in found.values())
    }
    references = as_references(predictions, stacked.pop("logits"), halves)
    return dataclasses.replace(references, signals=stacked)


def head_of(
    head: tuple[Any, np.ndarray] | None,
    logits: np.ndarray,
    predictions: Predictions,
    halves: np.ndarray,
) -> dict[str, np.ndarray]:
    """The signal ``weights`` of one model, if it has a ``head`` that is narrow enough to solve."""
    if head is None or len(head[1]) > MOST_FEATURES or np.shape(head[0])[1:] != (len(head[1]),):
        return {}
    features, kernel = head
    features = np.asarray(features.toarray() if hasattr(features, "toarray") else features, float)
    pool, signals = halves.sum(0) > 0, np.zeros((2, len(logits)), np.float32)
    signals[:, pool] = head_signals(features[pool], kernel, logits[pool], predictions.labels[pool])
    return {"weights": signals}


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
