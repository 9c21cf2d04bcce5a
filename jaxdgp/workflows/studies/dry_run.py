"""What ``--dry-run`` prints: a study's runs, and how long they should take on this machine."""

import dataclasses
import functools
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from jaxdgp.evaluation.leakage import evaluate_leakage
from jaxdgp.models.nn.classifier import loops_well
from jaxdgp.progress import progress
from jaxdgp.results.record import show
from jaxdgp.timing import alternate, seconds_of
from jaxdgp.training.bare_step import BareStep
from jaxdgp.training.layout import runs_at_once
from jaxdgp.training.predictor import get_predictor, predict
from jaxdgp.training.run_setup import RunSetup
from jaxdgp.training.run_state import RunState
from jaxdgp.types import TRAIN, VAL, Predictions
from jaxdgp.workflows.fleets.training import model_setups
from jaxdgp.workflows.runs.run import Job
from jaxdgp.workflows.studies.gather import read_status
from jaxdgp.workflows.studies.run import needing_work
from jaxdgp.workflows.studies.study import Study


class Pace(NamedTuple):
    """Measured seconds: once for a kind of run, per step of each phase, per row predicted."""

    start: float
    steps: tuple[float, ...]
    row: float


def listing(study: Study, jobs: Sequence[Job]) -> Iterator[str]:
    """A line a run: its name, its status and the keys that vary."""
    runs = {run.name: run for run in study.record.runs}
    width = max((len(job.name) for job in jobs), default=0)
    for job in jobs:
        status = read_status(job.folder).status.replace("missing", "to do")
        varied = " ".join(f"{key}={show(value)}" for key, value in runs[job.name].overrides.items())
        yield f"{job.name:<{width}}  {status:<11}  {varied}".rstrip()


def forecast(study: Study, jobs: Sequence[Job]) -> str:
    """A sentence on the work that is left."""
    left = set(needing_work(jobs))
    kind = f"fleets of {study.config.fleet}" if study.config.fleet else "runs"
    counts = f"{len(jobs)} {kind}: {len(jobs) - len(left)} finished, {len(left)} to do."
    if not left:
        return counts
    jobs = [job for job in jobs if job.name in left]
    features = features_seconds(jobs)
    return (
        f"{counts} Estimated time: {clock(estimate_seconds(study, jobs))}, from timing a few "
        "steps here. Rematching, saving and drawing come on top."
        + (
            f" So do frozen features that are not cached yet: up to {clock(features)}."
            if features > 0
            else ""
        )
    )


def clock(seconds: float) -> str:
    units = "h:min:s" if round(seconds) >= 3600 else "min:s"
    return f"{tqdm.format_interval(round(seconds))} ({units})"


def features_seconds(jobs: Sequence[Job]) -> float:
    """Each frozen backbone's time for all images, from that of two batches."""
    seconds: dict[str, float] = {}
    for setup in (job.setup() for job in jobs if job.config.model.freeze == "backbone"):
        if (extractor := setup.extractor) and extractor.digest not in seconds:
            images = setup.original.take(np.resize(setup.rows, 2 * extractor.batch))
            _, warm = (seconds_of(functools.partial(extractor, images)) for _ in range(2))
            seconds[extractor.digest] = warm / len(images) * len(setup.original.labels)
    return sum(seconds.values())


def estimate_seconds(study: Study, jobs: Sequence[Job]) -> float:
    """Times each distinct compiled step, prediction and the attacks, and scales them up."""
    runs = {run.name: run for run in study.record.runs}
    paces: dict[Any, Pace] = {}
    total, attacked = 0.0, set()
    with progress("Timing", len(jobs), "run") as advance:
        for job in jobs:
            setup, run = job.setup(), runs[job.name]
            if job.fleet:
                (setup,) = model_setups(setup, [0])
            if setup.signature not in paces:
                alike = job.fleet or sum(run.method == runs[j.name].method for j in jobs)
                paces[setup.signature] = _pace(setup, alike)
                total += paces[setup.signature].start
            # Of a search, one trial is attacked.
            key = job.name if job.attack else (run.method, run.searched_variant, run.seed)
            references = 0 if key in attacked else job.config.attacks.reference_models
            attacked.add(key)
            total += (job.fleet / job.shard[1] or 1 + references) * run_seconds(
                setup, paces[setup.signature]
            )
            advance(1)
        cold, warm = _time_attacks(jobs[0])
    return total + cold + warm * (len(attacked) * (jobs[0].fleet or 1) - 1)


def run_seconds(setup: RunSetup, pace: Pace) -> float:
    """Training, the validations, and predicting every row."""
    validations = sum(-(-length.steps // length.period) for length in setup.lengths)
    rows = validations * len(setup.original.source_rows(VAL)) + len(setup.original.labels)
    steps = zip(setup.lengths, pace.steps, strict=True)
    return sum(length.steps * seconds for length, seconds in steps) + rows * pace.row


def _pace(setup: RunSetup, runs: int) -> Pace:
    began = time.perf_counter()
    if not loops_well(setup.model_config, setup.spec) and not setup.phases[-1].fit:
        # Matching all rows with a large model would take minutes.
        few = [setup.original.rows(name, TRAIN)[:32] for name in setup.original.sources]
        setup = setup.on_rows(np.concatenate(few))
    setup, steps, timed = setup.for_timing(), [], 0.0
    width = min(runs_at_once(setup), runs)
    for index, phase in enumerate(setup.phases):
        if phase.fit:
            run = RunState(setup)
            steps.append(seconds_of(run.fit))
            timed, variables = timed + steps[-1], run.kept_variables
            continue
        step = BareStep(setup, index, width)
        step()
        again = time.perf_counter()
        steps.append(alternate({"step": step}, 1)["step"].median / width)
        timed += time.perf_counter() - again + steps[-1] * width * step.steps
        setup, variables = step.group.runs[0].setup, step.group.runs[0].state.variables()
    rows = np.resize(setup.rows, 2 * get_predictor(setup.model_config, setup.spec).batch)
    _, warm = (seconds_of(lambda: predict(setup, variables, rows)) for _ in range(2))
    return Pace(time.perf_counter() - began - timed - 2 * warm, tuple(steps), warm / len(rows))


def _time_attacks(job: Job) -> tuple[float, float]:
    """The first and a later run's seconds, on made-up outputs: their cost is not the model's."""
    dataset = job.setup().original
    shape = (len(dataset.labels), len(dataset.class_names))
    shared = {field.name for field in dataclasses.fields(Predictions)} & set(vars(dataset))
    predictions = Predictions(
        logits=np.random.default_rng(0).standard_normal(shape, np.float32),
        member=np.isin(dataset.domains, dataset.sources) & (dataset.splits == TRAIN),
        **{name: getattr(dataset, name) for name in shared},
    )

    def attack() -> None:
        evaluate_leakage(
            predictions,
            job.config.attacks,
            sources=dataset.sources,
            targets=dataset.targets,
            target_objects=dataset.target_objects,
            seed=0,
            references=None,
        )

    return seconds_of(attack), seconds_of(attack)
