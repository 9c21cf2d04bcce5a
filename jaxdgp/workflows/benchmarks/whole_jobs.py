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
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import numpy as np

from jaxdgp import cores
from jaxdgp.config.run import get_config, resolve
from jaxdgp.data.load import load_dataset
from jaxdgp.errors import import_extra
from jaxdgp.models.frozen.extractor import Extractor
from jaxdgp.training.run_setup import RunSetup
from jaxdgp.workflows.benchmarks import workloads
from jaxdgp.workflows.benchmarks.every_core import on_every_core
from jaxdgp.workflows.benchmarks.flops import count_flops
from jaxdgp.workflows.benchmarks.machine import matmul_peak
from jaxdgp.workflows.benchmarks.rival import jobs
from jaxdgp.workflows.benchmarks.rival.step import RivalStep
from jaxdgp.workflows.benchmarks.step import BareStep
from jaxdgp.workflows.benchmarks.suite import Options, Section, once
from jaxdgp.workflows.benchmarks.synthetic import random_features, synthetic_setup
from jaxdgp.workflows.benchmarks.timing import (
    Row,
    Timing,
    Work,
    alternate,
    seconds_of,
    speed_against,
    spread,
)
from jaxdgp.workflows.fleets.training import model_setups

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


def _fleet_size() -> int:
    """The models that one process trains in a turn. An accelerator takes a fleet at once."""
    return 1 if jax.default_backend() == "cpu" else FLEET


def _model_flops(setup: RunSetup) -> float:
    (first,) = model_setups(setup, [0])
    return BareStep(first).flops() * first.lengths[0].steps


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
        "ours": functools.partial(workloads.train_models, setup, together),
        "PyTorch in turn": jobs.linear_heads(setup, 1),
        "PyTorch with bmm": jobs.linear_heads(setup, together),
    }


def lenet_works() -> dict[str, Work]:
    ours = functools.partial(workloads.train_models, _lenet(), min(LENETS, _fleet_size()))
    return {"ours": ours, "tuned PyTorch": _bare_training(_lenet())}


def _digits_command() -> None:
    """As a first run is: with nothing compiled yet."""
    flags = ["--config=digits", "--config.methods=erm", f"--config.fleet={FLEET}"]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [sys.executable, "-m", "jaxdgp", "study", *flags, f"--workdir={folder}/study"],
            env={**os.environ, "XDG_CACHE_HOME": f"{folder}/cache"},
            capture_output=True,
            check=True,
        )


def torch_digits(options: Options) -> Iterator[Row]:
    """A fleet on `digits`: our whole command, against PyTorch's training alone."""
    _LOG.info("Timing a fleet of %d on digits.", FLEET)
    repeats = options.repeats if options.full else min(options.repeats, 3)
    ours = Timing(np.array([seconds_of(_digits_command) for _ in range(repeats)])).per(FLEET)
    timings = {"ours": ours, **_at_best(digits_works, repeats)}
    yield _row(f"{FLEET} MLPs, attacks and report", timings, FLEET, _model_flops(_digits()))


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
        yield _row(model, timings, 80_000, plain.flops() / plain.examples)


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
