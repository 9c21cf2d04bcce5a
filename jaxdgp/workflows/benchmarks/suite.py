"""The suite's own sections. Each yields rows, named by ``case``."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Iterator, Mapping

import jax
import numpy as np

from jaxdgp import registry
from jaxdgp.errors import InputError
from jaxdgp.timing import (
    Row,
    Work,
    alternate,
    seconds_of,
    speed_against,
    spread,
)
from jaxdgp.training.bare_step import BareStep
from jaxdgp.training.run_setup import RunSetup
from jaxdgp.types import TEST, VAL
from jaxdgp.workflows.benchmarks import workloads
from jaxdgp.workflows.benchmarks.step import step_figures
from jaxdgp.workflows.benchmarks.streaming import streaming
from jaxdgp.workflows.benchmarks.synthetic import DOMAINS, synthetic_setup

MODELS = ("mlp", "lenet", "resnet18", "densenet121")
ATTACKS, ATTACK_STEPS = 54, 5000

_LOG = logging.getLogger(__name__)
# They have no step on a new model of images: they need a table, a graph or pretrained weights.
_NOT_FOR_IMAGES = (
    *("causal", "associational", "miro", "majority", "logistic", "forest", "boosting"),
    *("lda", "dp_lda"),
)


@dataclasses.dataclass(frozen=True)
class Options:
    """``full`` adds the cases that take many minutes on a CPU."""

    repeats: int
    full: bool


Section = Callable[[Options], Iterator[Row]]


def _compare(
    makers: Mapping[str, Callable[[], BareStep]], options: Options, turns: int = 1
) -> Iterator[Row]:
    """Times steps in turn. ``speed`` is each one's examples a second over the first one's."""
    steps = {}
    for case, make in makers.items():
        _LOG.info("Compiling %s.", case)
        try:
            steps[case] = make().compile()
        except InputError as error:
            yield {"case": case, "skipped": str(error)}
    timings = alternate(steps, options.repeats, turns)
    per_example = {case: timings[case].per(step.examples) for case, step in steps.items()}
    for case, step in steps.items():
        speed = speed_against(per_example[case], next(iter(per_example.values())))
        yield {"case": case, **step_figures(step, timings[case]), **speed}


def _step(
    model: str, method: str, overrides: Mapping[str, object], runs: int = 1, size: int = 32
) -> Callable[[], BareStep]:
    return lambda: BareStep(synthetic_setup(model, method, overrides, size=size), runs=runs)


def models(options: Options) -> Iterator[Row]:
    """Each model under ERM, in float32 and bfloat16."""
    cases = [(model, 32) for model in MODELS if options.full or model != "densenet121"]
    if options.full:
        cases.append(("resnet18", 224))
    for model, size in cases:
        makers = {
            f"{model} {size} px {dtype}": _step(model, "erm", {"model.dtype": dtype}, size=size)
            for dtype in ("float32", "bfloat16")
        }
        yield from _compare(makers, options)


def image_methods() -> list[str]:
    """The methods that train a new model of images by steps, ERM first."""
    names = [name for name in registry.built_in("method") if name not in _NOT_FOR_IMAGES]
    return sorted(names, key=lambda name: name != "erm")


def methods(options: Options) -> Iterator[Row]:
    """The last phase of each method, against ERM."""
    names = image_methods()
    for model in MODELS if options.full else ("lenet",):
        # Short stretches in many turns, since most methods differ by a few percent.
        short = {"train.steps": 12} if jax.default_backend() == "cpu" else {}
        makers = {f"{model} {name}": _step(model, name, short) for name in names}
        yield from _compare(makers, options, turns=9)


def batches(options: Options) -> Iterator[Row]:
    """Batch sizes, against the default."""
    for model in ("lenet", "resnet18") if options.full else ("lenet",):
        makers = {
            f"{model} {rows * DOMAINS} images": _step(model, "erm", {"train.batch_size": rows})
            for rows in (16, 4, 64, 256)
        }
        yield from _compare(makers, options)


def devices(options: Options) -> Iterator[Row]:
    """One run on 1, 2, 4 and more devices, with 80 images on each."""
    counts = [2**power for power in range(jax.device_count().bit_length())]
    model = "resnet18" if options.full or jax.default_backend() != "cpu" else "lenet"
    makers = {
        f"{model} on {count}": _step(
            model, "erm", {"parallel.devices_per_run": count, "train.batch_size": 16 * count}
        )
        for count in counts
    }
    yield from _compare(makers, options)


def together(options: Options) -> Iterator[Row]:
    """Several runs in one program, against one."""
    counts = (1, 4) if jax.default_backend() == "cpu" else (1, 8, 64)
    for model in ("mlp", "lenet"):
        makers = {
            f"{model} x {runs}": _step(model, "erm", {"parallel.devices_per_run": 1}, runs)
            for runs in counts
        }
        yield from _compare(makers, options)


def loop(options: Options) -> Iterator[Row]:
    """Five epochs of LeNet's loop, set-up and shuffling included, against the bare step."""
    setup = synthetic_setup("lenet", overrides={"train.epochs": 5})
    splits = np.where(setup.dataset.splits == VAL, TEST, setup.dataset.splits)
    unvalidated = RunSetup(setup.config, dataclasses.replace(setup.dataset, splits=splits))
    step = BareStep(setup)

    def bare() -> int:
        # As many steps as the loop takes: a shorter turn would meet fewer of a machine's stalls.
        return sum(step() for _ in range(setup.lengths[0].steps // step.steps))

    works: dict[str, Work] = {
        "with validation": functools.partial(workloads.train_loop, setup),
        "bare step": bare,
        "without validation": functools.partial(workloads.train_loop, unvalidated),
    }
    timings = alternate(works, options.repeats)
    for case, timing in timings.items():
        speed = speed_against(timing, timings["bare step"])
        yield {"case": case, **spread("step_ms", 1e3 * timing.seconds), **speed}


def scaling(options: Options) -> Iterator[Row]:
    """Two epochs of LeNet on some examples, and on ten times as many."""
    works = {
        f"{DOMAINS} x {count:,}": once(
            workloads.train_loop,
            synthetic_setup("lenet", overrides={"train.epochs": 2}, per_domain=count),
        )
        for count in (2_000, 20_000)
    }
    for case, timing in alternate(works, min(options.repeats, 3)).items():
        yield {"case": case, **spread("seconds", timing.seconds)}


def attacks(options: Options) -> Iterator[Row]:
    """Classifier attacks in one program, compilation included."""
    work = functools.partial(
        workloads.classifier_attacks, workloads.attack_sets(ATTACKS), ATTACK_STEPS
    )
    seconds = np.array([seconds_of(work) for _ in range(min(options.repeats, 3))])
    yield {"case": f"{ATTACKS} classifier attacks", **spread("seconds", seconds)}


def matching(options: Options) -> Iterator[Row]:
    """Mean rank and rematching, in ten classes."""
    shapes = [(10_000, 10), (10_000, 512), *([(100_000, 10)] if options.full else [])]
    for objects, width in shapes:
        views = workloads.noisy_views(objects, width)
        works = {
            "mean rank": once(workloads.mean_rank, views),
            "rematching": once(workloads.rematch, views),
        }
        for name, timing in alternate(works, options.repeats).items():
            case = f"{name}, {DOMAINS} x {objects:,} x {width}"
            yield {"case": case, **spread("seconds", timing.seconds)}


def once(function: Callable[..., object], *arguments: object) -> Callable[[], int]:
    """A call that waits for its result, as one unit of work."""

    def work() -> int:
        function(*arguments)
        return 1

    return work


_STEPS = (models, methods, batches, devices, together)
_AROUND_THE_STEP = (loop, scaling, streaming, attacks, matching)
SECTIONS: dict[str, Section] = {each.__name__: each for each in (*_STEPS, *_AROUND_THE_STEP)}
