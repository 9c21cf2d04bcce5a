"""The suite's sections that take turns with PyTorch. ``speed`` is ours over theirs."""

import functools
import logging
from collections.abc import Iterator, Mapping, Sequence

import jax
import numpy as np

from jaxdgp.timing import (
    Row,
    Timing,
    alternate,
    seconds_of,
    speed_against,
    spread,
)
from jaxdgp.training.bare_step import BareStep
from jaxdgp.workflows.benchmarks import workloads
from jaxdgp.workflows.benchmarks.step import step_figures
from jaxdgp.workflows.benchmarks.suite import ATTACK_STEPS, ATTACKS, Options, Section, once
from jaxdgp.workflows.benchmarks.synthetic import DOMAINS, synthetic_setup

from . import workloads as rival_workloads
from .step import RivalStep

_LOG = logging.getLogger(__name__)
_ONE_DEVICE = {"parallel.devices_per_run": 1}


def compare_step(ours: BareStep, modes: Sequence[str], repeats: int, name: str) -> Iterator[Row]:
    """A row for each of PyTorch's ``modes``. It would take our runs one after another."""
    _LOG.info("Timing %s beside PyTorch.", name)
    rivals = {mode: RivalStep(ours, mode) for mode in modes}
    timings = alternate({"ours": ours.compile(), **rivals}, repeats)
    runs = len(ours.group.runs)
    for mode in modes:
        theirs = Timing(timings[mode].seconds * runs)
        yield {
            "case": f"{name}, against {mode}",
            **step_figures(ours, timings["ours"]),
            **spread("torch_step_ms", 1e3 * theirs.seconds),
            **speed_against(timings["ours"], theirs),
        }


def torch_steps(options: Options) -> Iterator[Row]:
    """LeNet and ResNet-18 at 32 px in float32, on 80 images."""
    cases = [("lenet", "erm"), ("resnet18", "erm")]
    if options.full:
        cases += [("lenet", method) for method in ("irm", "csd", "perfect_match")]
        cases += [("mlp", "erm"), ("densenet121", "erm")]
    for model, method in cases:
        ours = BareStep(synthetic_setup(model, method, _ONE_DEVICE))
        yield from compare_step(ours, ("eager", "tuned"), options.repeats, f"{model} {method}")


def torch_large(options: Options) -> Iterator[Row]:
    """ResNet-18 at 224 px on 80 images; on a GPU in bfloat16, and 64 LeNets at once as well."""
    if jax.default_backend() != "cpu":
        yield from gpu_table(options.repeats)
        return
    ours = BareStep(synthetic_setup("resnet18", overrides=_ONE_DEVICE, size=224))
    yield from compare_step(ours, ("tuned",), min(options.repeats, 3), "resnet18 224 px")


def gpu_table(
    repeats: int, size: int = 224, runs: int = 64, changes: Mapping[str, object] = _ONE_DEVICE
) -> Iterator[Row]:
    overrides = {**changes, "model.dtype": "bfloat16"}
    ours = BareStep(synthetic_setup("resnet18", overrides=overrides, size=size))
    yield from compare_step(ours, ("eager", "compiled"), repeats, f"resnet18 {size} px bfloat16")
    ours = BareStep(synthetic_setup("lenet", overrides=changes), runs=runs)
    devices = ours.group.program.mesh.size
    name = f"{runs} lenets on {devices} device{'s' if devices > 1 else ''}"
    yield from compare_step(ours, ("eager", "tuned"), repeats, name)


def torch_attacks(options: Options) -> Iterator[Row]:
    """Classifier attacks: ours with compilation, and a PyTorch loop.

    The loop's attacks cost the same, so unless the suite is full it runs three and scales up.
    """
    sets = workloads.attack_sets(ATTACKS)
    ours = functools.partial(workloads.classifier_attacks, sets, ATTACK_STEPS)
    turns, each = 3, ATTACKS // 3 if options.full else 1
    rival_workloads.classifier_attacks(workloads.attack_sets(1), 10)
    seconds = []
    for turn in range(turns):
        some = workloads.AttackSets(*(array[turn * each :][:each] for array in sets))
        theirs = functools.partial(rival_workloads.classifier_attacks, some, ATTACK_STEPS)
        jax.clear_caches()
        seconds.append((seconds_of(ours), seconds_of(theirs) * ATTACKS / each))
    case = f"{ATTACKS} classifier attacks, against a loop ({turns * each} timed)"
    yield _row(case, *map(Timing, np.array(seconds).T))


def torch_matching(options: Options) -> Iterator[Row]:
    """Mean rank in ten classes, against `torch.cdist`."""
    for width in (10, 512):
        views = workloads.noisy_views(10_000, width)
        works = {
            "ours": once(workloads.mean_rank, views),
            "theirs": once(rival_workloads.mean_rank, views),
        }
        case = f"mean rank, {DOMAINS} x 10,000 x {width}, against cdist"
        yield _row(case, **alternate(works, options.repeats))


def _row(case: str, ours: Timing, theirs: Timing) -> Row:
    return {
        "case": case,
        **spread("seconds", ours.seconds),
        **spread("torch_seconds", theirs.seconds),
        **speed_against(ours, theirs),
    }


SECTIONS: dict[str, Section] = {
    section.__name__: section
    for section in (torch_steps, torch_large, torch_attacks, torch_matching)
}
