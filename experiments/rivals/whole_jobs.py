"""The suite's sections on whole jobs, each beside its rivals at their best.

On a CPU, small models get a process on every core, on both sides. ``speed`` is ours over that of
the fastest rival.
"""

import functools
import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxdgp import cores
from jaxdgp.config.defaults import run_config
from jaxdgp.config.overrides import apply_overrides
from jaxdgp.config.run import get_config, resolve
from jaxdgp.data.load import load_dataset
from jaxdgp.data.transforms.images import prepare
from jaxdgp.errors import RunFailed, import_extra
from jaxdgp.models.frozen.extractor import Extractor
from jaxdgp.timing import (
    Row,
    Timing,
    Work,
    alternate,
    speed_against,
    spread,
)
from jaxdgp.training.bare_step import BareStep
from jaxdgp.training.fit import fit_all
from jaxdgp.training.run_setup import RunSetup
from jaxdgp.types import TRAIN, VAL, Dataset
from jaxdgp.workflows.benchmarks import workloads
from jaxdgp.workflows.benchmarks.flops import count_flops
from jaxdgp.workflows.benchmarks.machine import matmul_peak
from jaxdgp.workflows.benchmarks.step import step_flops
from jaxdgp.workflows.benchmarks.suite import Options, Section, once
from jaxdgp.workflows.benchmarks.synthetic import synthetic_setup
from jaxdgp.workflows.fleets.training import model_setups

from . import jobs, plain_jax
from .every_core import on_every_core
from .step import RivalStep

_LOG = logging.getLogger(__name__)
FLEET, LENETS, ROWS = 64, 16, 50_000


def _row(case: str, timings: Mapping[str, Timing], units: float, flops: float = 0) -> Row:
    """For a job of so many ``units``, each of so many ``flops``."""
    ours, rivals = timings["ours"], {k: v for k, v in timings.items() if k != "ours"}
    best = min(rivals, key=lambda name: rivals[name].median)
    rates = {
        "flops_per_second": flops / ours.median,
        "peak_flops_per_second": matmul_peak("float32"),
    }
    return {
        "case": f"{case}, against {best}",
        **spread("seconds", units * ours.seconds),
        **spread("torch_seconds", units * rivals[best].seconds),
        **speed_against(ours, rivals[best]),
        **(rates if flops else {}),
        "rivals": {name: units * timing.median for name, timing in rivals.items()},
    }


def _at_best(
    make: Callable[..., Mapping[str, Work]], repeats: int, *arguments: Any
) -> dict[str, Timing]:
    if jax.default_backend() == "cpu" and cores.count() > 1:
        return on_every_core(make, arguments, repeats)
    return alternate(make(*arguments), repeats)


def _in_units(work: Work, size: float) -> Work:
    return lambda: work() / size


def random_features(overrides: Mapping[str, Any] | None = None) -> RunSetup:
    """A linear head on features in the shape of PACS under DINOv2-small: 300 steps of 96 rows."""
    rng, rows, classes = np.random.default_rng(0), np.arange(9000), 7
    sources = ("0", "1", "2")
    dataset = Dataset(
        inputs=rng.standard_normal((len(rows), 384), np.float32),
        labels=rows % classes,
        domains=np.repeat(sources, len(rows) // len(sources)),
        splits=np.where(rows % 5, TRAIN, VAL),
        ids=rows,
        class_names=tuple(map(str, range(classes))),
        sources=sources,
        targets=(),
    )
    config = run_config("rotated_mnist", "linear", "erm")
    keys = {"train.steps": 300, "train.batch_size": 32, "train.validate_every": 100}
    keys |= {"optim.name": "adam", "optim.learning_rate": 1e-3}  # type: ignore[dict-item]
    return RunSetup(resolve(apply_overrides(config, {**keys, **(overrides or {})})), dataset)


def train_models(setup: RunSetup, models: int) -> int:
    """Trains a fleet's first models as a study does: set-up, shuffling and validation included."""
    return len(list(fit_all(model_setups(setup, range(models)), "Training")))


def _fleet_size() -> int:
    """The models that one process trains in a turn. An accelerator takes a fleet at once."""
    return 1 if jax.default_backend() == "cpu" else FLEET


def _model_flops(setup: RunSetup) -> float:
    (first,) = model_setups(setup, [0])
    return step_flops(BareStep(first)) * first.lengths[0].steps


def _digits() -> RunSetup:
    config = resolve(get_config("digits"))
    return RunSetup(config, load_dataset(config.data))


def _lenet() -> RunSetup:
    return synthetic_setup("lenet", overrides={"train.epochs": 5})


def _bare_training(setup: RunSetup) -> Work:
    """As many of PyTorch's steps as one of the fleet's models takes make a unit."""
    (first,) = model_setups(setup, [0])
    return _in_units(RivalStep(BareStep(first), "tuned"), first.lengths[0].steps)


def digits_works() -> dict[str, Work]:
    return {"tuned PyTorch's bare training": _bare_training(_digits())}


def head_works() -> dict[str, Work]:
    setup = random_features()
    together = max(2, FLEET // cores.count()) if jax.default_backend() == "cpu" else FLEET
    return {
        "ours": functools.partial(train_models, setup, together),
        "PyTorch in turn": jobs.linear_heads(setup, 1),
        "PyTorch with bmm": jobs.linear_heads(setup, together),
    }


def lenet_works() -> dict[str, Work]:
    ours = functools.partial(train_models, _lenet(), min(LENETS, _fleet_size()))
    return {"ours": ours, "tuned PyTorch": _bare_training(_lenet())}


def _first_run(folder: Path) -> dict[str, str]:
    """An environment with nothing compiled yet, and no limit on the threads."""
    unset = ("JAX_COMPILATION_CACHE_DIR", "PJRT_NPROC")
    kept = {key: value for key, value in os.environ.items() if key not in unset}
    return {**kept, "XDG_CACHE_HOME": str(folder / "cache")}


def study_stages(folder: Path, flags: list[str]) -> tuple[float, float, float]:
    """The seconds that a fleet's command spends loading, training, and on attacks and report.

    Training lasts from when the study has a config in its folder until its last model is stored.
    """
    study, log = folder / "study", folder / "log"
    command = [sys.executable, "-m", "jaxdgp", "study", *flags, f"--workdir={study}"]
    started = time.time()
    with (
        log.open("w") as out,
        subprocess.Popen(command, env=_first_run(folder), stdout=out, stderr=out) as process,
    ):
        while process.poll() is None and not (study / "config.json").exists():
            time.sleep(0.02)
        loaded = time.time()
    ended = time.time()
    if process.returncode:
        raise RunFailed(f"The timed study failed.\n{log.read_text()}")
    trained = max(path.stat().st_mtime for path in study.glob("**/models/*.npz"))
    return loaded - started, trained - loaded, ended - trained


def write_plain_job(path: Path, setup: RunSetup, models: int) -> None:
    """The prepared rows, and the halves, network, optimiser and steps of so many of our models."""
    data, optim, setups = setup.dataset, setup.config.optim, model_setups(setup, range(models))
    inputs = np.asarray(prepare(data.inputs, data.image)).reshape(len(data.labels), -1)  # type: ignore[arg-type]
    steps = round(np.mean([each.lengths[0].steps_per_epoch for each in setups]))
    np.savez(
        path,
        inputs=inputs,
        labels=data.labels,
        val=data.source_rows(VAL),
        halves=[np.isin(np.arange(len(inputs)), each.rows) for each in setups],
        widths=[inputs.shape[1], *setup.config.model.hidden, len(data.class_names)],
        optim=[optim.learning_rate, optim.momentum, optim.weight_decay],
        batches=[setup.config.train.epochs, steps, setup.lengths[0].rows * len(data.sources)],
    )


def plain_seconds(job: Path, processes: int) -> float:
    """With the start of its processes and their compilation, which our training includes too."""
    commands = [
        [sys.executable, "-P", plain_jax.__file__, str(job), str(core), str(processes)]
        for core in range(processes)
    ]
    started = time.perf_counter()
    running = [subprocess.Popen(command, env=_first_run(job.parent)) for command in commands]
    statuses = [process.wait() for process in running]
    if any(statuses):
        raise RunFailed("The plain JAX program failed. Its error is above.")
    return time.perf_counter() - started


def torch_digits(options: Options) -> Iterator[Row]:
    """A fleet on `digits`: our whole command, its training, and its attacks and report."""
    _LOG.info("Timing a fleet of %d on digits.", FLEET)
    setup, repeats = _digits(), options.repeats if options.full else min(options.repeats, 3)
    flags = ["--config=digits", "--config.methods=erm", f"--config.fleet={FLEET}"]
    processes = min(cores.count(), FLEET) if jax.default_backend() == "cpu" else 1
    seconds = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as name:
            write_plain_job(job := Path(name) / "job.npz", setup, FLEET)
            seconds.append((*study_stages(Path(name), flags), plain_seconds(job, processes)))
    loading, training, after, plain = np.array(seconds).T / FLEET
    flops = _model_flops(setup)
    timings = {"ours": Timing(loading + training + after), **_at_best(digits_works, repeats)}
    yield _row(f"{FLEET} MLPs, attacks and report", timings, FLEET, flops)
    yield _row(
        "their training", {"ours": Timing(training), "plain JAX": Timing(plain)}, FLEET, flops
    )
    yield {
        "case": "their attacks and report",
        **spread("seconds", FLEET * after),
        **spread("over_training", after / training),
    }


def torch_fleets(options: Options) -> Iterator[Row]:
    """Training fleets. Ours sets up, shuffles and validates too; PyTorch only takes the steps."""
    for case, count, make, setup in (
        ("linear heads", FLEET, head_works, random_features()),
        ("LeNets", LENETS, lenet_works, _lenet()),
    ):
        _LOG.info("Timing %d %s.", count, case)
        yield _row(f"{count} {case}", _at_best(make, options.repeats), count, _model_flops(setup))


def _extractor(model: str) -> tuple[RunSetup, Extractor, np.ndarray]:
    setup = synthetic_setup(model, size=224, per_domain=20)
    ours = Extractor(setup.config.model, setup.spec)
    return setup, ours, setup.dataset.take(np.resize(setup.rows, max(32, 2 * ours.batch)))


def feature_works(model: str) -> dict[str, Work]:
    setup, ours, images = _extractor(model)
    features = jobs.feature_function(setup, ours, images)
    return {"PyTorch": lambda: len(features())}


def torch_features(options: Options) -> Iterator[Row]:
    """The features of 1,000 images at 224 px, against PyTorch in inference mode."""
    for model in ("vit", "resnet50"):
        _LOG.info("Timing the features of %s.", model)
        _, ours, images = _extractor(model)
        works = {"ours": lambda: len(ours(images)), **feature_works(model)}  # noqa: B023
        timings = alternate(works, options.repeats)
        timings["PyTorch on each core"] = _at_best(feature_works, options.repeats, model)["PyTorch"]
        flops = count_flops(jax.make_jaxpr(ours.features)(ours.variables, images[:1]).jaxpr)
        yield _row(model, timings, 1000, flops)


def _private_step(model: str) -> BareStep:
    keys = {"method.unit": "row", "method.noise_multiplier": 1.0}
    return BareStep(synthetic_setup(model, "dp_sgd", keys))


def private_works(model: str) -> dict[str, Work]:
    ours, plain = _private_step(model), BareStep(synthetic_setup(model, "erm", {"train.steps": 16}))
    rivals = {f"Opacus ({mode})": jobs.opacus_steps(plain, mode) for mode in jobs.OPACUS_MODES}
    return {"ours": _in_units(ours, 1 / ours.examples), **rivals}


def torch_private(options: Options) -> Iterator[Row]:
    """1,000 steps of DP-SGD on 80 rows, against each of Opacus's modes."""
    import_extra("opacus", "bench", "The section torch_private")
    for model in ("mlp", "lenet"):
        _LOG.info("Timing DP-SGD on %s.", model)
        # A private step loops over a varying number of chunks, so its own arithmetic is unknown.
        plain = BareStep(synthetic_setup(model))
        timings = _at_best(private_works, options.repeats, model)
        yield _row(model, timings, 80_000, step_flops(plain) / plain.examples)


def numpy_attacks(options: Options) -> Iterator[Row]:
    """LiRA and RMIA for a whole fleet, against vectorised NumPy."""
    given = (*workloads.fleet_margins(FLEET, ROWS), 0.3)
    works = {"ours": workloads.reference_attacks, "NumPy": jobs.reference_attacks}
    timings = alternate({name: once(each, *given) for name, each in works.items()}, options.repeats)
    yield _row(f"{FLEET} models x {ROWS:,} rows", timings, 1)


SECTIONS: dict[str, Section] = {
    section.__name__: section
    for section in (torch_digits, torch_fleets, torch_features, torch_private, numpy_attacks)
}
