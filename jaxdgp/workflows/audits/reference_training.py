"""Trains the reference models of `audit_model`, and says if they are unlike the audited model."""

import logging
import time
from collections.abc import Callable, Iterator

import joblib
import numpy as np
from scipy import special
from tqdm import tqdm

from jaxdgp.attacks.core.rows import margins
from jaxdgp.errors import InputError
from jaxdgp.evaluation.columns import encode, first_rows, unit_codes
from jaxdgp.evaluation.references import paired_halves
from jaxdgp.progress import progress
from jaxdgp.seeding import generator
from jaxdgp.storage import files
from jaxdgp.types import Predictions, References
from jaxdgp.workflows.audits.audit_input import in_arrays
from jaxdgp.workflows.audits.reference_store import ReferenceStore
from jaxdgp.workflows.audits.scores import to_logits
from jaxdgp.workflows.audits.user_models import Outputs

_LOG = logging.getLogger(__name__)
# Starting worker processes takes a few seconds, which less work than this would not repay.
_SECONDS_WORTH_WORKERS = 10
_LONG_WAIT = 60
_LEAST_SHARE_OF_ROWS = 0.6
_LEAST_GAP = 0.05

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
    logits = np.empty((len(halves), *predictions.logits.shape))
    jobs = {
        index: {"trained": half, "seed": seeds[index], "who": f"Reference model {index}"}
        for index, half in enumerate(halves)
    }
    if store and own_fit:
        logits[0] = _checked_logits(trainer(**jobs.pop(0)), predictions, 0)
        store.witness(logits[0])
    if store:
        stored = {index: store.read(halves[index], seeds[index]) for index in jobs}
        kept = {index: each for index, each in stored.items() if each is not None}
        for index, each in kept.items():
            logits[index] = each
            del jobs[index]
        _say_what_is_kept(store.folder, len(kept))
    with progress("Reference models", len(halves), "model", len(halves) - len(jobs)) as advance:
        for index, outputs in _run(trainer, jobs, side_by_side=not own_fit):
            logits[index] = _checked_logits(outputs, predictions, index)
            if store:
                store.write(halves[index], seeds[index], logits[index])
            advance(1)
    return References(logits=logits, member=halves)


def _checked_logits(outputs: Outputs, predictions: Predictions, index: int) -> np.ndarray:
    multi_label, locate = predictions.labels.ndim == 2, in_arrays(f"reference model {index}")
    found = to_logits(outputs.values, outputs.kind, multi_label, locate, [])
    if found.shape != predictions.logits.shape:
        raise InputError(
            f"Reference model {index} scores {found.shape[1]} classes, and the audited "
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


def unlike_notes(predictions: Predictions, references: References) -> list[str]:
    """Compares like with like: the model and a reference on rows that both, or neither, saw."""
    member, pool = predictions.member, references.member.any(0)
    own, *theirs = (
        special.expit(margins(logits, predictions.labels))
        for logits in (predictions.logits, *references.logits)
    )
    signs = []
    for side, rows in ((True, "rows that it was trained on"), (False, "unseen rows")):
        shared = pool & (member == side) & (references.member == side)
        gaps = [
            each[both] - own[both] for each, both in zip(theirs, shared, strict=True) if both.any()
        ]
        if len(gaps) < 2:
            continue
        means, mine = np.array([gap.mean() for gap in gaps]), own[pool & (member == side)]
        noise = max(means.std(), np.concatenate(gaps).std() / np.sqrt(len(mine)))
        if abs(means.mean()) > max(_LEAST_GAP, 3 * noise):
            signs.append(
                f"On {rows}, the model gives the true class {mine.mean():.0%} on average, and a "
                f"reference {np.clip(mine.mean() + means.mean(), 0, 1):.0%}."
            )
    half, members = round(references.member.sum(1).mean()), int(member.sum())
    if min(half, members) < _LEAST_SHARE_OF_ROWS * max(half, members):
        signs.append(
            f"Each has {half:,} rows, far {'fewer' if half < members else 'more'} than the "
            f"model's {members:,}."
        )
    if not signs:
        return []
    return [
        "The references behave unlike the audited model, so LiRA and RMIA may understate the leak. "
        f"{' '.join(signs)} Give all of its training rows and about as many others, and train the "
        "references as it was trained."
    ]
